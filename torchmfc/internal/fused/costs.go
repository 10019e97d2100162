package fused

import (
	"errors"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// pairLayout suits any number of steps, populations and particles, so a Pair node is compiled once.
var pairLayout = layout{tile: 64, many: true, crowded: true}

// pairLoop computes a Pair node outside the time loop, as in a cost. It is a loop of one step whose
// states are the node's inputs, and whose populations are all populations at all steps.
type pairLoop struct {
	*loop // nil if the node is not covered
	plan  *graph.Partition
}

// Nodes runs the pair sums outside the time loop.
func (b *Backend) Nodes(plain.Weights) map[graph.Op]plain.Impl {
	return map[graph.Op]plain.Impl{graph.Pair: b.pair}
}

func (b *Backend) pair(n *graph.Node, _ int, inputs []torch.Tensor) torch.Tensor {
	if !slices.ContainsFunc(n.Inputs(), func(a *graph.Node) bool { return a.Axes.Has(graph.Particle) }) {
		return torch.Tensor{} // The inputs do not tell the number of particles.
	}
	dims := []int{1, 1, 1}
	for _, t := range inputs {
		for dim := range dims {
			dims[dim] = max(dims[dim], t.Size(dim))
		}
	}
	size := graph.Size{Populations: dims[0] * dims[1], Particles: dims[2]}
	p := b.pairLoopFor(n, size)
	if p.loop == nil {
		return torch.Tensor{}
	}
	var start []torch.Tensor
	for _, s := range p.plan.States {
		particles := 1
		if shapeOf(s.Var).own {
			particles = size.Particles
		}
		start = append(start, inputs[slices.Index(n.Inputs(), s.Var)].Expand(dims[0], dims[1], particles, 1).Reshape(1, -1, particles, 1))
	}
	sums, _ := p.roll(p.plan, size, 0, nil, start, nil)
	if len(sums) > 1 {
		sums[0] = torch.Cat(sums, 3)
	}
	return sums[0].View(dims[0], dims[1], dims[2], n.Width)
}

func (b *Backend) pairLoopFor(n *graph.Node, size graph.Size) *pairLoop {
	if b.pairs[n] == nil {
		g, plan := graph.New(), &graph.Partition{Program: &graph.Program{Steps: 1}}
		var inputs []*graph.Node
		for _, input := range n.Inputs() {
			if position(&inputs, input) == len(plan.States) {
				plan.States = append(plan.States, graph.State{Var: input, Next: g.Const(0)})
			}
		}
		for i := range n.Width {
			plan.Outputs = append(plan.Outputs, g.Pick(n, i))
		}
		l, err := b.newLoop(plan, size, []layout{pairLayout})
		if err != nil && !errors.Is(err, ErrNotCovered) {
			b.session.Fail(err)
		}
		b.pairs[n] = &pairLoop{l, plan}
	}
	return b.pairs[n]
}
