package control

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"

	"github.com/rs/zerolog"

	"github.com/torchmfc/torchmfc/torchmfc/internal/exact"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

const (
	// A trial trains for trialLength iterations, and there are at most mostTrials.
	trialLength, mostTrials = 50, 6
	// A scale that moves by less than this factor was good enough.
	steady = 1.8
)

// Rescale revises the scales that [Resolve] gave. Those are of a linear feedback near zero control, which a
// penalty or a utility can make arbitrarily bad. So it trains a network briefly, measures the scales under
// that, and does so again until they stay put.
func Rescale(ctx context.Context, e *plain.Engine, train method.Trainer, p *problem.Problem, requested, s settings.Settings) (settings.Settings, error) {
	m := newModel(p)
	if lq, _, _ := exact.Solution(m.source, s.Game(), s.Particles); lq != nil || !presets[s.Preset].standardised || 0 < s.Iterations && s.Iterations < 4*trialLength {
		return s, nil
	}
	lowest, next, stretched := math.Inf(1), s, false
	safest, safestCost := s.Scales, math.Inf(1)
	for range mostTrials {
		scales, cost, err := m.trial(ctx, e, train, next, stretched)
		if err != nil && !errors.Is(err, fault.Diverged) { // a divergence is left for the run itself to explain
			return s, err
		}
		if cost < safestCost && err == nil {
			safest, safestCost = scales, cost
		} else if s.Scales.Relaxation != nil && !stretched && !(cost < safestCost+10*s.Scales.Cost) {
			// Under lowered weights a higher cost is to be expected, but not one far above that of zero control.
			s.Scales = safest
			break
		}
		settled := true
		if err == nil && (cost < lowest || s.Scales.Relaxation != nil && !stretched || s.Game() && graph.Finite(cost)) {
			zerolog.Ctx(ctx).Debug().Float64("cost", cost).Interface("scales", scales).Msg("a trial has measured the scales")
			stretched = stretched && cost > lowest-math.Abs(lowest)/20
			settled, s.Scales, lowest = !moved(next.Scales, scales), scales, cost
		}
		if next = s; settled && (stretched || s.Game()) { // the cost cannot say which trial is nearer to an equilibrium
			break
		} else if settled { // larger controls may do what no small one hints at
			next.Scales, stretched = m.stretched(s.Scales, 4), true
		}
	}
	if !s.Game() && m.Exit == nil {
		far, err := m.survey(ctx, e, s)
		if err != nil {
			return s, err
		}
		s.Scales = new(*s.Scales)
		s.Scales.Far = far
	}
	if complete := embeddings[s.Embedding].complete; complete != nil {
		s.Box = requested.Box
		return s, complete(m, &s)
	}
	return s, nil
}

// trial trains the default network briefly, and returns the scales and the cost that it reaches.
// A bold trial begins from a random feedback, and not from zero control.
func (m *model) trial(ctx context.Context, e *plain.Engine, train method.Trainer, s settings.Settings, bold bool) (scales *settings.Scales, cost float64, err error) {
	old := s.Scales
	s = m.withDefaults(settings.Settings{Solution: s.Solution, Particles: s.Particles, Seed: s.Seed, Scales: old})
	l := m.learner("", s)
	list := method.Weights(l)
	weights, err := train(zerolog.Nop().WithContext(ctx), e, method.Fixed(l.search().Trial(trialLength, bold)), list, nil, ^s.SeedOrZero())
	if err != nil {
		return nil, 0, err
	}
	err = m.penalised(m.open, old.Limits).withPilot(ctx, e.Session, s, func(p *pilot) {
		idle := p.begin()
		p.sum = l.feedback
		maps.Copy(p.weights, p.e.Upload(list, weights))
		_, cost = p.shifted(nil, 0)
		scales = p.measure(m.open.Steps)
		scales.Stake = old.Stake
		scales.Cost, scales.Float64, scales.Limits = m.finiteGain(max(old.Cost, idle-cost), cost), old.Float64, p.reprice(l)
		if m.game { // the pilot's line searches may have run far beyond the equilibrium
			scales.Cost = cmp.Or(min(scales.Cost, math.Abs(idle)+math.Abs(cost)), scales.Cost)
		}
		for name, was := range old.Controls { // one that the trial hardly used may be needed later, so its scale falls only slowly
			scales.Controls[name] = settings.Scale{Spread: max(scales.Controls[name].Spread, was.Spread/1.7)}
		}
		m.applyUsersScales(scales)
		if scales.Relaxation = p.relaxation(scales, old.Relaxation); old.Relaxation == nil && scales.Relaxation != nil {
			// The penalty has kept the controls small. What they do once it is relaxed, the next trial shows.
			scales = m.stretched(scales, 2)
			scales.Relaxation = p.relaxation(scales, scales.Relaxation)
		}
	})
	return scales, cost, err
}

// stretched returns the scales with those of the controls multiplied, unless the file gives them.
func (m *model) stretched(scales *settings.Scales, factor float64) *settings.Scales {
	s := *scales
	s.Controls = map[string]settings.Scale{}
	for name, scale := range scales.Controls {
		s.Controls[name] = settings.Scale{Spread: factor * scale.Spread}
	}
	m.applyUsersScales(&s)
	return &s
}

// moved reports whether any scale has changed by much.
func moved(from, to *settings.Scales) bool {
	far := func(a, b map[string]settings.Scale) bool {
		for name, was := range a {
			if is := b[name]; max(is.Spread/was.Spread, was.Spread/is.Spread, math.Abs(is.Center-was.Center)/is.Spread) > steady {
				return true
			}
		}
		return false
	}
	return len(from.Relaxation) != len(to.Relaxation) || far(from.Features, to.Features) || far(from.Controls, to.Controls) ||
		repriced(from.Limits, to.Limits)
}
