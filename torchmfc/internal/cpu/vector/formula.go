// Package vector compiles elementwise nodes, and their derivatives, to short programs of SIMD kernels
// that run on blocks small enough for the L1 cache.
package vector

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// Formula is some outputs as elementwise functions of some inputs. Between them lie only elementwise nodes and constants.
type Formula struct{ inputs, outputs []*graph.Node }

// NewFormula returns the formula of the outputs.
func NewFormula(inputs, outputs []*graph.Node) *Formula { return &Formula{inputs, outputs} }

// Forward returns the program from the inputs to the outputs.
func (f *Formula) Forward() *Program { return compile(f.inputs, f.outputs) }

// Backward returns the program from the inputs, followed by the outputs' gradients, to the gradients
// of the inputs. Used says which inputs, and then which outputs, have a gradient; the others' is zero.
// Each further pass adds such gradients of its own at both ends, and shares the work that does not depend on them.
func (f *Formula) Backward(passes ...[]bool) *Program {
	g, inputs, outputs := f.copied()
	operands, results := slices.Clone(inputs), []*graph.Node(nil)
	for pass, used := range passes {
		seeds := variables(g, fmt.Sprint("gradient ", pass, " of output "), len(outputs))
		operands = append(operands, seeds...)
		for i := range seeds {
			if !used[len(inputs)+i] {
				seeds[i] = g.Const(0)
			}
		}
		for i, gradient := range g.Backward(outputs, seeds, inputs) {
			if !used[i] {
				gradient = g.Const(0)
			}
			results = append(results, gradient)
		}
	}
	return compile(operands, results)
}

// copied returns the formula in a graph of its own, where its inputs are variables. The derivative's
// simplifications then cannot reach past them.
func (f *Formula) copied() (g *graph.Graph, inputs, outputs []*graph.Node) {
	var copies graph.Map[*graph.Node]
	g = graph.New()
	inputs = variables(g, "input", len(f.inputs))
	for i, n := range f.inputs {
		copies.Set(n, inputs[i])
	}
	for _, n := range graph.Until(func(n *graph.Node) bool { return copies.Get(n) != nil }, f.outputs...) {
		switch {
		case copies.Get(n) != nil:
		case n.Op == graph.Const:
			copies.Set(n, g.Const(n.Value))
		case n.Op == graph.Lookup:
			copies.Set(n, g.Lookup(n.Values, copies.Get(n.Args[0])))
		default:
			copies.Set(n, g.Apply(n.Op, copies.Each(n.Args)...))
		}
	}
	return g, inputs, copies.Each(f.outputs)
}

func variables(g *graph.Graph, name string, count int) []*graph.Node {
	nodes := make([]*graph.Node, count)
	for i := range nodes {
		nodes[i] = g.Variable(name+strconv.Itoa(i), graph.Own)
	}
	return nodes
}
