// Package formula turns the text of a formula into nodes of a step graph.
//
// A user's value is a scalar, a vector or a matrix of scalar nodes. Its scope is read from the
// nodes' axes. A mistake in a formula panics with an error that names its place; [Catch] turns
// that into a returned error at the caller's boundary.
package formula

import (
	"fmt"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// Uses is a set of things that a value was computed from. It follows the text, so it does not
// change when a parameter of 0 removes a term.
type Uses uint16

// What a value may use.
const (
	Time           Uses = 1 << iota // t, n or a series
	State                           // a state, a regime or the mass
	Control                         // a control that is not constant
	StartDraw                       // a draw at time 0
	StepDraw                        // a draw inside each_step
	Brownian                        // a Brownian increment
	Jump                            // a Poisson increment
	Overall                         // overall_mean, overall_var or overall_cvar
	Ranks                           // quantile, cvar or wasserstein2, which sort a population
	ActiveQuantile                  // a quantile of the agents who have not stopped, which has no gradient
	Constant                        // a constant control
	AfterLastStep                   // a condition on time that holds after the last step only, and not just at the horizon

	Increments = Brownian | Jump
	Draws      = StartDraw | StepDraw | Brownian
)

// Degree says how a value depends on dt and the random increments.
type Degree uint8

// The degrees.
const (
	Free      Degree = iota // no increment is a factor
	Linear                  // each term has one increment as a factor
	Mixed                   // some terms have one and some have none
	Nonlinear               // a product or a power of increments, or a function of a random one
)

// Value is a scalar, a vector, or a matrix by rows.
type Value struct {
	Shape []int
	Nodes []*graph.Node

	Uses   Uses
	Degree Degree
	Truth  bool // each component is 0 or 1 by construction
	// Shared holds the kinds of draw of which one scalar was repeated over the components.
	Shared Uses

	timings []timing // by component; nil unless the value reads t or n
}

// Scalar returns the value of one node.
func Scalar(n *graph.Node, uses Uses) Value { return Value{Nodes: []*graph.Node{n}, Uses: uses} }

// Build returns the value of the given shape whose components come from at.
func Build(shape []int, uses Uses, at func(i int) *graph.Node) Value {
	v := Value{Shape: shape, Nodes: make([]*graph.Node, size(shape)), Uses: uses}
	for i := range v.Nodes {
		v.Nodes[i] = at(i)
	}
	return v
}

func size(shape []int) int {
	count := 1
	for _, n := range shape {
		count *= n
	}
	return count
}

// At returns component i. A scalar stands for every component.
func (v Value) At(i int) *graph.Node {
	if v.Shape == nil {
		return v.Nodes[0]
	}
	return v.Nodes[i]
}

// Axes returns everything that a component varies over.
func (v Value) Axes() (axes graph.Axes) {
	for _, n := range v.Nodes {
		axes |= n.Axes
	}
	return axes
}

// Numbers returns the components if all are constants, and otherwise nil.
func (v Value) Numbers() []float64 {
	numbers := make([]float64, len(v.Nodes))
	for i, n := range v.Nodes {
		if n.Op != graph.Const {
			return nil
		}
		numbers[i] = n.Value
	}
	return numbers
}

// Component returns the name of component i of a value with the given name and shape, such as "x[1]".
func Component(name string, shape []int, i int) string {
	switch len(shape) {
	case 0:
		return name
	case 1:
		return fmt.Sprintf("%s[%d]", name, i)
	default:
		return fmt.Sprintf("%s[%d][%d]", name, i/shape[1], i%shape[1])
	}
}

// Describe names a shape in words, with its article.
func Describe(shape []int) string {
	switch len(shape) {
	case 0:
		return "a scalar"
	case 1:
		return fmt.Sprintf("a vector of length %d", shape[0])
	default:
		return fmt.Sprintf("a %d x %d matrix", shape[0], shape[1])
	}
}

// Stack joins scalars into a vector, or vectors of one length into a matrix.
func Stack(at Place, items []Value) Value {
	if len(items) == 0 {
		at.Failf("a list cannot be empty")
	}
	if len(items[0].Shape) > 1 {
		at.Failf("a list holds scalars or vectors, not matrices")
	}
	v := Value{Shape: append([]int{len(items)}, items[0].Shape...), Truth: true}
	for _, item := range items {
		if !slices.Equal(item.Shape, items[0].Shape) {
			at.Failf("a list mixes %s with %s", Describe(items[0].Shape), Describe(item.Shape))
		}
		if v.Nodes = append(v.Nodes, item.Nodes...); len(v.Nodes) > graph.MaxNodes {
			at.Failf("a list has more than %d numbers", graph.MaxNodes)
		}
		v.Truth = v.Truth && item.Truth
	}
	return v.from(items...).with(sumDegree(items...))
}

// from records that v was computed from the arguments by a function that is not linear.
func (v Value) from(args ...Value) Value {
	for _, a := range args {
		v.Uses |= a.Uses
		v.Shared |= a.Shared
	}
	if v.Uses&Increments != 0 {
		v.Degree = Nonlinear
	}
	return v
}

func (v Value) with(degree Degree) Value {
	v.Degree = degree
	return v
}

// IsZero reports whether every component is the constant 0.
func (v Value) IsZero() bool {
	return !slices.ContainsFunc(v.Nodes, func(n *graph.Node) bool { return !n.Is(0) })
}

func sumDegree(terms ...Value) Degree {
	var seen [Nonlinear + 1]bool
	for _, term := range terms {
		if term.Degree != Free || !term.IsZero() {
			seen[term.Degree] = true
		}
	}
	switch {
	case seen[Nonlinear]:
		return Nonlinear
	case seen[Mixed], seen[Free] && seen[Linear]:
		return Mixed
	case seen[Linear]:
		return Linear
	}
	return Free
}

func productDegree(a, b Value) Degree {
	if a.Degree != Free && b.Degree != Free {
		return Nonlinear
	}
	return max(a.Degree, b.Degree)
}

// powerDegree makes any power of dt or of an increment nonlinear, so that the mistake sqrt(dt)*dW is refused.
func powerDegree(power, base Value) Degree {
	if base.Degree == Linear {
		return Nonlinear
	}
	return power.Degree
}

// quotientDegree takes dt in a divisor as a plain number, as in min(u, x/dt)*dt.
func quotientDegree(a, b Value) Degree {
	switch {
	case b.Uses&Increments != 0, b.Degree == Linear && a.Uses&Increments != 0:
		return Nonlinear
	case b.Degree == Linear:
		return Free
	}
	return a.Degree
}

// Plain returns v as a mere number, even if it was computed from dt.
func (v Value) Plain() Value { return v.with(Free) }
