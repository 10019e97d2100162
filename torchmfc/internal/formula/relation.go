package formula

import (
	"github.com/expr-lang/expr/ast"
)

// Relation is one comparison of a constraint: Low <= High or, if Equal is set, Low == High. Both have the same shape.
type Relation struct {
	Low, High Value
	Equal     bool
}

// Relations returns the one comparison that a formula is, or the two of a chain such as 0 <= x <= 1.
// The lower limit of a chain comes first.
func (e *Env) Relations(f Formula) []Relation {
	l, finish := e.start(f, nil)
	defer finish()
	if both, ok := f.root.(*ast.BinaryNode); ok && (both.Operator == "&&" || both.Operator == "and") {
		first, _ := both.Left.(*ast.BinaryNode)
		second, _ := both.Right.(*ast.BinaryNode)
		if first == nil || second == nil || first.Right != second.Left || first.Operator[0] != second.Operator[0] {
			l.at(both).Failf("a constraint is one comparison, or a chain such as 0 <= x <= 1; give each of several its own name")
		}
		if first.Operator[0] == '>' {
			first, second = second, first
		}
		return []Relation{l.relation(first), l.relation(second)}
	}
	return []Relation{l.relation(f.root)}
}

func (l *lowering) relation(node ast.Node) (r Relation) {
	n, ok := node.(*ast.BinaryNode)
	switch {
	case ok && (n.Operator == "<=" || n.Operator == "<" || n.Operator == "=="):
		r = Relation{l.value(n.Left), l.value(n.Right), n.Operator == "=="}
	case ok && (n.Operator == ">=" || n.Operator == ">"):
		r = Relation{Low: l.value(n.Right), High: l.value(n.Left)}
	default:
		l.At.Failf(`a constraint compares two sides with <=, >= or ==, such as "mean(u) <= 1"`)
	}
	shape := l.shape(n, r.Low, r.High)
	r.Low, r.High = Build(shape, r.Low.Uses, r.Low.At), Build(shape, r.High.Uses, r.High.At)
	return r
}
