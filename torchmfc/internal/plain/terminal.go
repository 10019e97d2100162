package plain

import (
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// Finisher is a [Backend] that can also compute terminal costs.
type Finisher interface {
	// Finish is [Backend.Loop] for a plan from [graph.Program.Terminal]. Its loop passes a gradient back to the start.
	Finish(plan *graph.Partition, size graph.Size) Loop
}

// terminal is the terminal costs of a simulation.
type terminal struct {
	plan *graph.Partition
	loop Loop // nil leaves them all to libtorch
}

func (sim *Simulation) newTerminal() terminal {
	t := terminal{plan: sim.plan.Terminal()}
	if finisher, ok := sim.engine.backend().(Finisher); ok && sim.loop != nil {
		t.loop = finisher.Finish(t.plan, sim.size)
	}
	return t
}

// finalCosts returns each terminal cost's mean over the particles.
func (sim *Simulation) finalCosts(r *rollout, last []torch.Tensor) []torch.Tensor {
	p := sim.terminal.plan
	f := r.at(p.First, 1)
	f.set(sim.vars, last)
	if sim.terminal.loop != nil {
		outputs, _ := sim.terminal.loop(r.weights, last, f.all(p.Inputs))
		f.set(p.Outputs, outputs)
	}
	costs := f.all(p.Running)
	for i, n := range p.Running {
		if n.Axes.Has(graph.Particle) {
			costs[i] = costs[i].Mean(particleDim)
		}
	}
	return costs
}
