package formula

import (
	"math"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// Env is what the formulas of one problem are read in.
type Env struct {
	Graph *graph.Graph
	// Lookup returns the value of a name, such as "x" or "start.px". It may fail at the place of use.
	Lookup func(name string, at func() Place) (Value, bool)
	// Names lists the known names, for messages.
	Names func() []string
	// Unobserved, if set, calls read so that the names which it looks up do not count as used.
	Unobserved func(read func())
	// Kernels is set once a formula has called density or mmd2.
	Kernels bool
	// Stopping selects to.x and total in place of other.x and the population means.
	Stopping bool
	// Cells is the size of a stopping problem's space.
	Cells int
	// Undifferentiable collects the parameters of discrete draws, through which no gradient passes.
	Undifferentiable []Parameter
	// Format1 keeps the meaning that formulas had in run folders of format 1: constants and the time are rounded like
	// any other number, and neither a chain with == nor a condition that no step meets is refused.
	Format1 bool
	// Weighting, if agents may stop, makes each reduction run over the active ones.
	Weighting *graph.Weighting

	work     int
	rounding graph.Rounding
	factored map[*graph.Node]factored
}

// Parameter is an argument of a distribution.
type Parameter struct {
	At    Place
	What  string
	Value Value
}

// Sampler lets a formula draw from distributions.
type Sampler struct {
	Name string     // decides the draws
	Axes graph.Axes // graph.Particle for a particle's own draws, 0 for the population's
}

// maxWork bounds the time spent on one problem's formulas, in operations. Equal nodes are made
// once, so the graph's own limit does not.
const maxWork = 10 * graph.MaxNodes

// lowering is the state of one formula on its way to nodes.
type lowering struct {
	*Env
	Formula
	g        *graph.Graph
	sampler  *Sampler
	draws    int  // distributions met so far
	eachStep bool // inside each_step
	done     map[ast.Node]Value
}

func (e *Env) start(f Formula, sampler *Sampler) (l *lowering, finish func()) {
	if !e.Format1 {
		f.refuseChainedEquality()
		if e.rounding == nil {
			e.rounding = graph.Rounding{}
		}
	}
	origin, rounding := e.Graph.Origin, e.Graph.Rounding
	e.Graph.Origin, e.Graph.Rounding = f.At.String(), e.rounding
	l = &lowering{Env: e, Formula: f, g: e.Graph, sampler: sampler, done: map[ast.Node]Value{}}
	return l, func() { e.Graph.Origin, e.Graph.Rounding = origin, rounding }
}

// Eval returns the value of f. With a nil sampler, f may not call a distribution.
func (e *Env) Eval(f Formula, sampler *Sampler) Value {
	l, finish := e.start(f, sampler)
	v := l.value(f.root)
	finish()
	return v
}

// Arguments returns the values of the arguments of a formula that is one call.
func (e *Env) Arguments(f Formula, sampler *Sampler) []Value {
	l, finish := e.start(f, sampler)
	_, args := asCall(f.root)
	values := l.values(args)
	finish()
	return values
}

// Interval returns the ends of a formula of the form low..high.
func (e *Env) Interval(text string, at Place) (low, high Value) {
	var f Formula
	if strings.Contains(text, "..") {
		f = Parse(text, at)
	}
	n, ok := f.root.(*ast.BinaryNode)
	if !ok || n.Operator != ".." {
		at.Failf(`expected whole numbers from low to high, such as "1..6"`)
	}
	l, finish := e.start(f, nil)
	low, high = l.value(n.Left), l.value(n.Right)
	finish()
	return low, high
}

func (l *lowering) at(node ast.Node) Place { return l.place(node.Location().From) }

func (l *lowering) spend(operations int) {
	if l.work += operations; l.work > maxWork {
		panic(graph.ErrTooLarge)
	}
}

func (l *lowering) values(nodes []ast.Node) []Value {
	values := make([]Value, len(nodes))
	for i, n := range nodes {
		values[i] = l.value(n)
	}
	return values
}

// value lowers each node once: the parser shares the middle of a < b < c between two comparisons.
func (l *lowering) value(node ast.Node) Value {
	v, ok := l.done[node]
	if !ok {
		v = l.lower(node)
		l.done[node] = v
	}
	return v
}

func (l *lowering) lower(node ast.Node) Value {
	switch n := node.(type) {
	case *ast.IntegerNode:
		return Scalar(l.g.Const(float64(n.Value)), 0)
	case *ast.FloatNode:
		return Scalar(l.g.Const(n.Value), 0)
	case *ast.BoolNode:
		return Boolean(l.g, n.Value)
	case *ast.IdentifierNode:
		return l.name(n, []string{n.Value})
	case *ast.MemberNode:
		return l.member(n)
	case *ast.ArrayNode:
		v := Stack(l.At, l.values(n.Nodes))
		l.spend(len(v.Nodes) / 8)
		return v
	case *ast.UnaryNode:
		return l.unary(n)
	case *ast.BinaryNode:
		return l.binary(n)
	case *ast.CallNode, *ast.BuiltinNode:
		return l.call(n)
	case *ast.ConditionalNode:
		l.At.Failf("a choice is written where(condition, a, b)")
	case *ast.SliceNode:
		l.at(n).Failf("a vector has no slices; list the components, as in [x[0], x[1]]")
	case *ast.StringNode:
		l.at(n).Failf("a formula holds no quoted text")
	}
	l.at(node).Failf("this is not part of a formula")
	return Value{}
}

// Boolean returns true as 1 and false as 0.
func Boolean(g *graph.Graph, b bool) Value {
	v := Scalar(g.Const(0), 0)
	if v.Truth = true; b {
		v.Nodes[0] = g.Const(1)
	}
	return v
}

func (l *lowering) partner() string {
	if l.Stopping {
		return "to"
	}
	return "other"
}

// name resolves a dotted name.
func (l *lowering) name(node ast.Node, path []string) Value {
	if path[0] == l.partner() {
		if len(path) == 1 {
			l.at(node).Failf("%[1]s needs a name after it, as in %[1]s.x", path[0])
		}
		v := l.name(node, path[1:])
		l.single(node, path[0], v)
		other := l.each(node, func(x ...*graph.Node) *graph.Node { return l.g.Other(x[0]) }, v).with(v.Degree)
		other.Truth = v.Truth
		return other
	}
	name := strings.Join(path, ".")
	if v, ok := l.Lookup(name, func() Place { return l.at(node) }); ok {
		return l.withClock(name, v)
	}
	switch name {
	case "pi", "π":
		return Scalar(l.g.Const(math.Pi), 0)
	case "inf":
		return Scalar(l.g.Const(math.Inf(1)), 0)
	}
	_, isFunction := functions[name]
	if (isFunction || slices.Contains(Processes, name)) && !slices.ContainsFunc(l.Names(), func(known string) bool { return strings.EqualFold(known, name) }) {
		l.at(node).Failf("%[1]s is a function, so it is followed by brackets: %[1]s(...)", name)
	}
	if path[0] == "other" || path[0] == "to" {
		l.at(node).Failf("unknown name %q; in this kind of problem the second of a pair is %s", name, l.partner()+".NAME")
	}
	l.at(node).Failf("unknown name %q%s", name, Hint(name, append(l.Names(), "pi")))
	return Value{}
}

// dotted returns the first identifier and the parts of a name such as other.start.px, or nil.
func dotted(node ast.Node) (ast.Node, []string) {
	switch n := node.(type) {
	case *ast.IdentifierNode:
		return n, []string{n.Value}
	case *ast.MemberNode:
		if property, ok := n.Property.(*ast.StringNode); ok {
			if first, path := dotted(n.Node); path != nil {
				return first, append(path, property.Value)
			}
		}
	}
	return nil, nil
}

func (l *lowering) member(n *ast.MemberNode) Value {
	if first, path := dotted(n); path != nil {
		return l.name(first, path)
	}
	if _, ok := n.Property.(*ast.StringNode); ok {
		l.at(n).Failf("a dot follows only %s or the name of a table of rows", l.partner())
	}
	if isIdentifier(n.Node, "E") && !slices.Contains(l.Names(), "E") {
		l.at(n.Node).Failf("an expectation is written mean(x), not E[x]")
	}
	if row, ok := n.Node.(*ast.MemberNode); ok {
		if _, named := row.Property.(*ast.StringNode); !named {
			matrix, i, j := l.value(row.Node), l.value(row.Property), l.value(n.Property)
			if len(matrix.Shape) == 2 && i.Shape == nil && j.Shape == nil && i.Axes() != 0 && j.Axes() != 0 && matrix.Numbers() != nil {
				return l.entry(matrix, i, j)
			}
		}
	}
	v := l.value(n.Node)
	if name, ok := n.Node.(*ast.IdentifierNode); ok && v.Shape == nil {
		l.refuseDelay(name, name.Value, n.Property)
	}
	return l.index(n, v, l.value(n.Property))
}

// entry reads a constant matrix at two computed indices, in one lookup.
func (l *lowering) entry(matrix, i, j Value) Value {
	identity := func(index Value, length int) *graph.Node {
		valid := make([]float64, length)
		for k := range valid {
			valid[k] = float64(k)
		}
		return l.g.Lookup(valid, index.Nodes[0])
	}
	flat := l.g.Add(l.g.Scale(identity(i, matrix.Shape[0]), float64(matrix.Shape[1])), identity(j, matrix.Shape[1]))
	l.spend(len(matrix.Nodes) / 8)
	v := Scalar(l.g.Lookup(matrix.Numbers(), flat), 0).from(matrix, i, j)
	v.Truth = matrix.Truth
	return v
}

// index returns a component of a vector or a row of a matrix.
func (l *lowering) index(node ast.Node, v, index Value) Value {
	if v.Shape == nil {
		l.at(node).Failf("a scalar has no components")
	}
	if len(index.Nodes) != 1 {
		l.at(node).Failf("an index is a scalar, not %s", Describe(index.Shape))
	}
	i, length, stride := index.Nodes[0], v.Shape[0], len(v.Nodes)/v.Shape[0]
	if i.Op == graph.Const && (i.Value < 0 || i.Value >= float64(length) || i.Value != math.Floor(i.Value)) {
		l.at(node).Failf("index %v is not a whole number from 0 to %d", i.Value, length-1)
	}
	var shape []int
	if len(v.Shape) == 2 {
		shape = v.Shape[1:]
	}
	result := Build(shape, 0, func(column int) *graph.Node {
		if i.Op == graph.Const {
			return v.Nodes[int(i.Value)*stride+column]
		}
		l.spend(length)
		return Select(l.g, i, Build(v.Shape[:1], 0, func(k int) *graph.Node { return v.Nodes[k*stride+column] }))
	}).from(v, index)
	if result.Truth = v.Truth; index.Uses&Increments == 0 {
		result.Degree = v.Degree
	}
	return result
}

// Select returns the component of a vector that a computed index names, and NaN for any other index.
func Select(g *graph.Graph, index *graph.Node, options Value) *graph.Node {
	if numbers := options.Numbers(); numbers != nil {
		return g.Lookup(numbers, index)
	}
	chosen := g.Const(math.NaN())
	for k, option := range slices.Backward(options.Nodes) {
		chosen = g.Apply(graph.Where, g.Apply(graph.Equal, index, g.Const(float64(k))), option, chosen)
	}
	return chosen
}
