package control

import (
	"math"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// A comparison has no gradient, although moving a particle across it changes the cost. Training therefore
// gives it the gradient of a sigmoid, which estimates the flow of particles over the boundary. Values stay
// exact, and so does validation. The sigmoid narrows from round to round, so that the estimate's bias vanishes.

// steered returns the comparisons whose two sides the controls can move apart.
func (m *model) steered() (comparisons []*graph.Node) {
	comparisons = slices.DeleteFunc(graph.All(m.open.Roots()...), func(n *graph.Node) bool { return n.Op != graph.Less && n.Op != graph.LessEqual })
	if len(comparisons) == 0 {
		return nil
	}
	moved := m.open.Downstream(true, m.vars()...)
	return slices.DeleteFunc(comparisons, func(n *graph.Node) bool { return !moved[n.Args[0]] && !moved[n.Args[1]] })
}

// margins returns, for each steered comparison, the difference of its sides and the square of that. Those of
// a pair term are averaged over the partners.
func (m *model) margins() (moments []*graph.Node) {
	for _, c := range m.steered() {
		margin := m.g.Sub(c.Args[1], c.Args[0])
		both := []*graph.Node{margin, m.g.Square(margin)}
		if margin.Axes.Has(graph.Partner) {
			both = m.g.Pair(graph.AllPairs, both...)
		}
		moments = append(moments, both...)
	}
	return moments
}

// smoothed returns the open program with gradients for its steered comparisons, given the typical
// spread of each one's margin. It is nil if there are none.
func (m *model) smoothed(spreads []float64, round int) *graph.Program {
	g, comparisons := m.g, m.steered()
	if len(comparisons) == 0 || len(comparisons) != len(spreads) {
		return nil
	}
	share, soft := max(0.1*math.Pow(0.6, float64(round)), 0.01), map[*graph.Node]bool{}
	spread := map[*graph.Node]float64{}
	for i, n := range comparisons {
		spread[n] = spreads[i]
	}
	slope := func(x *graph.Node) *graph.Node { return g.Sub(x, g.Detach(x)) } // 0, with the gradient of x
	return m.open.WithRoots(g.Rewrite(func(n *graph.Node, x []*graph.Node) *graph.Node {
		switch width, isSteered := spread[n]; {
		case isSteered:
			soft[n] = true
			return g.Add(g.Apply(n.Op, x...), slope(g.Apply(graph.Sigmoid, g.Scale(g.Sub(x[1], x[0]), 1/(share*width)))))
		case len(x) == 0 || !soft[n.Args[0]] && !soft[n.Args[len(x)-1]]:
		case n.Op == graph.Equal && x[1].Is(0): // not
			soft[n] = true
			return g.Sub(g.Const(1), x[0])
		case (n.Op == graph.Max || n.Op == graph.Mul) && isTruth(n.Args[0]) && isTruth(n.Args[1]): // or, and
			if soft[n] = true; n.Op == graph.Max {
				return g.Sub(g.Add(x...), g.Mul(x[0], x[1]))
			}
		case n.Op == graph.Where && soft[n.Args[0]]:
			jump := g.Detach(g.Sub(x[1], x[2]))
			jump = g.Apply(graph.Where, g.Apply(graph.Less, g.Apply(graph.Abs, jump), g.Const(1e30)), jump, g.Const(0)) // a branch need not be finite where it is not taken
			return g.Add(g.Apply(graph.Where, x...), g.Mul(slope(x[0]), jump))
		}
		return nil
	}, m.open.Roots()...))
}

// isTruth reports whether a node is always 0 or 1, as a condition is.
func isTruth(n *graph.Node) bool {
	switch n.Op {
	case graph.Less, graph.LessEqual, graph.Equal:
		return true
	case graph.Mul, graph.Max:
		return isTruth(n.Args[0]) && isTruth(n.Args[1])
	default:
		return false
	}
}
