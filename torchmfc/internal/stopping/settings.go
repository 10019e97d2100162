package stopping

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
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
	if err := refuseControlSettings(s); err != nil {
		return s, err
	}
	m, err := newModel(p)
	if err != nil {
		return s, err
	}
	s = m.withDefaults(s)
	if err := checkSettings(p, s); err != nil {
		return s, err
	}
	s.Scales, err = m.pilot(ctx, e, s.Seed)
	return s, err
}

func refuseControlSettings(s settings.Settings) error {
	if s.Particles != 0 {
		return fault.Input.Errorf("particles: a stopping problem trains on the mean field itself; eval --particles plays its policy with real agents")
	}
	names := []string{"embedding", "moments", "truncate", "bins", "cnn-bins", "box", "overflow"}
	given := []bool{s.Embedding != "", s.Moments != 0, s.Truncate != 0, s.Bins != 0, s.CNNBins != 0, len(s.Box) > 0, s.Overflow}
	if i := slices.Index(given, true); i >= 0 {
		return fault.Input.Errorf("%s applies to control problems, and this is a stopping problem", names[i])
	}
	return nil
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
	s.Width, s.Depth, s.Activation = cmp.Or(s.Width, d.Width), cmp.Or(s.Depth, d.Depth), cmp.Or(s.Activation, string(graph.SiLUAct))
	s.Populations, s.Iterations = cmp.Or(s.Populations, d.Populations), cmp.Or(s.Iterations, d.Iterations)
	s.LearningRate = cmp.Or(s.LearningRate, d.LearningRate)
	return s
}

func (m *model) tunedDefaults(algorithm string) settings.Settings {
	d := settings.Settings{Width: 64, Depth: 2, Iterations: 1500, LearningRate: 1e-2 * min(1, 10/math.Sqrt(float64(m.Cells)))}
	// Small problems get more populations, which cost them almost nothing.
	d.Populations = max(m.affordable(1<<12, 128), m.affordable(1<<22, 16))
	if m.Cells*m.steps <= 128 && !m.noisy() {
		d.Iterations = 800
	}
	if algorithm == Dynamic {
		d.Iterations = max(d.Iterations*8/5/max(m.steps, 3), 80)
		// The first and last layers of all steps have 3 x cells x width x steps weights.
		d.Width = min(max(1<<25/(3*m.Cells*m.steps)/16*16, 16), d.Width)
	} else if m.Cells > 32 {
		d.Width, d.Populations, d.LearningRate = 128, max(d.Populations, m.affordable(1<<22, 32)), d.LearningRate/2
	}
	return d
}

// affordable returns how many populations have about that many values along their paths, within 2 and most.
func (m *model) affordable(values, most int) int {
	return min(max(values/m.steps/max(m.Cells, len(m.kernel.Pairs.Partner)/4), 2), most)
}

func checkSettings(p *problem.Problem, s settings.Settings) error {
	if err := cmp.Or(
		oneOf("algorithm", s.Algorithm, Direct, Dynamic),
		oneOf("policy", s.Policy, Asynchronous, Synchronous),
	); err != nil {
		return err
	}
	switch {
	case s.Preset == settings.Paper && (s.Width%normGroups != 0 || s.Width == normGroups):
		return fault.Input.Errorf("width must be a multiple of %d from %d up for the paper's network, not %d", normGroups, 2*normGroups, s.Width)
	case s.Algorithm == Dynamic && p.Steps > maxDynamicSteps:
		return fault.Input.Errorf("algorithm dynamic takes at most %d steps, not %d; use direct", maxDynamicSteps, p.Steps)
	}
	return nil
}

func oneOf(name, value string, choices ...string) error {
	if slices.Contains(choices, value) {
		return nil
	}
	return fault.Input.Errorf("%s must be one of %s, not %q", name, strings.Join(choices, ", "), value)
}
