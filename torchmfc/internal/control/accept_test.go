package control_test

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/interp"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/torchmfc/torchmfc/torchmfc"
	"github.com/torchmfc/torchmfc/torchmfc/internal/control"
	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
)

// trained trains as a user would. spec is a problem followed by its changes.
func trained(t *testing.T, spec, embedding string) *policy.Stored {
	t.Helper()
	words, start := strings.Fields(spec), time.Now()
	p, err := torchmfc.LoadProblem(words[0], words[1:]...)
	if err != nil {
		t.Fatal(err)
	}
	run, err := torchmfc.Train(t.Context(), p, torchmfc.TrainOptions{Settings: torchmfc.Settings{Embedding: embedding}, Dir: t.TempDir(), NoReport: true})
	if err != nil {
		t.Fatal(err)
	}
	result := run.Result()
	t.Logf("%s %s: %d iterations, %.1f s, cost %.6g ± %.2g", spec, embedding, result.Iterations, time.Since(start).Seconds(), result.Cost, result.Stderr)
	r, err := policy.Open(run.Dir())
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// evaluated measures the run's policy or, if one is given, a typed feedback. Equal sizes meet the same noise.
func evaluated(t *testing.T, r *policy.Stored, populations int, feedback ...string) (v *result.Evaluation) {
	t.Helper()
	size := graph.Size{Populations: populations, Particles: r.Manifest.Settings.Particles}
	if err := engine.With(t.Context(), engine.Options{}, func(e *engine.Engine) (err error) {
		if feedback == nil {
			v, err = r.Evaluate(t.Context(), e, size, 1)
		} else {
			v, err = control.Simulate(t.Context(), e.Engine, r.Problem, feedback, size, 1)
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return v
}

func excess(a, b *result.Evaluation) result.Estimate {
	return result.Paired(a.Samples, b.Samples)
}

func within(t *testing.T, what string, got, low, high float64) {
	t.Helper()
	if t.Logf("%s: %.4g", what, got); !(low <= got && got <= high) {
		t.Errorf("%s is not from %v to %v", what, low, high)
	}
}

func TestDefaultsSolveACoarseProblem(t *testing.T) {
	v := evaluated(t, trained(t, "systemic-risk rho=0.7 time.steps=10", ""), 16)
	within(t, "gap over optimum", v.Gap.Mean / *v.Optimal, 0, 0.0025)
}

func TestDefaultsTameUnstableDynamics(t *testing.T) {
	v := evaluated(t, trained(t, "testdata/unstable.toml time.steps=20", ""), 16)
	within(t, "gap over optimum", v.Gap.Mean / *v.Optimal, 0, 0.05)
}

func TestAcceptOptima(t *testing.T) {
	testbed.Accept(t)
	for _, c := range []struct {
		spec           string
		optimum, limit float64
	}{
		{"systemic-risk", 0.919422, 1e-4},
		{"systemic-risk rho=0.7", 0.478479, 1e-4},
		{"price-impact", 1.184632, 1e-4},
		{"crowd-motion kernel=0", 0.812730, 1e-3},
	} {
		t.Run(c.spec, func(t *testing.T) {
			v := evaluated(t, trained(t, c.spec, ""), 0)
			within(t, "gap over optimum", v.Gap.Mean/c.optimum, 0, c.limit)
			sampled := result.Estimated(v.Samples)
			within(t, "sampled cost less optimum and gap, in standard errors", (sampled.Mean-c.optimum-v.Gap.Mean)/sampled.Stderr, -4, 4)
		})
	}
}

// The blind excess is that of the best feedback that is affine in a particle's own state.
func TestAcceptEmbeddings(t *testing.T) {
	testbed.Accept(t)
	for spec, blind := range map[string]float64{"systemic-risk rho=0.7": 0.135997, "price-impact": 0.195593} {
		for _, embedding := range control.Embeddings() {
			t.Run(spec+"/"+embedding, func(t *testing.T) {
				r := trained(t, spec, embedding)
				if embedding != control.None {
					within(t, "share closed", 1-evaluated(t, r, 0).Gap.Mean/blind, 0.9, 1)
					return
				}
				gap := evaluated(t, r, 1024).Gap
				within(t, "share closed", 1-gap.Mean/blind, -0.02-3*gap.Stderr/blind, 3*gap.Stderr/blind)
			})
		}
	}
}

func TestAcceptCrowd(t *testing.T) {
	testbed.Accept(t)
	gain := excess(evaluated(t, trained(t, "crowd-motion", control.None), 256), evaluated(t, trained(t, "crowd-motion", ""), 256))
	t.Logf("%+v", gain)
	within(t, "gain over none", gain.Mean, 0.45, math.Inf(1))
}

func TestAcceptUserModels(t *testing.T) {
	testbed.Accept(t)
	for _, name := range userModels {
		t.Run(name, func(t *testing.T) {
			r := trained(t, name, "")
			rule := regexp.MustCompile(`# A simple rule: .* --control '(.*)'`).FindSubmatch(r.Problem.Source.Text)[1]
			ours, simple := evaluated(t, r, 0), evaluated(t, r, 0, string(rule))
			gain := excess(simple, ours)
			within(t, "broken constraints", float64(len(result.Broken(ours.Constraints))), 0, 0)
			t.Logf("ours %.6g, the rule %.6g, zero control %.6g; paired gain over the rule %.3g ± %.2g", ours.Cost.Mean, simple.Cost.Mean, ours.Baseline.Mean, gain.Mean, gain.Stderr)
			within(t, "gain over zero control, in standard errors", ours.Gain.Mean/ours.Gain.Stderr, 3, math.Inf(1))
			within(t, "gain over the rule, in standard errors", gain.Mean/gain.Stderr, 3, math.Inf(1))
			if name == "mean-variance" {
				const optimum = -1.04656
				v := evaluated(t, r, 2048)
				within(t, "share of the exact gain", v.Gain.Mean/(v.Baseline.Mean-optimum), 0.95, 1.03)
			}
		})
	}
}

// doubleWell returns the optimum of testdata/double-well.toml by dynamic programming on a grid.
func doubleWell(t *testing.T) float64 {
	const steps, dt = 40, 1.0 / 40
	grid := floats.Span(make([]float64, 2001), -5, 5)
	smooth := func(values []float64, at, deviation float64) (sum float64) {
		for i, x := range grid {
			sum += values[i] * distuv.Normal{Mu: at, Sigma: deviation}.Prob(x) * (grid[1] - grid[0])
		}
		return sum
	}
	value, expected := make([]float64, len(grid)), make([]float64, len(grid))
	for i, x := range grid {
		value[i] = 2 * (x*x - 1) * (x*x - 1)
	}
	for range steps {
		for i, x := range grid {
			expected[i] = smooth(value, min(max(x, -4.5), 4.5), 0.5*math.Sqrt(dt))
		}
		var after interp.AkimaSpline
		if err := after.Fit(grid, expected); err != nil {
			t.Fatal(err)
		}
		for i, x := range grid {
			value[i] = math.Inf(1)
			for u := -1.5; u < 2.001; u += 0.01 {
				value[i] = min(value[i], u*u/2*dt+after.Predict(x+u*dt))
			}
		}
	}
	return smooth(value, 0, 0.5)
}

// noisyControl returns the optimum of testdata/noisy-control.toml in units of 1, and its feedback,
// by Riccati's recursions for a particle's distance from the mean and for the mean.
func noisyControl() (optimum float64, feedback string) {
	const steps, dt, share = 40, 1.0 / 40, 1.0 / 1000
	value, gains := [2]float64{0, 3}, [2][]string{}
	for range steps {
		price := dt/2 + 0.25*dt*(value[0]*(1-share)+value[1]*share)
		for i, v := range value {
			gain := v * dt / (price + v*dt*dt)
			value[i], gains[i] = dt+v-gain*v*dt, slices.Insert(gains[i], 0, fmt.Sprint(gain))
		}
	}
	return value[0]*(1-share) + value[1]*(5+share),
		fmt.Sprintf("u=-[%s, 0][n]*(x - mean(x)) - [%s, 0][n]*mean(x)", strings.Join(gains[0], ", "), strings.Join(gains[1], ", "))
}

func TestAcceptUnseenModels(t *testing.T) {
	testbed.Accept(t)
	for name, optimum := range map[string]float64{"double-well": doubleWell(t), "shape": 0} {
		t.Run(name, func(t *testing.T) {
			v := evaluated(t, trained(t, "testdata/"+name+".toml", ""), 512)
			t.Logf("cost %+v, optimum %.6g", v.Cost, optimum)
			within(t, "share of the gain", v.Gain.Mean/(v.Baseline.Mean-optimum), 0.98, 1.005)
		})
	}
	t.Run("market", func(t *testing.T) {
		const optimum = -1.04656 // as for mean-variance
		v := evaluated(t, trained(t, "testdata/market.toml", ""), 16384)
		within(t, "share of the gain", v.Gain.Mean/(v.Baseline.Mean-optimum), 0.95, 1.05)
	})
	t.Run("shape from moments", func(t *testing.T) {
		v := evaluated(t, trained(t, "testdata/shape.toml", control.Moments), 512)
		within(t, "share of the gain", v.Gain.Mean/v.Baseline.Mean, 0, 0.9)
	})
	optimum, feedback := noisyControl()
	var gaps []float64
	for _, unit := range []float64{1, 1e3, 1e-3} {
		r := trained(t, fmt.Sprint("testdata/noisy-control.toml unit=", unit), "")
		ours, best := evaluated(t, r, 512), evaluated(t, r, 512, feedback)
		within(t, "the exact feedback's cost less the optimum, in standard errors", (best.Cost.Mean-optimum*unit*unit)/best.Cost.Stderr, -4, 4)
		within(t, "share of the gain", ours.Gain.Mean/best.Gain.Mean, 0.98, 1.001)
		gaps = append(gaps, excess(ours, best).Mean/best.Cost.Mean)
	}
	t.Logf("relative gaps %.3g", gaps)
	within(t, "their range", floats.Max(gaps)-floats.Min(gaps), 0, 0.01)
}
