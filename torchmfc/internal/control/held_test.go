package control

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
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

// checkHeld compares the held gradient, along a random direction, with a central difference in the weights of twins.
// Those have a policy of their own, so no gradient needs to be cut for them.
func checkHeld(t *testing.T, p *problem.Problem, s settings.Settings) {
	s.Particles, s.Width, s.Depth = 5, 6, 1
	s, _ = Draft(p, s)
	m, size := newModel(p), graph.Size{Populations: 2, Particles: s.Particles}
	m.open.Steps = min(m.open.Steps, 3)
	crowd, twin := m.learner("", s), m.learner("twin.", s)
	twins, _ := m.open.Twins(m.g, crowd.feedback, twin.feedback)
	list, r := graph.Weights(crowd.program.Roots()...), rand.New(rand.NewPCG(1, 2))
	testbed.Engine(t, torch.Float64, func(e *plain.Engine) {
		w, directions, leaves := plain.Weights{}, []torch.Tensor{}, []torch.Tensor{}
		for _, weight := range list {
			random := func() torch.Tensor {
				values := make([]float64, weight.Size())
				for i := range values {
					values[i] = 0.3 * r.NormFloat64()
				}
				return e.Session.FromFloat64s(e.Options, values, weight.Shape...)
			}
			w[weight] = random().Leaf()
			leaves, directions = append(leaves, w[weight]), append(directions, random())
		}
		held, apart := e.Bind(m.open.Held(m.g, crowd.feedback), size), e.Bind(twins, size)
		held.Draw(key.Key{})
		apart.Draw(key.Key{})
		loss, got := held.Run(w).Loss, 0.0
		if loss.RequiresGrad() {
			for i, grad := range e.Session.Grad([]torch.Tensor{loss}, leaves, nil) {
				if grad.Defined() {
					got += floats.Dot(grad.Float64s(), directions[i].Float64s())
				}
			}
		}
		at := func(length float64) float64 {
			moved := maps.Clone(w)
			for i, weight := range graph.Weights(twin.program.Roots()...) {
				moved[weight] = leaves[i].Add(directions[i].MulScalar(length))
			}
			return apart.Run(moved).Loss.Item()
		}
		const step = 1e-6
		cost, want := at(0), (at(step)-at(-step))/(2*step)
		if !(math.Abs(got-want) <= 1e-6*math.Abs(want)+1e-9*math.Abs(cost) && math.Abs(cost-loss.Item()) <= 1e-12*math.Abs(cost)) {
			t.Errorf("the held cost %v has the slope %v, and the twins' cost %v the slope %v", loss.Item(), got, cost, want)
		}
	})
}

func TestTheHeldGradientIsThatOfTwins(t *testing.T) {
	for _, name := range problem.Bundled() {
		shared := func(a problem.Action) bool { return a.Scope != problem.Own } // no game has such a control
		if p := testbed.Load(t, name); p.Control != nil && !slices.ContainsFunc(p.Control.Controls, shared) {
			t.Run(name, func(t *testing.T) { checkHeld(t, p, settings.Settings{}) })
		}
	}
	for _, embedding := range Embeddings() {
		for _, preset := range []string{settings.Tuned, settings.Paper} {
			t.Run(embedding+"/"+preset, func(t *testing.T) {
				checkHeld(t, testbed.Load(t, "trade-crowding"), settings.Settings{Embedding: embedding, Preset: preset})
			})
		}
	}
}
