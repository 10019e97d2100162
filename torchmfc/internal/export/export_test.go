package export_test

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/torchmfc/torchmfc/torchmfc"
	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/export"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/trace"
)

const steps = 4

var oneThread = engine.Options{Device: "cpu", Threads: 1}

// trained returns a briefly trained run of a bundled problem, cut to a few steps.
func trained(t *testing.T, name string, o torchmfc.TrainOptions) *policy.Stored {
	t.Helper()
	p, err := torchmfc.LoadProblem(name, fmt.Sprint("time.steps=", steps))
	check(t, err)
	if o.NoReport, o.Hardware = true, torchmfc.Hardware(oneThread); o.Dir == "" {
		o.Dir = t.TempDir()
	}
	_, err = torchmfc.Train(t.Context(), p, o)
	check(t, err)
	return must(policy.Open(o.Dir))
}

func exported(t *testing.T, r *policy.Stored, format string, size graph.Size) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "new", "exported")
	check(t, export.ToFile(t.Context(), r, path, format, false, export.Simulation{Hardware: oneThread, Size: size, Seed: 1}, export.Model{}))
	return path
}

// observed returns one step of a trace as the ONNX model's inputs and as Act's columns.
func observed(r *policy.Stored, paths *trace.Trace, step int) (arrays, torchmfc.Columns) {
	inputs, columns := arrays{paths.Clock: {Values: paths.Times[step : step+1]}}, torchmfc.Columns{}
	for _, p := range slices.Concat(paths.States, paths.Draws) {
		columns[p.Name] = p.At(min(step, p.Times-1), 0)
	}
	if p := r.Problem.Stopping; p != nil {
		floats.Scale(70, columns["mass_active"]) // counts of agents
		floats.Scale(70, columns["mass_stopped"])
		for _, c := range p.Space {
			columns[c.Name] = c.Value.Values
		}
	}
	for _, v := range problem.Vectors(r.Method.Policy().Inputs) {
		a := array{Values: interleaved(columns, v)}
		if v.Axes().Has(graph.Particle) {
			a.Shape = append(a.Shape, paths.Particles)
		}
		if v.Indexed {
			a.Shape = append(a.Shape, len(v.Values))
		}
		inputs[v.Name] = a
	}
	return inputs, columns
}

// interleaved returns a vector's columns row by row.
func interleaved(columns torchmfc.Columns, v problem.Vector) (values []float64) {
	if !v.Indexed {
		return columns[v.Name]
	}
	for row := range columns[v.Name+"[0]"] {
		for i := range v.Values {
			values = append(values, columns[fmt.Sprintf("%s[%d]", v.Name, i)][row])
		}
	}
	return values
}

func TestONNXRuntimeAgreesWithAct(t *testing.T) {
	type policy struct {
		problem string
		torchmfc.Settings
	}
	var policies []policy
	for _, preset := range []string{"tuned", "paper"} {
		for _, embedding := range []string{"none", "moments", "empirical", "symmetric", "histogram", "histogram-cnn"} {
			policies = append(policies, policy{"price-impact", torchmfc.Settings{Preset: preset, Embedding: embedding, Particles: 8, Width: 8}})
		}
		for _, s := range []torchmfc.Settings{{Algorithm: "direct", Policy: "synchronous"}, {Algorithm: "direct"}, {Algorithm: "dynamic"}} {
			s.Preset, s.Width, s.Depth, s.Populations = preset, 64, 1, 4
			policies = append(policies, policy{"die", s})
		}
	}
	// Between them these have bounds that follow the state, a norm bound, a series, draws, common states, an angle and a regime.
	for _, name := range []string{"ev-fleet", "evacuation", "execution", "kuramoto", "bank-crashes"} {
		policies = append(policies, policy{name, torchmfc.Settings{Particles: 8, Width: 8}})
	}
	policies = append(policies, policy{"flocking", torchmfc.Settings{Particles: 8, Width: 8, Embedding: "histogram"}}, policy{"drones", torchmfc.Settings{Width: 8}})
	for _, embedding := range []string{"symmetric", "histogram"} {
		policies = append(policies, policy{"market-exit", torchmfc.Settings{Particles: 8, Width: 8, Embedding: embedding}})
	}

	var calls []call
	var names []string
	var wants []map[string][]float64
	for _, p := range policies {
		p.Iterations = 5
		r := trained(t, p.problem, torchmfc.TrainOptions{Settings: p.Settings})
		model, sizes := exported(t, r, "onnx", graph.Size{}), []int{3, 300}
		if fixed := r.Method.Policy().Particles; fixed > 0 {
			sizes = []int{fixed}
		}
		for _, particles := range sizes {
			paths := must(trace.Record(t.Context(), r, oneThread, trace.Request{Size: graph.Size{Populations: 1, Particles: particles}}))
			for _, step := range []int{0, 3, steps} {
				inputs, columns := observed(r, paths, step)
				actions, want := must(must(torchmfc.OpenRun(r.Path())).ActIn(t.Context(), paths.Times[step], columns, torchmfc.Population{Extrapolate: true})), map[string][]float64{}
				for _, v := range problem.Vectors(r.Method.Policy().Outputs) {
					want[v.Name] = interleaved(actions, v)
				}
				calls, wants = append(calls, call{model, inputs}), append(wants, want)
				names = append(names, fmt.Sprintf("%s %s %s%s %s, N = %d, step %d", p.problem, p.Preset, p.Embedding, p.Algorithm, p.Policy, particles, step))
			}
		}
	}
	worst := 0.0
	for i, got := range runONNX(t, calls) {
		for output, want := range wants[i] {
			miss := distance(got[output].Values, want) / floats.Norm(want, math.Inf(1))
			if worst = max(worst, miss); !(miss <= 1e-5) {
				t.Errorf("%s: %s differs by %g of its largest value", names[i], output, miss)
			}
		}
	}
	t.Logf("the largest difference in %d calls is %.2g of the output's largest value", len(calls), worst)
}

func trajectories(t *testing.T, r *policy.Stored, size graph.Size, shapes map[string][]int) arrays {
	t.Helper()
	got := read[arrays](t, "npz", exported(t, r, "npz", size))
	if !maps.EqualFunc(got, shapes, func(a array, shape []int) bool { return slices.Equal(a.Shape, shape) }) {
		for name, a := range got {
			t.Log(name, a.Shape)
		}
		t.Fatalf("want the shapes %v", shapes)
	}
	return got
}

func TestNumPyReadsTrajectoriesThatFollowTheDynamics(t *testing.T) {
	r := must(trained(t, "price-impact", torchmfc.TrainOptions{Settings: torchmfc.Settings{Particles: 8, Iterations: 10}}).With([]string{"sigma=[0, 0]"}))
	const row = 3 * 5 * 2
	got := trajectories(t, r, graph.Size{Populations: 3, Particles: 5}, map[string][]int{
		"t": {steps + 1}, "x": {steps + 1, 3, 5, 2}, "u": {steps, 3, 5, 2},
		"cost.trading": {3}, "cost.holding": {3}, "cost.impact": {3}, "cost.terminal": {3},
	})
	x, u, dt := got["x"].Values, got["u"].Values, got["t"].Values[1]
	if next := floats.AddScaledTo(make([]float64, len(u)), x[:len(u)], dt, u); floats.Norm(u, 2) < 0.1 || distance(x[row:], next) > 1e-6 {
		t.Errorf("x = %v does not move by u = %v", x, u)
	}
	last := x[len(x)-row/3:]
	if want := 0.3 / 2 * floats.Dot(last, last) / 5; math.Abs(got["cost.terminal"].Values[2]-want) > 1e-6*want {
		t.Errorf("the terminal costs are %v, and the last should be %g", got["cost.terminal"].Values, want)
	}
}

func TestNumPyReadsCommonStatesDrawsAndSeries(t *testing.T) {
	got := trajectories(t, trained(t, "ev-fleet", torchmfc.TrainOptions{Settings: torchmfc.Settings{Particles: 6, Iterations: 3}}), graph.Size{}, map[string][]int{
		"t": {steps + 1}, "soc": {steps + 1, 1, 6}, "shock": {steps + 1, 1}, "capacity": {1, 6}, "u": {steps, 1, 6},
		"report.load": {steps, 1}, "report.ready": {steps + 1, 1},
		"cost.energy": {1}, "cost.wear": {1}, "price.feeder": {steps, 1}, "cost.shortfall": {1},
	})
	for step, load := range got["report.load"].Values {
		if want := floats.Sum(got["u"].Values[6*step:][:6]) / 6; math.Abs(load-want) > 1e-5 {
			t.Errorf("the load at step %d is %g, and the mean control %g", step, load, want)
		}
	}
}

func TestNumPyReadsTheMassesOfAStoppingProblem(t *testing.T) {
	got := trajectories(t, trained(t, "die", torchmfc.TrainOptions{Settings: torchmfc.Settings{Iterations: 3, Policy: "synchronous"}}), graph.Size{}, map[string][]int{
		"n": {steps + 1}, "space.x": {6}, "mass_active": {steps + 1, 1, 6}, "mass_stopped": {steps + 1, 1, 6}, "stop": {steps, 1, 6},
		"cost.stop": {1}, "cost.forced stop": {1},
	})
	paid := floats.Dot(got["space.x"].Values, got["mass_stopped"].Values[6*steps:])
	if cost := got["cost.stop"].Values[0]; math.Abs(cost-paid) > 1e-6 {
		t.Errorf("stopping costs %g, and the faces of those who stopped add up to %g", cost, paid)
	}
}

// The table must summarise the trajectories that the same seed and sizes give as npz.
func TestTheTableSummarisesTheTrajectories(t *testing.T) {
	columns := func(r *policy.Stored, size graph.Size) (map[string][]string, arrays) {
		path := exported(t, r, "csv", size)
		check(t, export.ToFile(t.Context(), r, path, "csv", false, export.Simulation{Size: size, Seed: 1}, export.Model{})) // it replaces its own kind
		rows, byName := must(csv.NewReader(bytes.NewReader(must(os.ReadFile(path)))).ReadAll()), map[string][]string{}
		for _, row := range rows[1:] {
			for i, cell := range row {
				byName[rows[0][i]] = append(byName[rows[0][i]], cell)
			}
		}
		return byName, read[arrays](t, "npz", exported(t, r, "npz", size))
	}
	near := func(cells []string, step int, want float64) {
		t.Helper()
		if got := must(strconv.ParseFloat(cells[step], 64)); math.Abs(got-want) > 1e-5*math.Abs(want) {
			t.Errorf("got %g, want %g", got, want)
		}
	}
	table, paths := columns(trained(t, "ev-fleet", torchmfc.TrainOptions{Settings: torchmfc.Settings{Particles: 7, Iterations: 3}}), graph.Size{Populations: 3})
	soc := slices.Sorted(slices.Values(paths["soc"].Values[21*steps:]))
	near(table["soc.mean"], steps, floats.Sum(soc)/21)
	near(table["soc.q50"], steps, soc[10])
	near(table["soc.q90"], steps, soc[18])
	near(table["report.load.mean"], 1, floats.Sum(paths["u"].Values[21:42])/21)
	if table["u.mean"][steps] != "" || len(table["t"]) != steps+1 {
		t.Errorf("the times are %q, and the mean control %q", table["t"], table["u.mean"])
	}

	table, paths = columns(trained(t, "die", torchmfc.TrainOptions{Settings: torchmfc.Settings{Iterations: 3, Policy: "synchronous"}}), graph.Size{})
	stopped := paths["mass_stopped"].Values[6*steps:]
	near(table["mass_stopped"], steps, floats.Sum(stopped))
	near(table["mass_stopped.x.mean"], steps, floats.Dot(stopped, paths["space.x"].Values)/floats.Sum(stopped))
	near(table["stop.mean"], 0, paths["stop"].Values[0])
}

func TestSafetensorsReadsTheWeights(t *testing.T) {
	r := trained(t, "die", torchmfc.TrainOptions{Settings: torchmfc.Settings{Iterations: 3}})
	got := read[arrays](t, "safetensors", exported(t, r, "safetensors", graph.Size{}))
	for name, want := range r.Weights {
		if !slices.Equal(got[name].Shape, want.Shape) || !slices.EqualFunc(got[name].Values, want.Values, func(a float64, b float32) bool { return a == float64(b) }) {
			t.Errorf("%s differs", name)
		}
	}
	if len(got) == 0 || len(got) != len(r.Weights) {
		t.Errorf("there are %d arrays for %d weights", len(got), len(r.Weights))
	}
}

func TestTensorBoardReadsARunThatCarriedOn(t *testing.T) {
	o := torchmfc.TrainOptions{Dir: t.TempDir(), TensorBoard: true}
	var r *policy.Stored
	for _, o.Iterations = range []int{4, 9} {
		r = trained(t, "die", o)
	}
	var want []float64
	for _, m := range must(r.Metrics()) {
		want = append(want, float64(m.Iteration), m.Loss)
	}
	if got := read[arrays](t, "tensorboard", r.Path("tensorboard"))["loss"].Values; len(want) != 18 || distance(got, want) > 1e-6 {
		t.Errorf("the steps and losses are %v, want %v", got, want)
	}
}

func TestAnExportLosesNothing(t *testing.T) {
	r, dir := trained(t, "die", torchmfc.TrainOptions{Settings: torchmfc.Settings{Iterations: 3}}), t.TempDir()
	check(t, os.Symlink(r.Path(), filepath.Join(dir, "link")))
	for _, path := range []string{dir, r.Path("run.json"), filepath.Join(dir, "link", "policy.safetensors"), r.Path("problem", "problem.toml")} {
		if err := export.ToFile(t.Context(), r, path, "onnx", true, export.Simulation{}, export.Model{}); !errors.Is(err, fault.Input) {
			t.Errorf("exporting to %s gave %v", path, err)
		}
	}
	old := filepath.Join(dir, "old.npz")
	check(t, os.WriteFile(old, []byte("old"), 0o600))
	err := export.ToFile(t.Context(), r, old, "npz", true, export.Simulation{Size: graph.Size{Particles: 3}}, export.Model{})
	if err == nil || string(must(os.ReadFile(old))) != "old" || len(must(os.ReadDir(dir))) != 2 {
		t.Errorf("a failed export gave %v, and left %v", err, must(os.ReadDir(dir)))
	}
}
