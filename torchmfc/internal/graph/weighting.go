package graph

import (
	"maps"
	"slices"
)

// Weighting rewrites the reductions over a population so that each particle counts by a weight.
// It remembers its results, and never weights one twice.
type Weighting struct {
	// Weight is a scalar that is positive for every particle.
	Weight *Node
	// Unweighted is the first reduction that was met and has no weighted form, or nil.
	Unweighted *Node

	g    *Graph
	done map[*Node]*Node
}

// Weighting returns a weighting that builds on g.
func (g *Graph) Weighting(weight *Node) *Weighting {
	return &Weighting{Weight: weight, g: g, done: map[*Node]*Node{}}
}

// On returns a copy that builds on a fork of the graph.
func (w *Weighting) On(fork *Graph) *Weighting {
	return &Weighting{Weight: w.Weight, g: fork, done: maps.Clone(w.done)}
}

// Apply returns the roots with their reductions weighted.
func (w *Weighting) Apply(roots ...*Node) []*Node {
	weighted := make([]*Node, len(roots))
	for i, n := range roots {
		if w.done[n] == nil {
			result := w.rewrite(n, w.Apply(n.Args...))
			w.Keep(result)
			w.done[n] = result
		}
		weighted[i] = w.done[n]
	}
	return weighted
}

// Keep marks the roots, and all that they read, as weighted already.
func (w *Weighting) Keep(roots ...*Node) {
	for _, n := range roots {
		if w.done[n] == nil {
			w.done[n] = n
			w.Keep(n.Args...)
		}
	}
}

func (w *Weighting) rewrite(n *Node, x []*Node) *Node {
	g, total := w.g, w.g.Mean(w.Weight)
	defer func(origin string) { g.Origin = origin }(g.Origin)
	g.Origin = n.Origin
	switch {
	case n.Op == Mean:
		return g.weightedMean(x[0], w.Weight)
	case n.Op == OverallMean && n.Args[0].Op == Mean: // each population counts by its total weight
		return g.Div(g.OverallMean(g.Mul(x[0], total)), g.OverallMean(total))
	case n.Op == Pair:
		return w.pair(n.Pairs, x)
	case n.Op == Pick && n.Args[0].Op == Pair && x[0].Op == Div: // only a Pick may read a Pair of several components
		return g.Div(g.Pick(x[0].Args[0], n.Index), x[0].Args[1])
	case n.Op == Quantile:
		return w.quantile(x[0], n.Value)
	case n.Op == Histogram:
		cells := make([]float64, n.Width)
		for i := range cells {
			cells[i] = float64(i)
		}
		// A histogram passes no gradient. Floor lets none through, and at this scale rounds nothing away.
		return g.weightedMean(g.Apply(Equal, x[0], g.Table(0, n.Width, cells)), g.Apply(Floor, g.Scale(w.Weight, 0x1p70)))
	case w.Unweighted == nil && (n.Op == Tail || n.Op == OverallTail || n.Op == Matched):
		w.Unweighted = n
	case n.Op != Largest && w.Unweighted == nil && !n.Axes.Has(Particle|Partner) && axesOf(x).Has(Particle):
		w.Unweighted = n // Largest only keeps an exponential from overflowing, and needs no weights
	}
	if slices.Equal(x, n.Args) {
		return n
	}
	return g.rebuild(n, x)
}

func (g *Graph) weightedMean(x, weight *Node) *Node {
	return g.Div(g.Mean(g.Mul(x, weight)), g.Mean(weight))
}

func (w *Weighting) pair(pairs *Pairs, values []*Node) *Node {
	g, partner, total := w.g, w.g.Other(w.Weight), w.g.Mean(w.Weight)
	if pairs == OtherPairs {
		total = g.pair(pairs, []*Node{partner})
		total = g.Add(total, g.Not(total)) // a particle on its own has no others
	}
	weighted := make([]*Node, len(values))
	for i, v := range values {
		weighted[i] = g.Mul(v, partner)
	}
	return g.Div(g.pair(pairs, weighted), total)
}

// quantile returns the least value of x at which its weighted distribution function reaches the level. It compares all pairs.
func (w *Weighting) quantile(x *Node, level float64) *Node {
	const rounding = 1e-5
	g := w.g
	below := w.pair(AllPairs, []*Node{g.Apply(LessEqual, g.Other(x), x)})
	reached := g.Apply(LessEqual, g.Const(max(level-rounding, rounding)), below)
	return g.Neg(g.Largest(g.Neg(g.Apply(Where, reached, x, g.Largest(x)))))
}
