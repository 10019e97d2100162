package problem_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// outcome holds, by name, each state at the horizon, each cost term, and each report at every step.
type outcome map[string][]float64

// simulate runs a problem in float32 under a feedback, on libtorch alone or with the CPU's own kernels.
func simulate(t *testing.T, p *problem.Problem, size graph.Size, native bool, feedback ...string) outcome {
	t.Helper()
	g := p.Graph.Fork()
	controls, err := p.Feedback(g, feedback)
	if err != nil {
		t.Fatal(err)
	}
	program := p.ControlProgram()
	var reports []*graph.Node
	for _, r := range p.Report {
		reports = append(reports, r.Value)
	}
	all := outcome{}
	testbed.Engine(t, torch.Float32, func(e *plain.Engine) {
		if native {
			e.Backend = cpu.New(e.Session, 1<<30)
			defer e.Backend.Close()
		}
		sim := e.Bind(program.Substitute(g, controls), size, g.Substitute(controls, reports...)...)
		sim.Draw(key.Key{Seed: 1})
		e.Inference(func() {
			result := sim.Run(nil)
			for i, s := range program.States {
				all[s.Var.Name] = result.Last[i].Float64s()
			}
			for i, term := range program.Costs {
				all[term.Name] = result.Terms[i].Float64s()
			}
			for i, r := range p.Report {
				all[r.Name] = result.Recorded[i].Float64s()
			}
		})
	})
	return all
}

// onBothPaths calls check with a problem's outcome on each of the two ways to run it.
func onBothPaths(t *testing.T, p *problem.Problem, size graph.Size, check func(*testing.T, outcome), feedback ...string) {
	t.Helper()
	for _, native := range []bool{false, true} {
		t.Run(fmt.Sprint("native=", native), func(t *testing.T) { check(t, simulate(t, p, size, native, feedback...)) })
	}
}

var crowd = graph.Size{Populations: 1, Particles: 20_000}

// wantMoments allows the mean and the variance of independent samples four standard errors each.
func wantMoments(t *testing.T, what string, samples []float64, mean, variance float64) {
	t.Helper()
	gotMean, gotVariance := stat.MeanVariance(samples, nil)
	n := float64(len(samples))
	fourth := stat.Moment(4, samples, nil)
	if !(math.Abs(gotMean-mean) <= 4*math.Sqrt(variance/n) && math.Abs(gotVariance-variance) <= 4*math.Sqrt(math.Abs(fourth-variance*variance)/n)) {
		t.Errorf("%s has mean %.5g and variance %.5g, want %.5g and %.5g", what, gotMean, gotVariance, mean, variance)
	}
}

func TestAStepIsItoWithLeftEndpoints(t *testing.T) {
	text := edit(t, small, "steps = 10", "steps = 4", "u*dt + sigma*dW", "(u + y)*dt", "init = 0", "init = 1", `"u^2"`, `"t*x + n"`, `"gap^2"`, `"t*x"`,
		"[control.u]", "[state.y]\ncommon = true\ninit = \"2*mean(x)\"\nnext = \"y - mean(x)*dt\"\n[control.u]")
	x, y, running := 1.0, 2.0, 0.0
	for n := range 4 {
		time := float64(n) / 4
		running += (time*x + float64(n)) / 4
		x, y = x+(time-x+y)/4, y-x/4
	}
	onBothPaths(t, mustLoad(t, text, ""), graph.Size{Populations: 1, Particles: 3}, func(t *testing.T, o outcome) {
		if got, want := []float64{o["x"][2], o["y"][0], o["running"][0], o["terminal"][0]}, []float64{x, y, running, x}; !floats.EqualApprox(got, want, 1e-6) {
			t.Errorf("x, y and the costs are %v, want %v", got, want)
		}
	}, "u=t - x")
}

func TestVarianceAtTheHorizonDoesNotDependOnTheSteps(t *testing.T) {
	for _, steps := range []string{"time.steps=1", "time.steps=7", "time.steps=100"} {
		own := mustLoad(t, small, "", steps, "time.horizon=3")
		wantMoments(t, steps, simulate(t, own, crowd, true)["x"], 0, 0.75)
		common := mustLoad(t, small, "", steps, "time.horizon=3", "state.x.d=sigma*dB")
		wantMoments(t, "common noise, "+steps, simulate(t, common, graph.Size{Populations: 5000, Particles: 1}, true)["x"], 0, 0.75)
	}
}

func TestDistributions(t *testing.T) {
	for law, want := range map[string][2]float64{
		"normal(1, 3)": {1, 9}, "uniform(-1, 5)": {2, 3}, "exponential(4)": {0.25, 0.0625}, "bernoulli(0.2)": {0.2, 0.16},
		"randint(1, 6)": {3.5, 35. / 12}, "normal(0, 1) - normal(0, 1)": {0, 2}, "sum(normal([0, 1], 1))": {1, 2},
	} {
		once := mustLoad(t, small, "", "noise.W="+law, "state.x.d=W*dt")
		wantMoments(t, law, simulate(t, once, crowd, true)["x"], want[0], want[1])
		fresh := mustLoad(t, small, "", "noise.W=each_step("+law+")", "state.x.d=W*dt")
		wantMoments(t, law+" at each step", simulate(t, fresh, crowd, true)["x"], want[0], want[1]/10)
	}
}

// Steps several times as long as the range make the law uniform, unless a boundary is wrong.
func TestBoundaries(t *testing.T) {
	for _, c := range []struct {
		boundary, ends string
		low, high      float64
		mean, variance float64
	}{
		{"reflect", "[-1, 2]", -1, 2, 0.5, 0.75},
		{"wrap", "[-1, 2]", -1, 2, 0.5, 0.75},
		{"reflect", "[0, inf]", 0, math.Inf(1), 20 * math.Sqrt(2/math.Pi), 400 * (1 - 2/math.Pi)},
		{"clamp", "[-inf, 0]", math.Inf(-1), 0, -20 / math.Sqrt(2*math.Pi), 200 * (1 - 1/math.Pi)},
	} {
		p := mustLoad(t, small, "", "sigma=20", "time.steps=1", "state.x.range="+c.ends, "state.x.boundary="+c.boundary)
		onBothPaths(t, p, crowd, func(t *testing.T, o outcome) {
			if low, high := floats.Min(o["x"]), floats.Max(o["x"]); low < c.low || high > c.high {
				t.Errorf("%s in %s reaches from %v to %v", c.boundary, c.ends, low, high)
			}
			wantMoments(t, c.boundary+c.ends, o["x"], c.mean, c.variance)
		})
	}
	for boundary, want := range map[string]float64{"reflect": 0.75, "wrap": 0.25, "clamp": 1} {
		p := mustLoad(t, small, "", "sigma=0", "time.steps=1", "state.x.range=[0, 1]", "state.x.boundary="+boundary)
		if got := simulate(t, p, graph.Size{Populations: 1, Particles: 1}, true, "u=3.25 + 2")["x"][0]; got != want {
			t.Errorf("%s takes 5.25 to %v, want %v", boundary, got, want)
		}
	}
}

func TestJumpCountsMatchTheirRate(t *testing.T) {
	text := edit(t, small, "[control.u]", "[state.y]\ninit = 3\nd = 0\n[control.u]", "sigma*dW", "dW", "u*dt + ", "")
	for rate, mean := range map[string]float64{"0.05": 0.05, "3": 3, "400": 400, "10*t": 4.5, "2*y": 6} {
		onBothPaths(t, mustLoad(t, text, "", "noise.W=poisson("+rate+")"), graph.Size{Populations: 1, Particles: 5000}, func(t *testing.T, o outcome) {
			wantMoments(t, "the count at rate "+rate, o["x"], mean, mean)
		})
	}
	beyond := simulate(t, mustLoad(t, text, "", "noise.W=poisson(100*y)"), graph.Size{Populations: 1, Particles: 1}, true)
	if !math.IsNaN(beyond["x"][0]) {
		t.Errorf("a rate past its limit gave %v jumps", beyond["x"])
	}
}

func TestRegimesFollowTheirGenerator(t *testing.T) {
	text := edit(t, small, "[common_noise]", "Z = \"markov([[-1, 1], [2, -2]], 0)\"\n[common_noise]", "brownian()", "poisson([0, 6][Z])", "u*dt + sigma*dW", "dW")
	stressed := func(time float64) float64 { return (1 - math.Exp(-3*time)) / 3 }
	for _, steps := range []int{2, 20} {
		jumps := 0.0
		for n := range steps {
			jumps += 6 * stressed(float64(n)/float64(steps)) / float64(steps)
		}
		onBothPaths(t, mustLoad(t, text, "", fmt.Sprint("time.steps=", steps)), crowd, func(t *testing.T, o outcome) {
			wantMoments(t, "the regime", o["Z"], stressed(1), stressed(1)*(1-stressed(1)))
			wantMoments(t, "the count of jumps", o["x"], jumps, stat.Variance(o["x"], nil))
		})
	}
	// A chain that only climbs at one rate is a Poisson count, until its last regime.
	ladder := mustLoad(t, text, "", "noise.W=brownian()", "time.steps=1", "noise.Z=markov([[-1, 1, 0], [0, -1, 1], [0, 0, 0]], 0)")
	mean := 2 - 3/math.E
	wantMoments(t, "the ladder", simulate(t, ladder, crowd, true)["Z"], mean, 4-7/math.E-mean*mean)
}

// The cloud lies on a grid that float32 holds exactly at 1000 too, so any error comes from the kernel.
func TestPairKernelsFarFromTheOrigin(t *testing.T) {
	var cloud []float64
	data := "a\n"
	for i := range 37 {
		cloud = append(cloud, float64(i*i)/1024)
		data += fmt.Sprintln(cloud[i])
	}
	for _, c := range []struct {
		formula   string
		kernel    func(d float64) float64
		partners  float64
		tolerance float64
	}{
		{"pair_mean(exp(-(other.x - x)^2/0.02))", func(d float64) float64 { return math.Exp(-d * d / 0.02) }, 37, 1e-6},
		{"pair_mean((other.x - x)^2)", func(d float64) float64 { return d * d }, 37, 1e-6},
		{"others_mean(1/abs(other.x - x))", func(d float64) float64 { return 1 / math.Abs(d) }, 36, 1e-5},
		{"pair_mean(sin(other.x - x))", math.Sin, 37, 1e-6},
		{"pair_mean(other.x - x)", func(d float64) float64 { return d }, 37, 2e-4}, // a mean near 1000 has float32's spacing
	} {
		text := edit(t, small, "init = 0", `init = "1000 + start.a"`, "sigma*dW", "0", "[control.u]",
			fmt.Sprintf("[state.y]\ninit = 0\nnext = %q\n[data.start]\nrows = \"data.csv\"\n[control.u]", c.formula))
		onBothPaths(t, mustLoad(t, text, data), graph.Size{Populations: 2, Particles: 37}, func(t *testing.T, o outcome) {
			want := make([]float64, len(o["x"]))
			for i, x := range o["x"] {
				for _, other := range cloud {
					if d := other - (x - 1000); d != 0 || c.partners == 37 {
						want[i] += c.kernel(d) / c.partners
					}
				}
			}
			if !floats.EqualApprox(o["y"], want, c.tolerance) {
				t.Errorf("%s is off by %.3g", c.formula, floats.Distance(o["y"], want, math.Inf(1)))
			}
		})
	}
}

func TestReportsOfACloudFarFromTheOrigin(t *testing.T) {
	text := edit(t, small, "init = 0", `init = "1000 + start.a"`, "steps = 10", "steps = 1") +
		"[data.start]\nrows = \"data.csv\"\n[report]\nspread = \"var(x)\"\nlow = \"quantile(x, 0.5)\"\nshare = \"x > 1000.3\""
	onBothPaths(t, mustLoad(t, text, "a\n0\n0.25\n0.5\n0.75\n"), graph.Size{Populations: 1, Particles: 4}, func(t *testing.T, o outcome) {
		if got, want := slices.Concat(o["spread"], o["low"], o["share"]), []float64{0.078125, 1000.375, 0.5}; !slices.Equal(got, want) {
			t.Errorf("the reports are %v, want %v", got, want)
		}
	})
}

func TestReorderingTablesOrAddingANoiseChangesNoOtherDraw(t *testing.T) {
	text := string(testbed.Load(t, "bank-crashes").Source.Text)
	tables := strings.Split(text, "\n[")
	slices.Reverse(tables[1:])
	size := graph.Size{Populations: 8, Particles: 16}
	want := simulate(t, mustLoad(t, text, ""), size, true)["x"]
	for name, changed := range map[string]string{
		"reordered": strings.Join(tables, "\n["),
		"more noise": edit(t, text, "[noise]", "[noise]\nA = \"brownian()\"", "[common_noise]", "[common_noise]\nC = \"poisson(1)\"",
			"[state.x]", "[state.first]\ninit = \"normal(0, 1)\"\nd = \"dA + dC\"\n[state.x]"),
	} {
		if got := simulate(t, mustLoad(t, changed, ""), size, true)["x"]; !slices.Equal(got, want) {
			t.Errorf("%s: the banks end elsewhere", name)
		}
	}
}
