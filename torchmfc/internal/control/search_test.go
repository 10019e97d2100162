package control

import (
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

const oneStep = `kind = "control"
time = { horizon = 1, steps = 1 }
noise.W = "brownian()"
state.x = { init = 0, next = "u + dW" }
control.u = {}
`

// With x normal about u, each cost is a sum of normal probabilities, whose slope in u is known.
func TestComparisonsGetTheGradientOfTheirExpectation(t *testing.T) {
	const u = 0.3
	density := func(x float64) float64 { return distuv.UnitNormal.Prob(x - u) }
	for cost, want := range map[string]float64{
		"x < 0":                        -density(0),
		"where(x < 0, 10, 2)":          -8 * density(0),
		"not (x >= 1)":                 -density(1),
		"0 < x < 2":                    density(0) - density(2),
		"where(x < -1 or x > 1, 3, 0)": 3 * (density(1) - density(-1)),
	} {
		m := newModel(testbed.Load(t, oneStep+"cost.terminal = '"+cost+"'"))
		net := graph.NewNet("u", graph.Linear, 1, 1)
		net.Last().W.Init, net.Last().B = graph.Init{Center: u}, nil
		f := feedback{m.vars()[0]: m.dense(net, m.g.Table(graph.Time, 1, []float64{1, 1}))}
		smooth := m.smoothed(slices.Repeat([]float64{1}, len(m.steered())), 1).Substitute(m.g, f)
		testbed.Engine(t, torch.Float32, func(e *plain.Engine) {
			w, size := e.NewWeights(net.Weights(), key.Key{}), graph.Size{Populations: 1, Particles: 200_000}
			sim, exact := e.Bind(smooth, size), e.Bind(m.under(f), size)
			sim.Draw(key.Key{})
			exact.Draw(key.Key{})
			loss := sim.Run(w).Loss
			got := e.Session.Grad([]torch.Tensor{loss}, []torch.Tensor{w[net.Last().W]}, nil)[0].Item()
			if math.Abs(got/want-1) > 0.05 || loss.Item() != exact.Run(w).Loss.Item() {
				t.Errorf("%s: the gradient is %g, want %g; the loss is %g", cost, got, want, loss.Item())
			}
		})
	}
}

func TestRareEventsAndTypesAreFound(t *testing.T) {
	for noise, want := range map[string]struct {
		chance    float64
		particles int
	}{
		"common_noise.z = 'bernoulli(0.002)'":                   {chance: 0.002},
		"common_noise.z = 'bernoulli(0.999)'":                   {chance: 0.001},
		"common_noise.z = 'bernoulli(0.4)'":                     {},
		"common_noise.z = 'markov([[-0.01, 0.01], [0, 0]], 0)'": {chance: 1 - math.Exp(-0.01)},
		"common_noise.P = 'poisson(0.05)'\nlet.z = 'dP'":        {chance: 1 - math.Exp(-0.05)},
		"common_noise.P = 'poisson(3)'\nlet.z = 'dP'":           {},
		"noise.z = 'bernoulli(0.01)'":                           {particles: 200},
	} {
		m := newModel(testbed.Load(t, strings.Replace(oneStep, "u + dW", "u + dW + z", 1)+"cost.terminal = 'x^2'\n"+noise))
		chance := 0.0
		for _, e := range m.rareEvents() {
			chance += e.High - e.Low
		}
		if math.Abs(chance-want.chance) > 1e-8 || m.particlesForRareTypes() != want.particles {
			t.Errorf("%s: got the events %+v and %d particles", noise, m.rareEvents(), m.particlesForRareTypes())
		}
	}
}

func TestTwoPoliciesMeetOnOneGraph(t *testing.T) {
	p := testbed.Load(t, "systemic-risk", "time.steps=2")
	for _, embedding := range Embeddings() {
		s, _ := Draft(p, settings.Settings{Embedding: embedding, Particles: 4})
		m, names := newModel(p), map[string]bool{}
		a, b := m.learner("", s), m.learner("reply.", s)
		for _, w := range graph.Weights(m.g.Sub(a.feedback[m.vars()[0]], b.feedback[m.vars()[0]])) {
			names[w.Name] = true
		}
		if each := len(graph.Weights(a.program.Roots()...)); len(names) != 2*each {
			t.Errorf("%s: two policies of %d weights have %d names", embedding, each, len(names))
		}
	}
}
