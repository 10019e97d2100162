package stopping

import (
	"cmp"
	"context"
	"math"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// The algorithms and the policy classes.
const (
	Direct  = "direct"
	Dynamic = "dynamic"

	Asynchronous = "asynchronous"
	Synchronous  = "synchronous"
)

// maxDynamicSteps limits Dynamic Programming, where each step has a network and the time grows with their square.
const maxDynamicSteps = 1000

// Resolve checks the settings and the problem, and fills in every default and scale.
func Resolve(ctx context.Context, e *plain.Engine, p *problem.Problem, s settings.Settings) (settings.Settings, error) {
	if s.Particles != 0 {
		return s, fault.Input.Errorf("particles: a stopping problem trains on the mean field itself; eval --particles plays its policy with real agents")
	}
	if err := s.Check(string(p.Kind)); err != nil {
		return s, err
	}
	m, err := newModel(p, s.Game())
	if err != nil {
		return s, err
	}
	s = m.withDefaults(s)
	if err := checkSettings(p, s); err != nil {
		return s, err
	}
	scales, err := m.pilot(ctx, e, s.Key(key.Pilot))
	s.Scales = cmp.Or(s.Scales, scales) // a warm start brings its own
	return s, err
}

func (m *model) withDefaults(s settings.Settings) settings.Settings {
	s.Preset, s.Algorithm, s.Policy = cmp.Or(s.Preset, settings.Tuned), cmp.Or(s.Algorithm, Direct), cmp.Or(s.Policy, Asynchronous)
	d := m.tunedDefaults(s.Algorithm)
	if s.Preset == settings.Paper {
		d = settings.Settings{Width: 128, Depth: 3, Populations: 128, LearningRate: 1e-4, Iterations: 10_000}
		if len(m.Space) > 1 {
			d.Width, d.Depth = 256, 5
		}
	}
	d.Activation = string(graph.SiLUAct)
	return s.Or(d)
}

func (m *model) tunedDefaults(algorithm string) settings.Settings {
	// The rate falls with the number of cells, since each is an input, and Adam moves every weight by about the rate.
	d := settings.Settings{Width: 64, Depth: 2, Iterations: 1500, LearningRate: 1e-2 * min(1, 10/math.Sqrt(float64(m.Cells)))}
	// Below about 4000 values an iteration costs the same whatever its size, so a small problem gets up to 128
	// populations. Any other gets 16, or fewer if their paths would pass 4 million values.
	d.Populations = max(m.affordable(1<<12, 128), m.affordable(1<<22, 16))
	if m.Cells*m.steps <= 128 && !m.noisy() { // so few decisions, with exact gradients, settle in about half the time
		d.Iterations = 800
	}
	if algorithm == Dynamic { // the iterations are for each step, so the steps share about 1.6 times the total
		d.Iterations = max(d.Iterations*8/5/max(m.steps, 3), 80)
		// The first and last layers of all steps have 3 x cells x width x steps weights, which this keeps under 32 million.
		d.Width = min(max(1<<25/(3*m.Cells*m.steps)/16*16, 16), d.Width)
		return d
	}
	if d.Iterations, d.LearningRate = 0, 2*d.LearningRate; m.Cells > 32 { // the two masses at each cell would otherwise outnumber the hidden units
		d.Width, d.Populations, d.LearningRate = 128, max(d.Populations, m.affordable(1<<22, 32)), d.LearningRate/2
	}
	return d
}

// affordable returns how many populations have about that many values along their paths, within 2 and most.
func (m *model) affordable(values, most int) int {
	return min(max(values/m.steps/max(m.Cells, len(m.kernel.Pairs.Partner)/4), 2), most)
}

func checkSettings(p *problem.Problem, s settings.Settings) error {
	switch {
	case s.Preset == settings.Paper && (s.Width%normGroups != 0 || s.Width == normGroups):
		return fault.Input.Errorf("width must be a multiple of %d from %d up for the paper's network, not %d", normGroups, 2*normGroups, s.Width)
	case s.Algorithm == Dynamic && p.Steps > maxDynamicSteps:
		return fault.Input.Errorf("algorithm dynamic takes at most %d steps, not %d; use direct", maxDynamicSteps, p.Steps)
	}
	return checkGame(p, s)
}
