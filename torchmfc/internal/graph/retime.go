package graph

import "slices"

// Retime returns, for each table that the roots read, its values a little later: those that it would have been folded to
// with later in place of clock. Comparisons, floors and indices keep their values, so an event still lasts its whole step.
func (g *Graph) Retime(clock, later *Node, roots ...*Node) map[*Node]*Node {
	with := map[*Node]*Node{clock: later}
	for _, n := range walk(roots, func(n *Node) []*Node {
		if n.folded != nil {
			return n.folded.Args
		}
		return n.Args
	}) {
		if n.folded == nil || !n.folded.Op.Differentiable() {
			continue
		}
		args := slices.Clone(n.folded.Args)
		for i, a := range args {
			if with[a] != nil {
				args[i] = with[a]
			}
		}
		// The last row is the horizon, at which no step begins.
		moved := g.rebuild(n.folded, args)
		if !slices.ContainsFunc(moved.Values[:len(moved.Values)-1], func(v float64) bool { return !Finite(v) }) {
			with[n] = moved
		}
	}
	return with
}
