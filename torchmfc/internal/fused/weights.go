package fused

import (
	"fmt"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// packing is a bank with its tables on the device.
type packing struct {
	*bank
	kernel          Kernel
	sources, places torch.Tensor
	padded          bool // some weight has no piece
}

func (b *Backend) newPacking(bank *bank) packing {
	places, total := bank.places()
	return packing{bank, b.load(packSource(), "pack"), b.constant(bank.sources(), nil), b.constant(places, nil), slices.Contains(places, total)}
}

func packSource() string {
	return fmt.Sprintf("constexpr int THREADS = %d;\n\n%s", threads, headers("scalar.cuh", "pack.cu"))
}

func (b *bank) perStep() bool { return b.packed.axes.Has(graph.Time) }

// joinWeights returns a bank's weights as [networks, size]. Autograd splits their gradient again.
func (r *rollout) joinWeights(b *bank) torch.Tensor {
	networks := 1
	if b.perStep() {
		networks = r.steps
	}
	var parts []torch.Tensor
	for i := range networks {
		for _, w := range b.node.Net(r.first + i).Weights() {
			parts = append(parts, r.weights[w].Reshape(-1))
		}
	}
	return torch.Cat(parts, 0).View(networks, b.size)
}

func (r *rollout) pack(p packing, weights torch.Tensor) torch.Tensor {
	networks, count := weights.Size(0), p.packed.width
	packed := r.device.Empty(networks, count)
	p.kernel.Launch(torch.Grid{Blocks: divideUp(networks*count, threads), Threads: threads}, networks, p.size, count, p.sources, weights, packed)
	return packed
}

// gradient returns what a stretch of steps gives to a bank's gradient, as [networks, size].
func (r *rollout) gradient(p packing, tape binding, steps int) torch.Tensor {
	if p.dResult != nil {
		return r.throughConvolutions(p.bank, tape)
	}
	networks := 1
	if p.perStep() {
		networks = steps
	}
	var parts []torch.Tensor
	for _, piece := range p.pieces {
		deltas := tape[piece.deltas].View(networks, -1, piece.rows)
		if piece.operands == nil {
			parts = append(parts, deltas.Sum(1).View(networks, -1))
			continue
		}
		batches := networks * splits(networks, deltas.Size(1), piece.rows*piece.columns)
		product := deltas.View(batches, -1, piece.rows).Transpose(1, 2).MatMul(tape[piece.operands].View(batches, -1, piece.columns))
		if batches > networks {
			product = product.View(networks, -1, piece.rows*piece.columns).Sum(1)
		}
		parts = append(parts, product.View(networks, -1))
	}
	if p.padded {
		parts = append(parts, r.session.Zeros(r.options, networks, 1))
	}
	return torch.Cat(parts, 1).IndexSelect(1, p.places)
}

// splits returns into how many equal parts to cut the inner dimension of matrix products with small
// results (split-K), so that they keep a whole GPU busy.
func splits(products, length, results int) int {
	const shortest, mostParts, mostResults = 256, 256, 1 << 22
	parts := max(min(length/shortest, mostParts/products, mostResults/results/products), 1)
	for length%parts != 0 {
		parts--
	}
	return parts
}

// throughConvolutions runs convolutions again on libtorch, for all steps at once, to differentiate them.
func (r *rollout) throughConvolutions(b *bank, tape binding) torch.Tensor {
	n, weights := b.node, plain.Weights{}
	var leaves, gradients []torch.Tensor
	for _, w := range n.Nets[0].Weights() {
		weights[w] = r.weights[w].Leaf()
		leaves = append(leaves, weights[w])
	}
	r.session.WithGrad(func() {
		grids := map[*graph.Node]torch.Tensor{n.Args[0]: tape[b.grid].View(1, -1, 1, b.grid.width)}
		result := (&plain.Engine{Session: r.session, Options: r.options}).Evaluate(0, grids, weights, n)
		gradients = r.session.Grad(result, leaves, []torch.Tensor{tape[b.dResult].View(1, -1, 1, n.Width)})
	})
	for i, t := range gradients {
		gradients[i] = t.Reshape(1, -1)
	}
	return torch.Cat(gradients, 1)
}

// accumulate joins the gradient from a stretch of steps with that from the later ones, if there are any.
func (b *bank) accumulate(earlier, later torch.Tensor) torch.Tensor {
	switch {
	case !later.Defined():
		return earlier
	case b.perStep():
		return torch.Cat([]torch.Tensor{earlier, later}, 0)
	default:
		return earlier.Add(later)
	}
}
