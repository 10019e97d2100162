// Package sensitivity differentiates a policy's cost with respect to the problem's parameters. At an optimal policy
// this is the derivative of the optimal cost too (the envelope theorem), so nothing is trained again.
//
// It takes differences between changed problems, on the same noise. Backpropagation would miss all that a parameter
// does through jumps, regimes and other discrete draws, and the loader folds parameters into constants anyway.
package sensitivity

import (
	"cmp"
	"context"
	"errors"
	"math"
	"strings"

	"github.com/rs/zerolog"
	"gonum.org/v1/gonum/floats"

	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

// Derivative is the outcome for one parameter, or one component of it.
type Derivative struct {
	Name  string
	Value float64
	// Estimate is nil if there is no derivative. Note then says why, and otherwise how the parameter was changed, if not simply.
	*result.Estimate
	Note string
}

// Request says what to differentiate. Zero sizes stand for the defaults.
type Request struct {
	Params []string
	graph.Size
	Seed int64
}

// meter measures one policy in changed problems.
type meter struct {
	e    *engine.Engine
	run  *policy.Stored
	seed int64
	// A derivative that the small batch leaves noisy is measured again on the full one.
	small, full graph.Size
	float64     bool
	unchanged   map[graph.Size][]float64
}

// Measure returns the policy's evaluation, and the derivatives of its cost.
func Measure(ctx context.Context, e *engine.Engine, r *policy.Stored, q Request) (v *result.Evaluation, derivatives []Derivative, err error) {
	if r.Manifest.Settings.Game() {
		return nil, nil, fault.Input.Errorf("%s is the run of a game. Its equilibrium moves with a parameter, and that changes the cost as much as "+
			"the parameter does; train it at two values, with --from, and compare the costs", r.Folder)
	}
	chosen, err := components(r.Problem, q.Params)
	if err != nil {
		return nil, nil, err
	}
	if v, err = r.Evaluate(ctx, e, q.Size, q.Seed); err != nil {
		return nil, nil, err
	}
	full := graph.Size{Populations: v.Populations, Particles: v.Particles}
	m := &meter{e, r, q.Seed, full, full, v.Float64, map[graph.Size][]float64{}}
	if q.Populations == 0 && !plain.Coupled(method.Lagrangian(r.Method)) {
		m.small.Populations = min(full.Populations, max(full.Populations/8, 16))
	}
	for _, c := range chosen {
		d, err := m.derivative(ctx, c)
		if err != nil {
			return nil, nil, err
		}
		zerolog.Ctx(ctx).Debug().Str("parameter", d.Name).Msg("differentiated")
		derivatives = append(derivatives, d)
	}
	return v, derivatives, nil
}

func (m *meter) derivative(ctx context.Context, c component) (Derivative, error) {
	rounding := 2e-7
	if m.float64 {
		rounding = 1e-14
	}
	outcome := Derivative{Name: c.name(), Value: c.values[c.index]}
	for _, way := range c.directions() {
		on := func(size graph.Size) costs {
			return func(change float64) (samples []float64, err error) {
				if change != 0 {
					return m.costs(ctx, size, c.assignment(way, change))
				}
				if m.unchanged[size] == nil {
					m.unchanged[size], err = m.costs(ctx, size)
				}
				return m.unchanged[size], err
			}
		}
		d, err := differentiate(on(m.small), c.size(), rounding)
		// A small batch may have missed a rare event, and then shows no change at all.
		if err == nil && m.small != m.full && (d.flat || d.none != "" || d.Stderr > tolerance*math.Abs(d.Mean)) {
			d, err = differentiate(on(m.full), c.size(), rounding)
		}
		switch {
		case errors.Is(err, errRefused):
			outcome.Note = cmp.Or(outcome.Note, d.none)
			continue
		case d.none != "":
			outcome.Note = d.none
		default:
			outcome.Estimate, outcome.Note = &d.Estimate, strings.Trim(way.note+", "+d.note, ", ")
		}
		return outcome, err
	}
	return outcome, nil
}

// costs samples the policy's cost in the problem after some assignments.
func (m *meter) costs(ctx context.Context, size graph.Size, assignments ...string) ([]float64, error) {
	p, err := m.run.Problem.With(assignments...)
	if err != nil {
		return nil, fault.Input.Errorf("%w", err)
	}
	// Unlike --set, this may change the horizon. To first order it does not matter how the policy adapts.
	changed, err := m.run.In(p)
	if err != nil {
		return nil, err
	}
	if p.Stopping != nil { // its evaluation also checks that the moves are still probabilities
		v, err := changed.Evaluate(ctx, m.e, size, m.seed)
		if err != nil {
			return nil, err
		}
		return v.Samples, nil
	}
	// A parameter that tightens a constraint costs that constraint's price, although this policy does not respond.
	program, w := *method.Lagrangian(changed.Method), changed.Upload(m.e.Engine)
	defer w.Free()
	program.Float64 = m.float64
	terms, err := m.e.Measure(ctx, &program, w, size, key.Key{Seed: m.seed, Purpose: key.Evaluation})
	if err != nil {
		return nil, err
	}
	samples := terms.Total()
	if !graph.Finite(floats.Sum(samples)) {
		return nil, fault.Input.Errorf("the cost is not finite with %s", strings.Join(assignments, ", "))
	}
	return samples, nil
}
