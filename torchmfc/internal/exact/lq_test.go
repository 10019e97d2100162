package exact_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/torchmfc/torchmfc/torchmfc/internal/exact"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// The expected values come from scalar recursions that were derived by hand for each problem.
func TestLQOptima(t *testing.T) {
	for _, c := range []struct {
		name, sets      string
		particles       int
		want, tolerance float64
	}{
		{"systemic-risk", "", 1000, 0.919422, 5e-7},
		{"systemic-risk", "rho=0.7", 1000, 0.478479, 5e-7},
		{"systemic-risk", "", 4, 0.690256, 5e-7},
		{"systemic-risk", "", 1, 0, 1e-12},
		{"systemic-risk", "a=0.3 q=0.8 eps=4 c=2.5 sigma=0.6 rho=0.4 time.horizon=2 time.steps=40", 7, 0.3291016399613321, 1e-12},
		{"price-impact", "", 800, 1.184632, 5e-7},
		{"price-impact", "h=[1.2,0.1] c_alpha=3 c_x=0.4 c_g=0.9 time.horizon=2 time.steps=40", 7, 6.566706007457471, 1e-11},
		{"crowd-motion", "kernel=0", 800, 0.812730, 5e-7},
	} {
		lq, err := exact.Solve(testbed.Load(t, c.name, strings.Fields(c.sets)...), c.particles)
		if err != nil || lq == nil || math.Abs(lq.Optimal-c.want) > c.tolerance {
			t.Errorf("%s %s, N = %d: got %+v, %v; want %v", c.name, c.sets, c.particles, lq, err, c.want)
		}
	}
}

// A simulation knows nothing of the algebra: under any feedback its cost must be the optimum plus the gap.
func TestLQAgreesWithSimulation(t *testing.T) {
	p := testbed.Load(t, "testdata/everything.toml")
	for _, particles := range []int{1, 3} {
		lq, err := exact.Solve(p, particles)
		if err != nil || lq == nil {
			t.Fatal(lq, err)
		}
		g := p.Graph.Fork()
		open := p.ControlProgram()
		open.Costs = append(open.Costs, graph.Term{Value: lq.Gap(g)})
		typed, err := p.Feedback(g, []string{"u=[-tanh(x) - v, 0.3*mean(v)^2 - y]"})
		if err != nil {
			t.Fatal(err)
		}
		for name, feedback := range map[string]map[*graph.Node]*graph.Node{"optimal": lq.Feedback(g), "typed": typed} {
			testbed.Engine(t, torch.Float64, func(e *plain.Engine) {
				samples, err := e.Measure(t.Context(), open.Substitute(g, feedback), nil, graph.Size{Populations: 100_000, Particles: particles}, key.Key{})
				if err != nil {
					t.Fatal(err)
				}
				costs, gaps := samples[:len(samples)-1].Total(), samples[len(samples)-1]
				if gap := result.Estimated(gaps).Mean; name == "optimal" && gap > 1e-20 || name == "typed" && gap < 0.1 || floats.Min(gaps) < 0 {
					t.Errorf("N = %d, %s feedback: the gap is %v", particles, name, gap)
				}
				floats.Sub(costs, gaps)
				if got := result.Estimated(costs); math.Abs(got.Mean-lq.Optimal) > 4*got.Stderr || got.Stderr > 0.003*lq.Optimal {
					t.Errorf("N = %d, %s feedback: cost less gap is %+v, and the optimum %v", particles, name, got, lq.Optimal)
				}
			})
		}
	}
}

func scalarProblem(init, d, control, running, terminal, more string) string {
	return fmt.Sprintf(`kind = "control"
name = "scalar"
time = {horizon = 1, steps = 4}
noise = {W = "brownian()"}
state.x = {init = %q, d = %q}
control.u = {%s}
cost = {running = %q, terminal = %q}
%s`, init, d, control, running, terminal, more)
}

// With nothing to steer, the optimum of x^2 + x is the draw's second moment plus its mean. Both are closed forms.
func TestLQMomentsOfDraws(t *testing.T) {
	check := func(name, text string, mean, variance, tolerance float64) {
		lq, err := exact.Solve(testbed.Load(t, text), 10)
		if want := variance + mean*mean + mean; err != nil || lq == nil || math.Abs(lq.Optimal-want) > tolerance*want {
			t.Errorf("%s: got %+v, %v; want %v", name, lq, err, want)
		}
	}
	for draw, m := range map[string][2]float64{
		"normal(2, 3)":                      {2, 9},
		"uniform(1, 4)":                     {2.5, 0.75},
		"exponential(2)":                    {0.5, 0.25},
		"exponential(1e-3)":                 {1e3, 1e6},
		"bernoulli(0.001)":                  {0.001, 0.001 * 0.999},
		"bernoulli(0.5)":                    {0.5, 0.25},
		"randint(1, 6)":                     {3.5, 35.0 / 12},
		"randint(-3, 1020)":                 {508.5, (1024*1024 - 1) / 12.0},
		"randint(0, 999999)":                {499999.5, (1e12 - 1) / 12},
		"abs(randint(-512, 511))":           {256, (1024*1024-1)/12.0 + 0.25 - 256*256},
		"floor(exponential(0.5))":           {1 / math.Expm1(0.5), math.Exp(0.5) / math.Pow(math.Expm1(0.5), 2)},
		"exp(normal(0, 0.5))":               {math.Exp(0.125), math.Exp(0.5) - math.Exp(0.25)},
		"abs(normal(0, 1))":                 {math.Sqrt(2 / math.Pi), 1 - 2/math.Pi},
		"max(normal(0, 1), 0)":              {math.Sqrt(0.5 / math.Pi), 0.5 - 0.5/math.Pi},
		"normal_cdf(normal(0, 1))":          {0.5, 1.0 / 12},
		"abs(uniform(0, 1) - 0.3) < 0.0001": {2e-4, 2e-4 * (1 - 2e-4)},
		"uniform(1, 3)*normal(2, 1)":        {4, 13.0/3*5 - 16},
	} {
		check(draw, scalarProblem(draw, "0", "", "u^2", "x^2 + x", ""), m[0], m[1], 1e-8)
	}
	// A simulated count leaves out a tail of probability 1e-10 at each step, which weighs more in a second moment.
	const truncation = 1e-7
	for _, rate := range []float64{0.01, 1.0 / 3, 0.5, 1, 2, 3, 7, 40, 500} {
		noises := fmt.Sprintf(`common_noise = {P = "poisson(%v)", size = "each_step(exponential(0.5))"}`, rate)
		check(noises, scalarProblem("0", "dP", "", "u^2", "x^2 + x", noises), rate, rate, truncation)
		// A compound Poisson sum has the mean rate*E size = 2*rate and the variance rate*E size² = 8*rate.
		check(noises, scalarProblem("0", "size*dP", "", "u^2", "x^2 + x", noises), 2*rate, 8*rate, truncation)
	}
}

func TestLQKnowsItsLimits(t *testing.T) {
	for name, text := range map[string]string{
		"a quartic cost":        scalarProblem("1", "u*dt + dW", "", "u^2", "x^4", ""),
		"a nonlinear drift":     scalarProblem("1", "(u - sin(x))*dt + dW", "", "u^2", "x^2", ""),
		"a bilinear drift":      scalarProblem("1", "u*mean(x)*dt + dW", "", "u^2", "x^2", ""),
		"multiplicative noise":  scalarProblem("1", "u*dt + x*dW", "", "u^2", "x^2", ""),
		"a bound":               scalarProblem("1", "u*dt + dW", "max = 1", "-u^2", "x^2", ""),
		"a hidden state":        scalarProblem("1", "u*dt + dW", "", "u^2", "x^2", `policy.observe = ["t", "mean(x)"]`),
		"hidden time":           scalarProblem("1", "u*dt + dW", "", "u^2", "x^2", `policy.observe = ["x"]`),
		"infinite variance":     scalarProblem("1/uniform(0, 1)", "u*dt", "", "u^2", "x^2", ""),
		"a cost over scenarios": scalarProblem("1", "u*dt + dW", "", "u^2", "overall_var(x)", ""),
	} {
		if lq, err := exact.Solve(testbed.Load(t, text), 10); lq != nil || err != nil {
			t.Errorf("%s: got %+v, %v", name, lq, err)
		}
	}
}

func TestLQRefusesCostsWithoutLowerBound(t *testing.T) {
	for name, c := range map[string]struct {
		source, sets string
		refused      bool
	}{
		"impact just below the limit": {"price-impact", "h=[2.35,0]", false},
		"impact just above it":        {"price-impact", "h=[2.36,0]", true},
		"a concave cost":              {scalarProblem("1", "u*dt + dW", "", "-u^2", "x^2", ""), "", true},
		"a linear cost":               {scalarProblem("1", "u*dt + dW", "", "0", "x", ""), "", true},
		"a free mean":                 {scalarProblem("1", "u*dt + dW", "", "var(u)", "var(x) - mean(x)", ""), "", true},
		"a mean that changes nothing": {scalarProblem("1", "u*dt + dW", "", "var(u)", "var(x)", ""), "", false},
		"a free control":              {scalarProblem("1", "u*dt + dW", "", "0", "(x - 3)^2", ""), "", false},
		"tiny units":                  {scalarProblem("1e9", "u*dt + dW", "", "1e-20*u^2", "1e-20*x^2", ""), "", false},
	} {
		lq, err := exact.Solve(testbed.Load(t, c.source, strings.Fields(c.sets)...), 800)
		if c.refused != errors.Is(err, fault.Input) || c.refused != (lq == nil) {
			t.Errorf("%s: got %+v, %v", name, lq, err)
		}
	}
	// A free control cancels all but the last step's noise.
	if lq, _ := exact.Solve(testbed.Load(t, scalarProblem("1", "u*dt + dW", "", "0", "(x - 3)^2", "")), 5); math.Abs(lq.Optimal-0.25) > 1e-12 {
		t.Errorf("a free control costs %v, want dt = 0.25", lq.Optimal)
	}
}
