package plain

import (
	"context"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// Simulation is a program with the noise of one batch.
type Simulation struct {
	engine   *Engine
	plan     *graph.Partition
	size     graph.Size
	noise    map[*graph.Node]torch.Tensor
	loop     Loop
	terminal terminal

	// Given is what the next draw gives to the noises with the laws [graph.Progress] and [graph.Lean].
	Given map[*graph.Law]float64
	// Likelihood has each population's weight in the last draw, or is nil if rare events are left to chance.
	// It is part of the loss, and not of the terms.
	Likelihood []float32
	likelihood torch.Tensor

	vars, nexts []*graph.Node
	states      int // the program's own, to which the plan may add
}

// Result is the outcome of one rollout.
type Result struct {
	// Loss is the mean cost, with no dimensions.
	Loss torch.Tensor
	// Terms holds each term of the cost for each population.
	Terms []torch.Tensor
	// Recorded holds the recorded nodes at each step from First to Steps - 1, and Last the states after those.
	Recorded, Last []torch.Tensor
}

// Bind prepares to run a program and to record the given nodes. The caller frees the result.
func (e *Engine) Bind(p *graph.Program, size graph.Size, record ...*graph.Node) *Simulation {
	e = e.For(p)
	sim := &Simulation{engine: e, plan: p.Partition(record...), size: size, states: len(p.States), noise: map[*graph.Node]torch.Tensor{}}
	for _, s := range sim.plan.States {
		sim.vars, sim.nexts = append(sim.vars, s.Var), append(sim.nexts, s.Next)
	}
	sim.loop = e.backend().Loop(sim.plan, size)
	sim.terminal = sim.newTerminal()
	all := (&rollout{size: size}).at(0, p.Steps)
	e.Session.Scope(func() {
		for _, n := range graph.Find(graph.Noise, append(p.Roots(), record...)...) {
			sim.noise[n] = e.Session.Zeros(e.drawn(), all.shape(n.Axes, 1)...).Keep()
		}
		if len(p.Sampling.Rare) > 0 {
			sim.likelihood = e.Session.Full(e.Options, 1, 1, size.Populations, 1, 1).Keep()
		}
	})
	return sim
}

// Free gives up the noise.
func (sim *Simulation) Free() {
	sim.likelihood.Free()
	for _, t := range sim.noise {
		t.Free()
	}
}

// Run simulates the batch on the noise that was last drawn. It never waits for a GPU.
func (sim *Simulation) Run(w Weights) Result {
	s, p := sim.engine.Session, sim.plan
	r := sim.rollout(w)
	trajectories := s.Returning(func() []torch.Tensor {
		start := s.Returning(func() []torch.Tensor { return sim.start(r) })
		inputs := s.Returning(func() []torch.Tensor { return r.at(p.First, p.Steps-p.First).all(p.Inputs) })
		var outputs, last []torch.Tensor
		if sim.loop != nil {
			outputs, last = sim.loop(w, start, inputs)
		}
		if last == nil {
			outputs, last = sim.steps(r, start, inputs)
		}
		return slices.Concat(outputs, last)
	})
	last := trajectories[len(p.Outputs):]
	result := Result{Last: last[:sim.states]}
	running := sim.running(r, trajectories[:len(p.Outputs)])
	final := sim.finalCosts(r, last)
	total := r.number(0)
	for _, term := range p.Costs {
		var cost torch.Tensor
		if term.Final {
			cost, final = final[0], final[1:]
		} else {
			cost, running = running[0].Sum(timeDim), running[1:]
		}
		total = total.Add(cost)
		result.Terms = append(result.Terms, cost.View(-1).Expand(sim.size.Populations))
	}
	if sim.likelihood.Defined() {
		total = total.Mul(sim.likelihood)
	}
	result.Loss, result.Recorded = total.Mean().View(), running
	return result
}

func (sim *Simulation) rollout(w Weights) *rollout {
	r := sim.engine.newRollout(sim.size, w)
	r.noise = converted(sim.engine, sim.noise)
	return r
}

func (sim *Simulation) start(r *rollout) []torch.Tensor {
	f := r.at(sim.plan.First, 1)
	start := make([]torch.Tensor, len(sim.vars))
	for i, s := range sim.plan.States {
		start[i] = f.expanded(s.Init, s.Var.Axes)
	}
	return start
}

// next returns the states after the frame's step.
func (sim *Simulation) next(f *frame) []torch.Tensor {
	states := make([]torch.Tensor, len(sim.vars))
	for i, n := range sim.nexts {
		states[i] = f.expanded(n, sim.vars[i].Axes)
	}
	return states
}

// steps is the plain time loop: see Loop.
func (sim *Simulation) steps(r *rollout, states, inputs []torch.Tensor) (outputs, last []torch.Tensor) {
	p := sim.plan
	history := make([][]torch.Tensor, len(p.Outputs))
	f := r.at(p.First, 1)
	for ; f.step < p.Steps; f.step++ {
		if r.Context != nil && r.Context.Err() != nil {
			r.Session.Fail(context.Cause(r.Context))
		}
		kept := r.Session.Returning(func() []torch.Tensor {
			clear(f.values)
			clear(f.truths)
			f.set(sim.vars, states)
			for i, n := range p.Inputs {
				if f.values[n] = inputs[i]; n.Axes.Has(graph.Time) {
					f.values[n] = inputs[i].Narrow(timeDim, f.step-p.First, 1)
				}
			}
			return append(f.all(p.Outputs), sim.next(f)...)
		})
		for i := range history {
			history[i] = append(history[i], kept[i])
		}
		states = kept[len(history):]
	}
	for _, values := range history {
		outputs = append(outputs, cat(values, timeDim))
	}
	return outputs, states
}

// running computes what is wanted at every step from the loop's outputs, many steps at once.
// The cost terms come back as means over the particles.
func (sim *Simulation) running(r *rollout, outputs []torch.Tensor) []torch.Tensor {
	p := sim.plan
	terms := 0
	for _, term := range p.Costs {
		if !term.Final {
			terms++
		}
	}
	length := max(1, r.blockElements()/(sim.size.Populations*sim.size.Particles))
	blocks := make([][]torch.Tensor, len(outputs))
	for i, t := range outputs {
		if blocks[i] = outputs[i : i+1]; length < p.Steps-p.First {
			blocks[i] = t.Split(length, timeDim)
		}
	}
	parts := make([][]torch.Tensor, len(p.Running))
	for block, step := 0, p.First; step < p.Steps; block, step = block+1, step+length {
		for i, part := range r.Session.Returning(func() []torch.Tensor {
			f := r.at(step, min(length, p.Steps-step))
			for i, n := range p.Outputs {
				f.values[n] = blocks[i][block]
			}
			values := make([]torch.Tensor, len(p.Running))
			for i, n := range p.Running {
				if values[i] = f.expanded(n, n.Axes|graph.Time); i < terms && n.Axes.Has(graph.Particle) {
					values[i] = values[i].Mean(particleDim)
				}
			}
			return values
		}) {
			parts[i] = append(parts[i], part)
		}
	}
	values := make([]torch.Tensor, len(parts))
	for i := range parts {
		values[i] = cat(parts[i], timeDim)
	}
	return values
}

// blockElements is the size of tensor at which the device is busy and memory is not wasted.
func (e *Engine) blockElements() int {
	if e.Options.Device.IsCUDA() {
		return 1 << 25
	}
	return 1 << 19
}
