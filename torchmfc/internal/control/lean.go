package control

import (
	"math"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// A control that runs to a bound at once can hide all later steps from the gradient, as a chance of stopping does
// when it reaches 1. Every usual start then ends in the same local optimum. So two further starts lean: their controls
// are held within a tenth of the range from the lower or the upper bound, and are released as the screening goes on.

// leaning returns what each control with two bounds becomes in a screening, keyed by the policy's formula for it.
// It is empty if there is none, or if the decision is the built-in stop, which [learner.undecided] looks after.
func (l *learner) leaning() map[*graph.Node]*graph.Node {
	g, f := l.g, map[*graph.Node]*graph.Node{}
	if l.Exit != nil || l.game {
		return f
	}
	lean := g.Noise("the start's lean", 0, graph.Lean)
	held := g.Sub(g.Const(1), g.Apply(graph.Exp, g.Scale(l.rampLeft(), math.Log(0.1))))
	for _, a := range l.Controls {
		for i, v := range a.Vars {
			if a.Min == nil || a.Max == nil || a.MaxNorm != nil || !l.feedback[v].Axes.Has(graph.Population) || a.Min[i].Is(math.Inf(-1)) || a.Max[i].Is(math.Inf(1)) {
				continue
			}
			u, bound := l.feedback[v], g.Apply(graph.Where, g.Apply(graph.Less, lean, g.Const(0)), a.Min[i], a.Max[i])
			f[u] = g.Apply(graph.Where, lean, g.Add(u, g.Mul(held, g.Sub(bound, u))), u)
		}
	}
	return f
}

// rampEnd is the share of a stage after which what eases its training is gone.
const rampEnd = 0.85

// progress rises from 0 to 1 over a stage.
func (m *model) progress() *graph.Node { return m.g.Noise("the round's progress", 0, graph.Progress) }

// rampLeft falls from 1 as a stage begins to 0 at rampEnd.
func (m *model) rampLeft() *graph.Node {
	g := m.g
	return g.Apply(graph.Max, g.Shift(g.Scale(m.progress(), -1/rampEnd), 1), g.Const(0))
}
