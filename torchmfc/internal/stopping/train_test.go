package stopping_test

import (
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/job"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/stopping"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

var (
	algorithms = []string{stopping.Direct, stopping.Dynamic}
	classes    = []string{stopping.Asynchronous, stopping.Synchronous}
	onCPU      = engine.Options{Device: "cpu"}

	// optima holds each small example's value for each class.
	optima = map[string][2]float64{
		"uniform":     {0.6, 0.6},
		"die":         {119.0 / 72, 3.25},
		"congestion":  {1.7934234265, 3.25},
		"target":      {0, 0},
		"target-wide": {0.0307128906, 0.0380859375},
		"uniform2d":   {0.12, 0.12},
	}
)

func trained(t *testing.T, p *problem.Problem, s settings.Settings, o engine.Options) *policy.Stored {
	t.Helper()
	r, err := job.Train(t.Context(), job.Job{Problem: p, Settings: s, Dir: t.TempDir(), Hardware: o})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// use calls f with an engine that holds a run's weights.
func use(t *testing.T, r *policy.Stored, f func(*engine.Engine, plain.Weights) error) {
	t.Helper()
	if err := r.Use(t.Context(), onCPU, f); err != nil {
		t.Fatal(err)
	}
}

// asRule queries a run's policy, one population at a time.
func asRule(e *engine.Engine, r *policy.Stored, w plain.Weights) rule {
	policy := r.Method.Policy()
	return func(step, _ int, active, stopped []float64) (chances []float64) {
		e.Inference(func() {
			shape, given := []int{1, 1, len(active), 1}, map[*graph.Node]torch.Tensor{}
			for i, mass := range [][]float64{active, stopped} {
				given[policy.Inputs[i].Value] = e.Session.FromFloat64s(e.Options, mass, shape...)
			}
			chances = e.Evaluate(step, given, w, policy.Outputs[0].Value)[0].Expand(shape...).Float64s()
		})
		return chances
	}
}

// costOf is the exact cost of a run's policy in a reference problem.
func (ref reference) costOf(t *testing.T, r *policy.Stored) (cost float64) {
	t.Helper()
	use(t, r, func(e *engine.Engine, w plain.Weights) error {
		cost = ref.cost(asRule(e, r, w))
		return nil
	})
	return cost
}
