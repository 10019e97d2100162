package stopping

import (
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// Benchmark returns the Direct Approach as speed comparisons time it: the preset's asynchronous
// network, and one stage of plain Adam on 100 times the cost, from flat Dirichlet starts.
func Benchmark(p *problem.Problem, preset string, populations int) (method.Method, error) {
	model, err := newModel(p, false)
	if err != nil {
		return nil, err
	}
	m, err := newSolver(p, model.withDefaults(settings.Settings{Preset: preset, Populations: populations, Iterations: 1000, LearningRate: 1e-3, Scales: &settings.Scales{Cost: 0.01}}))
	if err != nil {
		return nil, err
	}
	stage := m.steadyStage(Direct, m.program(0, m.flatStart(), m.probability))
	stage.WeightDecay = 0
	m.schedule = method.Fixed(stage)
	return m, nil
}
