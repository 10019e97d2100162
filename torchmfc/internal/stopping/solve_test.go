package stopping_test

import (
	"math"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/stopping"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// evaluated measures a run's policy after NAME=VALUE changes to its problem.
func evaluated(t *testing.T, r *policy.Stored, size graph.Size, sets ...string) (v *result.Evaluation) {
	t.Helper()
	r, err := r.With(sets)
	if err != nil {
		t.Fatal(err)
	}
	use(t, r, func(e *engine.Engine, _ plain.Weights) error {
		v, err = r.Evaluate(t.Context(), e, size, 1)
		return err
	})
	return v
}

func TestDefaultsReachTheOptimum(t *testing.T) {
	direct := settings.Settings{Algorithm: stopping.Direct, Policy: stopping.Asynchronous}
	dynamic := settings.Settings{Algorithm: stopping.Dynamic, Policy: stopping.Asynchronous}
	reaches(t, "congestion", direct, 1, optima["congestion"][0], congestion.costOf)
	reaches(t, "testdata/put.toml", direct, 1, putOptimum(), reported)
	reaches(t, "testdata/parking.toml", dynamic, 1, parkingOptimum(), reported)
	dynamic.Policy = stopping.Synchronous
	reaches(t, "target-wide", dynamic, 1, optima["target-wide"][1], targetWide.costOf)
}

func TestOnePolicyServesOtherStartsAndRealAgents(t *testing.T) {
	for _, algorithm := range algorithms {
		r := trained(t, testbed.Load(t, "die"), settings.Settings{Algorithm: algorithm}, onCPU)
		// A reroll at time 0 is worth 101/54.
		for start, want := range map[string]float64{
			"[0.25, 0.25, 0, 0, 0.5, 0]": 119.0 / 72,
			"[0, 0, 0, 0, 0, 1]":         101.0 / 54,
			"[0, 1, 0, 0, 0, 0]":         101.0 / 54,
			"[0.9, 0, 0.1, 0, 0, 0]":     0.9 + 0.1*101/54,
		} {
			v := evaluated(t, r, graph.Size{}, "start="+start)
			if math.Abs(v.Cost.Mean-want) > 1e-3 || math.Abs(*v.Optimal-want) > 1e-12 {
				t.Errorf("%s from %s: cost %v and optimum %v, want %v", algorithm, start, v.Cost.Mean, *v.Optimal, want)
			}
		}
		if v := evaluated(t, r, graph.Size{Particles: 50}); v.Cost.Stderr == 0 || math.Abs(v.Cost.Mean-119.0/72) > 4*v.Cost.Stderr {
			t.Errorf("%s: 50 agents pay %v, want 119/72", algorithm, v.Cost)
		}
	}
}

func TestFeedbackBeatsEveryTableUnderCommonNoise(t *testing.T) {
	r := trained(t, testbed.Load(t, "testdata/ferry.toml"), settings.Settings{}, onCPU)
	cost, optimum, blind := ferry.costOf(t, r), ferry.best(t, false, true), ferry.best(t, false, false)
	if t.Logf("cost %.6f, optimum %.6f, best table %.6f", cost, optimum, blind); math.Abs(cost-optimum) > 1e-3 || blind < optimum+0.02 {
		t.Error("the policy should be at the optimum, and the table well above it")
	}
	if v := r.Result.Evaluation.Cost; math.Abs(v.Mean-cost) > 4*v.Stderr {
		t.Errorf("the evaluation gives %v, and the sum over all draws %v", v, cost)
	}
}

func TestThePolicyObservesADrawAtTheStart(t *testing.T) {
	src := string(testbed.Load(t, "die").Source.Text) + "[common_noise]\nflip = \"bernoulli(0.5)\"\n"
	r := trained(t, testbed.Load(t, src, "time.steps=1", "cost.stop=where(flip, 7 - x, x)"), settings.Settings{Iterations: 400}, onCPU)
	// Seeing the draw is worth 2.5 or 2.75, and the best blind rule 3.5.
	if v := r.Result.Evaluation; math.Abs(*v.Optimal-2.625) > 1e-12 || math.Abs(v.Gap.Mean) > 4*v.Gap.Stderr {
		t.Errorf("cost %v, optimum %v, want 2.625", v.Cost, *v.Optimal)
	}
}

func TestThePapersSettingsLearn(t *testing.T) {
	for _, algorithm := range algorithms {
		for i, class := range classes {
			s := settings.Settings{Preset: settings.Paper, Algorithm: algorithm, Policy: class, Width: 64, Depth: 1, Populations: 16, Iterations: 60, LearningRate: 2e-3}
			// With a reward for going on, a reroll is worth 3 at time 1 and 2 at time 0.
			v := trained(t, testbed.Load(t, "die", "time.steps=2", "cost.running=-0.5"), s, onCPU).Result.Evaluation
			if want := []float64{1.75, 2.5}[i]; math.Abs(*v.Optimal-want) > 1e-12 || v.Gap.Mean > 0.05 {
				t.Errorf("%s, %s: cost %v, optimum %v, want %v", algorithm, class, v.Cost.Mean, *v.Optimal, want)
			}
		}
	}
}

func TestSchedulesSpendTheirIterations(t *testing.T) {
	p := testbed.Load(t, "die")
	for algorithm, networks := range map[string]int{stopping.Direct: 1, stopping.Dynamic: p.Steps} {
		for _, iterations := range []int{1, 4, 5, 19, 20, 21, 333} {
			m, err := stopping.New(p, settings.Settings{
				Preset: settings.Tuned, Algorithm: algorithm, Policy: stopping.Asynchronous, Iterations: iterations,
				Width: 8, Depth: 1, Activation: "silu", Scales: &settings.Scales{Cost: 1},
			})
			if err != nil {
				t.Fatal(err)
			}
			total := 0
			_, _ = m.Schedule().Run(false, func(stage method.Stage) (method.Outcome, error) {
				if total += stage.Iterations; stage.Iterations < 1 {
					t.Errorf("%s, %d iterations: stage %q is empty", algorithm, iterations, stage.Name)
				}
				return method.Outcome{Scores: []method.Score{{}}}, nil
			})
			if total != networks*iterations {
				t.Errorf("%s: %d iterations became %d", algorithm, iterations, total)
			}
		}
	}
}

func TestGPUSolvesTheSmallExamples(t *testing.T) {
	if err := torch.Run(func(s *torch.Session) error { return s.CheckGPU(torch.CUDA(0)) }); err != nil {
		t.Skip(err)
	}
	for _, algorithm := range algorithms {
		gpu := engine.Options{Device: "cuda"}
		for _, name := range []string{"congestion", "uniform2d"} {
			if got := reported(t, trained(t, testbed.Load(t, name), settings.Settings{Algorithm: algorithm}, gpu)); math.Abs(got-optima[name][0]) > 1e-3 {
				t.Errorf("%s, %s: cost %v, want %v", name, algorithm, got, optima[name][0])
			}
		}
		r := trained(t, testbed.Load(t, "testdata/ferry.toml"), settings.Settings{Algorithm: algorithm}, gpu)
		if got, want := ferry.costOf(t, r), ferry.best(t, false, true); math.Abs(got-want) > 1e-3 {
			t.Errorf("ferry, %s: cost %v, want %v", algorithm, got, want)
		}
	}
}
