package torchmfc_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc"
)

func sensitivities(t *testing.T, text string, s torchmfc.Settings, o torchmfc.SensitivityOptions) (*torchmfc.Run, map[string]torchmfc.Sensitivity) {
	t.Helper()
	p, err := torchmfc.ParseProblem(text, nil)
	if err != nil {
		t.Fatal(err)
	}
	o.Threads = 1
	r, err := torchmfc.Train(t.Context(), p, torchmfc.TrainOptions{Settings: s, Dir: t.TempDir(), NoReport: true, Hardware: o.Hardware})
	if err != nil {
		t.Fatal(err)
	}
	all, err := r.Sensitivity(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	byName := map[string]torchmfc.Sensitivity{}
	for _, s := range all.Parameters {
		byName[s.Name] = s
	}
	return r, byName
}

// wantDerivatives allows 2%, or three standard errors as long as those are below a quarter of the value.
func wantDerivatives(t *testing.T, got map[string]torchmfc.Sensitivity, want map[string]float64) {
	t.Helper()
	for name, exact := range want {
		if s := got[name]; s.Derivative == nil {
			t.Errorf("%s has no derivative: %s", name, s.Note)
		} else if math.Abs(*s.Derivative-exact) > max(0.02*math.Abs(exact), min(3**s.Stderr, 0.25*math.Abs(exact))) {
			t.Errorf("%s: the derivative is %g ± %g, want %g", name, *s.Derivative, *s.Stderr, exact)
		}
	}
}

// Each parameter has a term of its own, whose expectation is known in closed form.
func TestSensitivityToEveryKindOfParameter(t *testing.T) {
	r, got := sensitivities(t, `kind = "control"
[params]
rate = 2
idle = 0
chance = 0.3
Q = [[-0.5, 0.5], [0, 0]]
sd = 0.5
variance = "sd^2"
centre = 300
power = 0.5
count = 4
deadline = 0.52
unused = 7
[time]
horizon = 1
steps = "count"
[noise]
P = "poisson(rate)"
R = "poisson(idle)"
Z = "markov(Q, 0)"
lucky = "bernoulli(chance)"
size = "normal(0, sqrt(variance))"
[state.jumps]
init = 0
d = "dP + dR"
[state.x]
init = 0
d = "u*dt"
[control.u]
max = "power"
[cost]
running = "u^2/2 + (t < deadline)"
terminal = "jumps + Z + lucky + size^2 - 3*x + exp(-(centre - 300.5)^2)"
`, torchmfc.Settings{Particles: 64, Width: 8, Iterations: 200, Embedding: "none"}, torchmfc.SensitivityOptions{EvalOptions: torchmfc.EvalOptions{Populations: 1000}})
	wantDerivatives(t, got, map[string]float64{
		"rate": 1, "idle": 1, "chance": 1, "Q[0][1]": math.Exp(-0.5), "sd": 1, "variance": 1, "unused": 0,
		"centre": math.Exp(-0.25), "power": 0.5 - 3, // the control stays at its bound, and costs power²/2 - 3 power
	})
	for name, reason := range map[string]string{"count": "whole number", "Q[0][0]": "sums to", "deadline": "in steps"} {
		if s := got[name]; s.Derivative != nil || !strings.Contains(s.Note, reason) {
			t.Errorf("%s: got %+v, want no derivative because of %q", name, s, reason)
		}
	}
	if _, err := r.Sensitivity(t.Context(), torchmfc.SensitivityOptions{Params: []string{"rat"}}); !errors.Is(err, torchmfc.ErrInput) {
		t.Errorf("an unknown parameter gives %v", err)
	}
}

func TestSensitivitiesAreThoseOfTheExactOptimum(t *testing.T) {
	for text, s := range map[string]torchmfc.Settings{
		`kind = "control"
params = { pull = 4, sigma = 0.5, start = 1, T = 1 }
time = { horizon = "T", steps = 4 }
noise.W = "brownian()"
state.x = { init = "normal(start, 0.5)", next = "x + u*dt + sigma*dW" }
control.u = {}
cost = { running = "u^2/2 + pull/2*(x - mean(x))^2", terminal = "x^2/2" }`: {Particles: 32, Populations: 16, Width: 16, Iterations: 600, Embedding: "moments"},
		`kind = "stopping"
params = { fee = 0.4, bias = 1.5 }
time.steps = 2
space.x = "1..4"
init.weight = 1
move.weight = "bias^to.x"
cost = { stop = "x", running = "fee" }`: {Iterations: 400, Width: 16},
	} {
		r, got := sensitivities(t, text, s, torchmfc.SensitivityOptions{EvalOptions: torchmfc.EvalOptions{Populations: 500}})
		want := map[string]float64{}
		for name, s := range got {
			optimum := func(change float64) float64 {
				p, err := torchmfc.ParseProblem(text, nil, fmt.Sprintf("%s=%g", name, s.Value+change))
				if err != nil {
					t.Fatal(err)
				}
				o, v := torchmfc.EvalOptions{Particles: r.Settings().Particles, Populations: 2}, (*torchmfc.Evaluation)(nil)
				if p.Kind() == torchmfc.Control {
					v, err = p.Simulate(t.Context(), nil, o)
				} else if changed, failure := r.With(fmt.Sprintf("%s=%g", name, s.Value+change)); failure != nil {
					err = failure
				} else {
					v, err = changed.Evaluate(t.Context(), o)
				}
				if err != nil {
					t.Fatal(err)
				}
				return *v.Optimal
			}
			want[name] = (optimum(0.001) - optimum(-0.001)) / 0.002
		}
		wantDerivatives(t, got, want)
	}
}

// The mean control stays at the limit, so the optimal cost is limit²/2 - reward*limit.
func TestSensitivityCountsThePriceOfAConstraint(t *testing.T) {
	_, got := sensitivities(t, `kind = "control"
params = { limit = 1, reward = 3 }
time = { horizon = 1, steps = 4 }
state.x = { init = "normal(0, 1)", d = "u*dt" }
control.u = {}
cost.running = "u^2/2 - reward*u"
constraint.running = "mean(u) <= limit"
`, torchmfc.Settings{Particles: 32, Width: 8}, torchmfc.SensitivityOptions{EvalOptions: torchmfc.EvalOptions{Populations: 64}})
	wantDerivatives(t, got, map[string]float64{"limit": 1 - 3, "reward": -1})
}
