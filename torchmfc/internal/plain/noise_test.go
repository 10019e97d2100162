package plain_test

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

func TestASmallPopulationStandsForALargeOne(t *testing.T) {
	const whole = 100
	g := graph.New()
	for _, n := range []*graph.Node{g.Noise("step", graph.Own, graph.Normal), g.Noise("start", graph.Particle, graph.Normal)} {
		p := &graph.Program{Steps: 1, Costs: []graph.Term{{Value: n}}, Sampling: graph.Sampling{StandsFor: whole}}
		testbed.Engine(t, torch.Float32, func(e *plain.Engine) {
			sim := e.Bind(p, graph.Size{Populations: 4000, Particles: 50})
			sim.Draw(key.Key{})
			var firsts, means []float64
			for population := range slices.Chunk(sim.Noise(n).Float64s(), 50) {
				firsts, means = append(firsts, population[0]), append(means, stat.Mean(population, nil))
			}
			// Independent draws would give the means twice the variance. The outer strata of a sample add a little.
			if one, mean := stat.Variance(firsts, nil), stat.Variance(means, nil); math.Abs(one-1) > 0.08 || math.Abs(mean*whole-1) > 0.1 {
				t.Errorf("%s: a particle has variance %g, and the mean %g", n.Name, one, mean)
			}
		})
	}
}

// One of 20 steps costs 1000 with probability 1e-4, and each costs 7 otherwise.
func TestRareEventsAreInEveryBatchWithoutBias(t *testing.T) {
	const steps, chance, want = 20, 1e-4, 20 * (7 + 1000*1e-4)
	g := graph.New()
	u := g.Noise("crash", graph.Common, graph.Uniform)
	p := &graph.Program{Steps: steps, Costs: []graph.Term{{Value: g.Shift(g.Scale(g.Apply(graph.Less, u, g.Const(chance)), 1000), 7)}}}
	p.Sampling = graph.Sampling{Stratified: true, Rare: []graph.RareEvent{{Noise: u, High: chance}}}
	testbed.Engine(t, torch.Float32, func(e *plain.Engine) {
		sim, losses := e.Bind(p, graph.Size{Populations: 8, Particles: 1}), make([]float64, 500)
		for i := range losses {
			sim.Draw(key.Key{Index: i})
			if losses[i] = sim.Run(nil).Loss.Item(); slices.Min(sim.Noise(u).Float64s()) >= chance {
				t.Fatalf("batch %d has no crash", i)
			}
		}
		if got := result.Estimated(losses); math.Abs(got.Mean-want) > 4*got.Stderr+1e-3*want {
			t.Errorf("the loss is %v, want %v", got, want)
		}
		// Left to chance, these populations would have a standard error of 1.4.
		samples, err := e.Measure(t.Context(), p, nil, graph.Size{Populations: 1024, Particles: 1}, key.Key{})
		if got := result.Estimated(samples[0]); err != nil || math.Abs(got.Mean-want) > 2*got.Stderr || got.Stderr > 0.2 {
			t.Errorf("the measure is %v (%v), want %v", got, err, want)
		}
	})
}
