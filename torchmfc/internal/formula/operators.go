package formula

import (
	"slices"

	"github.com/expr-lang/expr/ast"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// rule builds one component of a result from the same component of each argument.
type rule func(x ...*graph.Node) *graph.Node

func (l *lowering) op(op graph.Op) rule {
	return func(x ...*graph.Node) *graph.Node { return l.g.Apply(op, x...) }
}

// shape returns the shape that the arguments broadcast to.
func (l *lowering) shape(node ast.Node, args ...Value) (shape []int) {
	for _, a := range args {
		if shape != nil && a.Shape != nil && !slices.Equal(shape, a.Shape) {
			advice := ""
			if len(shape) != len(a.Shape) {
				advice = "; their product is matmul(a, b)"
			}
			l.at(node).Failf("cannot combine %s with %s%s", Describe(shape), Describe(a.Shape), advice)
		}
		if a.Shape != nil {
			shape = a.Shape
		}
	}
	return shape
}

// each applies a rule component by component.
func (l *lowering) each(node ast.Node, build rule, args ...Value) Value {
	x := make([]*graph.Node, len(args))
	v := Build(l.shape(node, args...), 0, func(i int) *graph.Node {
		for j, a := range args {
			x[j] = a.At(i)
		}
		n := build(x...)
		l.spend(1 + len(n.Values)/16)
		return n
	}).from(args...)
	v.timings = followTime(v, build, args)
	for _, a := range args {
		if a.Shape == nil && len(v.Nodes) > 1 {
			v.Shared |= a.Uses & Brownian
		}
	}
	return v
}

func (l *lowering) unary(n *ast.UnaryNode) Value {
	v := l.value(n.Node)
	switch n.Operator {
	case "+":
		return v
	case "-":
		return l.asProduct(n, l.each(n, l.op(graph.Neg), v), v).with(v.Degree)
	}
	if !v.Truth {
		l.at(n).Failf("not applies to a comparison, and binds tighter than one: write not (x > 0)")
	}
	return l.truth(n, func(x ...*graph.Node) *graph.Node { return l.g.Not(x[0]) }, v)
}

func (l *lowering) truth(node ast.Node, build rule, args ...Value) Value {
	v := l.each(node, build, args...)
	v.Truth = true
	return l.asCondition(node, v)
}

// condition returns v as 0 or 1.
func (l *lowering) condition(node ast.Node, v Value) Value {
	if v.Truth {
		return v
	}
	return l.truth(node, func(x ...*graph.Node) *graph.Node { return l.g.Not(l.g.Not(x[0])) }, v)
}

func (l *lowering) binary(n *ast.BinaryNode) Value {
	a, b := l.value(n.Left), l.value(n.Right)
	switch n.Operator {
	case "+":
		return l.add(n, graph.Add, a, b)
	case "-":
		return l.add(n, graph.Sub, a, b)
	case "*":
		return l.multiply(n, a, b)
	case "/":
		return l.asProduct(n, l.each(n, l.op(graph.Div), a, b), a).with(quotientDegree(a, b))
	case "^", "**":
		v := l.each(n, l.power, a, b)
		return v.with(powerDegree(v, a))
	case "%":
		return l.each(n, func(x ...*graph.Node) *graph.Node {
			return l.g.Sub(x[0], l.g.Mul(x[1], l.g.Apply(graph.Floor, l.g.Div(x[0], x[1]))))
		}, a, b)
	case "<":
		return l.truth(n, l.op(graph.Less), a, b)
	case "<=":
		return l.truth(n, l.op(graph.LessEqual), a, b)
	case ">":
		return l.truth(n, l.op(graph.Less), b, a)
	case ">=":
		return l.truth(n, l.op(graph.LessEqual), b, a)
	case "==":
		return l.truth(n, l.op(graph.Equal), a, b)
	case "!=":
		return l.truth(n, func(x ...*graph.Node) *graph.Node { return l.g.Not(l.g.Apply(graph.Equal, x...)) }, a, b)
	case "and", "&&":
		a, b = l.condition(n, a), l.condition(n, b)
		return l.asProduct(n, l.truth(n, l.op(graph.Mul), a, b), a, b)
	case "or", "||":
		return l.truth(n, l.op(graph.Max), l.condition(n, a), l.condition(n, b))
	}
	l.at(n).Failf("%q is not an operator of formulas", n.Operator)
	return Value{}
}

func (l *lowering) power(x ...*graph.Node) *graph.Node {
	base, exponent := x[0], x[1]
	if exponent.Op == graph.Const && 0 < exponent.Value && exponent.Value < 1 {
		base = l.offZero(base)
	}
	return l.g.Apply(graph.Pow, base, exponent)
}

// offZero returns x, passing no gradient where it is 0. A root's slope is infinite there, and norms and clamped states reach 0
// exactly. The base of a kernel such as (1 + r2)^0.5 is never 0, so it gets no Gate.
func (l *lowering) offZero(x *graph.Node) *graph.Node {
	if x.Op == graph.Add && x.Args[1].Op == graph.Const && x.Args[1].Value > 0 {
		return x
	}
	return l.g.Apply(graph.Gate, x, x)
}

func (l *lowering) add(node ast.Node, op graph.Op, a, b Value) Value {
	v := l.each(node, l.op(op), a, b).with(sumDegree(a, b))
	for _, term := range []Value{a, b} {
		if term.Shape == nil && len(v.Nodes) > 1 {
			v.Shared |= term.Uses & Draws
		}
	}
	return v
}

// multiply tracks Shared. A scalar draw may scale a vector that varies, as in speed*[cos(angle), sin(angle)]. Times a constant
// vector it is marked, because all components would be perfectly correlated, which is usually a mistake.
func (l *lowering) multiply(node ast.Node, a, b Value) Value {
	v := l.asProduct(node, l.each(node, l.op(graph.Mul), a, b), a, b).with(productDegree(a, b))
	if a.Shape != nil {
		a, b = b, a
	}
	if a.Shape == nil && len(b.Nodes) > 1 && b.Uses == 0 {
		v.Shared |= a.Uses & Draws
	}
	return v
}
