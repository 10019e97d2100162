// Package trace simulates a trained policy and brings the whole trajectories back as plain arrays.
package trace

import (
	"context"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// Path is one scalar over time, as [Times, Populations, Particles]. A common value has one particle.
type Path struct {
	problem.Named
	Times, Populations, Particles int
	Values                        []float64
}

// Common reports whether all particles of a population share the value.
func (p Path) Common() bool { return !p.Value.Axes.Has(graph.Particle) }

// At returns a copy of one population's values at one step. A draw at time 0 holds for every step.
func (p Path) At(step, population int) []float64 {
	return slices.Clone(p.Pooled(step)[population*p.Particles:][:p.Particles])
}

// Pooled returns the values of all populations at one step. It is a part of Values.
func (p Path) Pooled(step int) []float64 {
	size := p.Populations * p.Particles
	return p.Values[min(step, p.Times-1)*size:][:size]
}

// Vector is the paths of one quantity's components.
type Vector struct {
	problem.Vector
	Paths []Path
}

// Vectors puts the components x[0], x[1], ... together again.
func Vectors(paths []Path) (vectors []Vector) {
	names := make([]problem.Named, len(paths))
	for i, p := range paths {
		names[i] = p.Named
	}
	for _, v := range problem.Vectors(names) {
		vectors, paths = append(vectors, Vector{v, paths[:len(v.Values)]}), paths[len(v.Values):]
	}
	return vectors
}

// Trace is one simulated batch.
type Trace struct {
	graph.Size
	// Clock is "t", or "n" in a stopping problem. Times holds it at each step and at the horizon.
	Clock string
	Times []float64

	// States have a value at each step and at the horizon. Controls are the policy's outputs, and
	// Draws are its inputs that are not states; neither has a value at the horizon.
	States, Controls, Draws []Path
	// Series are the nodes that were asked for. They reach the horizon unless they read a control
	// or a step's noise.
	Series []Path
	// Prices has the price of each running constraint, per unit of time.
	Prices []Path
	// Costs holds what each population paid for each term.
	Costs map[string][]float32
	// Survival, if agents may stop in a continuous state, is the state that holds each particle's probability of being active.
	Survival *Path
}

// Path returns the path of a state or a draw.
func (t *Trace) Path(n *graph.Node) Path {
	paths := slices.Concat(t.States, t.Draws)
	return paths[slices.IndexFunc(paths, func(p Path) bool { return p.Value == n })]
}

// StepClock names the time of a stopping problem, which counts steps.
const StepClock = "n"

// Clock returns the name of a problem's time, and the length of a step.
func Clock(p *problem.Problem) (name string, dt float64) {
	if p.Control == nil {
		return StepClock, 1
	}
	return "t", p.Control.Horizon / float64(p.Steps)
}

// Request says what to simulate.
type Request struct {
	graph.Size
	// Seed selects the noise, from the stream that evaluations use.
	Seed int64
	// Series are formulas of the problem's states, controls and noises.
	Series []problem.Named
	// Costs asks for the costs too, which may take longer than all the rest.
	Costs bool
}

// Record simulates one batch under a run's policy. It refuses a batch that would not fit in memory.
func Record(ctx context.Context, r *policy.Stored, hardware engine.Options, q Request) (t *Trace, err error) {
	program := *r.Method.Program()
	if !q.Costs {
		program.Costs = nil
	}
	err = r.Use(ctx, hardware, func(e *engine.Engine, w plain.Weights) error {
		if err := policy.CheckSize(e, r.Problem, q.Size); err != nil {
			return err
		}
		// A path exists in up to seven copies of four bytes: its noise, the loop's output, that output with the last step
		// appended, one transposed for a file, and the float64 on the host with its source.
		const copies = 7
		paths := len(program.States)*(1+program.Substeps/copies) + len(r.Method.Policy().Outputs)
		values := float64(q.Populations) * float64(q.Particles) * float64(program.Steps+1) * float64(paths)
		if err := e.Fits(4*copies*values, "--particles or --populations"); err != nil {
			return err
		}
		t = simulate(e.For(&program), r.Problem, &program, r.Method.Policy(), method.Prices(r.Method), w, q)
		return context.Cause(ctx)
	})
	return t, err
}

func simulate(e *plain.Engine, p *problem.Problem, program *graph.Program, policy method.Policy, prices []problem.Named, w plain.Weights, q Request) *Trace {
	t := &Trace{Size: q.Size, Costs: map[string][]float32{}}
	var dt float64
	t.Clock, dt = Clock(p)
	for step := range p.Steps + 1 {
		t.Times = append(t.Times, float64(step)*dt)
	}

	var states []problem.Named
	for _, s := range program.States {
		states = append(states, problem.Named{Name: s.Var.Name, Value: s.Var})
	}
	draws := slices.DeleteFunc(slices.Clone(policy.Inputs), func(n problem.Named) bool { return n.Value.Op == graph.Variable })
	record := append(nodes(states, policy.Outputs, draws, prices), graph.Find(graph.Noise, nodes(q.Series)...)...)

	sim := e.Bind(program, q.Size, record...)
	defer sim.Free()
	e.Inference(func() {
		sim.Draw(key.Key{Seed: q.Seed, Purpose: key.Evaluation})
		result := sim.Run(w)
		r := &recording{e, q.Size, p.Steps, map[*graph.Node]torch.Tensor{}}
		for i, n := range record {
			if r.history[n] = result.Recorded[i]; i < len(states) {
				r.history[n] = torch.Cat([]torch.Tensor{r.whole(n, result.Recorded[i]), r.whole(n, result.Last[i])}, 0)
			}
		}
		t.States, t.Controls, t.Draws, t.Prices = r.paths(states), r.paths(policy.Outputs), r.paths(draws), r.paths(prices)
		for i, term := range program.Costs {
			t.Costs[term.Name] = result.Terms[i].Float32s()
		}
		for _, s := range q.Series {
			t.Series = append(t.Series, r.replay(s, policy.Outputs))
		}
	})
	if p.Control != nil && p.Control.Exit != nil {
		t.Survival = new(t.Path(p.Control.Exit.Survival))
	}
	return t
}

func nodes(lists ...[]problem.Named) (all []*graph.Node) {
	for _, n := range slices.Concat(lists...) {
		all = append(all, n.Value)
	}
	return all
}

// recording holds the recorded nodes at every step, on the engine's device.
type recording struct {
	*plain.Engine
	size    graph.Size
	steps   int
	history map[*graph.Node]torch.Tensor
}

func (r *recording) particles(n *graph.Node) int {
	if n.Axes.Has(graph.Particle) {
		return r.size.Particles
	}
	return 1
}

// whole repeats a node's value for each population.
func (r *recording) whole(n *graph.Node, value torch.Tensor) torch.Tensor {
	return value.Expand(value.Shape()[0], r.size.Populations, r.particles(n), 1)
}

func (r *recording) paths(list []problem.Named) (paths []Path) {
	for _, n := range list {
		value := r.whole(n.Value, r.history[n.Value])
		paths = append(paths, Path{n, value.Shape()[0], r.size.Populations, r.particles(n.Value), value.Float64s()})
	}
	return paths
}

// replay computes a formula at each step from what was recorded.
func (r *recording) replay(formula problem.Named, controls []problem.Named) Path {
	path := Path{Named: formula, Times: r.steps + 1, Populations: r.size.Populations, Particles: r.particles(formula.Value)}
	read := map[*graph.Node]torch.Tensor{}
	for _, n := range graph.Order(formula.Value) {
		if n.Op != graph.Variable && n.Op != graph.Noise {
			continue
		}
		source := n
		if i := slices.IndexFunc(controls, func(c problem.Named) bool { return c.Name == n.Name }); i >= 0 && n.Op == graph.Variable {
			source = controls[i].Value
		}
		if read[n] = r.whole(n, r.history[source]); n.Axes.Has(graph.Time) {
			path.Times = min(path.Times, read[n].Shape()[0])
		}
	}
	for step := range path.Times {
		r.Session.Scope(func() {
			values := map[*graph.Node]torch.Tensor{}
			for n, history := range read {
				values[n] = history.Narrow(0, min(step, history.Shape()[0]-1), 1)
			}
			value := r.Evaluate(step, values, nil, formula.Value)[0]
			path.Values = append(path.Values, r.whole(formula.Value, value).Float64s()...)
		})
	}
	return path
}
