package cpu

import (
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/dense"
	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/team"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// timeLoop is a partition's loop as one autograd node. Populations are independent inside it, so they are split into shards,
// and each shard runs all steps on its own threads with no barrier between steps.
type timeLoop struct {
	*backend
	plan     *graph.Partition
	size     graph.Size
	crew     []*worker
	shards   []*shard
	networks []*network
	weights  []*graph.Weight
	vars     []*graph.Node
	final    bool // it is the one step of the terminal costs

	// wanted marks the nodes that carry a gradient from those that were last seeded to those that were last trained.
	wanted          map[*graph.Node]bool
	trained, seeded []*graph.Node
}

// Loop returns a whole time loop. It widens the plan if it can.
func (b *backend) Loop(plan *graph.Partition, size graph.Size) plain.Loop {
	if plan.First >= plan.Steps {
		return nil
	}
	for _, candidate := range []*graph.Partition{plan.Widened(hasOperation), plan} {
		if l := b.newLoop(candidate, size, b.crew(shardCount(candidate, size))); l != nil {
			*plan = *candidate
			return l.run
		}
	}
	return nil
}

// Finish returns the terminal costs as a loop of one step. libtorch's operators would have to be fetched
// from memory for them, since a rollout empties the caches.
func (b *backend) Finish(plan *graph.Partition, size graph.Size) plain.Loop {
	wide := plan.Widened(hasOperation)
	if len(wide.Body) == 0 || len(graph.Weights(wide.Body...)) > 0 {
		return nil
	}
	l := b.newLoop(wide, size, []*worker{b.worker})
	if l == nil {
		return nil
	}
	*plan, l.final = *wide, true
	return l.run
}

func (b *backend) newLoop(plan *graph.Partition, size graph.Size, crew []*worker) *timeLoop {
	if slices.ContainsFunc(plan.Body, func(n *graph.Node) bool { return !hasOperation(n) }) {
		return nil
	}
	l := &timeLoop{backend: b, plan: plan, size: size, crew: crew, weights: graph.Weights(plan.Body...)}
	for _, s := range plan.States {
		l.vars = append(l.vars, s.Var)
	}
	for i, w := range l.crew {
		w.asked = nil
		tasks, ok := w.schedule(plan, size.Particles)
		if l.networks = w.asked; !ok {
			return nil
		}
		l.shards = append(l.shards, l.newShard(w, tasks, i*size.Populations/len(l.crew), (i+1)*size.Populations/len(l.crew)))
	}
	return l
}

// shardCount returns a power of two that splits the populations about evenly. It ignores the number of threads, so that results
// do not depend on it. Each shard dispatches every operation and reads every weight at every step, so it needs enough work to
// repay that. The work required grows with the count, as only large machines can use many shards.
func shardCount(plan *graph.Partition, size graph.Size) int {
	const leastParticles, leastUses = 256, 16
	weights, products := 0, 0 // the latter for one population
	for _, n := range plan.Body {
		if n.Nets == nil {
			continue
		}
		for _, w := range n.Nets[0].Weights() {
			if weights += w.Size(); n.Axes.Has(graph.Particle) {
				products += w.Size() * size.Particles
			} else {
				products += w.Size()
			}
		}
	}
	count := 1
	for ; count < team.MaxChunks && 2*count*weights <= dense.MostSums; count *= 2 {
		each := size.Populations / (2 * count)
		even := size.Populations%(2*count) == 0 || each >= 8
		if !even || each*size.Particles < leastParticles*count || each*products < leastUses*count*weights {
			break
		}
	}
	return count
}

// shapeOf returns the shape of a node's value at one step, for the given number of populations.
func (l *timeLoop) shapeOf(n *graph.Node, populations int) shape {
	s := shape{1, 1, n.Width}
	if n.Axes.Has(graph.Population) {
		s.groups = populations
	}
	if n.Axes.Has(graph.Particle) {
		s.size = l.size.Particles
	}
	return s
}

// run passes a gradient to the weights or, in the final step, to the start. Nothing else depends on a weight.
func (l *timeLoop) run(weights plain.Weights, start, inputs []torch.Tensor) (outputs, last []torch.Tensor) {
	r, p := l.newRollout(weights, l.weights), l.plan
	var trained []*graph.Node
	if l.final {
		trained, r.from = l.vars, p.First
	} else if r.record {
		l.record(l.crew)
		trained, r.from = l.trainedNodes(r)
	}
	results := l.session.Custom(slices.Concat(start, inputs, r.tensors()), func() []torch.Tensor {
		var results []torch.Tensor
		for i, n := range slices.Concat(p.Outputs, l.vars) {
			steps, s := p.Steps-p.First, l.shapeOf(n, l.size.Populations)
			if i >= len(p.Outputs) {
				steps = 1
			}
			results = append(results, l.session.Empty(torch.Options{}, steps, s.groups, s.size, s.width))
		}
		from, given, to := valuesOf(start), valuesOf(inputs), valuesOf(results)
		l.each(r, func(s *shard) { s.forward(r, from, given, to[:len(p.Outputs)], to[len(p.Outputs):]) })
		return results
	}, func(results []torch.Tensor) []torch.Tensor {
		given := valuesOf(results)
		var seeded []*graph.Node
		for i, n := range slices.Concat(p.Outputs, l.vars) {
			if given[i].data != nil {
				seeded = append(seeded, n)
			}
		}
		wanted := l.carriers(trained, seeded)
		first := make([]torch.Tensor, len(start))
		for i, t := range start {
			// Zeros would send the time loop back along paths that do not reach the cost.
			if l.final && wanted[l.vars[i]] {
				first[i] = l.session.Empty(torch.Options{}, t.Shape()...)
			}
		}
		to := valuesOf(first)
		l.each(r, func(s *shard) { s.backward(r, wanted, to, given[:len(p.Outputs)], given[len(p.Outputs):]) })
		return slices.Concat(first, make([]torch.Tensor, len(inputs)), r.gradients())
	})
	if results == nil {
		return nil, nil
	}
	return results[:len(p.Outputs)], results[len(p.Outputs):]
}

// carriers returns the nodes that need a gradient. They seldom change from one rollout to the next.
func (l *timeLoop) carriers(trained, seeded []*graph.Node) map[*graph.Node]bool {
	if l.wanted == nil || !slices.Equal(trained, l.trained) || !slices.Equal(seeded, l.seeded) {
		l.wanted, l.trained, l.seeded = l.plan.GradientCarriers(trained, seeded), trained, seeded
	}
	return l.wanted
}

func (l *timeLoop) each(r *rollout, do func(*shard)) {
	r.load(l.networks...)
	l.team.Run(len(l.shards), func(i, _ int) { do(l.shards[i]) })
}

// trainedNodes returns the nodes that have a trained weight, and the first step at which one is
// used. No gradient is needed before that.
func (l *timeLoop) trainedNodes(r *rollout) (nodes []*graph.Node, first int) {
	first = l.plan.Steps
	for _, n := range l.plan.Body {
		if step := slices.IndexFunc(n.Nets, func(net *graph.Net) bool {
			return slices.ContainsFunc(net.Weights(), func(w *graph.Weight) bool { return slices.Contains(r.trained, w) })
		}); step >= 0 {
			nodes, first = append(nodes, n), min(first, step)
		}
	}
	return nodes, max(first, l.plan.First)
}
