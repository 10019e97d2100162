package stopping

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// crowd plays a policy with real agents. Each tosses its own coins, and the policy, the moves and
// the costs see their empirical distribution. Only the count at each cell is kept, so the time
// hardly depends on the number of agents.
type crowd struct {
	*model
	agents int
}

// measure plays a stopping probability. Beside each population it runs the mean field under the
// same common noise.
func (c *crowd) measure(ctx context.Context, e *plain.Engine, w plain.Weights, probability *graph.Node, populations int, k key.Key) (measurement, error) {
	limit := c.fromStart(probability)
	size := c.size(c.affordable(1<<20, populations))
	terms, outcomes := make(plain.Samples, len(limit.Costs)), make(plain.Samples, len(c.outcomes))
	var limitCosts, squaredDistances []float64
	err := e.Session.Try(func() {
		sim := e.Bind(limit, size)
		defer sim.Free()
		for ; len(limitCosts) < populations; k.Index++ {
			sim.Draw(k)
			e.Inference(func() {
				g := c.newGame(e, w, sim, limit, size.Populations, k.Rand("the agents"))
				paid := g.play(ctx, probability)
				keep := min(size.Populations, populations-len(limitCosts))
				meanField, costs := sim.Run(w), make([]float64, size.Populations)
				for i, term := range limit.Costs {
					terms[i] = append(terms[i], paid[term.Name][:keep]...)
					floats.Add(costs, meanField.Terms[i].Float64s())
				}
				for i, outcome := range c.outcomes {
					outcomes[i] = append(outcomes[i], g.atHorizon(outcome.Value)[:keep]...)
				}
				limitCosts = append(limitCosts, costs[:keep]...)
				squaredDistances = append(squaredDistances, g.squaredDistances(meanField.Last[0].Add(meanField.Last[1]).Float64s())[:keep]...)
			})
		}
	})
	if err != nil {
		return measurement{}, err
	}
	excess := floats.ScaleTo(make([]float64, populations), -1, limitCosts)
	for _, term := range terms {
		floats.Add(excess, term)
	}
	return measurement{terms, append(c.outcomeFigures(outcomes),
		figure("mean field cost", limitCosts),
		figure("cost above the mean field", excess),
		result.Figure{Name: "distance to the mean field", Estimate: squareRoot(result.Estimated(squaredDistances))},
	)}, nil
}

// squareRoot carries a standard error through the root, to first order.
func squareRoot(square result.Estimate) result.Estimate {
	if square.Mean == 0 {
		return square
	}
	root := math.Sqrt(square.Mean)
	return result.Estimate{Mean: root, Stderr: square.Stderr / (2 * root)}
}

// game is one batch of populations of agents.
type game struct {
	*crowd
	engine      *plain.Engine
	weights     plain.Weights
	noise       map[*graph.Node]torch.Tensor
	random      *rand.Rand
	populations int
	// active and stopped count the agents, as [populations, cells].
	active, stopped []float64
}

func (c *crowd) newGame(e *plain.Engine, w plain.Weights, sim *plain.Simulation, limit *graph.Program, populations int, r *rand.Rand) *game {
	g := &game{
		crowd: c, engine: e, weights: w, noise: map[*graph.Node]torch.Tensor{}, random: r, populations: populations,
		active: make([]float64, populations*c.Cells), stopped: make([]float64, populations*c.Cells),
	}
	for _, n := range graph.Find(graph.Noise, limit.Roots()...) {
		g.noise[n] = sim.Noise(n)
	}
	for counts := range slices.Chunk(g.active, c.Cells) {
		g.deal(float64(c.agents), c.Start, func(cell int, count float64) { counts[cell] = count })
	}
	return g
}

// play runs to the horizon, and returns what the average agent of each population paid, by term.
func (g *game) play(ctx context.Context, probability *graph.Node) map[string][]float64 {
	paid := map[string][]float64{stopTerm: make([]float64, g.populations), runningTerm: make([]float64, g.populations), forcedTerm: make([]float64, g.populations)}
	pay := func(term string, at int, count, cost float64) {
		if count > 0 {
			paid[term][at/g.Cells] += count * cost / float64(g.agents)
		}
	}
	rows := g.kernel.Rows(g.g.Fork())
	for step := range g.steps {
		if ctx.Err() != nil {
			g.engine.Session.Fail(context.Cause(ctx))
		}
		values := g.observe(step, append([]*graph.Node{probability, g.stop, g.running}, rows.Inputs...)...)
		chance, stop, running, inputs := values[0], values[1], values[2], values[3:]
		next := make([]float64, len(g.active))
		for at, count := range g.active {
			leaving := g.binomial(count, chance[at])
			g.stopped[at] += leaving
			pay(stopTerm, at, leaving, stop[at])
			pay(runningTerm, at, count-leaving, running[at])
			if leaving < count {
				first := at - at%g.Cells
				to, chances := rows.From(at-first, func(i, cell int) float64 { return inputs[i][first+cell] })
				g.deal(count-leaving, chances, func(i int, arrived float64) { next[first+int(to[i])] += arrived })
			}
		}
		g.active = next
	}
	for at, cost := range g.observe(g.steps, g.stop)[0] {
		pay(forcedTerm, at, g.active[at], cost)
	}
	paid[terminalTerm] = g.atHorizon(g.terminal)
	return paid
}

// observe computes nodes on the empirical distributions, each as [populations, cells].
func (g *game) observe(step int, nodes ...*graph.Node) (values [][]float64) {
	e, shape := g.engine, []int{1, g.populations, g.Cells, 1}
	e.Session.Scope(func() {
		masses := func(counts []float64) torch.Tensor {
			return e.Session.FromFloat64s(e.Options, floats.ScaleTo(make([]float64, len(counts)), 1/float64(g.agents), counts), shape...)
		}
		given := map[*graph.Node]torch.Tensor{g.Active: masses(g.active), g.Stopped: masses(g.stopped)}
		for n, draws := range g.noise {
			if given[n] = draws; n.Axes.Has(graph.Time) {
				given[n] = draws.Narrow(0, min(step, g.steps-1), 1)
			}
		}
		for _, t := range e.Evaluate(step, given, g.weights, nodes...) {
			values = append(values, t.Expand(shape...).Float64s())
		}
	})
	return values
}

// atHorizon returns a node's mean over the cells of each population.
func (g *game) atHorizon(n *graph.Node) (means []float64) {
	for values := range slices.Chunk(g.observe(g.steps, n)[0], g.Cells) {
		means = append(means, floats.Sum(values)/float64(g.Cells))
	}
	return means
}

// squaredDistances compares each population's distribution with a law, in the Euclidean norm.
func (g *game) squaredDistances(laws []float64) []float64 {
	sums := make([]float64, g.populations)
	for at, mass := range laws {
		miss := (g.active[at]+g.stopped[at])/float64(g.agents) - mass
		sums[at/g.Cells] += miss * miss
	}
	return sums
}

func (g *game) binomial(count, chance float64) float64 {
	switch {
	case count == 0 || !(chance > 0):
		return 0
	case chance >= 1:
		return count
	}
	return distuv.Binomial{N: count, P: chance, Src: g.random}.Rand()
}

// deal draws a multinomial, and tells how many of the agents took each choice.
func (g *game) deal(count float64, chances []float64, took func(choice int, count float64)) {
	last := len(chances) - 1
	for last > 0 && chances[last] == 0 {
		last--
	}
	remaining := floats.Sum(chances)
	for choice := 0; choice < last && count > 0; choice++ {
		drawn := g.binomial(count, chances[choice]/remaining)
		took(choice, drawn)
		count, remaining = count-drawn, max(remaining-chances[choice], 0)
	}
	took(last, count)
}
