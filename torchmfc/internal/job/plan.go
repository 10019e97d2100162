package job

import (
	"cmp"
	"context"
	"math"

	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// Plan is what training would do.
type Plan struct {
	Settings settings.Settings // resolved
	Method   method.Method
	method.Schedule
	// Memory is the estimate in bytes for the largest stage.
	Memory float64
}

// Prepare makes every check that precedes training, fills in the defaults, and tells e what to expect.
func Prepare(ctx context.Context, e *engine.Engine, p *problem.Problem, settings settings.Settings) (_ *Plan, err error) {
	if err := settings.Check(""); err != nil {
		return nil, err
	}
	// The checks of a method already allocate the network: its weights, their gradient and a copy of each.
	network := 4 * 4 * math.Pow(float64(settings.Width), 2) * float64(max(settings.Depth-1, 1))
	size := graph.Size{Populations: settings.Populations, Particles: settings.Particles}
	if err := cmp.Or(policy.CheckSize(e, p, size), e.Fits(network, "--width or --depth")); err != nil {
		return nil, err
	}
	if settings.From == "" {
		guessKernels(e, p, settings)
	} else if settings, err = inherit(p, settings); err != nil {
		return nil, err
	}
	resolved, err := policy.Resolve(ctx, e.Engine, p, settings)
	if err != nil {
		return nil, err
	}
	plan, err := planFor(e, p, resolved)
	if err == nil {
		warnOfUnmoved(ctx, plan)
	}
	return plan, err
}

func planFor(e *engine.Engine, p *problem.Problem, resolved settings.Settings) (*Plan, error) {
	m, err := policy.NewMethod(p, resolved)
	if err != nil {
		return nil, err
	}
	plan := &Plan{Settings: resolved, Method: m, Schedule: m.Schedule()}
	if err := e.Expect(coming(m, plan.Outline)...); err != nil {
		return nil, err
	}
	for _, stage := range plan.Outline {
		plan.Memory = max(plan.Memory, e.Needs(stage))
	}
	return plan, e.Fits(plan.Memory, "--particles, --populations or --width, where they apply")
}
