package control_test

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/floats/scalar"

	"github.com/torchmfc/torchmfc/torchmfc/internal/control"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

var userModels = []string{"execution", "mean-variance", "flocking", "kuramoto", "ev-fleet", "evacuation", "bank-crashes", "sir"}

func newMethod(t *testing.T, e *plain.Engine, p *problem.Problem, s settings.Settings) method.Method {
	t.Helper()
	s, err := control.Resolve(t.Context(), e, p, s)
	if err != nil {
		t.Fatal(err)
	}
	m, err := control.New(p, s)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// randomWeights returns weights of the given spread, which unlike the first ones favour no control.
func randomWeights(e *plain.Engine, m method.Method, seed uint64, spread float64) plain.Weights {
	r, w := rand.New(rand.NewPCG(seed, 0)), plain.Weights{}
	for _, weight := range graph.Weights(m.Program().Roots()...) {
		values := make([]float64, weight.Size())
		for i := range values {
			values[i] = spread * r.NormFloat64()
		}
		w[weight] = e.Session.FromFloat64s(e.Options, values, weight.Shape...).Leaf()
	}
	return w
}

// checkGradient compares each weight's gradient, along a random direction, with a central difference.
func checkGradient(t *testing.T, p *problem.Problem, s settings.Settings) {
	const step = 1e-6
	s.Particles, s.Width, s.Depth = 5, 6, 2
	testbed.Engine(t, torch.Float64, func(e *plain.Engine) {
		m := newMethod(t, e, p, s)
		w, directions := randomWeights(e, m, 1, 0.3), randomWeights(e, m, 2, 1)
		sim := e.Bind(m.Program(), graph.Size{Populations: 2, Particles: s.Particles})
		sim.Draw(key.Key{})
		list := graph.Weights(m.Program().Roots()...)
		var leaves []torch.Tensor
		for _, weight := range list {
			leaves = append(leaves, w[weight])
		}
		loss := sim.Run(w).Loss
		for i, grad := range e.Session.Grad([]torch.Tensor{loss}, leaves, nil) {
			at := func(length float64) (loss float64) {
				e.Inference(func() {
					moved := maps.Clone(w)
					moved[list[i]] = leaves[i].Add(directions[list[i]].MulScalar(length))
					loss = sim.Run(moved).Loss.Item()
				})
				return loss
			}
			got, want := floats.Dot(grad.Float64s(), directions[list[i]].Float64s()), (at(step)-at(-step))/(2*step)
			if got == 0 || math.Abs(got-want) > 1e-5*math.Abs(want)+1e-9*math.Abs(loss.Item()) {
				t.Errorf("%s: the gradient gives %v and the difference %v", list[i].Name, got, want)
			}
		}
	})
}

func TestGradientsMatchFiniteDifferences(t *testing.T) {
	for _, name := range []string{"systemic-risk", "price-impact", "crowd-motion"} {
		for _, preset := range []string{settings.Tuned, settings.Paper} {
			for _, embedding := range control.Embeddings() {
				t.Run(name+"/"+preset+"/"+embedding, func(t *testing.T) {
					checkGradient(t, testbed.Load(t, name, "time.steps=3"), settings.Settings{Preset: preset, Embedding: embedding})
				})
			}
		}
	}
	for _, name := range userModels {
		t.Run(name, func(t *testing.T) {
			checkGradient(t, testbed.Load(t, name, "time.steps=12", "time.substeps=2"), settings.Settings{})
		})
	}
}

// act returns the first control of each particle, for one population with the given values of x.
func act(e *plain.Engine, m method.Method, w plain.Weights, x ...float64) []float64 {
	policy := m.Policy()
	given := map[*graph.Node]torch.Tensor{policy.Inputs[0].Value: e.Session.FromFloat64s(e.Options, x, 1, 1, len(x), 1)}
	return e.Evaluate(0, given, w, policy.Outputs[0].Value)[0].Float64s()
}

func TestWhatEachEmbeddingSees(t *testing.T) {
	// The first particle stays where it is, and the others change.
	others := map[string][]float64{
		"order": {1, 0.4, 1.6, 1}, "mean": {1, 1.6, 0.9, 1.9}, "spread": {1, 1, 0.9, 1.1},
		"outlier": {1, 1, 0.4, 50}, "far outlier": {1, 1, 0.4, 90},
	}
	box := []float64{0, 2}
	for _, c := range []struct {
		settings settings.Settings
		unseen   []string
	}{
		{settings.Settings{Embedding: control.None}, slices.Collect(maps.Keys(others))},
		{settings.Settings{Embedding: control.Moments, Moments: 1}, []string{"order", "spread"}},
		{settings.Settings{Embedding: control.Moments, Moments: 2}, []string{"order"}},
		{settings.Settings{Embedding: control.Empirical}, nil},
		{settings.Settings{Embedding: control.Symmetric}, []string{"order"}},
		{settings.Settings{Embedding: control.Histogram, Bins: 4, Box: box}, []string{"order", "outlier", "far outlier"}},
		{settings.Settings{Embedding: control.Histogram, Bins: 4, Box: box, Overflow: new(true)}, []string{"order"}},
		{settings.Settings{Embedding: control.HistogramCNN, Box: box}, []string{"order"}},
	} {
		for _, preset := range []string{settings.Tuned, settings.Paper} {
			s := c.settings
			s.Preset, s.Particles, s.Width, s.Depth = preset, 4, 8, 1
			testbed.Engine(t, torch.Float64, func(e *plain.Engine) {
				m := newMethod(t, e, testbed.Load(t, "systemic-risk", "time.steps=2"), s)
				w := randomWeights(e, m, 1, 0.5)
				base := act(e, m, w, 1, 1, 0.4, 1.6)[0]
				for change, x := range others {
					if same := math.Abs(act(e, m, w, x...)[0]-base) < 1e-12; same != slices.Contains(c.unseen, change) {
						t.Errorf("%+v: a change of %s is unseen: %v", s, change, same)
					}
				}
			})
		}
	}
}

func TestTruncatedMomentsIgnoreHowFarAnOutlierIs(t *testing.T) {
	for _, preset := range []string{settings.Tuned, settings.Paper} {
		testbed.Engine(t, torch.Float64, func(e *plain.Engine) {
			m := newMethod(t, e, testbed.Load(t, "systemic-risk", "time.steps=2"), settings.Settings{Preset: preset, Moments: 3, Truncate: 10})
			w := randomWeights(e, m, 1, 0.3)
			near, far, within := act(e, m, w, 1, 2, 50)[0], act(e, m, w, 1, 2, -90)[0], act(e, m, w, 1, 2, 9)[0]
			if near != far || near == within {
				t.Errorf("%s: the control is %v and %v beside outliers, and %v beside a value within the limit", preset, near, far, within)
			}
		})
	}
}

func problemText(control, running string) string {
	return fmt.Sprintf(`kind = "control"
name = "test"
time = {horizon = 1, steps = 5}
noise = {W = "brownian()"}
state.x = {init = "normal(0, 1)", d = "u[0]*dt + dW"}
control.u = {dim = 2, %s}
cost.running = %q
`, control, running)
}

func TestBoundsHoldForAnyWeights(t *testing.T) {
	for _, c := range []struct {
		bounds string
		excess func(x, u0, u1 float64) float64
	}{
		{`min = 2`, func(_, a, b float64) float64 { return 2 - min(a, b) }},
		{`min = [-1, 0], max = [-0.5, 1e-3]`, func(_, a, b float64) float64 { return max(-1-a, a+0.5, -b, b-float64(float32(1e-3))) }},
		{`min = "-abs(x)", max = "abs(x)/2"`, func(x, a, b float64) float64 { return max(-math.Abs(x)-min(a, b), max(a, b)-math.Abs(x)/2) }},
		{`max_norm = 0.7`, func(_, a, b float64) float64 { return math.Hypot(a, b) - 0.7 }},
		{`min = 0.25, max_norm = 0.5`, func(_, a, b float64) float64 { return max(0.25-min(a, b), math.Hypot(a, b)-0.5) }},
	} {
		testbed.Engine(t, torch.Float32, func(e *plain.Engine) {
			m := newMethod(t, e, testbed.Load(t, problemText(c.bounds, "sumsq(u - 3*x)")), settings.Settings{})
			closest := math.Inf(-1)
			for seed, spread := range []float64{0, 0.1, 0.3, 1, 1, 10} {
				policy := m.Policy()
				sim := e.Bind(m.Program(), graph.Size{Populations: 4, Particles: 50}, policy.Inputs[0].Value, policy.Outputs[0].Value, policy.Outputs[1].Value)
				sim.Draw(key.Key{})
				recorded := sim.Run(randomWeights(e, m, uint64(seed), spread)).Recorded
				u0, u1 := recorded[1].Float64s(), recorded[2].Float64s()
				for i, x := range recorded[0].Float64s() {
					closest = max(closest, c.excess(x, u0[i], u1[i]))
				}
			}
			if !(-1e-4 < closest && closest <= 0) {
				t.Errorf("%s: the controls pass their bounds by %v; they should reach them and no more", c.bounds, closest)
			}
		})
	}
}

func TestScalesFollowTheUnits(t *testing.T) {
	testbed.Engine(t, torch.Float32, func(e *plain.Engine) {
		scales := func(unit float64) []float64 {
			s, err := control.Resolve(t.Context(), e, testbed.Load(t, "testdata/noisy-control.toml", fmt.Sprint("unit=", unit)), settings.Settings{})
			if err != nil {
				t.Fatal(err)
			}
			x := s.Scales.Features["x"]
			return []float64{x.Center / unit, x.Spread / unit, x.Within / unit, s.Scales.Controls["u"].Spread / unit, s.Scales.Cost / unit / unit}
		}
		want := scales(1)
		for _, unit := range []float64{1e-3, 1e5} {
			if got := scales(unit); !floats.EqualFunc(got, want, func(a, b float64) bool { return scalar.EqualWithinRel(a, b, 1e-6) }) {
				t.Errorf("in units of %v the scales are %v, and in units of 1 %v", unit, got, want)
			}
		}
	})
}

func TestResolveRefuses(t *testing.T) {
	for _, c := range []struct {
		running  string
		settings settings.Settings
		want     string
	}{
		{"u[0]^2 + x^4", settings.Settings{}, "control u[1] gets no gradient: no cost depends on it"},
		{"u[0]^2 + floor(u[1])", settings.Settings{}, "only through rounding"},
		{"sumsq(u) + log(x)", settings.Settings{}, "test.toml:7"},
		{"sumsq(u) + x^2/(t - 0.4)*sin(x)", settings.Settings{}, "step 2"},
		{"x^2 - sumsq(u)", settings.Settings{}, "ill-posed"},
		{"sumsq(u)", settings.Settings{Embedding: "moment"}, "--embedding is \"moment\""},
		{"sumsq(u)", settings.Settings{Embedding: control.HistogramCNN, Bins: 4}, "the convolutions need 12"},
		{"sumsq(u)", settings.Settings{Embedding: control.Histogram, Box: []float64{2, 1}}, "box"},
		{"sumsq(u)", settings.Settings{Embedding: control.Empirical, Particles: 1e7}, "weights, and the limit is"},
		{"sumsq(u)", settings.Settings{Algorithm: "direct"}, "applies to stopping problems"},
	} {
		testbed.Engine(t, torch.Float32, func(e *plain.Engine) {
			p, err := problem.Load(problem.FromFS("test.toml", []byte(problemText("scale = 1", c.running)), nil), nil)
			if err == nil {
				_, err = control.Resolve(t.Context(), e, p, c.settings)
			}
			if !errors.Is(err, fault.Input) || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s: got %v, want %q", c.running, err, c.want)
			}
		})
	}
}

// Under u = -k(x - mean(x)) a bank's distance from the mean is an autoregression, whose cost is a sum by hand.
func TestSimulateMatchesAnAutoregression(t *testing.T) {
	const steps, particles, dt = 10, 20, 0.1
	cost := func(k float64) (sum float64) {
		variance := 0.01
		for range steps {
			sum += (k*k/2 - 0.5*k + 5) * variance * dt
			kept := 1 - (1+k)*dt
			variance = kept*kept*variance + 0.99*dt
		}
		return (sum + variance/2) * (1 - 1.0/particles)
	}
	testbed.Engine(t, torch.Float32, func(e *plain.Engine) {
		p := testbed.Load(t, "systemic-risk", fmt.Sprint("time.steps=", steps))
		got, err := control.Simulate(t.Context(), e, p, []string{"u=-1.5*(x - mean(x))"}, graph.Size{Populations: 4000, Particles: particles}, 0)
		if err != nil {
			t.Fatal(err)
		}
		for name, c := range map[string]struct {
			got  result.Estimate
			want float64
		}{
			"cost": {got.Cost, cost(1.5)}, "baseline": {*got.Baseline, cost(0)}, "gain": {*got.Gain, cost(0) - cost(1.5)}, "gap": {*got.Gap, cost(1.5) - *got.Optimal},
		} {
			if math.Abs(c.got.Mean-c.want) > 4*c.got.Stderr || c.got.Stderr > 0.01*c.want {
				t.Errorf("the %s is %+v, want %v", name, c.got, c.want)
			}
		}
	})
}
