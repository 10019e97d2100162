package torchmfc

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/control"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// The best control is 5 throughout, so x has mean 3 + 5t and variance 4t.
const drifting = `
kind = "control"
params = { k = 1 }
time = { horizon = 1, steps = 4 }
noise.W = "brownian(k)"
state.x = { dim = "k", init = 3, d = "u*dt + 2*dW" }
control.u = { dim = "k" }
cost.running = "sumsq(u - 5) + sum((u - 5)^4)/100"
`

func TestLargeProblemsGetTheirScales(t *testing.T) {
	for _, change := range []string{"time.steps=600", "k=70"} {
		p, err := ParseProblem(drifting, nil, change)
		must(t, err)
		testbed.Engine(t, torch.Float32, func(e *plain.Engine) {
			s, err := control.Resolve(t.Context(), e, p.problem, Settings{})
			must(t, err)
			steps := float64(p.Steps())
			meanTime, timeVariance := (steps-1)/steps/2, (1-1/steps/steps)/12
			x, u := s.Scales.Features["x[0]"], s.Scales.Controls["u[0]"]
			for _, ratio := range []float64{x.Center / (3 + 5*meanTime), x.Spread / math.Sqrt(4*meanTime+25*timeVariance), u.Spread / 5} {
				if !(0.6 < ratio && ratio < 1.5) || s.Scales.Float64 {
					t.Errorf("with %s, x has the scale %+v and u %+v, and float64 is %v", change, x, u, s.Scales.Float64)
				}
			}
		})
	}
}

func TestLargeProblemsAreStillVetted(t *testing.T) {
	const long = "time.steps=501"
	wantInputError(t, checked(t, numerics(t, "unbounded", long)), "no lower bound")
	wantInputError(t, checked(t, numerics(t, "unbounded", long, "cost.terminal=-x^3")), "no lower bound")
	wantInputError(t, checked(t, numerics(t, "stiff", long, "k=1005")), "the time step is too long")
	for change, wide := range map[string]bool{"c=0": false, "c=1e6": true} {
		plan, err := numerics(t, "far-origin", long, change).Check(t.Context(), Settings{}, oneThread)
		if must(t, err); plan.Float64 != wide {
			t.Errorf("with %s, float64 is %v", change, plan.Float64)
		}
	}
}

func TestAnEndedContextStopsARollout(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	p, err := ParseProblem(drifting, nil)
	must(t, err)
	testbed.Engine(t, torch.Float32, func(e *plain.Engine) {
		e.Context = ctx
		_, err := control.Simulate(t.Context(), e, p.problem, nil, graph.Size{}, 0)
		if !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	})
}

func TestNoNoiseNeedsFewPopulations(t *testing.T) {
	p, err := ParseProblem(drifting, nil, "state.x.d=u*dt")
	must(t, err)
	v, err := p.Simulate(t.Context(), []string{"u=4"}, EvalOptions{Hardware: oneThread})
	must(t, err)
	if wantCost(t, v, 1.01, 1e-6); v.Populations != 2 || v.Stderr != 0 {
		t.Errorf("got a standard error of %v from %d populations", v.Stderr, v.Populations)
	}
}

// Copies of a population have its distribution, so they get its controls. So many are handled in blocks.
func TestActOnManyRows(t *testing.T) {
	r, err := Train(t.Context(), mustLoad(t, "systemic-risk"), TrainOptions{
		Dir: t.TempDir(), NoReport: true, Hardware: oneThread, Settings: Settings{Iterations: 2, Particles: 8, Preset: "paper", Width: 8, Embedding: "symmetric"},
	})
	must(t, err)
	const copies = 7000
	few := []float64{0.7, 1, 1.6}
	var many []float64
	for _, x := range few {
		many = append(many, slices.Repeat([]float64{x}, copies)...)
	}
	var controls [2][]float64
	for i, x := range [][]float64{few, many} {
		actions, err := r.ActIn(t.Context(), 0, Columns{r.Inputs()[0]: x}, Population{Extrapolate: true})
		must(t, err)
		controls[i] = actions[r.Outputs()[0]]
	}
	for row, got := range controls[1] {
		if want := controls[0][row/copies]; math.Abs(got-want) > 1e-6 || len(controls[1]) != len(many) {
			t.Fatalf("row %d of %d gets %v, want %v", row, len(controls[1]), got, want)
		}
	}
}
