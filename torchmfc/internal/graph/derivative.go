package graph

import (
	"math"
	"slices"
)

// Pullback is the derivative rule of an elementwise node: given the gradient of n, it returns the
// share that goes to argument i. The share is not summed over axes that the argument lacks.
func (g *Graph) Pullback(n, grad *Node, i int) *Node {
	if i < len(n.Args)-len(n.GradientArgs()) {
		return g.Const(0)
	}
	return definitions[n.Op].pullback(derivative{g, n, grad, n.Args, i})
}

// derivative is what a derivative rule works on: a node n with its gradient, and the argument x[i] whose share is wanted.
type derivative struct {
	*Graph
	n, grad *Node
	x       []*Node
	i       int
}

func (d derivative) times(slope *Node) *Node { return d.Mul(d.grad, slope) }

// where passes the gradient where the condition is as wanted, and 0 elsewhere.
func (d derivative) where(condition *Node, wanted bool) *Node {
	if wanted {
		return d.Apply(Where, condition, d.grad, d.Const(0))
	}
	return d.Apply(Where, condition, d.Const(0), d.grad)
}

func (d derivative) branch() *Node { return d.where(d.x[0], d.i == 1) }

func (d derivative) quotient() *Node {
	if d.i == 0 {
		return d.Div(d.grad, d.x[1])
	}
	return d.Neg(d.Mul(d.Div(d.grad, d.x[1]), d.n))
}

func (d derivative) power() *Node {
	base, exponent := d.x[0], d.x[1]
	if d.i == 0 {
		return d.Apply(Where, exponent, d.times(d.Mul(exponent, d.Apply(Pow, base, d.Shift(exponent, -1)))), d.Const(0))
	}
	return d.Apply(Where, base, d.times(d.Mul(d.n, d.Apply(Log, base))), d.Const(0))
}

func (d derivative) erf() *Node {
	return d.times(d.Scale(d.Apply(Exp, d.Neg(d.Square(d.x[0]))), 2/math.SqrtPi))
}

func (d derivative) angle() *Node {
	return d.times(d.Div(d.Scale(d.x[1-d.i], float64(1-2*d.i)), d.Add(d.Square(d.x[0]), d.Square(d.x[1]))))
}

// Backward differentiates through elementwise nodes. Given the gradients of the outputs, it
// returns those of the inputs, not summed over axes that an input lacks. The inputs are taken as
// independent, and every other node that is not elementwise as constant.
func (g *Graph) Backward(outputs, grads, inputs []*Node) []*Node {
	var shares Map[[]*Node]
	share := func(n, grad *Node) { shares.Set(n, append(shares.Get(n), grad)) }
	for i, n := range outputs {
		share(n, grads[i])
	}
	isInput := set(inputs)
	inner := func(n *Node) []*Node {
		if n.Op.Elementwise() && !isInput[n] {
			return n.Args
		}
		return nil
	}
	for _, n := range slices.Backward(walk(outputs, inner)) {
		if grad := g.Add(shares.Get(n)...); !grad.Is(0) {
			for i, a := range inner(n) {
				if a.Op != Const {
					share(a, g.Pullback(n, grad, i))
				}
			}
		}
	}
	results := make([]*Node, len(inputs))
	for i, n := range inputs {
		results[i] = g.Add(shares.Get(n)...)
	}
	return results
}

// PairBackward differentiates a Pair node for one pair, given the gradient of each of its
// components. It returns a pair's formula for each of the region's Own and Others. The gradient
// of Own[i] is own[i] reduced over n.Pairs; that of Others[i]'s argument is Swap(others[i])
// reduced over n.Pairs.Transposed.
func (g *Graph) PairBackward(n *Node, grads []*Node) (own, others []*Node) {
	r := n.Region()
	all := g.Backward(n.Args, grads, slices.Concat(r.Own, r.Others))
	return all[:len(r.Own)], all[len(r.Own):]
}
