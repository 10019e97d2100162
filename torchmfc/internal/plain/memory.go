package plain

import "github.com/torchmfc/torchmfc/torchmfc/internal/graph"

// operatorBytes is what libtorch takes on the host for one operator of a recorded step: a tensor, and a node of autograd.
const operatorBytes = 700

// Memory estimates the bytes that one training iteration needs on the engine's device, if each node is kept at each step.
// The faster back ends recompute the networks' activations when these would not fit.
func (e *Engine) Memory(p *graph.Program, size graph.Size) float64 {
	steps := float64(p.Steps - p.First)
	elements := func(axes graph.Axes, width int) float64 {
		if axes.Has(graph.Time) {
			return steps * size.Count(axes) * float64(width)
		}
		return size.Count(axes) * float64(width)
	}
	recomputes, total := e.For(p).Name() != Reference.Name(), 0.0
	for _, n := range graph.Order(p.Roots()...) {
		total += elements(n.Axes, n.Width)
		if n.Op == graph.Dense && !recomputes {
			for _, layer := range n.Nets[0].Layers {
				total += 2 * elements(n.Axes, layer.W.Shape[1])
			}
		}
		// A sparse pair term is a value for each listed pair, on libtorch's operators.
		if n.Op == graph.Pair && n.Pairs.Sparse() && (!recomputes || !e.Options.Device.IsCUDA()) {
			total += elements(n.Axes&^graph.Particle, len(n.Pairs.Partner)) * float64(n.Width+len(n.Region().Inner))
		}
	}
	total += 6 * float64(graph.TotalSize(graph.Weights(p.Roots()...))) // with their gradient, the optimiser's moments and the best policy
	if p.Float64 {
		total *= 2
	}
	if e.Options.Device.IsCUDA() {
		return 4 * total
	}
	return 4*total + operatorBytes*steps*float64(len(p.Partition().Body))
}
