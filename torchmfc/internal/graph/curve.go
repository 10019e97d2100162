package graph

import (
	"cmp"
	"math"
)

// Curve is an elementwise formula as a function of one number, which stands for each Variable and Noise in it.
type Curve struct {
	order  []*Node
	args   [][3]int // indices into order
	values []float64
}

// NewCurve returns the curve of a formula that reads no Table.
func NewCurve(root *Node) *Curve {
	order, index := Order(root), map[*Node]int{}
	c := &Curve{order, make([][3]int, len(order)), make([]float64, len(order))}
	for i, n := range order {
		index[n] = i
		for j, a := range n.Args {
			c.args[i][j] = index[a]
		}
	}
	return c
}

// At returns the formula's value at x.
func (c *Curve) At(x float64) float64 {
	for i, n := range c.order {
		switch args := c.args[i]; {
		case n.Op == Const:
			c.values[i] = n.Value
		case n.Args == nil:
			c.values[i] = x
		default:
			c.values[i] = n.Compute(c.values[args[0]], c.values[args[1]], c.values[args[2]])
		}
	}
	return c.values[len(c.values)-1]
}

// piece returns a hash of the branches that the formula takes at x: the result of each floor, the order of the
// arguments of each comparison, minimum and maximum, and the sign of every other part.
func (c *Curve) piece(x float64) (hash uint64) {
	c.At(x)
	for i, n := range c.order {
		branch := cmp.Compare(c.values[i], 0)
		switch {
		case n.Op == Floor:
			branch = int(c.values[i])
		case n.Op.compares() || n.Op == Min || n.Op == Max:
			branch = cmp.Compare(c.values[c.args[i][0]], c.values[c.args[i][1]])
		}
		hash = hash*0x9e3779b97f4a7c15 + uint64(branch)
	}
	return hash
}

// Knots returns ascending points from low to high: an even grid of so many panels and, found by bisection, the
// numbers on both sides of each jump, kink and change of sign. Past a limit of work it returns only part, and false.
func (c *Curve) Knots(low, high float64, panels int) (knots []float64, complete bool) {
	const deepest, mostWork = 64, 1 << 26
	work := 0
	piece := func(x float64) uint64 {
		work += max(len(c.order), 256)
		return c.piece(x)
	}
	var bisect func(a, b float64, left, right uint64, depth int)
	bisect = func(a, b float64, left, right uint64, depth int) {
		switch middle := (a + b) / 2; {
		case left == right || work > mostWork:
		case middle == a || middle == b || depth == deepest:
			knots = append(knots, a, b)
		default:
			between := piece(middle)
			bisect(a, middle, left, between, depth+1)
			bisect(middle, b, between, right, depth+1)
		}
	}
	knots = []float64{low}
	for i, left := 1, piece(low); i <= panels; i++ {
		a, b := knots[len(knots)-1], math.Min(high, low+(high-low)*float64(i)/float64(panels))
		right := piece(b)
		bisect(a, b, left, right, 0)
		knots, left = append(knots, b), right
	}
	return knots, work <= mostWork
}
