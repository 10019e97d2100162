package export_test

import (
	"errors"
	"maps"
	"math"
	"path/filepath"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/torchmfc/torchmfc/torchmfc"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/trace"
)

// households save out of an income that depends on their mean wealth, which also bounds what they may consume.
const households = `kind = "control"
time = { horizon = 4, steps = 4 }
noise.Z = "markov([[-0.2, 0.2], [0.2, -0.2]], bernoulli(0.5))"
let.cash = "(0.85 + 0.36*mean(a)^-0.64)*a + 0.64*mean(a)^0.36*(0.3 + 1.4*Z)"
state.a = { init = "uniform(0, 4)", next = "cash - c" }
control.c = { min = 0.05, max = "cash" }
cost = { running = "0.92^t/c", terminal = "0.92^T/cash" }
`

// neighbours observe pair terms, of which one reads another and one is infinite for an agent with itself.
const neighbours = `kind = "control"
time = { horizon = 1, steps = 4 }
noise.W = "brownian(2)"
common_noise.B = "brownian()"
let.near = "pair_mean(exp(-sumsq(x - other.x)))"
state.x = { dim = 2, init = "normal([0, 0], 1)", d = "u*dt + 0.3*dW" }
state.y = { common = true, init = 0, d = "dB" }
control.u.dim = 2
cost.running = "sumsq(u) + sumsq(x - y)"
policy.observe = ["t", "x", "y", "others_mean(log(norm(x - other.x)))", "pair_mean(abs(other.near - near*y))"]
`

func trainedOn(t *testing.T, text string, s torchmfc.Settings) *policy.Stored {
	t.Helper()
	s.Width, s.Iterations = 8, 5
	o := torchmfc.TrainOptions{Settings: s, Dir: t.TempDir(), NoReport: true, Hardware: torchmfc.Hardware(oneThread)}
	must(torchmfc.Train(t.Context(), must(torchmfc.ParseProblem(text, nil)), o))
	return must(policy.Open(o.Dir))
}

func model(t *testing.T, r *torchmfc.Run, o torchmfc.ExportOptions) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "policy.onnx")
	check(t, r.Export(t.Context(), path, o))
	return path
}

// firstRows returns a population's first rows, as a model's inputs and as columns.
func firstRows(inputs arrays, columns torchmfc.Columns, particles, rows int) (arrays, torchmfc.Columns) {
	inputs, columns = maps.Clone(inputs), maps.Clone(columns)
	for name, a := range inputs {
		if len(a.Shape) > 0 && a.Shape[0] == particles {
			inputs[name] = array{append([]int{rows}, a.Shape[1:]...), a.Values[:len(a.Values)/particles*rows]}
		}
	}
	for name, values := range columns {
		columns[name] = values[:min(rows, len(values))]
	}
	return inputs, columns
}

// The expected controls are those that the simulation itself gave these agents.
func TestAgentsApartActAsInsideTheirPopulation(t *testing.T) {
	const step = 2
	var calls []call
	var wants [][]float64
	runs := []*policy.Stored{trainedOn(t, neighbours, torchmfc.Settings{Particles: 24})}
	for _, embedding := range []string{"none", "moments", "symmetric", "empirical", "histogram"} {
		runs = append(runs, trainedOn(t, households, torchmfc.Settings{Particles: 24, Embedding: embedding}))
	}
	for _, stored := range runs {
		r := must(torchmfc.OpenRun(stored.Path()))
		paths := must(trace.Record(t.Context(), stored, oneThread, trace.Request{Size: graph.Size{Populations: 1, Particles: 24}, Seed: 3}))
		everyone, members := observed(stored, paths, step)
		given := torchmfc.Population{Members: members}
		live, fixed := model(t, r, torchmfc.ExportOptions{PopulationInput: true}), model(t, r, torchmfc.ExportOptions{Population: given})
		typical := model(t, r, torchmfc.ExportOptions{Population: torchmfc.Population{Typical: true}})
		for _, rows := range []int{1, 5} {
			inputs, agents := firstRows(everyone, members, 24, rows)
			output, want := trace.Vectors(paths.Controls)[0], torchmfc.Columns{}
			for _, p := range output.Paths {
				want[p.Name] = p.At(step, 0)[:rows]
			}
			inside := interleaved(want, output.Vector)
			if got := interleaved(must(r.ActIn(t.Context(), paths.Times[step], agents, given)), output.Vector); !(distance(got, inside) < 1e-5) {
				t.Errorf("%s: %d agents get %v, and %v inside the population", stored.Manifest.Settings.Embedding, rows, got, inside)
			}
			both := maps.Clone(inputs)
			for _, name := range r.PopulationInputs() {
				name, _, _ = strings.Cut(name, "[")
				both["population."+name] = everyone[name]
			}
			calls = append(calls, call{live, both}, call{fixed, inputs}, call{typical, inputs})
			wants = append(wants, inside, inside, interleaved(must(r.ActIn(t.Context(), paths.Times[step], agents, torchmfc.Population{Typical: true})), output.Vector))
		}
	}
	for i, outputs := range runONNX(t, calls) {
		for _, got := range outputs {
			if !(distance(got.Values, wants[i]) < 1e-5) {
				t.Errorf("call %d: ONNX Runtime gives %v, want %v", i, got.Values, wants[i])
			}
		}
	}
}

func TestALoneAgentIsRefusedUnlessItsPopulationIsTypical(t *testing.T) {
	const step, particles = 3, 50_000
	stored := trainedOn(t, households, torchmfc.Settings{Particles: 200})
	r := must(torchmfc.OpenRun(stored.Path()))
	paths := must(trace.Record(t.Context(), stored, oneThread, trace.Request{Size: graph.Size{Populations: 1, Particles: particles}, Seed: 3}))
	everyone, members := observed(stored, paths, step)
	_, agents := firstRows(everyone, members, particles, 20)
	got := must(r.ActIn(t.Context(), step, agents, torchmfc.Population{Typical: true}))["c"]
	if floats.Div(got, paths.Controls[0].At(step, 0)[:20]); floats.Max(got) > 1.01 || floats.Min(got) < 0.99 {
		t.Errorf("the controls are these multiples of those in a large population: %v", got)
	}

	lone, rich := torchmfc.Columns{"a": {2}, "Z": {1}}, torchmfc.Columns{"a": {7, 9, 11, 13}, "Z": {0, 1, 0, 1}}
	for text, c := range map[string]struct {
		agents torchmfc.Columns
		torchmfc.Population
	}{
		"--population typical":                      {lone, torchmfc.Population{}},
		"whole population, but the mean of a is 10": {rich, torchmfc.Population{}},
		"in the population, the mean of a is 10":    {lone, torchmfc.Population{Members: rich}},
		"row 2: a is 2000":                          {torchmfc.Columns{"a": {2, 2000}, "Z": {1}}, torchmfc.Population{Typical: true}},
	} {
		if _, err := r.ActIn(t.Context(), step, c.agents, c.Population); !errors.Is(err, torchmfc.ErrInput) || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want an error with %q", err, text)
		}
		c.Extrapolate = true
		must(r.ActIn(t.Context(), step, c.agents, c.Population))
	}

	one, _ := firstRows(everyone, members, particles, 1)
	many, _ := firstRows(everyone, members, particles, 100)
	guarded, free := model(t, r, torchmfc.ExportOptions{}), model(t, r, torchmfc.ExportOptions{Population: torchmfc.Population{Extrapolate: true}})
	for i, outputs := range runONNX(t, []call{{guarded, one}, {guarded, many}, {free, one}}) {
		if c := outputs["c"].Values[0]; (c == notANumber) != (i == 0) {
			t.Errorf("call %d gives %g", i, c)
		}
	}
}

func TestACellActsInTheTypicalMeanField(t *testing.T) {
	const step = 2
	stored := trained(t, "die", torchmfc.TrainOptions{Settings: torchmfc.Settings{Iterations: 3}})
	r, typical := must(torchmfc.OpenRun(stored.Path())), torchmfc.Population{Typical: true}
	paths := must(trace.Record(t.Context(), stored, oneThread, trace.Request{Size: graph.Size{Populations: 1, Particles: 6}}))
	want := paths.Controls[0].At(step, 0)
	_, members := observed(stored, paths, step)
	for _, population := range []torchmfc.Population{typical, {Members: members}} {
		if got := must(r.ActIn(t.Context(), step, torchmfc.Columns{"x": {4}}, population))["stop"]; math.Abs(got[0]-want[3]) > 1e-6 {
			t.Errorf("the probability is %v, want %g", got, want[3])
		}
	}
	got := runONNX(t, []call{{model(t, r, torchmfc.ExportOptions{Population: typical}), arrays{"n": {Values: []float64{step}}}}})[0]["stop"].Values
	if !(distance(got, want) < 1e-6) {
		t.Errorf("ONNX Runtime gives %v, want %v", got, want)
	}
}

// Float32 has steps of 8 at this origin, and the agents differ by about 1.
func TestAgentsApartKeepTheDigitsOfFloat64(t *testing.T) {
	const step = 2
	stored := trainedOn(t, `kind = "control"
time = { horizon = 1, steps = 4 }
state.x = { init = "normal(1e8, 1)", d = "u*dt" }
control.u = {}
cost = { running = "u^2/2", terminal = "(x - 1e8 - 1)^2" }`, torchmfc.Settings{Particles: 200})
	r := must(torchmfc.OpenRun(stored.Path()))
	paths := must(trace.Record(t.Context(), stored, oneThread, trace.Request{Size: graph.Size{Populations: 1, Particles: 50_000}}))
	agents, want := torchmfc.Columns{"x": paths.States[0].At(step, 0)[:5]}, paths.Controls[0].At(step, 0)[:5]
	got := must(r.ActIn(t.Context(), 0.5, agents, torchmfc.Population{Typical: true}))["u"]
	if spread := floats.Max(want) - floats.Min(want); !(spread > 0 && distance(got, want) < 0.05*spread) {
		t.Errorf("the agents get %v, and %v inside a population", got, want)
	}
}
