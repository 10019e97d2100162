package stopping

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

// play returns the cost of real agents under a stopping probability, and the other figures by name.
func play(t *testing.T, e *plain.Engine, m *model, probability *graph.Node, agents, populations int) (result.Estimate, map[string]result.Estimate) {
	t.Helper()
	c := &crowd{model: m, agents: agents}
	got, err := c.measure(t.Context(), e, nil, probability, populations, key.Key{Seed: int64(agents)})
	if err != nil {
		t.Fatal(err)
	}
	figures := map[string]result.Estimate{}
	for _, f := range got.extra {
		figures[f.Name] = f.Estimate
	}
	return result.Estimated(got.terms.Total()), figures
}

func agrees(got result.Estimate, want float64) bool {
	return math.Abs(got.Mean-want) <= 4*got.Stderr+1e-6
}

func TestAgentsUnderTheOptimalTableOfUniform(t *testing.T) {
	m := loadModel(t, "uniform")
	table := m.g.Table(graph.Time, 1, []float64{1.0 / 5, 1.0 / 4, 1.0 / 3, 1.0 / 2, 1})
	var logAgents, logDistances []float64
	withEngine(t, func(e *plain.Engine) {
		for _, agents := range []int{1, 10, 100, 1000, 10_000, maxAgents} {
			n := float64(agents)
			cost, figures := play(t, e, m, table, agents, 20_000)
			distance := figures["distance to the mean field"]
			t.Logf("%d agents: cost %.6f ± %.6f, distance %.6f ± %.6f", agents, cost.Mean, cost.Stderr, distance.Mean, distance.Stderr)
			if !agrees(cost, 0.6+0.4/n) || !agrees(distance, math.Sqrt(0.8/n)) || !agrees(figures["cost above the mean field"], 0.4/n) {
				t.Errorf("%d agents: cost %v and %v, want %v and a distance of %v", agents, cost, figures, 0.6+0.4/n, math.Sqrt(0.8/n))
			}
			logAgents, logDistances = append(logAgents, math.Log(n)), append(logDistances, math.Log(distance.Mean))
		}
	})
	_, slope := stat.LinearRegression(logAgents, logDistances, nil, false)
	if t.Logf("slope %.4f", slope); math.Abs(slope+0.5) > 0.005 {
		t.Errorf("the distance falls with slope %v, want -1/2", slope)
	}
}

func TestIndependentAgentsPayTheMeanFieldsCost(t *testing.T) {
	m := loadModel(t, "die", "cost.running=0.1*x")
	withEngine(t, func(e *plain.Engine) {
		cost, figures := play(t, e, m, m.g.Table(graph.Particle, 1, []float64{1, 0.7, 0.3, 0, 0, 0.1}), 3, 20_000)
		if want := figures["mean field cost"].Mean; !agrees(cost, want) {
			t.Errorf("three agents pay %v, want %v", cost, want)
		}
	})
}

// If the two met different noise, or moved differently, the distance would not vanish.
func TestManyAgentsFollowTheMeanFieldUnderItsOwnNoise(t *testing.T) {
	for _, m := range []*model{
		loadModel(t, "drones", "time.steps=8"),
		loadModel(t, "congestion"),
		loadModel(t, "testdata/ferry.toml"),
		loadModel(t, "testdata/grid.toml", "size=3", "time.steps=6", "move.weight=adjacent*(to.row != block_row)*(col != block_col)*exp(mass - to.mass*n)"),
	} {
		withEngine(t, func(e *plain.Engine) {
			_, figures := play(t, e, m, m.g.Shift(m.g.Scale(m.Active, 0.5), 0.1), maxAgents, 16)
			if slices.ContainsFunc([]string{"distance to the mean field", "cost above the mean field"}, func(name string) bool {
				return !(math.Abs(figures[name].Mean) < 1e-4)
			}) {
				t.Errorf("%s: %v", m.source.Name, figures)
			}
		})
	}
}
