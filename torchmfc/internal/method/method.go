// Package method is the contract between the training loop and the two methods, control and stopping.
package method

import (
	"context"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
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
	// Stages is the training schedule.
	Stages() []Stage
	// Evaluate measures the weights on fresh noise. A zero size stands for the method's default.
	Evaluate(ctx context.Context, e *plain.Engine, w plain.Weights, size graph.Size, seed int64) (*result.Evaluation, error)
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

// Sample is a program and the batch that it is run on.
type Sample struct {
	Program *graph.Program
	Size    graph.Size
}

// Stage is a stretch of training with one program, one batch size and one learning-rate curve.
type Stage struct {
	Name  string
	Train Sample
	// Validation is scored on fixed noise; its cost estimates the policy's. Where it differs from the
	// stage before, the best policy so far is scored again before it is compared. A stage with no
	// validation program gives no candidate for the best policy.
	Validation Sample

	// Iterations is the stage's length, or its limit if it has a Plateau.
	Iterations int
	// Follow, if positive, lengthens the stage to this share of the iterations run before it.
	Follow  float64
	Plateau *Plateau

	// The rate climbs from 0 over Warmup iterations, and goes from Rate to FinalRate along half a cosine.
	Rate, FinalRate float64
	Warmup          int
	// LossScale multiplies the cost before it is differentiated, so that Adam sees gradients of
	// ordinary size in any units. ClipNorm, if positive, then limits the gradient's norm.
	LossScale, ClipNorm float64
	// Beta2 is Adam's second decay rate, and WeightDecay is AdamW's.
	Beta2, WeightDecay float64

	// Trainable are the weights that move, or nil for all. Adam starts afresh when they change.
	Trainable []*graph.Weight
	// FromBest begins the stage from the best policy so far, and not from the latest one.
	FromBest bool
	// WarmStart gives each key the values of another weight as the stage begins.
	WarmStart map[*graph.Weight]*graph.Weight
}

// Plateau ends a stage when validation has stopped improving. It has its own interval, so that
// how often the user validates changes no weight.
type Plateau struct {
	// The stage ends after Patience checks in a row, Every iterations apart, that each beat the
	// lowest earlier check by less than Tolerance times the gain since the stage's start.
	Every, Patience int
	Tolerance       float64
}

// Weights returns the weights of a method's policy.
func Weights(m Method) []*graph.Weight {
	roots := m.Program().Roots()
	for _, output := range m.Policy().Outputs {
		roots = append(roots, output.Value)
	}
	return graph.Weights(roots...)
}
