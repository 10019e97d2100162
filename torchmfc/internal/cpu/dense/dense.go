// Package dense runs dense networks in float32, forward and backward, on tiles of rows that stay in the
// cache through all the layers. A network packs its weights once and then sums their gradient over any
// number of passes. Results do not depend on the number of threads.
package dense

import (
	"runtime"

	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/simd"
)

// Layer is the shape of one layer. Activation is simd.Sigmoid, SiLU, Tanh, ReLU, or Copy for none.
type Layer struct {
	Width      int
	Activation simd.Op
}

// Input is some adjacent columns of the first layer's input.
type Input struct {
	Width int
	// Shared says that the rows of a group have the same value, so that it is multiplied once for them all.
	Shared bool
}

// Shape describes a network. At least one input is not shared.
type Shape struct {
	Inputs []Input
	Layers []Layer
	// Pooled makes the output one row for each group: the mean of its rows.
	Pooled bool
}

// Parameters is one layer's weights, as outputs × inputs, and its bias; or their gradients.
type Parameters struct{ Weight, Bias []float32 }

// Network is a shape with packed weights, and their gradient so far.
type Network struct {
	Shape
	main *stack
	// fold takes the shared inputs through their columns of the first layer. It is nil without any.
	fold   *stack
	offset []float32
	views  []operand

	// The first used of these belong to the passes of the tape's given epoch. The rest wait to be used again.
	runs        []*runs
	used, epoch int
}

// New returns a network whose weights are zero.
func (w *Workspace) New(shape Shape) *Network {
	var own, shared []span
	width := 0
	for _, input := range shape.Inputs {
		if input.Shared {
			shared = append(shared, span{width, input.Width})
		} else {
			own = append(own, span{width, input.Width})
		}
		width += input.Width
	}
	n := &Network{Shape: shape}
	layers := []*layer{w.newLayer(own, width, shape.Layers[0])}
	if shared != nil {
		n.fold = w.newStack(w.newLayer(shared, width, Layer{Width: shape.Layers[0].Width}))
		layers[0].hasBias = false
	}
	for i, l := range shape.Layers[1:] {
		width = shape.Layers[i].Width
		layers = append(layers, w.newLayer([]span{{0, width}}, width, l))
	}
	n.main = w.newStack(layers...)
	return n
}

// Replica returns a network for another workspace that shares n's weights. It may run at the same
// time as n and as the other replicas, and n's Load and Collect apply to it too.
func (n *Network) Replica(w *Workspace) *Network {
	replicate := func(s *stack) *stack {
		if s == nil {
			return nil
		}
		layers := make([]*layer, len(s.layers))
		for i, l := range s.layers {
			layers[i] = l.replica(w)
		}
		return w.newStack(layers...)
	}
	return &Network{Shape: n.Shape, main: replicate(n.main), fold: replicate(n.fold)}
}

// Load packs one layer's weights, and forgets their gradient. Different layers may load at the same time.
func (n *Network) Load(index int, weights Parameters) { n.eachPart(index, weights, (*packed).load) }

// Collect writes the sum of one layer's gradients over the passes since Load or the last Collect.
// Different layers may collect at the same time.
func (n *Network) Collect(index int, gradient Parameters) {
	n.eachPart(index, gradient, (*packed).collect)
}

func (n *Network) eachPart(index int, p Parameters, do func(*packed, Parameters)) {
	do(n.main.layers[index].packed, p)
	if index == 0 && n.fold != nil {
		do(n.fold.layers[0].packed, p)
	}
}

// Pass is one application of a network, kept for Backward until its workspace is reset.
type Pass struct {
	network *Network
	*runs
	epoch int
}

type runs struct{ main, fold run }

// newPass returns a pass whose runs are yet to be set. Without record, the next pass takes them over.
func (n *Network) newPass(record bool) Pass {
	if n.epoch != n.main.tape.epoch {
		n.used, n.epoch = 0, n.main.tape.epoch
	}
	if n.used == len(n.runs) {
		n.runs = append(n.runs, &runs{})
	}
	p := Pass{n, n.runs[n.used], n.epoch}
	if record {
		n.used++
	}
	return p
}

// Forward applies the network to groups × size rows and writes out. An input has one row for each of those,
// or for each group if it is shared, or else a single row. Without record, the result is of no use.
func (n *Network) Forward(groups, size int, inputs [][]float32, out []float32, record bool) Pass {
	defer runtime.KeepAlive(n)
	p := n.newPass(record)
	p.main = run{stack: n.main, Split: n.main.cut(groups * size), group: size, pooled: n.Pooled}
	if n.fold != nil {
		p.fold = run{stack: n.fold, Split: n.fold.cut(groups), group: 1}
		stride := n.main.stride(n.Layers[0].Width)
		n.offset = simd.Grow(n.offset, groups*stride)
		p.main.offset = simd.Matrix{Data: n.offset, Stride: stride}
		if record {
			p.main.offset.Data = n.main.tape.take(groups * stride)
		}
		p.fold.forward(n.operands(inputs, true), p.main.offset, record)
	}
	p.main.forward(n.operands(inputs, false), n.output(out), record)
	return p
}

// Backward takes the output's gradient and writes the gradient of each input whose entry is not nil.
// An entry has all its rows even if the input had a single one. With train, it adds to the weights' gradient.
func (p Pass) Backward(out []float32, inputs [][]float32, train bool) {
	n := p.network
	defer runtime.KeepAlive(n)
	if p.epoch != n.main.tape.epoch {
		panic("dense: a backward pass after its workspace was reset")
	}
	var offset simd.Matrix
	if n.fold != nil {
		n.offset = simd.Grow(n.offset, len(p.main.offset.Data))
		offset = simd.Matrix{Data: n.offset, Stride: p.main.offset.Stride}
	}
	p.main.backward(n.output(out), n.operands(inputs, false), offset, train)
	if n.fold != nil {
		p.fold.backward(offset, n.operands(inputs, true), simd.Matrix{}, train)
	}
}

// Chunks returns how many threads can share a pass over so many rows.
func (n *Network) Chunks(rows int) int { return n.main.cut(rows).Chunks }

func (n *Network) output(data []float32) simd.Matrix {
	return simd.Matrix{Data: data, Stride: n.Layers[len(n.Layers)-1].Width}
}

// operands returns views of the shared inputs, or of the others, which last until the next call.
func (n *Network) operands(data [][]float32, shared bool) []operand {
	n.views = n.views[:0]
	for i, input := range n.Inputs {
		if input.Shared != shared {
			continue
		}
		o := operand{simd.Matrix{Data: data[i]}, input.Width}
		if len(data[i]) > input.Width {
			o.Stride = input.Width
		}
		n.views = append(n.views, o)
	}
	return n.views
}
