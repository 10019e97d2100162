package control_test

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/torchmfc/torchmfc/torchmfc"
	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/exact"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
	"github.com/torchmfc/torchmfc/torchmfc/internal/trace"
)

// equilibrium trains a game with the defaults, and expects it to converge to one equilibrium.
func equilibrium(t *testing.T, spec string, seed int64) *policy.Stored {
	t.Helper()
	run, err := played(t, spec, settings.Settings{Seed: &seed}.Or(game))
	testbed.Must(t, err)
	r := run.Result()
	t.Logf("%s: %d iterations in %.1f s, cost %.6g ± %.2g; %s", spec, r.Iterations, r.Elapsed.Seconds(), r.Cost, r.Stderr, r.Evidence)
	if r.Stopped != "converged" || r.Advice != "" {
		t.Errorf("the run is %s: %s", r.Stopped, r.Advice)
	}
	stored, err := policy.Open(run.Dir())
	testbed.Must(t, err)
	return stored
}

// traced returns fresh paths of a policy, and of a formula along them.
func traced(t *testing.T, r *policy.Stored, populations int, formula *graph.Node) *trace.Trace {
	t.Helper()
	size := graph.Size{Populations: populations, Particles: r.Manifest.Settings.Particles}
	paths, err := trace.Record(t.Context(), r, engine.Options{}, trace.Request{Size: size, Seed: 99, Series: []problem.Named{{Value: formula}}})
	testbed.Must(t, err)
	return paths
}

// controlError returns the relative L2 distance of a policy's only control from a feedback, along the policy's paths.
func controlError(t *testing.T, r *policy.Stored, f map[*graph.Node]*graph.Node) float64 {
	t.Helper()
	paths := traced(t, r, 32, f[r.Problem.Control.Controls[0].Vars[0]])
	var got, want []float64
	for step := range r.Problem.Steps {
		got, want = append(got, paths.Controls[0].Pooled(step)...), append(want, paths.Series[0].Pooled(step)...)
	}
	return floats.Distance(got, want, 2) / floats.Norm(want, 2)
}

// Each game is also trained with a bound that it never meets. That hides it from the exact solver, so training has no help from it.
func TestAcceptLinearQuadraticGames(t *testing.T) {
	for name, spec := range map[string]string{
		"commons": "commons", "trade-crowding": "trade-crowding", "systemic-risk": "systemic-risk cost.running=u^2/2-q*u*gap+eps/2*var(x)",
	} {
		for variant, bound := range map[string]string{"known": "", "hidden": " control.u.min=-1000"} {
			t.Run(name+"/"+variant, func(t *testing.T) {
				testbed.AcceptSeeds(t, func(t *testing.T, seed int64) {
					r, words := equilibrium(t, spec+bound, seed), strings.Fields(spec)
					r, err := r.In(testbed.Load(t, words[0], words[1:]...))
					testbed.Must(t, err)
					solution, err := exact.Equilibrium(r.Problem, r.Manifest.Settings.Particles)
					testbed.Must(t, err)
					within(t, "the cost's error in %", 100*(evaluated(t, r, 64).Cost.Mean/solution.Optimal-1), -0.2, 0.2)
					within(t, "the control's error in %", 100*controlError(t, r, solution.Feedback(r.Problem.Graph.Fork())), 0, 2)
				})
			})
		}
	}
}

// The control is Lacker and Zariphopoulou's. Its constant is mean(u*sigma), by quadrature over the types.
func TestAcceptPortfolioGame(t *testing.T) {
	testbed.AcceptSeeds(t, func(t *testing.T, seed int64) {
		r := equilibrium(t, "portfolio", seed)
		f, err := r.Problem.Feedback(r.Problem.Graph.Fork(), []string{"u=(delta*mu + 2.627169*theta*sigma)/(sigma^2 + nu^2)"})
		testbed.Must(t, err)
		within(t, "the control's error in %", 100*controlError(t, r, f), 0, 3)
	})
}

// The exact values are those of the best reply to the optimal feedback, by Riccati's recursion.
func TestAcceptExploitabilityOfPlanners(t *testing.T) {
	for name, want := range map[string]float64{"commons": 3.657, "trade-crowding": 3.064} {
		t.Run(name, func(t *testing.T) {
			testbed.AcceptSeeds(t, func(t *testing.T, seed int64) {
				run, err := played(t, name, settings.Settings{Seed: &seed})
				testbed.Must(t, err)
				v, err := run.Evaluate(t.Context(), torchmfc.EvalOptions{Exploitability: true, Seed: seed})
				testbed.Must(t, err)
				within(t, "the exploitability", *v.Exploitability, 0.97*want, 1.03*want)
			})
		})
	}
}

func TestAcceptHouseholds(t *testing.T) {
	const file = "testdata/households.toml"
	t.Run("steady", func(t *testing.T) {
		testbed.AcceptSeeds(t, func(t *testing.T, seed int64) {
			text, err := os.ReadFile(file)
			testbed.Must(t, err)
			steady := filepath.Join(t.TempDir(), "steady.toml")
			without := strings.NewReplacer("[common_noise]\nS =", "#", "productivity[S]", "1", "productivity =", "#")
			testbed.Must(t, os.WriteFile(steady, []byte(without.Replace(string(text))), 0o600))
			r := equilibrium(t, steady, seed)
			capital := r.Problem.Control.Embed[1]
			if capital.Name != "a" {
				t.Fatalf("the second embedded value is %s", capital.Name)
			}
			within(t, "the mean capital at t = 25", stat.Mean(traced(t, r, 64, capital.Value).Series[0].Pooled(25), nil), 0.99*3.227, 1.01*3.227)
		})
	})
	t.Run("regime", func(t *testing.T) {
		testbed.AcceptSeeds(t, func(t *testing.T, seed int64) {
			v := equilibrium(t, file, seed).Result.Evaluation
			within(t, "the exploitability in % of the cost", 100*v.Exploitability.Mean/math.Abs(v.Cost.Mean), -0.01, 0.1)
		})
	})
}

func TestAcceptRotatingGame(t *testing.T) {
	testbed.AcceptSeeds(t, func(t *testing.T, seed int64) {
		const file, rotation = "testdata/imitation.toml", "A=[[1,-2],[2,1]]"
		r, err := equilibrium(t, file+" "+rotation+" control.u.min=-1000", seed).In(testbed.Load(t, file, rotation))
		testbed.Must(t, err)
		v := evaluated(t, r, 256)
		within(t, "the gap in % of the cost", 100*v.Gap.Mean / *v.Equilibrium, 0, 0.2)
	})
}
