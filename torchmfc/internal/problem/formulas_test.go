package problem_test

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// drifting returns a problem whose terminal cost, under a control of 0, is the integral of the drift.
func drifting(horizon string, steps int, drift, more string) string {
	return fmt.Sprintf(`kind = "control"
time = {horizon = %s, steps = %d}
params = {period = "0.1 + 0.1", amounts = [1, 2, 4], off = 0}
state.x = {init = 0, d = "(%s + u)*dt"}
control.u = {}
cost = {running = "u^2", terminal = "x"}
%s`, horizon, steps, drift, more)
}

func loadText(text string, format1 bool) (*problem.Problem, error) {
	return problem.Load(problem.Source{Name: "test.toml", Text: []byte(text), Format1: format1}, nil)
}

func fraction(text string) *big.Rat {
	r, _ := new(big.Rat).SetString(text)
	return r
}

// periods returns floor(t/period), and the remainder, in exact fractions.
func periods(t *big.Rat, period string) (count float64, rest *big.Rat) {
	q := new(big.Rat).Quo(t, fraction(period))
	whole := new(big.Int).Div(q.Num(), q.Denom())
	return float64(whole.Int64()), q.Mul(q.Sub(q, new(big.Rat).SetInt(whole)), fraction(period))
}

func TestFormulasOfTimeMatchExactFractions(t *testing.T) {
	order := func(t *big.Rat, other string) float64 { return float64(t.Cmp(fraction(other))) }
	count := func(t *big.Rat, period string) float64 { c, _ := periods(t, period); return c }
	rest := func(t *big.Rat, period string) *big.Rat { _, r := periods(t, period); return r }
	formulas := map[string]func(t *big.Rat, n float64) float64{
		"t == 0.3":                    func(t *big.Rat, _ float64) float64 { return 1 - math.Abs(order(t, "0.3")) },
		"(n*dt > 0.6) - (t < 3*0.2)":  func(t *big.Rat, _ float64) float64 { return order(t, "0.6") },
		"sign(t - 0.7)":               func(t *big.Rat, _ float64) float64 { return order(t, "0.7") },
		"T - t <= T - 0.9":            func(t *big.Rat, _ float64) float64 { return min(order(t, "0.9")+1, 1) },
		"sqrt(t) >= 0.3*sqrt(10)":     func(t *big.Rat, _ float64) float64 { return min(order(t, "0.9")+1, 1) },
		"t > 0.3 - 1e-13":             func(t *big.Rat, _ float64) float64 { return min(order(t, "0.3")+1, 1) },
		"t % period < 0.1":            func(t *big.Rat, _ float64) float64 { return max(-order(rest(t, "0.2"), "0.1"), 0) },
		"(t + 1000.2) % 0.3 == 0.1":   func(t *big.Rat, _ float64) float64 { return 1 - math.Abs(order(rest(t, "0.3"), "0.1")) },
		"where(t % 0.7, 1, 0)":        func(t *big.Rat, _ float64) float64 { return order(rest(t, "0.7"), "0") },
		"floor(t/dt)":                 func(_ *big.Rat, n float64) float64 { return n },
		"floor(t/0.1)":                func(t *big.Rat, _ float64) float64 { return count(t, "0.1") },
		"floor(t)":                    func(t *big.Rat, _ float64) float64 { return count(t, "1") },
		"amounts[(t/dt) % 3]":         func(_ *big.Rat, n float64) float64 { return math.Exp2(math.Mod(n, 3)) },
		"amounts[0.3/0.1 - 1]*(t>=0)": func(*big.Rat, float64) float64 { return 4 },
		"sin(2*pi*t/0.4) > 0": func(t *big.Rat, _ float64) float64 {
			return max(-order(rest(t, "0.4"), "0.2"), 0) * order(rest(t, "0.4"), "0")
		},
	}
	for horizon, steps := range map[string]int{"3": 30, "1.1": 77, "2.4": 72, "4.9": 490, "700": 7000} {
		for text, want := range formulas {
			p := testbed.Load(t, drifting(horizon, steps, "0", fmt.Sprintf("report.f = %q", text)))
			for n, got := range p.Report[0].Value.Values {
				time := new(big.Rat).Mul(fraction(horizon), big.NewRat(int64(n), int64(steps)))
				if want := want(time, float64(n)); got != want {
					t.Errorf("%s at t = %s, of %d steps: got %v, want %v", text, time, steps, got, want)
					break
				}
			}
			if len(p.Report[0].Value.Values) != steps+1 {
				t.Errorf("%s is not a table over the steps", text)
			}
		}
	}
}

// The costs are counts of steps, times dt.
func TestEventsOnTheGridArePaid(t *testing.T) {
	for _, c := range []struct {
		horizon string
		steps   int
		drift   string
		want    float64
	}{
		{"3", 30, "(t % 0.2 < 0.1)", 1.5},
		{"3", 30, "10*(t == 0.3)", 1},
		{"1", 365, "730*(t <= 0.5 < t + dt)", 2},
		{"1", 10, "(t >= T - dt)", 0.1},
		// These hold at no time, or at the horizon alone, and are no mistake.
		{"1", 10, "(t > 5) + (t == T) + (t > T - 1e-9) + (0.55 < t < 0.55) + (0.3 <= t < 0.1 + 0.2) + (floor(t) == 0.5) + (t % 0.2 == 0.3)", 0},
		{"1", 10, "(off and t > 0.5) + (n % 1 != 0 and t > 0.2) + (3 < n < 4) + t*(t < 0.05)", 0},
	} {
		p := testbed.Load(t, drifting(c.horizon, c.steps, c.drift, ""))
		if got := simulate(t, p, graph.Size{Populations: 1, Particles: 1}, true)["terminal"][0]; math.Abs(got-c.want) > 1e-6 {
			t.Errorf("%s: got %v, want %v", c.drift, got, c.want)
		}
	}
	testbed.Load(t, strings.Replace(drifting("1", 10, "0", ""), `terminal = "x"`, `terminal = "x*(t > 0.95)"`, 1))
}

func TestConditionsThatNoStepMeetsAreRefused(t *testing.T) {
	for drift, says := range map[string]string{
		"(t == 0.55)":                          "t <= 0.55 < t + dt",
		"(t == 0.5 or t == 1/3)":               "between the steps at 0.3 and 0.4",
		"(0.51 < t < 0.52)":                    "t = 0.51",
		"(abs(t - 0.7531) < 1e-6)":             "t = 0.753",
		"((t - 0.7531)^2 < 1e-12)":             "t = 0.753",
		"(t % 0.2 == 0.15)":                    "t = 0.15",
		"(floor(100*t) == 55)":                 "t = 0.55",
		"(not (t < 0.51 or t > 0.52))":         "t = 0.51",
		"(x > 0 and t >= 0.51 and t <= 0.52)":  "t = 0.51",
		"-3*(t >= 0.51)/2*x*(t <= 0.52)":       "t = 0.51",
		"dot(amounts, t == [0.2, 0.45, 0.7])":  "t = 0.45",
		"(sin(2*pi*t) > 0.99)":                 "t = 0.22",
		"(late == 0.05)":                       "t = 0.95",
		"(n == 2.5)":                           "n == 2",
		"(t > 0.95)":                           "t >= T - dt",
		"where(exp(-t) == 0.5, x, 0)":          "t = 0.693147",
		"(t == 0.5)*(t + dt == 0.6001 - 1e-3)": "t = 0.4991",
	} {
		text := drifting("1", 10, drift, `let.late = "T - t"`)
		if _, err := loadText(text, false); !errors.Is(err, fault.Input) || !strings.Contains(err.Error(), "never true") || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v, want a refusal with %q", drift, err, says)
		}
		if _, err := loadText(text, true); err != nil {
			t.Errorf("%s, from a run of format 1: %v", drift, err)
		}
	}
}

func TestRunsOfFormat1KeepTheirFormulas(t *testing.T) {
	p, err := loadText(drifting("3", 30, "(t == 0.3) + (2 == 2 == 1)", ""), true)
	if err != nil {
		t.Fatal(err)
	}
	// In float64, 3*(3/30) is not 0.3, and the chain compares true with 1 at all times.
	if got := simulate(t, p, graph.Size{Populations: 1, Particles: 1}, true)["terminal"][0]; math.Abs(got-3) > 1e-5 {
		t.Errorf("got %v, want 3", got)
	}
}

// The expected values are log-sum-exps in float64 of the very draws.
func TestLogMeanExpNeitherOverflowsNorUnderflows(t *testing.T) {
	const populations, particles = 3, 50
	// logMean is the logarithm of the mean of weight(x)*exp(a*x).
	logMean := func(x []float64, a float64, weight func(x float64) float64) float64 {
		terms := make([]float64, len(x))
		for i := range x {
			terms[i] = a*x[i] + math.Log(weight(x[i]))
		}
		return floats.LogSumExp(terms) - math.Log(float64(len(x)))
	}
	one, low := func(float64) float64 { return 1 }, func(x float64) float64 { return 1 - min(math.Floor(x/3), 1) }
	for text, want := range map[string]func(x, all []float64) float64{
		"log(mean(exp(300*x)))":               func(x, _ []float64) float64 { return logMean(x, 300, one) },
		"log(mean(exp(-300*x)))":              func(x, _ []float64) float64 { return logMean(x, -300, one) },
		"log(3*mean(exp(300*x)/2))":           func(x, _ []float64) float64 { return logMean(x, 300, one) + math.Log(1.5) },
		"log(-mean(-exp(100*x)*exp(50*x)^4))": func(x, _ []float64) float64 { return logMean(x, 300, one) },
		"log(sqrt(mean(exp(-300*x))))":        func(x, _ []float64) float64 { return logMean(x, -300, one) / 2 },
		"log(1 + mean(exp(300*x)))":           func(x, _ []float64) float64 { return logMean(x, 300, one) },
		"log(mean(where(x<3, exp(300*x), 0)))": func(x, _ []float64) float64 {
			return logMean(x, 300, low)
		},
		"log(mean(exp(300*x), x < 3))":  func(x, _ []float64) float64 { return logMean(x, 300, low) - logMean(x, 0, low) },
		"log(overall_mean(exp(300*x)))": func(_, all []float64) float64 { return logMean(all, 300, one) },
	} {
		inLoop := text
		if strings.Contains(text, "overall") {
			inLoop = "0"
		}
		p := testbed.Load(t, fmt.Sprintf(`kind = "control"
time = {horizon = 1, steps = 1}
state.x = {init = "uniform(1, 5)", d = "u*dt"}
state.y = {init = 0, next = %q, common = true}
control.u = {}
cost = {running = %[2]q, terminal = %[2]q}`, inLoop, text))
		for _, native := range []bool{false, true} {
			got := simulate(t, p, graph.Size{Populations: populations, Particles: particles}, native)
			for _, name := range []string{"running", "terminal", "y"} {
				for i, value := range got[name] {
					if want := want(got["x"][i*particles:][:particles], got["x"]); !(math.Abs(value-want) < 1e-6*math.Abs(want)) && (name != "y" || inLoop == text) {
						t.Errorf("%s in %s, native %t: got %v, want %v", text, name, native, value, want)
					}
				}
			}
		}
	}
}

func TestCholeskyFactorGivesTheCorrelations(t *testing.T) {
	p := testbed.Load(t, `kind = "control"
time = {horizon = 1, steps = 2}
params = {C = [[1, 0.6, -0.3], [0.6, 1, 0.14], [-0.3, 0.14, 1]], chol = "chol(C)", erf = 0}
noise.W = "brownian(3)"
state.x = {dim = 3, init = "erf", d = "u*dt + matmul(chol, dW)"}
control.u = {}
cost.running = "u^2"`)
	got := simulate(t, p, graph.Size{Populations: 1, Particles: 40_000}, true)
	for pair, want := range map[[2]string]float64{{"x[0]", "x[1]"}: 0.6, {"x[0]", "x[2]"}: -0.3, {"x[1]", "x[2]"}: 0.14, {"x[2]", "x[2]"}: 1} {
		if cov := stat.Covariance(got[pair[0]], got[pair[1]], nil); math.Abs(cov-want) > 0.025 { // 3.5 standard errors or more
			t.Errorf("the covariance of %v is %v, want %v", pair, cov, want)
		}
	}
}

// The remedy for a delay, followed for x' = -x(t - 1) with a history of 1. Euler's scheme by hand gives x(2) = -0.55.
func TestADelayCarriedInAState(t *testing.T) {
	p := testbed.Load(t, `kind = "control"
time = {horizon = 2, steps = 20}
state.x = {init = 1, d = "(-past[9] + u)*dt"}
state.past = {dim = 10, init = 1, next = "[x, past[0], past[1], past[2], past[3], past[4], past[5], past[6], past[7], past[8]]"}
control.u = {}
cost = {running = "u^2", terminal = "x"}`)
	if got := simulate(t, p, graph.Size{Populations: 1, Particles: 1}, true)["terminal"][0]; math.Abs(got+0.55) > 1e-6 {
		t.Errorf("got %v, want -0.55", got)
	}
}

func TestAConstantBeyondFloat32IsALimitThatIsNeverMet(t *testing.T) {
	p := testbed.Load(t, drifting("1", 4, "clamp(x + 1 - x, -1e300, 1e39) + (x > 1e100) + x/1e60", ""))
	for _, native := range []bool{false, true} {
		if got := simulate(t, p, graph.Size{Populations: 1, Particles: 2}, native)["terminal"][0]; got != 1 {
			t.Errorf("native %t: got %v, want 1", native, got)
		}
	}
}

func TestAConstantBeyondFloat32IsNamedWhereItOverflows(t *testing.T) {
	p := testbed.Load(t, drifting("1", 4, "1e40*(x + 1)", ""))
	g := p.Graph.Fork()
	idle, _ := p.Feedback(g, nil)
	testbed.Engine(t, torch.Float32, func(e *plain.Engine) {
		err := e.Bind(p.ControlProgram().Substitute(g, idle), graph.Size{Populations: 1, Particles: 1}).Diagnose(nil)
		if !errors.Is(err, fault.Input) || !strings.Contains(err.Error(), "state.x.d: at step 0, a constant is beyond the range of float32") {
			t.Errorf("got %v", err)
		}
	})
}
