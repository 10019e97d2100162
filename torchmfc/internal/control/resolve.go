package control

import (
	"cmp"
	"context"

	"github.com/torchmfc/torchmfc/torchmfc/internal/exact"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

const maxWeights = 1 << 27

// Resolve checks a problem and the settings for it, and returns the settings with every default
// filled in and with the scales that pilot rollouts measure.
func Resolve(ctx context.Context, e *plain.Engine, p *problem.Problem, s settings.Settings) (settings.Settings, error) {
	if err := s.Check(string(p.Kind)); err != nil {
		return s, err
	}
	m := newModel(p)
	s = m.withDefaults(s)
	if s.Embedding != None && len(m.Embed) == 0 {
		return s, fault.Input.Errorf("--embedding %s: nothing that the policy may see differs between particles; use none", s.Embedding)
	}
	if m.Exit != nil && s.Embedding == Empirical {
		return s, fault.Input.Errorf("--embedding %s has an input for each particle, and cannot leave out those who have stopped; use another", Empirical)
	}
	if m.game = s.Game(); m.game {
		if err := m.checkGame(); err != nil {
			return s, err
		}
	}
	lq, _, err := exact.Solution(m.source, s.Game(), s.Particles)
	if err != nil {
		return s, err
	}
	if err := m.checkGradientPaths(); err != nil {
		return s, err
	}
	if s.Scales == nil { // a warm start brings its own
		limits, smooth, err := m.measureLimits(ctx, e.Session, s)
		if err != nil {
			return s, err
		}
		if s.Scales, err = m.penalised(smooth, limits).measureScales(ctx, e.Session, s, lq); err != nil {
			return s, err
		}
		s.Scales.Limits = limits
	}
	if complete := embeddings[s.Embedding].complete; complete != nil {
		if err := complete(m, &s); err != nil {
			return s, err
		}
	}
	l := m.learner("", s)
	program := l.confined(l.Lagrangian(), 0)
	if count := graph.TotalSize(graph.Weights(program.Roots()...)); count > maxWeights {
		return s, fault.Input.Errorf("the policy would have %d weights, and the limit is %d; lower --width, --depth, the bins or, "+
			"for the empirical embedding, --particles", count, maxWeights)
	}
	return s, m.checkRollout(ctx, e.Session, program, s)
}

func (m *model) defaultParticles() int {
	if m.allAlike() {
		return alikeParticles
	}
	return 1000
}

// withDefaults fills in what does not depend on the pilot. The problem's own needs go before the preset's.
func (m *model) withDefaults(s settings.Settings) settings.Settings {
	s.Preset = cmp.Or(s.Preset, settings.Tuned)
	d := settings.Settings{Particles: m.defaultParticles()}
	if s.Preset == settings.Tuned {
		d.Width = 32 * min(8, (max(len(m.Observe), len(m.vars()))+7)/8) // four units or more for each value, so that none is squeezed out
		if s.Moments != 0 || s.Truncate != 0 {
			d.Embedding = Moments
		} else if m.allAlike() && len(m.observedAndEmbedded()) == len(m.Embed) && m.varsOf(problem.Common) == nil {
			d.Embedding = None
		}
		if plain.Coupled(&graph.Program{Costs: m.Costs}) {
			d.LearningRate = 2e-3 // a steep feedback can hide its variance in scenarios too rare for a batch
		}
		if d.Embedding == "" && m.hasOnlyTails() {
			d.Embedding = None
		}
		d = m.exitDefaults(d)
	}
	if len(m.Embed) == 0 {
		d.Embedding = None
	}
	return s.Or(d).Or(presets[s.Preset].defaults)
}
