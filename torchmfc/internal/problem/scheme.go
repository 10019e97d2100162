package problem

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// MaxSubsteps is the most that time.substeps may be.
const MaxSubsteps = 1024

// scheme holds a control problem's formulas as the file gives them, for one Euler step of length dt.
// The step that is simulated is built from it, with any number of substeps.
type scheme struct {
	clock *graph.Node
	dt    float64
	// discount is the rate, and discounted weights a cost that is paid as a step begins.
	discount   float64
	discounted func(*graph.Graph, *graph.Node) *graph.Node
	states     []State
	costs      []graph.Term
	brownians  []*graph.Node // the standard normal draw behind each Brownian increment
	processes  []process
	levels     map[*graph.Node]int
	// compounds is filled for the problem's own graph alone, since goroutines share a loaded problem.
	graph     *graph.Graph
	compounds map[*graph.Node]Compound
	// sharedSizes gives the jumps of one step the same size, as run folders of format 1 were trained with.
	sharedSizes bool
	exit        *Exit
}

// Refinable reports whether any state is written with d, so that substeps would change the problem.
func (c *Control) Refinable() bool {
	return slices.ContainsFunc(c.States, State.Refinable)
}

// Refinable reports whether the state is written with d.
func (s State) Refinable() bool { return s.increment != nil }

// Refined returns the problem's program, on a fork g of its graph, with each step divided into substeps. The states and
// the time that formulas read are updated after every so many of them. That gives the law of a coarser scheme, on the
// same noise as the finer one, so the two can be compared path by path.
func (p *Problem) Refined(g *graph.Graph, substeps, every int) *graph.Program {
	states, costs, _ := p.Control.scheme.step(g, substeps, every)
	program := &graph.Program{Steps: p.Steps, Substeps: substeps, Costs: costs}
	for _, s := range states {
		program.States = append(program.States, s.State)
	}
	return program
}

// buildStep replaces the moves and the running costs by those of the step that is simulated.
func (l *loader) buildStep() {
	c, s := l.Control, l.Control.scheme
	s.clock, s.dt, s.states, s.costs, s.sharedSizes = c.Time, l.dt(), c.States, c.Costs, l.source.Format1
	if e := l.root.child("time").child("substeps"); e.present() {
		if c.Substeps = l.whole(e, 1, MaxSubsteps); !c.Refinable() {
			e.key.Failf("substeps divide the steps of states written with d, and every state here is written with next")
		}
	}
	s.discount, s.discounted = c.Discount, c.Discounted
	c.Compounds = map[*graph.Node]Compound{}
	s.graph, s.compounds = l.g, c.Compounds
	c.States, c.Costs, l.overStep = s.step(l.g, max(c.Substeps, 1), 1)
}

// step returns the states and costs of one step. overStep rewrites any other formula so that its increments of the
// noises are those of the whole step.
//
// An increment is linear in dt, dW and dP. A substep's is thus 1/substeps of the formula's value for noises that are
// substeps times too large. Any other dt in a formula, as in min(u, x/dt), stays the length of the whole step.
func (s *scheme) step(g *graph.Graph, substeps, every int) (states []State, costs []graph.Term, overStep func(*graph.Node) *graph.Node) {
	defer func(origin string) { g.Origin = origin }(g.Origin)
	states, costs = slices.Clone(s.states), slices.Clone(s.costs)
	// sums are the states with an increment and then the running costs, as they stand after the substeps so far.
	var moving []*State
	var formulas, sums []*graph.Node
	for i, state := range states {
		if state.increment != nil {
			moving, formulas, sums = append(moving, &states[i]), append(formulas, state.increment), append(sums, state.Var)
		}
	}
	var running []*graph.Term
	for i, term := range costs {
		if !term.Final {
			running, formulas, sums = append(running, &costs[i]), append(formulas, term.Value), append(sums, g.Const(0))
		}
	}

	m := float64(substeps)
	current, total := map[*graph.Node]*graph.Node{}, map[*graph.Node]*graph.Node{}
	jumps := make([][]jump, len(s.processes))
	for k := range substeps {
		parts, with := formulas, maps.Clone(current)
		for i, p := range s.processes {
			within := s.jumpsOf(g, p, k, substeps, current)
			jumps[i] = append(jumps[i], within...)
			parts = s.compound(g, p, within, m, parts)
			for _, j := range within {
				with[j.count] = j.count // it is written in the step's first states already
			}
		}
		elapsed := k - k%every
		if elapsed > 0 {
			maps.Insert(with, maps.All(g.Retime(s.clock, g.Shift(s.clock, s.dt*float64(elapsed)/m), formulas...)))
		}
		for _, z := range s.brownians {
			fresh := redraw(g, z, k > 0, "@%d", k)
			if with[z] = g.Scale(fresh, math.Sqrt(m)); k == 0 {
				total[z] = g.Const(0)
			}
			total[z] = g.Add(total[z], g.Scale(fresh, 1/math.Sqrt(m)))
		}
		for i, part := range g.Substitute(with, parts...) {
			if g.Origin = formulas[i].Origin; i < len(moving) {
				g.Origin = moving[i].origin
			} else if s.discount != 0 {
				part = g.Scale(part, math.Exp(-s.discount*s.dt*float64(elapsed)/m))
			}
			if substeps == 1 && i < len(moving) {
				sums[i] = advance(g, sums[i], part)
			} else {
				sums[i] = g.Add(sums[i], g.Scale(part, 1/m))
			}
		}
		if (k+1)%every == 0 {
			for i, state := range moving {
				g.Origin, state.Free = state.origin, sums[i]
				sums[i] = state.confine(g, sums[i])
				current[state.Var], state.Next = sums[i], sums[i]
			}
		}
	}
	for i, term := range running {
		term.Value = sums[len(moving)+i]
	}

	overStep = func(n *graph.Node) *graph.Node {
		nodes := g.Substitute(total, n)
		for i, p := range s.processes {
			nodes = s.compound(g, p, jumps[i], 1, nodes)
		}
		return nodes[0]
	}
	for i, state := range states {
		if state.increment == nil && !state.Regime {
			g.Origin = state.origin
			states[i].Free = overStep(state.Free)
			states[i].Next = state.confine(g, states[i].Free)
		}
	}
	states, costs = s.exit.weigh(g, states, costs)
	for i, term := range costs {
		g.Origin = term.Value.Origin
		costs[i].Value = s.discounted(g, term.Value)
	}
	return states, costs, overStep
}

// redraw returns an independent copy of a noise, with a suffix to its name. If fresh is false, it returns the noise itself.
func redraw(g *graph.Graph, noise *graph.Node, fresh bool, suffix string, args ...any) *graph.Node {
	if !fresh {
		return noise
	}
	return g.Noise(noise.Name+fmt.Sprintf(suffix, args...), noise.Axes, noise.Law)
}
