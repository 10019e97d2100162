package stopping

import (
	"maps"
	"math"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// The twins have a policy of their own, in a model that cuts no gradient. A central difference in its weights gives their slope.
func TestTheHeldGradientIsThatOfTwins(t *testing.T) {
	for _, name := range problem.Bundled() {
		p := testbed.Load(t, name)
		if p.Stopping == nil || checkGame(p, settings.Settings{Solution: settings.Equilibrium}) != nil {
			continue
		}
		m := loadModel(t, name)
		s := m.withDefaults(settings.Settings{Solution: settings.Equilibrium, Width: 4, Depth: 1, Scales: &settings.Scales{}})
		game, err := newSolver(p, s)
		testbed.Must(t, err)
		reply := &builder{model: m, settings: s}
		reply.perceptron()
		crowd := &builder{model: m, settings: s}
		crowd.perceptron()
		twins := m.deviation(m.g.Apply(graph.Sigmoid, crowd.logit), m.g.Apply(graph.Sigmoid, reply.logit))

		testbed.Engine(t, torch.Float64, func(e *plain.Engine) {
			list := graph.Weights(game.probability)
			values, directions := graph.FirstValues(list, key.Key{}), e.NewWeights(list, key.Key{Seed: 1})
			w, frozen := e.Upload(list, values), e.Upload(graph.Weights(crowd.logit), values)
			held, apart := e.Bind(game.own, m.size(2)), e.Bind(twins, m.size(2))
			held.Draw(key.Key{})
			apart.Draw(key.Key{})
			var leaves []torch.Tensor
			for _, weight := range list {
				w[weight] = w[weight].Leaf()
				leaves = append(leaves, w[weight])
			}
			got := 0.0
			for i, grad := range e.Session.Grad([]torch.Tensor{held.Run(w).Loss}, leaves, nil) {
				got += floats.Dot(grad.Float64s(), directions[list[i]].Float64s())
			}
			at := func(length float64) float64 {
				moved := maps.Clone(frozen)
				for i, weight := range graph.Weights(reply.logit) {
					moved[weight] = leaves[i].Add(directions[list[i]].MulScalar(length))
				}
				return apart.Run(moved).Loss.Item()
			}
			const step = 1e-6
			if want := (at(step) - at(-step)) / (2 * step); !(math.Abs(got-want) < 1e-6*math.Abs(want)+1e-9) || math.Abs(at(0)) > 1e-12 {
				t.Errorf("%s: the held slope is %v, and the twins' %v; they lose %v", name, got, want, at(0))
			}
		})
	}
}
