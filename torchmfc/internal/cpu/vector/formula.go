// Package vector compiles elementwise nodes, and their derivatives, to short programs of SIMD kernels
// that run on blocks small enough for the L1 cache.
package vector

import (
	"slices"
	"strconv"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// Formula is some outputs as elementwise functions of some inputs, in a graph of its own.
type Formula struct {
	g               *graph.Graph
	inputs, outputs []*graph.Node
}

// NewFormula copies what lies between the inputs and the outputs: elementwise nodes and constants.
func NewFormula(inputs, outputs []*graph.Node) *Formula {
	f, copies := &Formula{g: graph.New()}, map[*graph.Node]*graph.Node{}
	f.inputs = f.variables("input", len(inputs))
	for i, n := range inputs {
		copies[n] = f.inputs[i]
	}
	for _, n := range graph.Until(func(n *graph.Node) bool { return copies[n] != nil }, outputs...) {
		switch {
		case copies[n] != nil:
		case n.Op == graph.Const:
			copies[n] = f.g.Const(n.Value)
		case n.Op == graph.Lookup:
			copies[n] = f.g.Lookup(n.Values, copies[n.Args[0]])
		default:
			copies[n] = f.g.Apply(n.Op, lookUp(copies, n.Args)...)
		}
	}
	f.outputs = lookUp(copies, outputs)
	return f
}

// Forward returns the program from the inputs to the outputs.
func (f *Formula) Forward() *Program { return compile(f.inputs, f.outputs) }

// Backward returns the program from the inputs, followed by the outputs' gradients, to the gradients
// of the inputs. Used says which inputs, and then which outputs, have a gradient; the others' is zero.
func (f *Formula) Backward(used []bool) *Program {
	given := f.variables("gradient", len(f.outputs))
	seeds := slices.Clone(given)
	for i := range seeds {
		if !used[len(f.inputs)+i] {
			seeds[i] = f.g.Const(0)
		}
	}
	gradients := f.g.Backward(f.outputs, seeds, f.inputs)
	for i := range gradients {
		if !used[i] {
			gradients[i] = f.g.Const(0)
		}
	}
	return compile(slices.Concat(f.inputs, given), gradients)
}

func (f *Formula) variables(name string, count int) []*graph.Node {
	nodes := make([]*graph.Node, count)
	for i := range nodes {
		nodes[i] = f.g.Variable(name+strconv.Itoa(i), graph.Own)
	}
	return nodes
}

func lookUp[V any](in map[*graph.Node]V, keys []*graph.Node) []V {
	values := make([]V, len(keys))
	for i, key := range keys {
		values[i] = in[key]
	}
	return values
}
