package stopping_test

import (
	"math"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
	"github.com/torchmfc/torchmfc/torchmfc/internal/train"
)

// In this war of attrition, stopping costs the share m that has not stopped yet, and waiting costs 0.2. Agents are indifferent
// only if m falls by 0.2 at each step, so they must randomise, and each then pays 1. The planner would pay less.
const attrition = `kind = "stopping"
[time]
steps = 3
[space]
x = "0..1"
[init]
weight = 1
[move]
weight = 1
[cost]
stop = "total(mass_active)"
running = "0.2"
`

// noisyAttrition adds a common draw of mean 0 to the cost of waiting. It is drawn after each decision, and so changes none.
var noisyAttrition = attrition[:len(attrition)-len("\"0.2\"\n")] + "\"0.2 + xi\"\n[common_noise]\nxi = \"each_step(normal(0, 0.05))\"\n"

func exploitability(t *testing.T, r *policy.Stored) (x *result.Exploitability) {
	t.Helper()
	use(t, r, func(e *engine.Engine, _ plain.Weights) (err error) {
		x, err = r.Exploitability(t.Context(), e, train.InMemory, graph.Size{}, 0)
		return err
	})
	return x
}

func TestAgentsWhoMustRandomise(t *testing.T) {
	r := trained(t, testbed.Load(t, attrition), settings.Settings{Solution: settings.Equilibrium, Iterations: 480, Populations: 16}, onCPU)
	if v := r.Result.Evaluation; math.Abs(v.Cost.Mean-1) > 2e-3 || !v.Exploitability.Exact || v.Exploitability.Mean < 0 || v.Exploitability.Mean > 1e-3 {
		t.Errorf("the cost is %v, want 1, and the exploitability %+v", v.Cost, v.Exploitability)
	}
}

// Against any policy, an agent's best reply in the war of attrition is the best date to stop at.
func TestExploitabilityOfAPlannersPolicy(t *testing.T) {
	r := trained(t, testbed.Load(t, attrition), settings.Settings{Iterations: 100, Populations: 16}, onCPU)
	var masses []float64
	use(t, r, func(e *engine.Engine, w plain.Weights) error {
		p := r.Method.Program()
		sim := e.Bind(p, graph.Size{Populations: 1, Particles: 2}, p.States[0].Var)
		defer sim.Free()
		e.Inference(func() { run := sim.Run(w); masses = append(run.Recorded[0].Float64s(), run.Last[0].Float64s()...) })
		return nil
	})
	best := math.Inf(1)
	for date := range 4 {
		best = min(best, 0.2*float64(date)+masses[2*date]+masses[2*date+1])
	}
	want := r.Result.Evaluation.Cost.Mean - best
	if x := exploitability(t, r); want < 0.1 || !x.Exact || math.Abs(x.Mean-want) > 1e-6 {
		t.Errorf("got %+v, want exactly %v", x, want)
	}
	noisy, err := r.In(testbed.Load(t, noisyAttrition))
	testbed.Must(t, err)
	if x := exploitability(t, noisy); x.Exact || math.Abs(x.Mean/want-1) > 0.02 {
		t.Errorf("under common noise, got %+v, want a lower bound near %v", x, want)
	}
}

func TestAcceptStoppingGames(t *testing.T) {
	for name, source := range map[string]string{"departure": "departure", "attrition": attrition, "noisy": noisyAttrition, "congestion": "congestion"} {
		t.Run(name, func(t *testing.T) {
			testbed.AcceptSeeds(t, func(t *testing.T, seed int64) {
				r := trained(t, testbed.Load(t, source), settings.Settings{Solution: settings.Equilibrium, Seed: &seed}, engine.Options{}).Result
				v := r.Evaluation
				t.Logf("%d iterations in %.1f s, cost %.6g, exploitability %+v", r.Iterations, r.Seconds, v.Cost.Mean, *v.Exploitability)
				if r.Stopped != result.Converged || v.Exploitability.Exact == (name == "noisy") || v.Exploitability.Mean > 1e-3*v.Cost.Mean {
					t.Errorf("the run is %s: %s", r.Stopped, r.Evidence)
				}
			})
		})
	}
}
