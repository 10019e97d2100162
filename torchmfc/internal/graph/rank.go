package graph

// Tail returns 1 for the particles that have the largest 1 - level of the values of x in their population, and 0 for the
// others. The particle at the edge gets a fraction, so that the mean is exactly 1 - level. Ties fall in any order.
func (g *Graph) Tail(x *Node, level float64) *Node { return g.tail(Tail, Particle, x, level) }

// OverallTail is [Graph.Tail] among all particles of all populations of a batch.
func (g *Graph) OverallTail(x *Node, level float64) *Node {
	return g.tail(OverallTail, Population|Particle, x, level)
}

func (g *Graph) tail(op Op, over Axes, x *Node, level float64) *Node {
	if !x.Axes.Has(over) || level == 0 || level == 1 {
		return g.Const(1 - level)
	}
	return g.intern(Node{Op: op, Args: []*Node{x}, Axes: x.Axes, Width: 1, Value: level})
}

// Matched gives each particle the value of y that has the same rank in the population as the particle's x has.
func (g *Graph) Matched(x, y *Node) *Node {
	if !x.Axes.Has(Particle) || !y.Axes.Has(Particle) || x == y {
		return y
	}
	return g.intern(Node{Op: Matched, Args: []*Node{x, y}, Axes: x.Axes | y.Axes, Width: 1})
}
