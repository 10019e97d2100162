package control_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/torchmfc/torchmfc/torchmfc"
	"github.com/torchmfc/torchmfc/torchmfc/internal/control"
	"github.com/torchmfc/torchmfc/torchmfc/internal/deploy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// leaversByLoop follows testdata/leavers.toml under u = -x and stop = sigmoid(x - mean(x) - active).
// It returns the cost, and the two reports at each step.
func leaversByLoop(x []float64) (cost float64, sizes, medians []float64) {
	const dt = 0.5
	n, level := float64(len(x)), 0.0
	alive := slices.Repeat([]float64{1}, len(x))
	square := func(v float64) float64 { return v * v }
	each := func(f func(i int) float64) (values []float64) {
		for i := range x {
			values = append(values, f(i))
		}
		return values
	}
	for step := 0; ; step++ {
		t, active := dt*float64(step), floats.Sum(alive)/n
		mean, variance := stat.PopMeanVariance(x, alive)
		if step == 3 {
			return cost + floats.Dot(alive, each(func(i int) float64 { return square(x[i]-mean) + t }))/n, sizes, medians
		}
		sorted, weights := slices.Clone(x), slices.Clone(alive)
		stat.SortWeighted(sorted, weights)
		sizes, medians = append(sizes, mean), append(medians, stat.Quantile(0.5, stat.Empirical, sorted, weights))
		stop := each(func(i int) float64 { return 1 / (1 + math.Exp(active+mean-x[i])) })
		entropic := math.Log(stat.Mean(each(func(j int) float64 { return math.Exp(x[j]) }), alive))
		for i := range x {
			others := slices.Clone(alive)
			others[i] = 0
			crowd := stat.Mean(each(func(j int) float64 { return math.Exp(-square(x[i] - x[j])) }), others)
			cost += alive[i] * stop[i] * (square(x[i]-mean) + t*stat.Mean(stop, alive)) / n
			cost += alive[i] * (1 - stop[i]) * (x[i]*x[i] + active*variance + crowd + entropic) * dt / n
		}
		x, alive, level = each(func(i int) float64 {
			return x[i] + (-x[i]+stat.Mean(each(func(j int) float64 { return math.Tanh(x[j]-x[i]) + math.Abs(x[j]-x[i])/4 }), alive)+level)*dt
		}), each(func(i int) float64 { return alive[i] * (1 - stop[i]) }), level-0.1*mean
	}
}

func TestExitAgreesWithADirectLoop(t *testing.T) {
	p := testbed.Load(t, "testdata/leavers.toml")
	g := p.Graph.Fork()
	f, err := p.Feedback(g, []string{"u=-x", "stop=sigmoid(x - mean(x) - active)"})
	testbed.Must(t, err)
	testbed.Engine(t, torch.Float64, func(e *plain.Engine) {
		x := p.Control.States[1].Var
		sim := e.Bind(p.ControlProgram().Substitute(g, f), graph.Size{Populations: 1, Particles: 7}, x, p.Report[1].Value, p.Report[0].Value)
		sim.Draw(key.Key{})
		r := sim.Run(nil)
		cost, sizes, medians := leaversByLoop(r.Recorded[0].Float64s()[:7])
		got, want := slices.Concat(r.Loss.Float64s(), r.Recorded[1].Float64s(), r.Recorded[2].Float64s()), slices.Concat([]float64{cost}, sizes, medians)
		if !floats.EqualApprox(got, want, 1e-9) {
			t.Errorf("the cost, sizes and medians are %v, want %v", got, want)
		}
	})
}

func TestExitGradientsMatchFiniteDifferences(t *testing.T) {
	for _, embedding := range []string{control.None, control.Moments, control.Symmetric} { // a histogram passes no gradient
		t.Run(embedding, func(t *testing.T) {
			checkGradient(t, testbed.Load(t, "testdata/leavers.toml", "time.substeps=1"), settings.Settings{Embedding: embedding})
		})
	}
}

// In a simulation some particles have stopped. A caller gives the others alone, and must get the same controls.
func TestAPolicySeesOnlyTheActiveAgents(t *testing.T) {
	p := testbed.Load(t, "testdata/leavers.toml", "time.substeps=1", `policy.embed=["x"]`,
		`policy.observe=["x", "active", "others_mean(abs(x - other.x))", "std(x)"]`)
	exit, x := p.Control.Exit, p.Control.States[1].Var
	for _, embedding := range slices.DeleteFunc(control.Embeddings(), func(name string) bool { return name == control.Empirical }) {
		testbed.Engine(t, torch.Float64, func(e *plain.Engine) {
			m := newMethod(t, e, p, settings.Settings{Embedding: embedding, Particles: 5, Width: 6})
			w, all := randomWeights(e, m, 1, 0.2), map[*graph.Node]torch.Tensor{}
			for n, values := range (deploy.Values{x: {0.2, 1, 1.7, 0.4, 9}, exit.Survival: {0.5, 0.5, 0.5, 0, 0}, exit.Active: {0.3}}) {
				all[n] = e.Session.FromFloat64s(e.Options, values, 1, 1, len(values), 1)
			}
			d, rows := deploy.New(p, m), deploy.Values{x: {0.2, 1, 1.7}, exit.Active: {0.3}}
			for i, got := range d.Act(e, w, 1, rows, d.Summarise(e, w, 1, rows)) {
				if want := e.Evaluate(1, all, w, m.Policy().Outputs[i].Value)[0].Float64s()[:3]; !floats.EqualApprox(got, want, 1e-8) {
					t.Errorf("%s: %s is %v for the active agents alone, and %v among all", embedding, d.Outputs[i].Name, got, want)
				}
			}
		})
	}
}

// countdown loses 1 at each step, and has no finite cost from 0 down.
const countdown = `kind = "control"
[time]
horizon = 4
steps = 4
[state.x]
init = 2
next = "x - 1"
[cost]
running = "log(x)"
stop = "t"
`

func simulated(t *testing.T, text string, feedback string, sets ...string) (*torchmfc.Evaluation, error) {
	t.Helper()
	p, err := torchmfc.ParseProblem(text, nil, sets...)
	if err != nil {
		return nil, err
	}
	return p.Simulate(t.Context(), []string{feedback}, torchmfc.EvalOptions{Populations: 2})
}

func TestExitCosts(t *testing.T) {
	for _, c := range []struct {
		why, rule string
		sets      []string
		want      float64
	}{
		{"an agent pays nothing once it has stopped", "stop=x <= 0", nil, math.Log(2) + 2},
		{"the stopping cost is due at the horizon", "stop=0", []string{"cost.running=0"}, 4},
		{"a terminal cost takes its place", "stop=0.5", []string{"cost.running=0", "cost.terminal=32"}, 1./4 + 2./8 + 3./16 + 2},
		{"active is taken before the decision", "stop=0.5*(t == 0)", []string{"cost.running=active", "cost.stop=0"}, 0.5*1 + 3*0.5*0.5},
		{"the discount weights the stopping cost", "stop=t == 2", []string{"cost.running=0", "time.discount=0.1"}, 2 * math.Exp(-0.2)},
		{"means stay finite when nobody is left", "stop=1", []string{"cost.stop=1/mean(x)", "cost.running=1/mean(x)"}, 0.5},
	} {
		v, err := simulated(t, countdown, c.rule, c.sets...)
		if testbed.Must(t, err); math.Abs(v.Cost-c.want) > 1e-6 {
			t.Errorf("%s: the cost is %v, want %v", c.why, v.Cost, c.want)
		}
	}
}

func TestAStoppingCostMayHaveNamedParts(t *testing.T) {
	v, err := simulated(t, strings.Replace(countdown, `stop = "t"`, `stop = {fee = 3, size = "x"}`, 1), "stop=1")
	if testbed.Must(t, err); v.Cost != 5 {
		t.Errorf("the cost is %v, want 5", v.Cost)
	}
}

func TestAFilesOwnNamesGoBeforeThoseOfAnExit(t *testing.T) {
	v, err := simulated(t, countdown+"[params]\nactive = 10\nstop = 0.5\n", "stop_=stop*(t == 0)", "cost.running=active + active_", "cost.stop=0")
	if testbed.Must(t, err); math.Abs(v.Cost-(0.5*11+3*0.5*10.5)) > 1e-5 {
		t.Errorf("the cost is %v", v.Cost)
	}
}

func TestExitRefusals(t *testing.T) {
	for _, c := range []struct{ old, new, says string }{
		{`stop = "t"`, "stop = \"u\"\n[control.u]", "cannot use the control u"},
		{`stop = "t"`, "stop = \"dW\"\n[noise]\nW = \"brownian()\"", "cannot use the increment of a noise"},
		{`stop = "t"`, "stop = \"u\"\n[control.u]\ncommon = true", "give a terminal cost"},
		{`stop = "t"`, ``, "needs at least one [control.NAME]"},
	} {
		_, err := simulated(t, strings.Replace(countdown, c.old, c.new, 1), "stop=0")
		testbed.WantError(t, err, fault.Input, c.says)
	}
	testbed.Engine(t, torch.Float32, func(e *plain.Engine) {
		_, err := control.Resolve(t.Context(), e, testbed.Load(t, "market-exit"), settings.Settings{Embedding: control.Empirical})
		testbed.WantError(t, err, fault.Input, "cannot leave out those who have stopped")
	})
}

// gaussianGrid returns the points of a grid, and the law of a normal draw on it.
func gaussianGrid(low, high float64, count int) (points []float64, law func(mean, deviation float64) []float64) {
	points = floats.Span(make([]float64, count), low, high)
	return points, func(mean, deviation float64) (p []float64) {
		for _, x := range points {
			p = append(p, math.Exp(-(x-mean)*(x-mean)/(2*deviation*deviation)))
		}
		floats.Scale(1/floats.Sum(p), p)
		return p
	}
}

// marketOnAGrid solves market-exit by fictitious play: it averages best replies, each found by backward induction.
// A firm that competes pays its own cost. The planner's also pays for what its staying does to the next step's price.
func marketOnAGrid(steps int, compete bool) (cost float64) {
	const rounds, top, crowding, scrap = 300, 2, 1.1, 0.2
	dt := 4 / float64(steps)
	x, law := gaussianGrid(-1, 3.2, 141)
	var moves, staying [][]float64 // staying is the mass that goes on, at each step and point
	for _, from := range x {
		moves = append(moves, law(from-0.05*dt, 0.25*math.Sqrt(dt)))
	}
	for range steps + 1 {
		staying = append(staying, make([]float64, len(x)))
	}
	running := func(step, i int) float64 {
		active := 1.0
		if step > 0 {
			active = floats.Sum(staying[step-1])
		}
		return dt * (1 - (top-crowding*active)*x[i])
	}
	for round := range rounds {
		value, stays := make([]float64, len(x)), make([][]bool, steps)
		for step := steps - 1; step >= 0; step-- {
			later, toll := slices.Clone(value), dt*crowding*floats.Dot(staying[step+1], x)
			if compete {
				toll = 0
			}
			for i := range x {
				value[i] = min(running(step, i)+toll+floats.Dot(moves[i], later), 0)
				stays[step] = append(stays[step], value[i] < 0)
			}
		}
		mass, rate := law(1, 0.3), 2/float64(round+2)
		for step := range steps {
			next := make([]float64, len(x))
			floats.Scale(1-rate, staying[step])
			for i, m := range mass {
				if stays[step][i] {
					staying[step][i] += rate * m
					floats.AddScaled(next, m, moves[i])
				}
			}
			mass = next
		}
	}
	for step := range steps {
		for i, m := range staying[step] {
			cost += m * running(step, i)
		}
	}
	return cost - scrap // every firm sells its plant once
}

// solved trains a problem, and evaluates it on so many populations.
func solved(t *testing.T, source string, s torchmfc.Settings, populations int, sets ...string) (*torchmfc.Result, *torchmfc.Evaluation) {
	t.Helper()
	p, err := torchmfc.LoadProblem(source, sets...)
	testbed.Must(t, err)
	run, err := torchmfc.Train(t.Context(), p, torchmfc.TrainOptions{Settings: s, Dir: t.TempDir(), NoReport: true})
	testbed.Must(t, err)
	r := run.Result()
	t.Logf("%s %s: %s after %d iterations, cost %.6g ± %.2g", source, s.Solution, r.Stopped, r.Iterations, r.Cost, r.Stderr)
	if populations == 0 {
		return r, &r.Evaluation
	}
	v, err := run.Evaluate(t.Context(), torchmfc.EvalOptions{Populations: populations, Seed: 1})
	testbed.Must(t, err)
	t.Logf("on %d populations: %.6g ± %.2g", populations, v.Cost, v.Stderr)
	return r, v
}

func wantShare(t *testing.T, what string, got, want, share float64) {
	t.Helper()
	within(t, fmt.Sprintf("%s: %.6g against %.6g, as a share", what, got, want), (got-want)/math.Abs(want), -share, share)
}

// Each firm stays longer than the planner would have it, since it ignores what it does to the price.
func TestFirmsThatCompeteReachTheirEquilibrium(t *testing.T) {
	r, _ := solved(t, "market-exit", torchmfc.Settings{Solution: "equilibrium", Iterations: 300}, 0, "time.steps=4")
	wantShare(t, "the equilibrium's cost", r.Cost, marketOnAGrid(4, true), 0.02)
	within(t, "its excess over the planner's", r.Cost-marketOnAGrid(4, false), 0.2, math.Inf(1))
}

func TestAcceptExitOptions(t *testing.T) {
	testbed.Accept(t)
	_, put := solved(t, "testdata/put.toml", torchmfc.Settings{}, 2048)
	wantShare(t, "the put", put.Cost, -4.478, 0.002)
	_, call := solved(t, "testdata/max-call.toml", torchmfc.Settings{}, 8192)
	wantShare(t, "the call on two stocks", call.Cost, -13.902, 0.002)
}

// The prices are from scripts/peers/longstaff_schwartz.py. Waiting until the end is the control variate of both methods.
func TestAcceptExitOnFiftyStocks(t *testing.T) {
	testbed.Accept(t)
	const european, regression, regressionError = 68.0363, 69.747, 0.011
	stocks := make([]string, 50)
	for i := range stocks {
		stocks[i] = fmt.Sprintf("S[%d]", i)
	}
	_, v := solved(t, "testdata/max-call.toml", torchmfc.Settings{}, 0, "noise.W=brownian(50)", "state.S.dim=50",
		"cost.stop=-exp(-0.05*t)*pos(max("+strings.Join(stocks, ", ")+") - 100)")
	price := european + *v.Gain
	t.Logf("the price is %.3f ± %.3f", price, *v.GainStderr)
	within(t, "its lead over the regression, in standard errors", (price-regression)/math.Hypot(*v.GainStderr, regressionError), 2, math.Inf(1))
}

func TestAcceptExitFromAMarket(t *testing.T) {
	testbed.Accept(t)
	_, continuous := solved(t, "market-exit", torchmfc.Settings{}, 0)
	_, finite := solved(t, "testdata/market-grid.toml", torchmfc.Settings{}, 0)
	wantShare(t, "the continuous state against the finite solver", continuous.Cost, finite.Cost, 0.005)
	wantShare(t, "and against fictitious play", continuous.Cost, marketOnAGrid(20, false), 0.005)
}

func TestAcceptExitGame(t *testing.T) {
	testbed.Accept(t)
	r, _ := solved(t, "market-exit", torchmfc.Settings{Solution: "equilibrium"}, 0)
	wantShare(t, "the equilibrium's cost", r.Cost, marketOnAGrid(20, true), 0.01)
	within(t, "the exploitability, as a share of the cost", *r.Exploitability/math.Abs(r.Cost), -0.005, 0.005)
}
