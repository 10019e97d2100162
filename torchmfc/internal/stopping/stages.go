package stopping

import (
	"fmt"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// newSchedule returns that of the settings' algorithm and preset.
func (m *solver) newSchedule() method.Schedule {
	switch paper := m.settings.Preset == settings.Paper; {
	case m.settings.Algorithm == Dynamic && paper:
		return method.Fixed(m.sweep(true, func(step int) method.Stage { return m.paperStage(fmt.Sprint("step ", step), step) })...)
	case m.settings.Algorithm == Dynamic:
		return method.Fixed(m.tunedSweeps()...)
	case paper:
		return method.Fixed(m.validated(m.paperStage(Direct, 0)))
	default:
		return m.search().Schedule()
	}
}

// sweep trains each step's network alone, from the last step to the first, and then validates the
// policy. In the first sweep, each network starts from the weights of the next.
func (m *solver) sweep(first bool, stageAt func(step int) method.Stage) (stages []method.Stage) {
	for step := m.steps - 1; step >= 0; step-- {
		stage := stageAt(step)
		stage.Trainable = m.network.weightsAt(step)
		if first && step+1 < m.steps {
			stage.WarmStart = map[*graph.Weight]*graph.Weight{}
			for i, later := range m.network.weightsAt(step + 1) {
				stage.WarmStart[stage.Trainable[i]] = later
			}
		}
		if step == 0 {
			stage = m.validated(stage)
		}
		stages = append(stages, stage)
	}
	return stages
}

// validated scores a stage from the problem's own start.
func (m *solver) validated(stage method.Stage) method.Stage {
	stage.Validation = method.Sample{Program: m.own, Size: m.size(m.samples(m.affordable(1<<21, 4096)))}
	if m.competing {
		stage.Keep = method.KeepLast
	}
	return stage
}

func (m *model) size(populations int) graph.Size {
	return graph.Size{Populations: populations, Particles: m.Cells}
}

// samples returns how many populations measure the policy: one, unless there is common noise.
func (m *model) samples(withNoise int) int {
	if m.noisy() {
		return withNoise
	}
	return 1
}

// noisy reports whether the problem has common noise.
func (m *model) noisy() bool {
	return len(graph.Find(graph.Noise, m.fromStart(m.g.Const(0.5)).Roots()...)) > 0
}

// paperStage trains from a step on, with the authors' laws.
func (m *solver) paperStage(name string, step int) method.Stage {
	start := m.flatStart()
	if step > 0 {
		start = m.flatExtended()
	}
	return m.steadyStage(name, m.program(step, start, m.probability))
}

// steadyStage trains with AdamW's usual settings at a constant rate.
func (m *solver) steadyStage(name string, p *graph.Program) method.Stage {
	s := m.settings
	return method.Stage{
		Name: name, Train: method.Sample{Program: p, Size: m.size(s.Populations)},
		Iterations: s.Iterations, Rate: s.LearningRate, FinalRate: s.LearningRate,
		LossScale: 1 / s.Scales.Cost, Beta2: 0.999, WeightDecay: 0.01,
	}
}
