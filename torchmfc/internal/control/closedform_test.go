package control_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/torchmfc/torchmfc/torchmfc"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
)

func parsed(t *testing.T, text string) *torchmfc.Problem {
	t.Helper()
	p, err := torchmfc.ParseProblem("kind = \"control\"\n"+text, nil)
	testbed.Must(t, err)
	return p
}

func briefly(t *testing.T, text string, iterations int) *torchmfc.Run {
	t.Helper()
	o := torchmfc.TrainOptions{Settings: torchmfc.Settings{Iterations: iterations, Particles: 256}, Dir: t.TempDir(), NoReport: true, Hardware: torchmfc.Hardware{Threads: 1}}
	run, err := torchmfc.Train(t.Context(), parsed(t, text), o)
	testbed.Must(t, err)
	return run
}

// Each problem chooses one number k, in one step. Its cost is a closed form of k, since z, y and c are normal.
func TestEachStatisticLeadsToItsClosedFormOptimum(t *testing.T) {
	const text = `time = { horizon = 1, steps = 1 }
noise = { z = "normal(0, 1)", y = "normal(1, 1)" }
common_noise.c = "normal(0, 1)"
state.x = { init = 0, next = "k" }
control.k = { constant = true, min = 0, max = 3 }
cost.terminal = %q`
	edge := distuv.UnitNormal.Quantile(0.9)
	tail := distuv.UnitNormal.Prob(edge) / 0.1
	for cost, want := range map[string]float64{
		"x^2/2 + cvar(x*(z - 3), 0.9)":         3 - tail,
		"x^2/2 + overall_cvar(x*(c - 3), 0.9)": 3 - tail,
		"x^2/2 + quantile(x*(z - 3), 0.9)":     3 - edge,
		// The distance between normals is that of their means and of their standard deviations.
		"x^2 + wasserstein2(x*(z + 1), 2*y)": 4.0 / 3,
		// The distance is 2/sqrt(3)*(1 - exp(-(k - 1)^2/6)), and the weight cancels its slope at 0.5.
		"exp(-1/24)/sqrt(27)*x^2 + mmd2(x + z, y, 1)": 0.5,
		// The mean density is 1/sqrt(2*pi*(2*k^2 + 1)), and the weight cancels its slope at 1.
		"x^2/sqrt(54*pi) + density(x*z, 1)": 1,
	} {
		t.Run(cost, func(t *testing.T) {
			iterations := 150
			if strings.Contains(cost, "overall") { // such a cost has a lower learning rate
				iterations = 400
			}
			within(t, "k over its optimum", briefly(t, fmt.Sprintf(text, cost), iterations).Result().Constants[0].Mean/want, 0.97, 1.03)
		})
	}
}

// A plant sells u at a price that is uniform on 0 to 1. It would choose u = price, but a unit of capacity costs 1/8.
// That equals its expected gain, (1 - capacity)^2/2, at a half.
func TestAConstantControlBoundsAnotherAndIsPaidOnce(t *testing.T) {
	run := briefly(t, `time = { horizon = 1, steps = 2 }
noise.price = "uniform(0, 1)"
state.sold = { init = 0, d = "u*dt" }
control = { u = { max = "capacity" }, capacity = { constant = true, min = 0 } }
cost = { running = "u^2/2 - price*u", terminal = "capacity/8" }`, 190)
	capacity := run.Result().Constants[0].Mean
	within(t, "capacity", capacity, 0.48, 0.52)
	actions, err := run.ActIn(t.Context(), 0.5, torchmfc.Columns{"price": {0.2, 0.9}, "sold": {0.1, 0.25}}, torchmfc.Population{Typical: true})
	testbed.Must(t, err)
	within(t, "the capacity that act gives, less the result's", actions["capacity"][1]-capacity, -1e-5, 1e-5)
	within(t, "u at a low price", actions["u"][0], 0.18, 0.22)
	within(t, "u at a high price", actions["u"][1], 0.47, capacity+1e-6)
}

// Under u = 0, x falls or grows by a fixed factor at each step, so the costs are geometric series.
func TestAnEndlessCostLeavesNothingOut(t *testing.T) {
	const text = `time = { horizon = inf, dt = 1, discount = 0.1 }
state.x = { init = 1, next = "%v*x + u" }
control.u.min = 0
cost.running = { growing = "x", fixed = 2 }
report = { level = "3 - 1/(1 + x)", x = "x" }`
	beta := math.Exp(-0.1)
	for factor, settling := range map[float64]string{0.5: "level x", 0.98: "level x", 1.07: "level"} {
		v, err := parsed(t, fmt.Sprintf(text, factor)).Simulate(t.Context(), nil, torchmfc.EvalOptions{})
		testbed.Must(t, err)
		within(t, "cost over its series", v.Cost/(1/(1-beta*factor)+2/(1-beta)), 0.9997, 1.0003)
		var settled []string
		for _, series := range v.LongRun {
			settled = append(settled, series.Name)
		}
		if got := strings.Join(settled, " "); got != settling {
			t.Fatalf("at a factor of %v these settle: %s", factor, got)
		}
		within(t, "long-run level", v.LongRun[0].Mean/map[bool]float64{true: 2, false: 3}[factor < 1], 0.995, 1.005)
	}
}

// Left alone, x explodes. The optimal r is affine in mean(x), and its steady state solves Euler's equation.
func TestAStationaryPolicyReachesItsSteadyState(t *testing.T) {
	run := briefly(t, `time = { horizon = inf, dt = 0.5, discount = 0.2 }
noise.W = "brownian()"
state.x = { init = "normal(0, 0.3)", d = "(1.5*mean(x) - x + r)*dt + 0.3*dW" }
control.r.common = true
cost.running = "(x - 2)^2 + r^2"
report.level = "x"`, 190)
	v := run.Result()
	steady := 2 / (1 + 0.5*(0.5-(math.Exp(0.1)-1)/0.5))
	within(t, "gap over optimum", *v.Gap / *v.Optimal, 0, 0.003)
	within(t, "long-run mean over the steady state", v.LongRun[0].Mean/steady, 0.99, 1.01)
	actions, err := run.Act(t.Context(), math.Inf(1), torchmfc.Columns{"x": {steady - 0.3, steady, steady + 0.3}})
	testbed.Must(t, err)
	if len(actions["r"]) != 1 {
		t.Fatalf("got %d rates", len(actions["r"]))
	}
	within(t, "the rate over that which holds the steady state", actions["r"][0]/(-0.5*steady), 0.97, 1.03)
}

// A cake of size x^10 shrinks for ever, and so tells the time. Under log utility the best share to eat is 1 - exp(-discount) at every step.
func TestAShrinkingStateDoesNotRevealTheEndOfTheStretch(t *testing.T) {
	run := briefly(t, `time = { horizon = inf, dt = 1, discount = 0.4, stretch = 20 }
state.x = { init = 1, next = "x*(1 - share)^0.1" }
control.share = { min = 0.01, max = 0.99 }
cost.running = "-log(share) - 10*log(x)"`, 190)
	beta := math.Exp(-0.4)
	within(t, "cost over the optimum", run.Result().Cost/(-math.Log(1-beta)/(1-beta)-math.Log(beta)*beta/(1-beta)/(1-beta)), 0.9997, 1.001)
	actions, err := run.Act(t.Context(), 19, torchmfc.Columns{"x": {math.Pow(beta, 1.9)}})
	testbed.Must(t, err)
	within(t, "the last step's share over the best", actions["share"][0]/(1-beta), 0.95, 1.05)
}
