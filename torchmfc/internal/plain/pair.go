package plain

import (
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// denseMoveLimit is the most cells at which a sparse matrix is faster as a dense one, on a CPU.
const denseMoveLimit = 400

func (f *frame) pair(n *graph.Node) torch.Tensor {
	if n.Pairs.Sparse() {
		return f.sparsePair(n)
	}
	// Partners lie along the width. Each side gets the particles' indices as a last input, to tell a particle's pair with itself.
	count := f.size.Particles
	positions := f.constant(count, "positions", func() torch.Tensor { return f.Session.Arange(f.Options, count).View(1, 1, -1, 1) })
	inputs, own := f.all(n.Inputs()), len(n.Region().Own)
	inputs = slices.Concat(inputs[:own], []torch.Tensor{positions}, inputs[own:], []torch.Tensor{positions})
	for i := own + 1; i < len(inputs); i++ {
		inputs[i] = inputs[i].Transpose(particleDim, widthDim)
	}
	return f.tiles(n, f.shape(n.Axes, count), inputs)
}

// tiles splits the pairs in halves until a tile fits in memory. The backward pass recomputes each tile (checkpointing).
func (f *frame) tiles(n *graph.Node, shape []int, inputs []torch.Tensor) torch.Tensor {
	dim := slices.IndexFunc(shape[:widthDim], func(size int) bool { return size > 1 })
	if dim < 0 || shape[0]*shape[1]*shape[2]*shape[3] <= f.blockElements()/4 {
		return recomputed(f.Session, inputs, func(inputs []torch.Tensor) torch.Tensor { return f.tile(n, shape, inputs) })
	}
	half := (shape[dim] + 1) / 2
	first, second := slices.Clone(inputs), slices.Clone(inputs)
	for i, t := range inputs {
		if t.Size(dim) > 1 {
			parts := t.Split(half, dim)
			first[i], second[i] = parts[0], parts[1]
		}
	}
	firstShape, secondShape := slices.Clone(shape), slices.Clone(shape)
	firstShape[dim], secondShape[dim] = half, shape[dim]-half
	return torch.Cat([]torch.Tensor{f.tiles(n, firstShape, first), f.tiles(n, secondShape, second)}, dim)
}

func (f *frame) tile(n *graph.Node, shape []int, inputs []torch.Tensor) torch.Tensor {
	region, partners := n.Region(), shape[widthDim]
	own := len(region.Own)
	var self torch.Tensor
	if n.Pairs == graph.OtherPairs {
		self, partners = inputs[own].Equal(inputs[len(inputs)-1]), max(partners-1, 1)
		inputs = slices.Clone(inputs)
		for i, t := range inputs {
			if t.RequiresGrad() {
				inputs[i] = self.Where(t.Detach(), t)
			}
		}
	}
	values := f.pairValues(n, inputs[:own], inputs[own+1:])
	for i, v := range values {
		if self.Defined() {
			v = self.Where(f.number(0), v)
		}
		values[i] = v.Expand(shape...).Sum(widthDim).Mul(f.number(1 / float64(partners)))
	}
	return cat(values, widthDim)
}

// pairValues computes a Pair node's formulas from the values of its region's Own and Others.
func (f *frame) pairValues(n *graph.Node, own, others []torch.Tensor) []torch.Tensor {
	inner := (&rollout{Engine: f.Engine}).at(f.step, f.steps)
	inner.set(n.Region().Own, own)
	inner.set(n.Region().Others, others)
	return inner.all(n.Args)
}

// recomputed returns compute(inputs), and calls compute again for the gradient.
func recomputed(s *torch.Session, inputs []torch.Tensor, compute func([]torch.Tensor) torch.Tensor) torch.Tensor {
	forward := func() []torch.Tensor {
		return s.Returning(func() []torch.Tensor { return []torch.Tensor{compute(inputs)} })
	}
	return s.Custom(inputs, forward, func(grads []torch.Tensor) []torch.Tensor {
		leaves, shares := slices.Clone(inputs), make([]torch.Tensor, len(inputs))
		var wanted []torch.Tensor
		var positions []int
		for i, t := range inputs {
			if t.RequiresGrad() {
				leaves[i] = t.Leaf()
				wanted, positions = append(wanted, leaves[i]), append(positions, i)
			}
		}
		s.WithGrad(func() {
			if result := compute(leaves); result.RequiresGrad() && grads[0].Defined() {
				for i, share := range s.Grad([]torch.Tensor{result}, wanted, grads) {
					shares[positions[i]] = share
				}
			}
		})
		return shares
	})[0]
}

func (f *frame) sparsePair(n *graph.Node) torch.Tensor {
	p, region, cells := n.Pairs, n.Region(), len(n.Pairs.Start)-1
	shape := []int{f.shape(n.Axes, 1)[timeDim], f.shape(n.Axes, 1)[populationDim], cells, 1}
	// A GPU's matrix product rounds to TF32, which would not conserve mass.
	if len(n.Args) == 1 && n.Args[0].Op == graph.Other && cells <= denseMoveLimit && !f.Options.Device.IsCUDA() {
		return f.value(n.Args[0].Args[0]).Reshape(-1, cells).MatMul(f.denseMove(p)).View(shape...)
	}
	rows := f.constant(p, "rows", func() torch.Tensor {
		var rows []int
		for i := range cells {
			rows = append(rows, slices.Repeat([]int{i}, int(p.Start[i+1]-p.Start[i]))...)
		}
		return f.Session.FromInts(f.integers(), rows, len(rows))
	})
	partners := f.constant(p, "partners", func() torch.Tensor {
		partners := make([]int, len(p.Partner))
		for k, j := range p.Partner {
			partners[k] = int(j)
		}
		return f.Session.FromInts(f.integers(), partners, len(partners))
	})
	weights := f.constant(p, "weights", func() torch.Tensor { return f.Session.FromFloat64s(f.Options, p.Weight, 1, 1, len(p.Weight), 1) })

	inputs, own := f.all(n.Inputs()), len(region.Own)
	for i, input := range n.Inputs() {
		if i >= own {
			inputs[i] = inputs[i].IndexSelect(particleDim, partners)
		} else if input.Axes.Has(graph.Particle) {
			inputs[i] = inputs[i].IndexSelect(particleDim, rows)
		}
	}
	values := f.pairValues(n, inputs[:own], inputs[own:])
	for i, v := range values {
		flows := v.Mul(weights).Expand(shape[timeDim], shape[populationDim], -1, 1)
		values[i] = f.Session.Zeros(f.Options, shape...).IndexAdd(particleDim, rows, flows)
	}
	return cat(values, widthDim)
}

// denseMove returns a sparse matrix as [partner, particle].
func (f *frame) denseMove(p *graph.Pairs) torch.Tensor {
	return f.constant(p, "dense", func() torch.Tensor {
		cells := len(p.Start) - 1
		matrix := make([]float64, cells*cells)
		for i := range cells {
			for k := p.Start[i]; k < p.Start[i+1]; k++ {
				matrix[int(p.Partner[k])*cells+i] += p.Weight[k]
			}
		}
		return f.Session.FromFloat64s(f.Options, matrix, cells, cells)
	})
}
