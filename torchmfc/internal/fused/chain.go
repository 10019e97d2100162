package fused

import (
	"fmt"
	"slices"
	"strings"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

var activations = map[graph.Activation]string{
	graph.Linear: "LINEAR", graph.SigmoidAct: "SIGMOID", graph.SiLUAct: "SILU", graph.TanhAct: "TANH", graph.ReLUAct: "RELU",
}

// chain is matrix products in a row, each feeding the next through shared memory. Its adjoint is a chain too.
//
// With own inputs and outputs it multiplies one row for each particle of a tile, and with common ones a
// single row. A mixed chain is one matrix that maps all particles' values to a common vector, as the empirical
// embedding does, or back. Each tile then concatenates its particles' values into a single row, and
// multiplies that by its part of the matrix.
type chain struct {
	*step
	bank     *bank
	from, to shape
	inputs   []value // side by side
	tape     *array  // of the inputs
	products []product

	result *feature
}

// product is one matrix of a chain. Its ending is the epilogue, such as bias and activation, as a C++ type
// of layer.cuh and the values of its fields.
type product struct {
	inputs, outputs int // of a row
	weights         *block
	ending          func(k *kernel) (kind, fields string)
	kept            *array // the tape that the ending reads
}

func (c *chain) mixed() bool { return c.from.own != c.to.own }

func (c *chain) rows() int { return c.step.rows(c.from.own && c.to.own) }

// tiled reports whether a side of the chain is the concatenation of a tile's values.
func (c *chain) tiled(side shape) bool { return c.mixed() && side.own }

// newTape returns a tape for one side of a layer. Its rows may have a 1 after their values, for the bias.
func (c *chain) newTape(side shape, ones int) *array {
	if !c.tiled(side) {
		side.width = roundUp(side.width+ones, 8)
	}
	a := c.newArray(side, taped)
	a.rows = side.own
	return a
}

// linear applies layers to the inputs, leaving out the last layer's activation.
func (s *step) linear(b *bank, layers []layer, inputs []value, own bool, result shape) *graph.Node {
	c := &chain{step: s, bank: b, from: shape{own: own}, to: result, inputs: inputs}
	for _, v := range inputs {
		c.from.width += v.width
	}
	c.tape = c.newTape(c.from, 1)
	// operands[i] is the tape of layer i's inputs. The backward pass gets the derivative of the activation
	// before that layer from slopes[i], which is the same tape except for SiLU.
	operands, slopes := []*array{c.tape}, []*array{nil}
	for _, l := range layers[:len(layers)-1] {
		hidden, bias := shape{own, l.outputs}, b.newVector(l.outputs, l.bias)
		values := c.newTape(hidden, 1)
		kept := values
		if l.activation == graph.SiLUAct {
			kept = c.newTape(hidden, 0)
		}
		operands, slopes = append(operands, values), append(slopes, kept)
		c.add(l, nil, func(k *kernel) (string, string) {
			return fmt.Sprintf("Activated<%d, %s>", l.outputs, activations[l.activation]),
				commas(k.weights(bias), k.tapeToWrite(values), k.tapeToWrite(kept))
		})
	}
	c.addLast(layers[len(layers)-1])
	t := c.task()
	t.learns, t.back = true, func(a *adjoint, gradients []*graph.Node) { c.back(a, gradients[0], layers, operands, slopes) }
	return s.part(t, c.result, 0, result.width)
}

// back takes the result's gradient through the transposed layers. The deltas go to the tape, where
// their products with the operands are the weights' gradients.
func (c *chain) back(a *adjoint, gradient *graph.Node, layers []layer, operands, slopes []*array) {
	r := &chain{step: c.step, bank: c.bank, from: c.to, to: c.from, inputs: []value{{gradient, c.to}}}
	r.tape = r.newTape(r.from, 0)
	deltas := r.tape
	for i, l := range slices.Backward(layers) {
		c.bank.pieces = append(c.bank.pieces, piece{
			layer: l, deltas: deltas, operands: operands[i],
			rows: c.span(c.to, l.outputs, deltas), columns: c.span(c.from, l.inputs, operands[i]),
		})
		if i == 0 {
			break
		}
		before := c.newTape(shape{c.from.own, l.inputs}, 0)
		r.add(l.transposed(), slopes[i], func(k *kernel) (string, string) {
			return fmt.Sprintf("Chained<%d, %s>", l.inputs, activations[layers[i-1].activation]),
				commas(k.tape(slopes[i], "t"), k.tapeToWrite(before))
		})
		deltas = before
	}
	if slices.ContainsFunc(nodesOf(c.inputs), c.isActive) {
		r.addLast(layers[0].transposed())
	}
	t, first := r.task(), 0
	c.adjoint.effects = append(c.adjoint.effects, t)
	for _, v := range c.inputs {
		if c.isActive(v.node) {
			a.give(v.node, c.part(t, r.result, first, v.width), shape{c.from.own, v.width})
		}
		first += v.width
	}
}

// span returns the padded length of a tape's rows, for a side of a matrix with count units.
func (c *chain) span(side shape, count int, tape *array) int {
	if c.tiled(side) {
		return roundUp(count, c.tile*side.width)
	}
	return tape.width
}

// add appends a layer's matrix, in fragments as layer.cuh reads them.
func (c *chain) add(l layer, kept *array, ending func(*kernel) (string, string)) {
	p, tiles := product{inputs: l.inputs, outputs: l.outputs, ending: ending, kept: kept}, 1
	var tileInputs, tileOutputs int
	if c.tiled(c.from) {
		tileInputs = c.tile * c.from.width
		p.inputs, tiles = min(tileInputs, l.inputs), divideUp(l.inputs, tileInputs)
	} else if c.tiled(c.to) {
		tileOutputs = c.tile * c.to.width
		p.outputs, tiles = min(tileOutputs, l.outputs), divideUp(l.outputs, tileOutputs)
	}
	depth := divideUp(p.inputs, 8)
	p.weights = c.bank.newBlock(p.fragments()*128, tiles, true, func(tile, at int) int {
		fragment, lane := at/128, at%128/4
		i, j := fragment/depth*16+lane/4*2+at%2, fragment%depth*8+lane%4*2+at%4/2
		if i >= p.outputs || tile*tileOutputs+i >= l.outputs || tile*tileInputs+j >= l.inputs {
			return none
		}
		return l.weight(tile*tileOutputs+i, tile*tileInputs+j)
	})
	if depth <= earlyFragments && p.outputs <= 16*threads/32 && c.rows() <= 16 {
		p.weights.holder = fmt.Sprintf("Layer<%d, %d, %d, Summed>", p.inputs, p.outputs, c.rows())
	}
	c.products = append(c.products, p)
}

func (p product) fragments() int { return divideUp(p.inputs, 8) * divideUp(p.outputs, 16) }

// addLast appends the layer that gives the chain's result.
func (c *chain) addLast(l layer) {
	c.result = &feature{shape: c.to, stride: c.to.width}
	if c.tiled(c.from) {
		c.add(l, nil, func(*kernel) (string, string) { return "Summed", "" })
		return
	}
	var bias *block
	outputs := l.outputs
	if c.tiled(c.to) {
		outputs, c.result.short = min(c.tile*c.to.width, outputs), true
	} else {
		c.result.stride = resultStride(outputs)
	}
	c.result.size = c.rows() * resultStride(outputs)
	if l.bias != nil {
		bias = c.bank.newBlock(roundUp(outputs, 8), divideUp(l.outputs, outputs), false, func(tile, i int) int {
			if i >= outputs || tile*outputs+i >= l.outputs {
				return none
			}
			return l.bias(tile*outputs + i)
		})
	}
	c.add(l, nil, func(k *kernel) (string, string) {
		if bias == nil {
			return fmt.Sprintf("Stored<%d>", outputs), "nullptr"
		}
		return fmt.Sprintf("Stored<%d>", outputs), k.weights(bias)
	})
}

// These are the strides of layer.cuh.
func operandStride(width int) int { return roundUp(width, 8) | 8 }
func resultStride(width int) int  { return roundUp(width, 8) + 2 }

func (c *chain) task() *task {
	t := &task{own: c.from.own || c.to.own, in: nodesOf(c.inputs), late: c.tiled(c.from) && c.result != nil, cycles: 100, emit: c.emit}
	for _, p := range c.products {
		groups, loading := divideUp(c.rows(), 8), 2.0
		if !c.mixed() && p.fragments() > 128 {
			loading = 16 // Few such matrices fit in shared memory, and the others come from the L2 cache.
		}
		t.cycles += 200 + float64(p.fragments())*(loading+2.5*float64(groups)) + float64(c.rows()*p.outputs)/8
		c.mostGroups = max(c.mostGroups, groups*min(divideUp(p.outputs, 16), 8))
	}
	return t
}

func (c *chain) emit(k *kernel, _ *task) {
	count := c.from.width
	if c.tiled(c.from) {
		count *= c.tile
	}
	k.within("", func() {
		declared := 0
		// Declaring a layer starts its loads. A block with registers to spare does so one layer early.
		declare := func(through int) {
			for ; declared <= through && declared < len(c.products); declared++ {
				c.declare(k, declared)
			}
		}
		early := !k.crowded && len(k.held) == 0
		if early {
			declare(0)
		}
		in := k.temporary(c.rows() * operandStride(count))
		c.assemble(k, in)
		keep := func() {
			width := c.tape.width
			if c.tiled(c.from) {
				width = count
			}
			k.line("keep<%d, %d, %d>(%s, %s);", count, width, c.rows(), k.tapeToWrite(c.tape), in.pointer)
		}
		if len(c.products) == 0 {
			k.access([]*feature{in})
			keep()
			k.release(in)
		}
		for i := range c.products {
			if declare(i); early {
				declare(i + 1)
			}
			out := c.run(k, i, in)
			if i == 0 {
				keep()
			}
			k.release(in)
			if in = out; i == len(c.products)-1 && c.result == nil {
				k.release(out)
			}
		}
	})
}

func (c *chain) declare(k *kernel, i int) {
	p := c.products[i]
	kind, fields := p.ending(k)
	weights := k.weights(p.weights)
	if slices.Contains(k.held, p.weights) {
		weights += "_held"
	}
	k.line("Layer<%d, %d, %d, %s> layer%d(%s, {%s});", p.inputs, p.outputs, c.rows(), kind, i, weights, fields)
	if p.kept != nil && !k.many {
		k.line("prefetch_all(%s, %d);", k.tape(p.kept, "later"), c.rows()*p.kept.width)
	}
}

// run writes product i, and returns where its results are.
func (c *chain) run(k *kernel, i int, in *feature) *feature {
	outputs, out := c.products[i].outputs, c.result
	if i < len(c.products)-1 || out == nil {
		out = &feature{size: c.rows() * operandStride(outputs)}
	} else if c.tiled(c.from) {
		k.access([]*feature{in})
		k.line("layer%d.run(%s, %s);", i, in.pointer, k.runningSums(out, roundUp(outputs, 8)))
		return out
	}
	k.access([]*feature{in}, k.allocate(out))
	k.line("layer%d.run(%s, %s);", i, in.pointer, out.pointer)
	return out
}

// assemble lays the inputs side by side, followed by ones. A row past the last particle has zeros.
func (c *chain) assemble(k *kernel, operands *feature) {
	columns := roundUp(c.from.width, 8)
	operands.own, operands.stride = c.from.own, operandStride(columns)
	if c.tiled(c.from) {
		columns, operands.stride = c.from.width, c.from.width
	}
	k.access(k.reading, operands)
	for _, v := range c.inputs {
		if !v.node.Axes.Has(wide) {
			k.formula(v.node)
		}
	}
	k.across(c.from.own, "column", columns, func() {
		k.line("float v = 1.f;")
		first := 0
		for _, v := range c.inputs {
			k.within(fmt.Sprintf("if (const int k = column - %d; k >= 0 && k < %d)", first, v.width), func() { k.line("v = %s;", k.formula(v.node)) })
			first += v.width
		}
		if c.from.own {
			k.line("if (!live) v = 0.f;")
		}
		k.line("%s = operand(v);", operands.element("column"))
	})
}

// commas joins C++ arguments.
func commas(args ...any) string {
	texts := make([]string, len(args))
	for i, a := range args {
		texts[i] = fmt.Sprint(a)
	}
	return strings.Join(texts, ", ")
}
