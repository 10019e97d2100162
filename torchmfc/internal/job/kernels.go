package job

import (
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/control"
	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// guessKernels has the fused engine compile the kernels that training is likely to need, while the pilot runs.
func guessKernels(e *engine.Engine, p *problem.Problem, s settings.Settings) {
	if !e.Compiles() || p.Control == nil {
		return
	}
	if draft, ok := control.Draft(p, s); ok {
		if m, err := policy.NewMethod(p, draft); err == nil {
			e.Guess(coming(m, m.Schedule().Outline)...)
		}
	}
}

// coming returns a method's stages, and then one that stands for the final evaluation, which
// measures the problem's own costs and also what validation does.
func coming(m method.Method, stages []method.Stage) []method.Stage {
	evaluated := *m.Program()
	last := stages[len(stages)-1].Validation
	if last.Program == nil || !slices.Equal(last.Program.States, evaluated.States) {
		return stages
	}
	evaluated.Costs = slices.Concat(evaluated.Costs, last.Program.Costs)
	return append(slices.Clip(stages), method.Stage{Validation: method.Sample{Program: &evaluated, Size: last.Size}})
}
