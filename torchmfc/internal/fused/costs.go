package fused

import (
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// Nodes runs the pair sums outside the time loop, as in a cost.
func (b *Backend) Nodes(plain.Weights) map[graph.Op]plain.Impl {
	return map[graph.Op]plain.Impl{graph.Pair: b.pair}
}

// knowsParticles reports whether the shapes of a Pair node's inputs tell the number of particles.
func knowsParticles(n *graph.Node) bool {
	return slices.ContainsFunc(n.Inputs(), func(a *graph.Node) bool { return a.Axes.Has(graph.Particle) })
}

// pairPlan makes a Pair node a loop of one step, whose states are the node's inputs.
func (b *Backend) pairPlan(n *graph.Node) *graph.Partition {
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
		b.pairs[n] = plan
	}
	return b.pairs[n]
}

func isPairSum(plan *graph.Partition) bool { return plan.Body == nil }

// pair treats each population at each step as a population of its own.
func (b *Backend) pair(n *graph.Node, _ int, inputs []torch.Tensor) (sums torch.Tensor) {
	if !b.inUse || !knowsParticles(n) {
		return sums
	}
	dims := []int{1, 1, 1}
	for _, t := range inputs {
		for dim := range dims {
			dims[dim] = max(dims[dim], t.Size(dim))
		}
	}
	plan, size := b.pairPlan(n), graph.Size{Populations: dims[0] * dims[1], Particles: dims[2]}
	var start []torch.Tensor
	for _, s := range plan.States {
		particles := 1
		if shapeOf(s.Var).own {
			particles = size.Particles
		}
		start = append(start, inputs[slices.Index(n.Inputs(), s.Var)].Expand(dims[0], dims[1], particles, 1).Reshape(1, -1, particles, 1))
	}
	gradient := b.wantsGradient(start)
	if l := b.trusted(plan, size, gradient, func(l *loop) (Errors, error) { return l.checkPair(n, size, start, gradient) }); l != nil {
		b.run(gradient, func() { sums = l.sumPairs(size, start).View(dims[0], dims[1], dims[2], n.Width) })
	}
	return sums
}

func (l *loop) sumPairs(size graph.Size, start []torch.Tensor) torch.Tensor {
	sums, _ := l.roll(l.plan, size, 1, nil, start, nil)
	if len(sums) == 1 {
		return sums[0]
	}
	return torch.Cat(sums, 3)
}

// checkPair launches a pair sum's kernels on their real inputs. The populations are independent and
// the plain engine is slow at pairs, so only a few are compared, from the first to the last. Neither
// engine uses TF32 here, so the plain one works in float32 too.
func (l *loop) checkPair(n *graph.Node, size graph.Size, start []torch.Tensor, gradient bool) (Errors, error) {
	const mostCompared = 4
	s, compared := l.session, min(size.Populations, mostCompared)
	reference := &plain.Engine{Session: s, Options: l.options}
	defer reference.Close()
	// sample applies f to each compared population, and joins the results.
	sample := func(f func(population int) torch.Tensor) torch.Tensor {
		parts := make([]torch.Tensor, compared)
		for i := range parts {
			parts[i] = f(i * (size.Populations - 1) / max(compared-1, 1))
		}
		return torch.Cat(parts, 1)
	}
	outcomeOf := func(compute func(inputs []torch.Tensor) torch.Tensor) (o outcome) {
		s.Scope(func() {
			inputs := slices.Clone(start)
			var leaves []torch.Tensor
			for i, t := range start {
				if gradient && t.RequiresGrad() {
					inputs[i] = t.Leaf()
					leaves = append(leaves, inputs[i])
				}
			}
			sums := compute(inputs)
			o.values = []named{{"a pair sum", sums.Float64s()}}
			found := make([]torch.Tensor, len(leaves))
			if gradient && sums.RequiresGrad() {
				upstream := s.Empty(l.options, sums.Shape()...)
				upstream.Uniform(1)
				found = s.Grad([]torch.Tensor{sums}, leaves, []torch.Tensor{upstream})
			}
			for i, t := range found {
				o.gradients = append(o.gradients, named{"the gradient of a pair sum", numbersOf(t, leaves[i].Numel())})
			}
		})
		return o
	}
	got := outcomeOf(func(inputs []torch.Tensor) torch.Tensor {
		sums := l.sumPairs(size, inputs)
		return sample(func(population int) torch.Tensor { return sums.Narrow(1, population, 1) })
	})
	return judge(got, outcomeOf(func(inputs []torch.Tensor) torch.Tensor {
		return sample(func(population int) torch.Tensor {
			values := map[*graph.Node]torch.Tensor{}
			for i, state := range l.plan.States {
				values[state.Var] = inputs[i].Narrow(1, population, 1)
			}
			return reference.Evaluate(0, values, nil, n)[0]
		})
	}))
}
