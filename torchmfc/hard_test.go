package torchmfc

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
)

// seeds returns 0 to 4, or those that TORCHMFC_HARD_SEEDS lists.
func seeds(t *testing.T) (list []int64) {
	for word := range strings.FieldsSeq(cmp.Or(os.Getenv("TORCHMFC_HARD_SEEDS"), "0 1 2 3 4")) {
		seed, err := strconv.ParseInt(word, 10, 64)
		must(t, err)
		list = append(list, seed)
	}
	return list
}

// precisely returns a run's cost with a standard error of the given share of it, or with the smallest
// that 16 times the default work gives. Unless populations must be whole, that work goes into many small populations.
func precisely(t *testing.T, r *Run, share float64, whole bool) Evaluation {
	v := r.Result().Evaluation
	ratio := v.Stderr / (share * v.Cost)
	if more := min(ratio*ratio, 16); more > 1 {
		o := EvalOptions{Populations: int(more * float64(v.Populations)), Seed: 100}
		if !whole {
			o.Particles, o.Populations = 10, o.Populations*v.Particles/40
		}
		again, err := r.Evaluate(t.Context(), o)
		must(t, err)
		return *again
	}
	return v
}

var head = regexp.MustCompile(`(?m)^# (Optimum|At most|Bound): ([-\d.e]*\d)`)

// Each problem is trained with a tenth of the budget and then carried on, which equals training it with all of it.
func TestAcceptHardProblems(t *testing.T) {
	testbed.Accept(t)
	files, err := filepath.Glob("testdata/hard/*.toml")
	must(t, err)
	for _, seed := range seeds(t) {
		for _, file := range files {
			name := strings.TrimSuffix(filepath.Base(file), ".toml")
			t.Run(fmt.Sprintf("%s/%d", name, seed), func(t *testing.T) {
				text, err := os.ReadFile(file)
				must(t, err)
				stated := head.FindStringSubmatch(string(text))
				want, err := strconv.ParseFloat(stated[2], 64)
				must(t, err)
				p, err := LoadProblem(file)
				must(t, err)
				dir, allowed := t.TempDir(), map[string]float64{"wells": 0.03}[name]
				for _, budget := range []float64{0.1, 1} {
					start := time.Now()
					r, err := Train(t.Context(), p, TrainOptions{Settings: Settings{Seed: &seed, Budget: budget}, Dir: dir, NoReport: true})
					must(t, err)
					took, v, stopped := time.Since(start), r.Result().Evaluation, r.Result().Stopped
					if budget == 1 || stopped == "converged" {
						v = precisely(t, r, 0.004, !strings.Contains(string(text), "common_noise") || strings.Contains(string(text), "mean("))
					}
					off, noise := (v.Cost-want)/math.Abs(want), 2*v.Stderr/math.Abs(want)
					t.Logf("budget %g: %s, %+.2f%% ± %.2f%%, %d iterations, %.1f s", budget, stopped, 100*off, 50*noise, r.Result().Iterations, took.Seconds())
					switch {
					case stopped == "converged" && off > 0.03:
						t.Error("it claims to have converged")
					case budget < 1:
					case stated[1] == "Bound" && off > noise, off > cmp.Or(allowed, 0.01), stated[1] == "Optimum" && off < -0.01-noise:
						t.Errorf("the cost is %g ± %.1g, and the file says %q", v.Cost, v.Stderr, stated[0])
					}
				}
			})
		}
	}
}

func TestAcceptSeedsAgree(t *testing.T) {
	testbed.Accept(t)
	for _, name := range []string{"evacuation", "kuramoto"} {
		t.Run(name, func(t *testing.T) {
			p, err := LoadProblem(name)
			must(t, err)
			low, high := math.Inf(1), math.Inf(-1)
			for _, seed := range seeds(t) {
				r, err := Train(t.Context(), p, TrainOptions{Settings: Settings{Seed: &seed}, Dir: t.TempDir(), NoReport: true})
				must(t, err)
				v, err := r.Evaluate(t.Context(), EvalOptions{Seed: 100})
				must(t, err)
				t.Logf("seed %d: %s at %.5g ± %.1g, %d iterations", seed, r.Result().Stopped, v.Cost, v.Stderr, r.Result().Iterations)
				low, high = min(low, v.Cost), max(high, v.Cost)
			}
			if high > 1.01*low {
				t.Errorf("the seeds end from %g to %g", low, high)
			}
		})
	}
}
