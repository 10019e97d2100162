package problem

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// Compound is a sum of Count terms, each an independent copy of Size.
type Compound struct{ Count, Size *graph.Node }

// jump is a group of jumps that share a size. It holds one jump or none, except for the last group of a substep.
type jump struct {
	count *graph.Node
	// suffix names the draws of its size. It is empty for the step's first jump, which takes the step's own draws.
	suffix string
	all    *graph.Node // the count of the whole substep, in its first group alone
}

// jumpsOf returns the jumps of one substep. current gives the states at which the rate is read.
func (s *scheme) jumpsOf(g *graph.Graph, p process, k, substeps int, current map[*graph.Node]*graph.Node) []jump {
	// So small a share of all jumps may have the size of the one before.
	const negligible = 1e-4
	count, most := p.count, p.most
	if substeps > 1 {
		count, most = s.count(g, p.at, g.Scale(p.mean, 1/float64(substeps)), redraw(g, p.uniform, k > 0, "@%d", k))
		count = g.Substitute(current, count)[0]
	}
	jumps := make([]jump, max(1, poissonTerms(most, negligible*min(most, 1))))
	for j := range jumps {
		if jumps[j].count = g.Apply(graph.Less, g.Const(float64(j)), count); j == len(jumps)-1 {
			jumps[j].count = g.Apply(graph.Max, g.Shift(count, -float64(j)), g.Const(0))
		}
		if j > 0 || k > 0 {
			jumps[j].suffix = fmt.Sprintf("@%s.%d.%d", p.uniform.Name, k, j)
		}
	}
	jumps[0].all = count
	return jumps
}

// compound rewrites the roots so that the increment of a process stands for the given jumps, times a factor. Where
// the increment is multiplied by each_step draws, as in xi*dP, each jump gets draws of its own.
func (s *scheme) compound(g *graph.Graph, p process, jumps []jump, factor float64, roots []*graph.Node) []*graph.Node {
	if s.sharedSizes && jumps[0].all == p.count {
		return roots
	}
	total := g.Const(0)
	for _, j := range jumps {
		if j.all != nil {
			total = g.Add(total, j.all)
		}
	}
	slopes, with := slopesIn(g, p.count, roots), map[*graph.Node]*graph.Node{p.count: g.Scale(total, factor)}
	for _, n := range graph.Until(func(n *graph.Node) bool { return slopes[n] != nil }, roots...) {
		if slopes[n] == nil || s.sharedSizes {
			continue
		}
		draws := slices.DeleteFunc(graph.Find(graph.Noise, slopes[n]), func(noise *graph.Node) bool {
			return !noise.Axes.Has(graph.Time) || slices.Contains(s.brownians, noise) ||
				slices.ContainsFunc(s.processes, func(q process) bool { return q.uniform == noise })
		})
		if len(draws) == 0 {
			continue
		}
		sum, first := g.Const(0), (*graph.Node)(nil)
		for _, j := range jumps {
			own := map[*graph.Node]*graph.Node{}
			for _, draw := range draws {
				own[draw] = redraw(g, draw, j.suffix != "", "%s", j.suffix)
			}
			size := g.Substitute(own, slopes[n])[0]
			sum, first = g.Add(sum, g.Mul(j.count, size)), cmp.Or(first, size)
		}
		if g == s.graph {
			s.compounds[sum] = Compound{total, first}
		}
		with[n] = g.Add(g.Substitute(map[*graph.Node]*graph.Node{p.count: g.Const(0)}, n)[0], g.Scale(sum, factor))
	}
	return g.Substitute(with, roots...)
}

// slopesIn returns the coefficient of x in each node below the roots that reads x and is linear in it.
func slopesIn(g *graph.Graph, x *graph.Node, roots []*graph.Node) map[*graph.Node]*graph.Node {
	slopes, reads := map[*graph.Node]*graph.Node{x: g.Const(1)}, map[*graph.Node]bool{x: true}
	for _, n := range graph.Until(func(n *graph.Node) bool { return n == x }, roots...) {
		if n == x || !slices.ContainsFunc(n.Inputs(), func(a *graph.Node) bool { return reads[a] }) {
			continue
		}
		reads[n] = true
		var linear bool
		switch n.Op {
		case graph.Add, graph.Sub, graph.Neg:
			linear = true
		case graph.Mul:
			linear = !reads[n.Args[0]] || !reads[n.Args[1]]
		case graph.Div:
			linear = !reads[n.Args[1]]
		case graph.Where, graph.Gate:
			linear = !reads[n.Args[0]]
		}
		args := slices.Clone(n.Args)
		for i, a := range args {
			switch {
			case reads[a]:
				args[i], linear = slopes[a], linear && slopes[a] != nil
			case n.Op == graph.Add || n.Op == graph.Sub || n.Op == graph.Where && i > 0:
				args[i] = g.Const(0)
			}
		}
		if linear {
			slopes[n] = g.Apply(n.Op, args...)
		}
	}
	return slopes
}
