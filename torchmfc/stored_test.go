package torchmfc

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"math"
	"os"
	"path/filepath"
	"testing"

	"gonum.org/v1/gonum/floats"
)

var update = flag.Bool("update", false, "train the runs that testdata/runs lacks")

// storedRun is a run of format 1 that was stopped at an iteration, or had finished there. Beside its
// folder lies what its policy did with the observation when it was stored.
type storedRun struct {
	name, problem string
	settings      Settings
	stopAt        int
	observed      Columns
}

var (
	faces      = Columns{"x": {1, 2, 3, 4, 5, 6}, "mass_active": {3, 1, 2, 1, 1, 2}, MassStopped: {1, 0, 0, 2, 0, 0}}
	storedRuns = []storedRun{
		{"control", herd, Settings{Iterations: 200}, 100, Columns{"x": {-0.5, 0.2, 1, 1.4}}},
		{"direct", "die", Settings{Iterations: 500, Width: 8, Depth: 2}, 500, faces},
		{"dynamic", "congestion", Settings{Iterations: 20, Width: 4, Depth: 1, Algorithm: "dynamic", Policy: "synchronous"}, 50, faces},
		// Those are of format 1. This one is of format 2, and was stopped while two starts were training.
		{"search", "testdata/hard/sale.toml", Settings{Iterations: 400, Width: 4, Depth: 1}, 70, Columns{"x": {0.7, 1, 1.2, 1.6}, "held": {0.9, 0.7, 0.5, 0.2}}},
	}
)

func (s storedRun) dir() string { return filepath.Join("testdata", "runs", s.name) }

// act returns the policy's outputs at time 1, which is the last step in the control problem.
func (s storedRun) act(t *testing.T) []float64 {
	r := open(t, s.dir())
	actions, err := r.Act(t.Context(), 1, s.observed)
	must(t, err)
	return actions[r.Outputs()[0]]
}

func (s storedRun) store(t *testing.T) {
	must(t, os.MkdirAll(s.dir(), 0o777))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := Train(ctx, mustLoad(t, s.problem), TrainOptions{Settings: s.settings, Hardware: oneThread, Dir: s.dir(), NoReport: true, Progress: func(p Progress) {
		if p.Iteration == s.stopAt && p.Iteration != p.Planned {
			cancel()
		}
	}})
	if err != nil && !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	text, err := json.Marshal(s.act(t))
	must(t, errors.Join(err, os.WriteFile(s.dir()+".json", text, 0o666)))
}

// If this fails, a change has given old weights a new meaning, and users' runs would be misread.
// Put the change behind a setting whose absence from run.json means the old structure.
func TestStoredRuns(t *testing.T) {
	for _, s := range storedRuns {
		t.Run(s.name, func(t *testing.T) {
			if _, err := os.Stat(s.dir()); *update && err != nil {
				s.store(t)
			}
			var want []float64
			text, err := os.ReadFile(s.dir() + ".json")
			must(t, errors.Join(err, json.Unmarshal(text, &want)))
			if got := s.act(t); !floats.EqualApprox(got, want, 1e-4) {
				t.Errorf("the policy gives %v, and gave %v", got, want)
			}

			// Asking for what was resolved then does not depend on today's defaults.
			stored, dir, first := open(t, s.dir()), t.TempDir(), math.MaxInt
			must(t, os.CopyFS(dir, os.DirFS(s.dir())))
			settings := stored.Settings()
			if result := stored.Result(); result != nil {
				v, err := stored.Evaluate(t.Context(), EvalOptions{Hardware: oneThread})
				if must(t, err); math.Abs(v.Cost-result.Cost) > 1e-5 {
					t.Errorf("the cost is %g, and was %g", v.Cost, result.Cost)
				}
				settings.Iterations += 10
			}
			r, err := Train(t.Context(), stored.Problem(), TrainOptions{
				Settings: settings, Hardware: oneThread, Dir: dir, NoReport: true,
				Progress: func(p Progress) { first = min(first, p.Iteration) },
			})
			must(t, err)
			if first != s.stopAt+1 || *r.Result().Gain <= 0 {
				t.Errorf("it went on from iteration %d to %+v", first, r.Result())
			}
		})
	}
}
