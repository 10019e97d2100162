package fused

import (
	"fmt"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// none is the position of a weight that is always 0.
const none = -1

// bank is the weights of one node. A rollout flattens and concatenates them, as [networks, size], with
// one network or one for each step. The pack kernel reorders that into the blocks that the other kernels
// read. The gradient is gathered from pieces, one for each layer.
type bank struct {
	node    *graph.Node
	size    int
	offsets map[*graph.Weight]int // of the first network's weights; the others' have the same shapes

	packed *array
	blocks []*block
	pieces []piece

	grid, dResult *array // of convolutions, which have no pieces
}

// block is weights in the order in which one statement of a kernel reads them.
type block struct {
	packed       *array
	offset, size int
	tiles        int // if more than 1, it has a part of that size for each tile
	rounded      bool
	source       func(tile, i int) int
	holder       string // the C++ type that holds all of it in registers, if one can
}

// piece is the gradient of a layer's weights: the product of its deltas, [..., rows], which are the gradients
// of its outputs before the activation, and its operands, [..., columns], which are its inputs.
// With no operands it is the gradient of a bias alone, the sum of the deltas.
type piece struct {
	layer
	deltas, operands *array
	rows, columns    int
}

func (s *step) newBank(n *graph.Node) *bank {
	b := &bank{node: n, offsets: map[*graph.Weight]int{}, packed: s.newArray(shape{}, given)}
	if b.packed.axes = 0; len(n.Nets) > 1 {
		b.packed.axes = graph.Time
	}
	for _, w := range n.Nets[0].Weights() {
		b.offsets[w] = b.size
		b.size += w.Size()
	}
	if b.size >= 1<<29 {
		refuse("a network with %d weights", b.size)
	}
	s.banks = append(s.banks, b)
	return b
}

// vector returns the positions of a weight's elements, or nil for no weight.
func (b *bank) vector(w *graph.Weight) func(int) int {
	if w == nil {
		return nil
	}
	offset := b.offsets[w]
	return func(i int) int { return offset + i }
}

// newBlock takes a size that is a multiple of 4.
func (b *bank) newBlock(size, tiles int, rounded bool, source func(tile, i int) int) *block {
	added := &block{packed: b.packed, offset: b.packed.width, size: size, tiles: tiles, rounded: rounded, source: source}
	b.blocks = append(b.blocks, added)
	b.packed.width += size * tiles
	return added
}

// newVector returns a block of weights followed by zeros.
func (b *bank) newVector(count int, at func(int) int) *block {
	return b.newBlock(roundUp(count, 8), 1, false, func(_, i int) int {
		if i >= count || at == nil {
			return none
		}
		return at(i)
	})
}

// parameter returns weights that formulas read directly, such as a normalisation's scale.
// They are [width, particles], with 1 particle if they are common.
func (s *step) parameter(b *bank, of shape, particles int, at func(int) int) *graph.Node {
	count := of.width * particles
	weights := b.newVector(count, at)
	t := &task{learns: true, back: func(_ *adjoint, gradients []*graph.Node) {
		deltas := s.newArray(of, taped)
		s.store(deltas, gradients[0])
		b.pieces = append(b.pieces, piece{layer: layer{outputs: count, bias: at}, deltas: deltas, rows: count, columns: 1})
	}}
	return s.newLeaf(of, &leaf{task: t, text: func(k *kernel) string {
		index := "0"
		if of.width > 1 {
			index = "k"
		}
		if of.own {
			index += " * particles + particle"
		}
		return fmt.Sprintf("%s[%s]", k.weights(weights), index)
	}})
}

// sources is the table that pack.cu takes.
func (b *bank) sources() []int32 {
	table := make([]int32, 0, b.packed.width)
	for _, block := range b.blocks {
		for i := range block.tiles * block.size {
			source := 2 * block.source(i/block.size, i%block.size)
			if block.rounded {
				source++
			}
			table = append(table, int32(source))
		}
	}
	return table
}

// places returns where each weight's gradient is among the pieces, which are concatenated.
// For a weight that has none it is the place after them, which is total.
func (b *bank) places() (table []int32, total int32) {
	for _, p := range b.pieces {
		total += int32(p.rows * p.columns)
	}
	table, first := slices.Repeat([]int32{total}, b.size), 0
	for _, p := range b.pieces {
		for i := range p.outputs {
			row := first + i*p.columns
			for j := range p.inputs {
				table[p.weight(i, j)] = int32(row + j)
			}
			if p.bias != nil {
				table[p.bias(i)] = int32(row + p.inputs)
			}
		}
		first += p.rows * p.columns
	}
	return table, total
}
