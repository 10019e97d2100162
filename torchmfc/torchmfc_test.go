package torchmfc

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
)

const herd = "testdata/herd.toml"

var oneThread = Hardware{Device: "cpu", Threads: 1}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantInputError(t *testing.T, err error, text string) {
	t.Helper()
	if !errors.Is(err, ErrInput) || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want bad input with %q", err, text)
	}
}

func mustLoad(t *testing.T, nameOrPath string) *Problem {
	t.Helper()
	p, err := LoadProblem(nameOrPath)
	must(t, err)
	return p
}

func open(t *testing.T, dir string) *Run {
	t.Helper()
	r, err := OpenRun(dir)
	must(t, err)
	return r
}

// herdWith returns the herd problem with lines added to its [train] section.
func herdWith(t *testing.T, lines string) (*Problem, error) {
	t.Helper()
	text, err := os.ReadFile(herd)
	must(t, err)
	return ParseProblem(string(text)+lines, nil)
}

func TestEverySettingIsInTheSchemaAndSurvivesStorage(t *testing.T) {
	var s Settings
	for i, field := range settings.Schema {
		for _, sample := range []any{"a", 1 + i, 0.5 + float64(i), []float64{1, 2}, new(int64(-7)), new(true)} {
			if value := field.Of(&s); reflect.TypeOf(sample) == value.Type() {
				value.Set(reflect.ValueOf(sample))
			}
		}
	}
	for field, value := range reflect.ValueOf(s).Fields() {
		if value.IsZero() && field.Name != "Scales" {
			t.Errorf("%s is not in the schema, or is of a type that has no flag", field.Name)
		}
	}
	if got := publicSettings(s); !reflect.DeepEqual(got, s) {
		t.Errorf("got %+v, want %+v", got, s)
	}
}

func TestACallerGoesBeforeThePresetsTableAndThatBeforeTheFile(t *testing.T) {
	p, err := herdWith(t, "preset = 'paper'\nseed = 5\nmax-time = '1h'\n[train.paper]\nwidth = 6\ndepth = 3\n")
	must(t, err)
	for _, c := range []struct {
		given Settings
		want  string
	}{
		{Settings{}, "paper 6 3 5"},
		{Settings{Depth: 1, Seed: new(int64(0))}, "paper 6 1 0"},
		{Settings{Preset: "tuned"}, "tuned 8 2 5"},
	} {
		plan, err := p.Check(t.Context(), c.given, oneThread)
		must(t, err)
		if s := plan.Settings; fmt.Sprint(s.Preset, " ", s.Width, s.Depth, *s.Seed) != c.want {
			t.Errorf("%+v became %+v, want %s", c.given, s, c.want)
		}
	}
}

func TestAWrongDefaultNamesItsLine(t *testing.T) {
	for line, text := range map[string]string{
		"iteratons = 5":        `"iterations"`,
		"iterations = 2.5":     "whole number",
		"iterations = -1":      "positive",
		"activation = 'gelu'":  "silu",
		"max-time = 60":        "90s",
		"learning-rate = true": "a number",
		"box = 3":              "list",
		"device = 'tpu'":       "cuda",
	} {
		p, err := herdWith(t, line)
		if err == nil {
			_, err = p.Check(t.Context(), Settings{}, Hardware{})
		}
		wantInputError(t, err, "problem.toml:33")
		wantInputError(t, err, text)
	}
}

func TestANumberThatIsNotFiniteIsRefused(t *testing.T) {
	for _, s := range []Settings{{LearningRate: math.NaN()}, {Truncate: math.Inf(1)}, {Box: []float64{0, math.NaN()}}} {
		_, err := mustLoad(t, herd).Check(t.Context(), s, oneThread)
		wantInputError(t, err, "must be")
	}
}

func TestARunKeepsItsDataWhenMoved(t *testing.T) {
	text, err := os.ReadFile(herd)
	must(t, err)
	p, err := ParseProblem(string(text)+"[data.start]\nrows = 'in/start.csv'\n", fstest.MapFS{"in/start.csv": {Data: []byte("x\n1\n3\n")}}, "state.x.init=start.x")
	must(t, err)
	dir := t.TempDir()
	r, err := Train(t.Context(), p, TrainOptions{Settings: Settings{Iterations: 5}, Hardware: oneThread, Dir: filepath.Join(dir, "a"), NoReport: true})
	must(t, err)
	must(t, os.Rename(r.Dir(), filepath.Join(dir, "b")))
	v, err := open(t, filepath.Join(dir, "b")).Evaluate(t.Context(), EvalOptions{Hardware: oneThread})
	must(t, err)
	if !reflect.DeepEqual(*v, r.Result().Evaluation) {
		t.Errorf("got %+v, want %+v", v, r.Result().Evaluation)
	}
}

// With no noise, stepping the policy by hand must cost what an evaluation says.
func TestActIsThePolicyThatIsEvaluated(t *testing.T) {
	r, err := open(t, "testdata/runs/control").With("state.x.init=2", "state.x.d=u*dt")
	must(t, err)
	x, cost := 2.0, 0.0
	for _, time := range []float64{0, 0.25, 0.6, 1} {
		actions, err := r.Act(t.Context(), time, Columns{"x": {x, x}})
		must(t, err)
		u := actions["u"][1]
		x, cost = x+u/4, cost+u*u/8
	}
	v, err := r.Evaluate(t.Context(), EvalOptions{Populations: 1, Hardware: oneThread})
	must(t, err)
	if cost += x * x / 2; math.Abs(v.Cost-cost) > 1e-5 {
		t.Errorf("the evaluation is %g, and acting costs %g", v.Cost, cost)
	}
}

func TestStoppingProbabilitiesAreThoseThatAreEvaluated(t *testing.T) {
	r := open(t, "testdata/runs/direct")
	// The rows are in reverse order, and hold counts.
	cells := Columns{"x": {6, 5, 4, 3, 2, 1}, "mass_active": {0, 50, 0, 0, 25, 25}, MassStopped: make([]float64, 6)}
	cost := 0.0
	for step := range 6 {
		actions, err := r.Act(t.Context(), float64(step), cells)
		must(t, err)
		rolling := 0.0
		for i, p := range actions["stop"] {
			leaving := p * cells["mass_active"][i]
			cells[MassStopped][i] += leaving
			rolling, cost = rolling+cells["mass_active"][i]-leaving, cost+leaving*cells["x"][i]/100
		}
		for i := range 6 {
			cells["mass_active"][i] = rolling / 6
		}
	}
	v, err := r.Evaluate(t.Context(), EvalOptions{Hardware: oneThread})
	must(t, err)
	if math.Abs(v.Cost-cost) > 1e-5 {
		t.Errorf("the evaluation is %g, and acting costs %g", v.Cost, cost)
	}
}

func TestActRefusesWhatItCannotAnswer(t *testing.T) {
	control, stopping := open(t, "testdata/runs/control"), open(t, "testdata/runs/direct")
	for text, c := range map[string]struct {
		run      *Run
		time     float64
		observed Columns
	}{
		"horizon":         {control, 1.5, Columns{"x": {1}}},
		"no rows":         {control, 0, nil},
		"no column x":     {control, 0, Columns{"y": {1}}},
		"row 2: x is NaN": {control, 0, Columns{"x": {1, math.NaN()}}},
		"step's number":   {stopping, 0.5, faces},
		"from 1 to 6":     {stopping, 0, Columns{"x": {7}, "mass_active": {1}}},
		"negative":        {stopping, 0, Columns{"x": {1, 2}, "mass_active": {2, -1}}},
		"add up to 0":     {stopping, 0, Columns{"x": {1}, "mass_active": {0}}},
		"has 2 rows":      {stopping, 0, Columns{"x": {1, 2, 3}, "mass_active": {1, 1}}},
	} {
		_, err := c.run.Act(t.Context(), c.time, c.observed)
		wantInputError(t, err, text)
	}
}

func TestGoroutinesShareProblemsAndRuns(t *testing.T) {
	for _, s := range storedRuns[:2] {
		stored := open(t, s.dir())
		work := func() (results []any) {
			keep := func(result any, err error) {
				if results = append(results, result); err != nil {
					t.Error(err)
				}
			}
			options := TrainOptions{Settings: Settings{Iterations: 4}, Hardware: oneThread, Dir: t.TempDir(), NoReport: true}
			options.Progress = func(p Progress) {
				keep(p.Loss, nil)
				keep(stored.Act(t.Context(), 0, s.observed))
				keep(stored.Evaluate(t.Context(), EvalOptions{Particles: 5, Populations: 3, Hardware: oneThread}))
			}
			if p := stored.Problem(); p.Kind() == Control {
				keep(p.Simulate(t.Context(), []string{"u=pull*(mean(x) - x)"}, EvalOptions{Populations: 3, Hardware: oneThread}))
			}
			_, err := Train(t.Context(), stored.Problem(), options)
			keep(nil, err)
			return results
		}
		var group sync.WaitGroup
		got := make([][]any, 4)
		for i := range got {
			group.Go(func() { got[i] = work() })
		}
		group.Wait()
		want := work()
		for i := range got {
			if !reflect.DeepEqual(got[i], want) {
				t.Errorf("%s: goroutine %d got %v, want %v", s.name, i, got[i], want)
			}
		}
	}
}

const outsideProgram = `package main

import (
	"context"
	"fmt"

	"github.com/torchmfc/torchmfc/torchmfc"
)

func main() {
	problem, _ := torchmfc.LoadProblem("die")
	run, err := torchmfc.Train(context.Background(), problem, torchmfc.TrainOptions{})
	if err != nil {
		panic(err)
	}
	fmt.Printf("%.2f", run.Result().Cost)
}
`

func TestAcceptUseOutsideTheCheckout(t *testing.T) {
	testbed.Accept(t)
	root, err := filepath.Abs("..")
	must(t, err)
	dir := t.TempDir()
	command := func(in string, args ...string) string {
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Dir, cmd.Env = in, append(os.Environ(), "GOBIN="+dir, "CGO_CFLAGS=", "CGO_CXXFLAGS=", "CGO_LDFLAGS=")
		var log strings.Builder
		cmd.Stderr = &log
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("%v: %v\n%s", args, err, &log)
		}
		return string(out)
	}
	const module = "github.com/torchmfc/torchmfc"
	must(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte(outsideProgram), 0o666))
	command(dir, "go", "mod", "init", "example.com/outside")
	command(dir, "go", "mod", "edit", "-require="+module+"@v0.0.0", "-replace="+module+"="+root)
	if cost := command(dir, "go", "run", "-mod=mod", "."); cost != "1.65" {
		t.Errorf("another module trained to %s, want 119/72", cost)
	}
	command(root, "go", "install", "./cmd/torchmfc")
	if out := command(dir, "./torchmfc", "train", "execution", "--iterations=5", "--particles=8"); !strings.Contains(out, "report.html") {
		t.Errorf("the installed command printed %s", out)
	}
}
