package torchmfc

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func numerics(t *testing.T, name string, changes ...string) *Problem {
	t.Helper()
	p, err := LoadProblem(filepath.Join("testdata", "numerics", name+".toml"), changes...)
	must(t, err)
	return p
}

func simulated(t *testing.T, p *Problem, particles int, feedback ...string) *Evaluation {
	t.Helper()
	v, err := p.Simulate(t.Context(), feedback, EvalOptions{Populations: 20, Particles: particles, Hardware: oneThread})
	must(t, err)
	return v
}

func checked(t *testing.T, p *Problem) error {
	t.Helper()
	_, err := p.Check(t.Context(), Settings{}, oneThread)
	return err
}

// wantCost allows four standard errors, and a share of the right cost.
func wantCost(t *testing.T, v *Evaluation, want, share float64) {
	t.Helper()
	if math.Abs(v.Cost-want) > 4*v.Stderr+share*math.Abs(want) {
		t.Errorf("the cost is %v ± %v, want %v", v.Cost, v.Stderr, want)
	}
}

// remedy returns the groups of a pattern in a refusal.
func remedy(t *testing.T, err error, pattern string) []string {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(fmt.Sprint(err))
	if !errors.Is(err, ErrInput) || match == nil {
		t.Fatalf("got error %v, want bad input that matches %s", err, pattern)
	}
	return match[1:]
}

func TestSmallMovesOfALargeStateAreKept(t *testing.T) {
	wantCost(t, simulated(t, numerics(t, "fund"), 2), 547.5, 1e-9)
	drift := numerics(t, "fund", "state.fund.init=1000", "state.fund.d=(u - 1e-4)*dt", "cost.terminal=1000 - fund", "time.steps=10000", "time.substeps=1")
	wantCost(t, simulated(t, drift, 2), 365e-4, 1e-6)
	near := simulated(t, numerics(t, "far-origin", "c=0"), 100, "u=c + 1 - x")
	if near.Float64 {
		t.Error("a problem near the origin ran in float64")
	}
	for _, c := range []string{"c=1e5", "c=1e9"} {
		far := simulated(t, numerics(t, "far-origin", c), 100, "u=c + 1 - x")
		if math.Abs(far.Cost-near.Cost) > 1e-5 || math.Abs(*far.Optimal-*near.Optimal) > 1e-5 || math.Abs(*far.Gap-*near.Gap) > 1e-5 {
			t.Errorf("%s: the cost, optimum and gap are %v, %v, %v; want %v, %v, %v", c, far.Cost, *far.Optimal, *far.Gap, near.Cost, *near.Optimal, *near.Gap)
		}
	}
	if raised := simulated(t, numerics(t, "far-origin", "c=0", "cost.terminal=1e8 + (x - 1)^2"), 100, "u=1 - x"); math.Abs(raised.Cost-1e8-near.Cost) > 1e-5 {
		t.Errorf("with a constant of 1e8 the cost is %v, want that plus %v", raised.Cost, near.Cost)
	}
}

func TestAPolicyFarFromTheOriginTrainsAndActs(t *testing.T) {
	r, err := Train(t.Context(), numerics(t, "far-origin", "c=1e8", "time.steps=5"),
		TrainOptions{Settings: Settings{Iterations: 250}, Dir: filepath.Join(t.TempDir(), "run"), Hardware: oneThread})
	must(t, err)
	if v := r.Result(); *v.Gap > 0.01**v.Optimal {
		t.Errorf("the gap is %v of %v", *v.Gap, *v.Optimal)
	}
	// By Riccati's equation, the first control is 2/3 of the way to the target. float32 would round these states to one.
	got, err := r.Act(t.Context(), 0, Columns{"x": {1e8 - 1, 1e8, 1e8 + 1}})
	must(t, err)
	for i, want := range []float64{4.0 / 3, 2.0 / 3, 0} {
		if math.Abs(got["u"][i]-want) > 0.1 {
			t.Errorf("the controls are %v; want %v at %d", got["u"], want, i)
		}
	}
	wantInputError(t, r.Export(t.Context(), filepath.Join(t.TempDir(), "policy.onnx"), ExportOptions{}), "cannot resolve x")
}

func TestALargeConstantHidesNoStoppingCost(t *testing.T) {
	r, err := Train(t.Context(), numerics(t, "large-constant"),
		TrainOptions{Dir: filepath.Join(t.TempDir(), "run"), Hardware: oneThread})
	must(t, err)
	if got := r.Result().Cost - 1e7; math.Abs(got-119.0/72) > 1e-3 {
		t.Errorf("the cost less the constant is %v, want %v", got, 119.0/72)
	}
}

func TestLongStepsAreRefusedWithARemedyThatWorks(t *testing.T) {
	for _, c := range []struct {
		name, change, cause string
		want                float64
	}{
		{"stiff", "k=50", "state x overshoots", 0.0101},
		{"room", "time.steps=24", "state air overshoots", 201.1},
		{"price", "time.steps=5", "takes state S below 0", 58.15},
		{"fast-decay", "time.horizon=2", "state x overshoots", 1.0/120 + 2*0.01/120},
	} {
		t.Run(c.name, func(t *testing.T) {
			p, pattern := numerics(t, c.name, c.change), c.cause+`.* substeps = (\d+) in \[time\], or steps = (\d+)`
			remedy(t, checked(t, p), pattern)
			_, err := p.Simulate(t.Context(), nil, EvalOptions{Hardware: oneThread})
			numbers := remedy(t, err, pattern)
			for i, key := range []string{"time.substeps=", "time.steps="} {
				wantCost(t, simulated(t, numerics(t, c.name, c.change, key+numbers[i]), 200), c.want, 0.04)
			}
		})
	}
}

func TestAStiffStateAtRestIsRefused(t *testing.T) {
	wantInputError(t, checked(t, numerics(t, "stiff", "state.x={init = 0, d = 'k*(u - x)*dt'}", "cost.running=0.01*u^2 + (x - 1)^2")), "state x overshoots")
}

func TestStepsThatAreMeantOrHarmlessPass(t *testing.T) {
	for name, p := range map[string]*Problem{
		"explicit":            numerics(t, "stiff", "time.substeps=1"),
		"growth that is held": numerics(t, "stiff", "k=-5", "time.horizon=2", "time.steps=50"),
		"a cost near 0":       numerics(t, "stiff", "k=4", "cost.running=u^2", "cost.terminal=x"),
		"a cost that decays":  numerics(t, "stiff", "k=10", "state.x={init = 1, d = '(u - k*x)*dt'}", "cost.running=u^2", "cost.terminal=x^2"),
	} {
		if err := checked(t, p); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// Euler's scheme for dx = (u - 2x)dt and a running cost of x + t is worked out step by step.
func TestSubstepsAndTheStepErrorMatchADirectLoop(t *testing.T) {
	cost := func(substeps int) (cost float64) {
		x, h := 1.0, 0.25/float64(substeps)
		for n := range 4 {
			u, event := -x, 0.0
			if n == 2 {
				event = 1
			}
			for k := range substeps {
				cost += (x + float64(n*substeps+k)*h) * h
				x += (u - 2*x + event) * h
			}
		}
		return cost
	}
	for _, substeps := range []int{1, 3} {
		v := simulated(t, numerics(t, "stiff", "time.steps=4", fmt.Sprint("time.substeps=", substeps),
			"state.x={init = 1, d = '(u - 2*x + (t == 0.5))*dt'}", "cost.running=x + t + 1e-9*u^2"), 2, "u=-x")
		wantCost(t, v, cost(substeps), 1e-6)
		if r, want := v.Refinement, cost(4*substeps)-cost(substeps); r.Substeps != 4*substeps || math.Abs(r.Mean-want) > 1e-6 {
			t.Errorf("the refinement is %+v, want %v", r, want)
		}
	}
}

func TestJumpsHaveIndependentSizes(t *testing.T) {
	for _, changes := range [][]string{nil, {"time.steps=5", "time.substeps=4"}, {"state.x={init = 0, next = 'x + u*dt + dP*xi'}"}} {
		wantCost(t, simulated(t, numerics(t, "jump-sizes", changes...), 500), 50, 0)
	}
	// A state written with next meets the same noise as the substeps of one written with d.
	both, err := ParseProblem(`kind = "control"
time = { horizon = 1, steps = 5, substeps = 3 }
noise = { P = "poisson(10)", xi = "each_step(normal(0, 1))", W = "brownian()" }
state.x = { init = 0, d = "u*dt + xi*dP + dW" }
state.y = { init = 0, next = "y + xi*dP + dW" }
control.u = {}
cost.terminal = "abs(x - y)"`, nil)
	must(t, err)
	if v := simulated(t, both, 50); v.Cost > 1e-5 {
		t.Errorf("the two states differ by %v on average", v.Cost)
	}
}

func TestAClampThatLeaksIsRefusedAndAWallIsNot(t *testing.T) {
	bounds := remedy(t, checked(t, numerics(t, "battery")), `pushing e against its clamp.* min = "(.*)" max = "([^"]*)"`)
	r, err := Train(t.Context(), numerics(t, "battery", "control.u.min="+bounds[0], "control.u.max="+bounds[1]),
		TrainOptions{Dir: filepath.Join(t.TempDir(), "run"), Hardware: oneThread})
	must(t, err)
	if cost := r.Result().Cost; math.Abs(cost+2.324) > 0.005 {
		t.Errorf("with the bounds the cost is %v, want -2.324", cost)
	}
	wantInputError(t, checked(t, numerics(t, "battery", "state.e.d=(1 - u)*dt", "cost.running=-price*u")), `range: max = "min(3, ((0 - e)/dt -1)/(-1))".`)
	must(t, checked(t, numerics(t, "stiff", "state.x={init = 0, d = 'u*dt + dW', range = [-0.2, 0.2], boundary = 'clamp'}", "cost.running=0.01*u^2 - x")))
}

func TestMessagesNameTheCause(t *testing.T) {
	wantInputError(t, checked(t, numerics(t, "unbounded")), "no lower bound")
	wantInputError(t, checked(t, numerics(t, "unbounded", "control.u.min=0.01", "cost.running=-log(u)", "cost.terminal=0")), "no lower bound")
	must(t, checked(t, numerics(t, "unbounded", "cost.terminal=exp(-x)")))

	_, err := numerics(t, "fast-decay", "time.substeps=1").Simulate(t.Context(), nil, EvalOptions{Hardware: oneThread})
	remedy(t, err, `state x explodes.* raise steps or substeps`)

	_, err = Train(t.Context(), numerics(t, "short-rate"),
		TrainOptions{Settings: Settings{Particles: 500}, Dir: filepath.Join(t.TempDir(), "run"), Hardware: oneThread})
	if text := fmt.Sprint(err); !strings.Contains(text, "r is negative") || !strings.Contains(text, "sqrt(pos(r))") || strings.Contains(text, "learning-rate") {
		t.Errorf("a negative rate under sqrt gave %v", err)
	}
	wantCost(t, simulated(t, numerics(t, "short-rate", "state.r.d=(0.5*(0.03 - r) + 0.001*u)*dt + sigma*sqrt(pos(r))*dW"), 500), 0.94201, 1e-4)
}
