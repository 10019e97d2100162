package formula

import (
	"math"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// log is the logarithm. If its argument averages exponentials, as in log(mean(exp(e))), the largest exponent is taken out
// of the mean and added afterwards (the log-sum-exp trick), so that no term overflows and not all of them underflow.
func (c call) log() Value {
	if c.factored == nil {
		c.factored = map[*graph.Node]factored{}
	}
	return c.apply(func(x ...*graph.Node) *graph.Node {
		if split := (factoring{c.g, c.factored}).split(x[0]); split.shifted {
			// The shift has no gradient of its own, so the sum must not pass for two terms of a cost. max(x, x) keeps it whole.
			sum := c.g.Add(c.g.Apply(graph.Log, split.factor), split.exponent)
			return c.g.Apply(graph.Max, sum, sum)
		}
		return c.g.Apply(graph.Log, x[0])
	})
}

// factored is a value as factor*exp(exponent).
type factored struct {
	factor, exponent *graph.Node
	shifted          bool // an exponent was taken out of a mean
}

type factoring struct {
	g     *graph.Graph
	known map[*graph.Node]factored
}

func (f factoring) split(n *graph.Node) factored {
	result, ok := f.known[n]
	if !ok {
		if result = f.compute(n); result.exponent == nil || result.exponent.Is(0) {
			result = factored{factor: n, exponent: f.g.Const(0)}
		}
		f.known[n] = result
	}
	return result
}

// compute returns the zero value for a node that it cannot split.
func (f factoring) compute(n *graph.Node) factored {
	g := f.g
	switch n.Op {
	case graph.Exp:
		return factored{factor: g.Const(1), exponent: n.Args[0]}
	case graph.Neg:
		a := f.split(n.Args[0])
		return factored{g.Neg(a.factor), a.exponent, a.shifted}
	case graph.Mul, graph.Div, graph.Add, graph.Sub:
		return f.combine(n.Op, f.split(n.Args[0]), f.split(n.Args[1]))
	case graph.Sqrt:
		a := f.split(n.Args[0])
		return factored{g.Apply(graph.Sqrt, a.factor), g.Scale(a.exponent, 0.5), a.shifted}
	case graph.Pow:
		a := f.split(n.Args[0])
		return factored{g.Apply(graph.Pow, a.factor, n.Args[1]), g.Mul(a.exponent, n.Args[1]), a.shifted}
	case graph.Gate:
		a, open := f.split(n.Args[1]), n.Args[0]
		if open == n.Args[1] { // see offZero; the value itself may underflow
			open = a.factor
		}
		return factored{g.Apply(graph.Gate, open, a.factor), g.Apply(graph.Gate, open, a.exponent), a.shifted}
	case graph.Where:
		a, b := f.split(n.Args[1]), f.split(n.Args[2])
		return factored{g.Apply(graph.Where, n.Args[0], a.factor, b.factor), g.Apply(graph.Where, n.Args[0], a.exponent, b.exponent), a.shifted || b.shifted}
	case graph.Mean:
		return f.average(f.split(n.Args[0]), graph.Particle, g.Mean, g.Largest)
	case graph.OverallMean:
		return f.average(f.split(n.Args[0]), graph.Population, g.OverallMean, g.OverallLargest)
	}
	return factored{}
}

func (f factoring) combine(op graph.Op, a, b factored) factored {
	g, shifted := f.g, a.shifted || b.shifted
	switch {
	case a.exponent.Is(0) && b.exponent.Is(0):
		return factored{}
	case op == graph.Mul:
		return factored{g.Mul(a.factor, b.factor), g.Add(a.exponent, b.exponent), shifted}
	case op == graph.Div:
		return factored{g.Div(a.factor, b.factor), g.Sub(a.exponent, b.exponent), shifted}
	}
	// The result does not depend on the shift, so no gradient need pass through it, and Floor lets none.
	shift := f.finite(g.Apply(graph.Floor, g.Apply(graph.Max, f.size(a), f.size(b))))
	return factored{g.Apply(op, f.relative(a, shift), f.relative(b, shift)), shift, shifted}
}

func (f factoring) average(a factored, axis graph.Axes, mean, largest func(*graph.Node) *graph.Node) factored {
	if !a.exponent.Axes.Has(axis) {
		return factored{mean(a.factor), a.exponent, a.shifted}
	}
	shift := f.finite(largest(f.size(a)))
	return factored{mean(f.relative(a, shift)), shift, true}
}

// size returns the logarithm of a value's magnitude. A term with weight 0 has -inf, and so never sets the shift.
func (f factoring) size(a factored) *graph.Node {
	return f.g.Add(a.exponent, f.g.Apply(graph.Log, f.g.Apply(graph.Abs, a.factor)))
}

// finite replaces a shift of -inf, which all terms being 0 gives, with 0.
func (f factoring) finite(shift *graph.Node) *graph.Node {
	return f.g.Apply(graph.Where, f.g.Apply(graph.Equal, shift, f.g.Const(math.Inf(-1))), f.g.Const(0), shift)
}

// relative returns a value divided by exp(shift).
func (f factoring) relative(a factored, shift *graph.Node) *graph.Node {
	// Only a term whose factor is 0, or nearly, lies so far above the shift. The cap keeps its product from being 0*inf.
	const mostExponent = 80
	exponent := f.g.Sub(a.exponent, shift)
	if !a.factor.Is(1) {
		exponent = f.g.Apply(graph.Min, exponent, f.g.Const(mostExponent))
	}
	return f.g.Mul(a.factor, f.g.Apply(graph.Exp, exponent))
}
