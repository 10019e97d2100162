package exact

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/transition"
)

// maxInductionWork is the most cells, times outcomes of the noise, times distinct steps that Induction visits.
const maxInductionWork = 1 << 20

// Induction returns a stopping problem's optimal cost by backward induction, if no formula reads
// the distribution. The formulas may read common noise that has few outcomes: draws at time 0,
// which the policy observes, and for asynchronous policies draws at each step, which average out.
func Induction(p *problem.Problem, synchronous bool) (optimum float64, known bool) {
	s, g := p.Stopping, p.Graph.Fork()
	zero := g.Const(0)
	formulas := []*graph.Node{s.Move, cmp.Or(s.Running, zero), cmp.Or(s.Stop, zero), cmp.Or(s.Terminal, zero)}
	if len(graph.Find(graph.Variable, formulas...)) > 0 {
		return 0, false
	}
	visits := s.Cells
	if slices.ContainsFunc(graph.Find(graph.Table, formulas[:2]...), alongTime) {
		visits *= p.Steps
	}
	var observed []*graph.Node
	for _, draw := range s.Observe {
		observed = append(observed, draw.Value)
	}
	starts := noiseOutcomes(g, max(1, maxInductionWork/(s.Cells*p.Steps)), graph.Find(graph.Noise, observed...), formulas)
	for _, start := range starts {
		fork := g.Fork()
		f := fork.Substitute(start.draws, formulas...)
		c := &chain{Stopping: s, base: fork, move: f[0], running: f[1], stop: f[2], terminal: f[3]}
		value, ok := c.solve(p.Steps, synchronous, max(1, maxInductionWork/(visits*len(starts))))
		if !ok {
			return 0, false
		}
		optimum += start.chance * value
	}
	return optimum, len(starts) > 0 && graph.Finite(optimum)
}

// chain is one agent's Markov chain, with the common noise averaged out.
type chain struct {
	*problem.Stopping
	base                          *graph.Graph
	move, running, stop, terminal *graph.Node
	outcomes                      []outcome

	// moves and fees are those of the step last visited. The moves are kept while they stay the same.
	moves   []*graph.Pairs
	fees    []float64
	varying bool
}

// solve returns the optimum, unless a step's noise has more outcomes than the limit.
func (c *chain) solve(steps int, synchronous bool, limit int) (optimum float64, known bool) {
	noises := graph.Find(graph.Noise, c.move, c.running)
	hidden := func(n *graph.Node) bool { return !n.Axes.Has(graph.Time) }
	if slices.ContainsFunc(noises, hidden) || len(graph.Find(graph.Noise, c.stop, c.terminal)) > 0 {
		return 0, false
	}
	c.outcomes = noiseOutcomes(c.base, limit, noises, []*graph.Node{c.move, c.running})
	switch {
	case len(c.outcomes) == 0:
		return 0, false
	case !synchronous:
		optimum, known = c.bestRule(steps)
	case len(graph.Find(graph.Noise, c.move)) == 0: // otherwise the best date depends on the draws so far
		optimum, known = c.bestDate(steps)
	}
	return optimum + c.cells(atStep(c.base, steps, c.terminal)[0])[0], known
}

func alongTime(n *graph.Node) bool { return n.Axes == graph.Time }

// atStep fixes the time in formulas, which then fold to tables over the cells.
func atStep(g *graph.Graph, step int, formulas ...*graph.Node) []*graph.Node {
	now := map[*graph.Node]*graph.Node{}
	for _, table := range graph.Find(graph.Table, formulas...) {
		if alongTime(table) {
			now[table] = g.Const(table.Values[step])
		}
	}
	return g.Substitute(now, formulas...)
}

// cells returns a folded formula's value at each cell.
func (c *chain) cells(n *graph.Node) []float64 {
	switch n.Op {
	case graph.Table:
		return slices.Clone(n.Values)
	case graph.Const:
		return slices.Repeat([]float64{n.Value}, c.Cells)
	default:
		return slices.Repeat([]float64{math.NaN()}, c.Cells)
	}
}

func (c *chain) stopCosts(step int) []float64 { return c.cells(atStep(c.base.Fork(), step, c.stop)[0]) }

// visit sets moves and fees to those of a step, and reports whether each state's moves are a probability distribution.
func (c *chain) visit(step int) bool {
	if c.moves != nil && !c.varying {
		return true
	}
	c.moves, c.fees = nil, make([]float64, c.Cells)
	for _, o := range c.outcomes {
		g := c.base.Fork()
		drawn := g.Substitute(o.draws, c.move, c.running)
		now := atStep(g, step, drawn...)
		kernel, err := transition.New(g, c.Stopping, now[0])
		if err != nil || !kernel.Fixed() {
			return false
		}
		c.moves, c.varying = append(c.moves, kernel.Pairs), c.varying || !slices.Equal(now, drawn)
		floats.AddScaled(c.fees, o.chance, c.cells(now[1]))
	}
	return true
}

// addProduct adds scale times the matrix times x to sum.
func addProduct(sum []float64, scale float64, matrix *graph.Pairs, x []float64) {
	for i := range sum {
		for k := matrix.Start[i]; k < matrix.Start[i+1]; k++ {
			sum[i] += scale * matrix.Weight[k] * x[matrix.Partner[k]]
		}
	}
}

// bestRule solves v = min(stop, fee + Q v) from the horizon back.
func (c *chain) bestRule(steps int) (float64, bool) {
	value := c.stopCosts(steps)
	for step := steps - 1; step >= 0; step-- {
		if !c.visit(step) {
			return 0, false
		}
		onward := slices.Clone(c.fees)
		for i, move := range c.moves {
			addProduct(onward, c.outcomes[i].chance, move, value)
		}
		for cell, stop := range c.stopCosts(step) {
			value[cell] = min(stop, onward[cell])
		}
	}
	return floats.Dot(c.Start, value), true
}

// bestDate returns the cost of the best date for all to stop at. Any other synchronous policy
// costs an average of those.
func (c *chain) bestDate(steps int) (float64, bool) {
	law, fees := c.Start, 0.0
	best := floats.Dot(law, c.stopCosts(0))
	for step := range steps {
		if !c.visit(step) {
			return 0, false
		}
		next := make([]float64, c.Cells)
		addProduct(next, 1, c.moves[0].Transposed, law)
		law, fees = next, fees+floats.Dot(law, c.fees)
		best = min(best, fees+floats.Dot(law, c.stopCosts(step+1)))
	}
	return best, true
}
