// Package method is the contract between the training loop and the two methods, control and stopping.
package method

import (
	"context"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

// Method is a problem together with a policy's structure, but not its weights.
type Method interface {
	// Program is the problem, from its own start, under the policy.
	Program() *graph.Program
	// Policy is the feedback itself. Its weights are graph.Weights of its outputs.
	Policy() Policy
	// Schedule is how the policy is trained.
	Schedule() Schedule
	// Evaluate measures the weights on fresh noise. A zero size stands for the method's default.
	Evaluate(ctx context.Context, e *plain.Engine, w plain.Weights, size graph.Size, seed int64) (*result.Evaluation, error)
	// Exploitability measures what one agent can save by leaving the policy, while all others keep to it.
	Exploitability(ctx context.Context, e *plain.Engine, train Trainer, w graph.Arrays, size graph.Size, seed int64) (*result.Exploitability, error)
	// Unmoved names the terms of the cost that the population moves and no single agent can.
	Unmoved() []string
}

// Policy is a feedback as nodes of the program's graph.
type Policy struct {
	// Inputs are the Variable and Noise nodes, or formulas of noises, that the outputs read and a
	// caller must observe. Everything else that they read is a table along time or along the cells.
	Inputs []problem.Named
	// Outputs are the controls, within their bounds, or the stopping probability.
	Outputs []problem.Named
	// Particles is the only population size that the policy accepts, or 0 if it accepts any.
	Particles int
}

// Check measures how well some weights keep a problem's constraints.
type Check func(context.Context, *plain.Engine, plain.Weights, key.Key) ([]result.Constraint, error)

// Priced is a method that trains the prices of constraints beside its policy.
type Priced interface {
	// Lagrangian is the program with one more cost for each constraint: its excess times its price.
	Lagrangian() *graph.Program
	// Prices has each running constraint's price per unit of time.
	Prices() []problem.Named
}

// Lagrangian returns that of a [Priced] method, and the program of any other.
func Lagrangian(m Method) *graph.Program {
	if priced, ok := m.(Priced); ok {
		return priced.Lagrangian()
	}
	return m.Program()
}

// Prices returns those of a [Priced] method, and none for any other.
func Prices(m Method) []problem.Named {
	if priced, ok := m.(Priced); ok {
		return priced.Prices()
	}
	return nil
}

// Weights returns the weights of a method's policy, and of its prices.
func Weights(m Method) []*graph.Weight {
	roots := Lagrangian(m).Roots()
	for _, output := range m.Policy().Outputs {
		roots = append(roots, output.Value)
	}
	return graph.Weights(roots...)
}
