package graph

import "slices"

// Apply returns an elementwise operation on its arguments. For a user's conditional, see [Graph.Choose].
func (g *Graph) Apply(op Op, args ...*Node) *Node {
	commutes := op == Add || op == Mul || op == Min || op == Max || op == Equal
	if commutes && args[0].Op == Const {
		args = []*Node{args[1], args[0]}
	}
	return g.elementwise(Node{Op: op, Args: slices.Clone(args)})
}

// Lookup returns values[index].
func (g *Graph) Lookup(values []float64, index *Node) *Node {
	return g.elementwise(Node{Op: Lookup, Args: []*Node{index}, Values: values})
}

func (g *Graph) elementwise(n Node) *Node {
	n.Axes = axesOf(n.Args)
	for _, a := range n.Args {
		n.Width = max(n.Width, a.Width)
	}
	before := len(g.known)
	if folded := g.fold(&n); folded != nil {
		if folded.Axes == Time && len(g.known) > before {
			folded.folded = new(n)
		}
		return folded
	}
	if simpler := g.simplify(n.Op, n.Args); simpler != nil && simpler.Width == n.Width {
		return simpler
	}
	if n.Axes.Has(Partner) && !n.Axes.Has(Particle) {
		// A function of the partner alone is computed once for each particle, not for each pair.
		for i, a := range n.Args {
			if a.Op == Other {
				n.Args[i] = a.Args[0]
			}
		}
		return g.Other(g.elementwise(n))
	}
	return g.intern(n)
}

// fold computes n now if its arguments are constants, or tables along one axis.
func (g *Graph) fold(n *Node) *Node {
	if n.Width > 1 || n.Axes == Time|Particle {
		return nil
	}
	length := 1
	for _, a := range n.Args {
		if a.Op != Const && a.Op != Table {
			return nil
		}
		length = max(length, len(a.Values))
	}
	values, x := make([]float64, length), make([]float64, len(n.Args))
	var errs []float64
	for i := range values {
		for j, a := range n.Args {
			if x[j] = a.Value; a.Op == Table {
				x[j] = a.Values[i]
			}
		}
		if g.Rounding == nil {
			values[i] = n.Compute(x...)
			continue
		}
		result := g.Rounding.compute(n, i, x)
		if values[i] = result.value; result.err > 0 {
			if errs == nil {
				errs = make([]float64, length)
			}
			errs[i] = result.err
		}
	}
	if n.Axes == 0 {
		return g.Rounding.record(g.Const(values[0]), errs)
	}
	return g.Rounding.record(g.Table(n.Axes, 1, values), errs)
}

// simplify returns a cheaper node for the operation, or nil.
func (g *Graph) simplify(op Op, x []*Node) *Node {
	switch {
	case (op == Add || op == Sub) && x[1].Is(0), (op == Mul || op == Div || op == Pow) && x[1].Is(1):
		return x[0]
	case op == Sub && x[0].Is(0):
		return g.Neg(x[1])
	case op == Sub && x[1].Op == Const:
		return g.Shift(x[0], -x[1].Value)
	case op == Add && x[1].Op == Neg && !x[1].drawn():
		return g.Sub(x[0], x[1].Args[0])
	case op == Mul && x[1].Is(0):
		return x[1]
	case op == Mul && x[1].Is(-1):
		return g.Neg(x[0])
	case op == Mul && x[1].Op == Const && x[0].Op == Neg && !x[0].drawn():
		return g.Scale(x[0].Args[0], -x[1].Value)
	case op == Mul && x[1].Op == Const && x[0].Op == Mul && x[0].Args[1].Op == Const && !x[0].drawn():
		return g.Scale(x[0].Args[0], x[0].Args[1].Value*x[1].Value)
	case op == Div && x[1].Op == Const && x[1].Value != 0:
		return g.Scale(x[0], 1/x[1].Value)
	case op == Neg && x[0].Op == Neg && !x[0].drawn():
		return x[0].Args[0]
	case op == Pow && x[1].Op == Const:
		return g.power(x[0], x[1].Value)
	case op == Where && x[0].Op == Const:
		return x[2-int(truth(x[0].Value != 0))]
	case op == Where && x[1] == x[2]:
		return x[1]
	case op == Gate && x[1].Op != Variable && !x[1].Op.Differentiable():
		return x[1]
	}
	return nil
}

// drawn reports whether n is a formula of draws at time 0. A trained policy may be given such a node as an input, so no
// simplification may bypass it and read its arguments.
func (n *Node) drawn() bool { return n.Axes&Common == Population }

// power writes the common constant powers with cheaper operations, or returns nil.
func (g *Graph) power(x *Node, p float64) *Node {
	switch p {
	case 0:
		return g.Const(1)
	case 0.5:
		return g.Apply(Sqrt, x)
	case 2:
		return g.Square(x)
	case 3:
		return g.Mul(g.Square(x), x)
	case 4:
		return g.Square(g.Square(x))
	case -0.5, -1, -2:
		return g.Div(g.Const(1), g.Apply(Pow, x, g.Const(-p)))
	}
	return nil
}

// Add returns the sum of the terms, which is 0 if there are none.
func (g *Graph) Add(terms ...*Node) *Node {
	sum := g.Const(0)
	for _, t := range terms {
		sum = g.Apply(Add, sum, t)
	}
	return sum
}

// Sub returns a - b.
func (g *Graph) Sub(a, b *Node) *Node { return g.Apply(Sub, a, b) }

// Mul returns a * b.
func (g *Graph) Mul(a, b *Node) *Node { return g.Apply(Mul, a, b) }

// Div returns a / b.
func (g *Graph) Div(a, b *Node) *Node { return g.Apply(Div, a, b) }

// Neg returns -x.
func (g *Graph) Neg(x *Node) *Node { return g.Apply(Neg, x) }

// Square returns x * x.
func (g *Graph) Square(x *Node) *Node { return g.Apply(Mul, x, x) }

// Scale returns x * c.
func (g *Graph) Scale(x *Node, c float64) *Node { return g.Apply(Mul, x, g.Const(c)) }

// Shift returns x + c.
func (g *Graph) Shift(x *Node, c float64) *Node { return g.Apply(Add, x, g.Const(c)) }

// Detach returns x, passing no gradient.
func (g *Graph) Detach(x *Node) *Node { return g.Apply(Gate, g.Const(0), x) }

// Not returns 1 where x is 0, and 0 elsewhere.
func (g *Graph) Not(x *Node) *Node { return g.Apply(Equal, x, g.Const(0)) }

// Sign returns -1, 0 or 1.
func (g *Graph) Sign(x *Node) *Node {
	return g.Sub(g.Apply(Less, g.Const(0), x), g.Apply(Less, x, g.Const(0)))
}

// Clamp returns x limited to [low, high].
func (g *Graph) Clamp(x, low, high *Node) *Node { return g.Apply(Min, g.Apply(Max, x, low), high) }

// Root returns the square root of x, with gradient 0 at 0, as a norm or a standard deviation needs.
func (g *Graph) Root(x *Node) *Node { return g.Choose(g.Not(x), g.Const(0), g.Apply(Sqrt, x)) }

// Choose returns a where the condition is not 0 and b elsewhere. Unlike a bare Where, it lets no
// NaN of the branch not taken into the gradient.
func (g *Graph) Choose(condition, a, b *Node) *Node {
	if condition.Op == Const {
		return g.Apply(Where, condition, a, b)
	}
	return g.Apply(Where, condition, g.guard(condition, a), g.guard(g.Not(condition), b))
}

// guard rewrites a branch so that each part that may not be finite reads its inputs through a Gate. Where the branch is not
// taken, its zero gradient times an infinite derivative is NaN, and the Gate discards that.
func (g *Graph) guard(taken, branch *Node) *Node {
	crosses := func(n *Node) bool {
		return n.Op.Elementwise() || n.Op == Mean && !taken.Axes.Has(Particle|Partner)
	}
	risky := map[*Node]*Node{}
	for _, n := range walk([]*Node{branch}, func(n *Node) []*Node {
		if crosses(n) && n.Op.Differentiable() {
			return n.Args
		}
		return nil
	}) {
		source := n.Op == Div || n.Op == Pow || n.Op == Exp || n.Op == Log || n.Op == Log1p || n.Op == Sqrt || n.Op == Atan2 || n.Op == Lookup
		if !crosses(n) || !source && !slices.ContainsFunc(n.Args, func(a *Node) bool { return risky[a] != nil }) {
			continue
		}
		args := slices.Clone(n.Args)
		for i, a := range args {
			switch {
			case i < len(args)-len(n.GradientArgs()):
			case risky[a] != nil:
				args[i] = risky[a]
			default:
				args[i] = g.Apply(Gate, taken, a)
			}
		}
		risky[n] = g.rebuild(n, args)
	}
	if guarded := risky[branch]; guarded != nil {
		return guarded
	}
	return branch
}
