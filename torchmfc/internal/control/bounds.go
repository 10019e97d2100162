package control

import (
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
)

const (
	// softness is the width of the bend at a bound, as a share of the control's scale.
	softness = 0.4
	// inside shrinks a norm's limit by more than float32 rounding can add.
	inside = 1 - 1e-6
)

// clamp returns x within the box bounds of one component.
func (m *model) clamp(a problem.Action, i int, x *graph.Node) *graph.Node {
	if a.Min != nil {
		x = m.g.Apply(graph.Max, x, a.Min[i])
	}
	if a.Max != nil {
		x = m.g.Apply(graph.Min, x, a.Max[i])
	}
	return x
}

// rest returns the allowed value of a component that is nearest to zero.
func (m *model) rest(a problem.Action, i int) *graph.Node { return m.clamp(a, i, m.g.Const(0)) }

// bounded returns the feedback cut off at the bounds. A control that it leaves out is zero.
func (m *model) bounded(f feedback) feedback {
	result := feedback{}
	for _, a := range m.Controls {
		for i, v := range a.Vars {
			if result[v] = m.rest(a, i); f[v] != nil {
				result[v] = m.clamp(a, i, f[v])
			}
		}
		m.limitNorm(a, result, func(reach *graph.Node) *graph.Node {
			return m.g.Div(m.g.Const(1), m.g.Apply(graph.Max, reach, m.g.Const(1)))
		})
	}
	return m.withConstants(result)
}

// softlyBounded turns a network's outputs into controls. Far from a bound a control is its
// resting value plus the output times its scale. Near one it bends, so that the gradient never ends.
func (m *model) softlyBounded(outputs feedback, scales map[*graph.Node]float64) feedback {
	g, result := m.g, feedback{}
	for _, a := range m.Controls {
		for i, v := range a.Vars {
			width := softness * scales[v]
			beyond := func(x, limit *graph.Node) *graph.Node {
				return g.Apply(graph.Softplus, g.Scale(g.Sub(x, limit), 1/width))
			}
			free := g.Add(m.rest(a, i), g.Scale(outputs[v], scales[v]))
			bent := free
			if a.Min != nil {
				bent = g.Add(bent, g.Scale(beyond(a.Min[i], free), width))
			}
			if a.Max != nil {
				bent = g.Add(bent, g.Scale(beyond(free, a.Max[i]), -width))
			}
			result[v] = m.clamp(a, i, bent) // only rounding can have left the box
		}
		m.limitNorm(a, result, func(reach *graph.Node) *graph.Node {
			reach = g.Apply(graph.Max, reach, g.Const(1e-4))
			return g.Div(g.Apply(graph.Tanh, reach), reach)
		})
	}
	return m.withConstants(result)
}

// limitNorm draws an action towards its resting value, which keeps it in its box. The factor is
// given how far the action reaches, where 1 is on the sphere of max_norm.
func (m *model) limitNorm(a problem.Action, f feedback, factor func(reach *graph.Node) *graph.Node) {
	if a.MaxNorm == nil {
		return
	}
	g := m.g
	along, length, slack := g.Const(0), g.Const(0), g.Square(g.Scale(a.MaxNorm, inside))
	for i, v := range a.Vars {
		rest := m.rest(a, i)
		step := g.Sub(f[v], rest)
		along, length, slack = g.Add(along, g.Mul(step, rest)), g.Add(length, g.Square(step)), g.Sub(slack, g.Square(rest))
	}
	// The reach r solves |rest + step/r| = max_norm. The floors keep it and its gradient finite at 0.
	tiny := g.Const(1e-18)
	slack = g.Apply(graph.Max, slack, tiny)
	along, length = g.Div(along, slack), g.Div(length, slack)
	shrink := factor(g.Add(along, g.Apply(graph.Sqrt, g.Add(g.Square(along), length, tiny))))
	for i, v := range a.Vars {
		rest := m.rest(a, i)
		f[v] = g.Add(rest, g.Mul(g.Sub(f[v], rest), shrink))
	}
}
