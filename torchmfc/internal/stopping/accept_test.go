package stopping_test

import (
	"fmt"
	"math"
	"syscall"
	"testing"
	"time"

	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/stopping"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
)

// reaches trains with default settings on each seed, and compares a measure of the cost with the optimum.
func reaches(t *testing.T, source string, s settings.Settings, seeds int, optimum float64, cost func(*testing.T, *policy.Stored) float64) {
	t.Helper()
	p := testbed.Load(t, source)
	t.Run(fmt.Sprintf("%s/%s/%s", p.Name, s.Algorithm, s.Policy), func(t *testing.T) {
		worst, longest := 0.0, time.Duration(0)
		for seed := range int64(seeds) {
			s.Seed = &seed
			start := time.Now()
			gap := cost(t, trained(t, p, s, onCPU)) - optimum
			if worst, longest = max(worst, math.Abs(gap)), max(longest, time.Since(start)); !(-1e-5 < gap && gap < 1e-3) {
				t.Errorf("seed %d ends %.2g above the optimum, %v", seed, gap, optimum)
			}
		}
		t.Logf("optimum %.7f, largest gap %.1e, longest run %.1f s", optimum, worst, longest.Seconds())
	})
}

func reported(_ *testing.T, r *policy.Stored) float64 { return r.Result.Evaluation.Cost.Mean }

func TestAcceptSmallExamples(t *testing.T) {
	testbed.Accept(t)
	for name, values := range optima {
		for _, algorithm := range algorithms {
			for i, class := range classes {
				reaches(t, name, settings.Settings{Algorithm: algorithm, Policy: class}, 5, values[i], reported)
			}
		}
	}
}

func TestAcceptFurtherProblems(t *testing.T) {
	testbed.Accept(t)
	for _, algorithm := range algorithms {
		s := settings.Settings{Algorithm: algorithm, Policy: stopping.Asynchronous}
		reaches(t, "testdata/put.toml", s, 3, putOptimum(), reported)
		reaches(t, "testdata/parking.toml", s, 3, parkingOptimum(), reported)
		reaches(t, "testdata/ferry.toml", s, 3, ferry.best(t, false, true), ferry.costOf)
	}
}

func TestAcceptDrones(t *testing.T) {
	testbed.Accept(t)
	// The bounds are the optima, certified by duality, of the problems with the obstacle averaged out.
	for letter, bound := range map[string]float64{"drones": 3.14e-5, "drones-f": 1.872e-3, "drones-o": 1.9e-7, "drones-s": 1.8e-5} {
		for algorithm, allowed := range map[string]float64{stopping.Direct: 1.5e-4, stopping.Dynamic: 1e-3} {
			t.Run(letter+"/"+algorithm, func(t *testing.T) {
				start := time.Now()
				r := trained(t, testbed.Load(t, letter), settings.Settings{Algorithm: algorithm}, onCPU)
				v := r.Result.Evaluation
				t.Logf("cost %.3e ± %.1e, overlap %.3f, %.1f s", v.Cost.Mean, v.Cost.Stderr, v.Extra[0].Mean, time.Since(start).Seconds())
				if v.Populations < 1000 || v.Cost.Mean > bound+allowed || v.Cost.Mean < bound-3*v.Cost.Stderr {
					t.Errorf("the cost is %v over %d sequences, and the bound %v", v.Cost, v.Populations, bound)
				}
				use(t, r, func(e *engine.Engine, w plain.Weights) error {
					overlap := stopping.FlatOverlap(t, e.Engine, r.Method, w)
					if t.Logf("overlap from flat Dirichlet starts %.3f", overlap); letter == "drones" && overlap < 0.9 {
						t.Error("that is below 0.9")
					}
					return nil
				})
			})
		}
	}
}

// Memory does not grow with the iterations, so a few show it. The peak is the whole process's.
func TestAcceptLargeGrid(t *testing.T) {
	testbed.Accept(t)
	for algorithm, iterations := range map[string]int{stopping.Direct: 60, stopping.Dynamic: 4} {
		t.Run(algorithm, func(t *testing.T) {
			r := trained(t, testbed.Load(t, "testdata/grid.toml"), settings.Settings{Algorithm: algorithm, Iterations: iterations}, onCPU)
			var usage syscall.Rusage
			if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
				t.Fatal(err)
			}
			v, peak := r.Result.Evaluation, float64(usage.Maxrss)*1024
			t.Logf("cost %.3e against %.3e, peak %.2f GB, %d iterations in %.1f s", v.Cost.Mean, v.Baseline.Mean, peak/1e9, r.Result.Iterations, r.Result.Seconds)
			if peak > 4e9 || algorithm == stopping.Direct && v.Gain.Mean <= 3*v.Gain.Stderr {
				t.Errorf("the peak is %v bytes, and the gain %v", peak, v.Gain)
			}
		})
	}
}
