package control

import (
	"cmp"
	"context"
	"maps"
	"math"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
	"github.com/torchmfc/torchmfc/torchmfc/internal/search"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// replyParticles is the size of the populations on which a reply is measured, if they may stand for larger ones.
const replyParticles = 64

func (l *learner) Exploitability(ctx context.Context, e *plain.Engine, train method.Trainer, w graph.Arrays, size graph.Size, seed int64) (*result.Exploitability, error) {
	size.Particles = cmp.Or(size.Particles, l.settings.Particles)
	return l.asCosts(l.multipliers, l.settings.Scales.Limits).exploitability(ctx, e, train, l.feedback, l.embedding, w, size, seed)
}

// Exploitability is that of a feedback that the user typed, as for [Simulate].
func Exploitability(ctx context.Context, e *plain.Engine, train method.Trainer, p *problem.Problem, assignments []string, size graph.Size, seed int64) (*result.Exploitability, error) {
	m := newModel(p)
	f, err := p.Feedback(m.g, assignments)
	if err != nil {
		return nil, err
	}
	f, size.Particles = m.bounded(f), cmp.Or(size.Particles, m.defaultParticles())
	if err := m.choosePrecision(ctx, e, f, nil, size.Particles, false); err != nil {
		return nil, err
	}
	limits, _, err := m.measureLimits(ctx, e.Session, settings.Settings{Particles: size.Particles})
	if err != nil {
		return nil, err
	}
	return m.asCosts(multipliers{}, limits).exploitability(ctx, e, train, f, embeddings[None], graph.Arrays{}, size, seed)
}

// exploitability trains one agent's reply to a population that plays a feedback, and measures what it saves on fresh noise.
// The reply is the feedback plus a default network that starts at zero. seen is how the feedback sees its population.
func (m *model) exploitability(ctx context.Context, e *plain.Engine, train method.Trainer, f feedback, seen embedding, w graph.Arrays, size graph.Size, seed int64) (*result.Exploitability, error) {
	if err := m.checkOwnCosts(); err != nil {
		return nil, err
	}
	own := m.varsOf(problem.Own)
	if len(own) == 0 {
		return nil, fault.Input.Errorf("--exploitability: every control of %s is shared, so no agent can leave the policy", m.source.Name)
	}
	s := m.withDefaults(settings.Settings{Particles: size.Particles, Seed: &seed})
	var err error
	if s.Scales, err = m.replyScales(ctx, e, s, f, seen.fixedSize, w); err != nil {
		return nil, err
	}
	l := m.learner("reply.", s)
	l.embedding.fixedSize, l.embedding.leastParticles, l.heads[0].W.Init.Spread = seen.fixedSize, seen.leastParticles, 0
	reply, excess := l.added(f)
	loss := func(open *graph.Program) *graph.Program {
		p := open.Deviation(l.g, f, reply)
		p.Sampling = l.sampling(size.Particles)
		return p
	}
	measured, found := loss(l.open), l.search()
	trainable, planned := graph.Weights(l.outputs[own[0]]), found.Stage
	found.Stage = func(r search.Round) method.Stage {
		stage, open := planned(r), *cmp.Or(l.smoothed(s.Scales.Margins, r.Index), l.open)
		stage.Train.Program, stage.Validation.Program, stage.Trainable = loss(&open), measured, trainable
		stage.Train.Program.Sampling.Mirrored = true
		if !excess.Is(0) {
			open.Costs = []graph.Term{{Name: "beyond the bounds", Value: excess}}
			penalty, _ := open.Twins(l.g, f, reply)
			stage.Train.Program.Costs = append(stage.Train.Program.Costs, penalty.Costs...)
		}
		return stage
	}
	if !seen.fixedSize && len(graph.Find(graph.Pair, m.open.Roots()...)) == 0 {
		size.Particles = min(size.Particles, max(replyParticles, seen.leastParticles, m.particlesForRareTypes()))
	}
	size.Populations = cmp.Or(size.Populations, m.sizeFor(size.Particles, evaluationWork/4/l.networkCost(), evaluationPopulations/4).Populations)
	return train.Reply(ctx, e, found.Reply(), w, method.Sample{Program: measured, Size: size}, key.Key{Seed: seed, Purpose: key.Reply})
}

// added returns a feedback plus the network's outputs, cut off at the bounds. No gradient would bring an output back
// from beyond a bound, so it also returns a running cost that does.
func (l *learner) added(f feedback) (sum feedback, excess *graph.Node) {
	g, free, scales := l.g, feedback{}, l.settings.Scales
	for _, v := range l.vars() {
		if free[v] = f[v]; v.Axes.Has(graph.Particle) { // no agent chooses a shared control
			free[v] = g.Add(f[v], g.Scale(l.outputs[v], scales.Controls[v.Name].Spread))
		}
	}
	sum, excess = l.bounded(free), g.Const(0)
	for _, v := range l.vars() {
		if sum[v] != free[v] && v.Axes.Has(graph.Particle) {
			excess = g.Add(excess, g.Square(g.Scale(g.Sub(free[v], g.Detach(sum[v])), 1/scales.Controls[v.Name].Spread)))
		}
	}
	return sum, g.Scale(excess, 1e-2*scales.Cost/float64(l.open.Steps))
}

// replyScales returns scales that cover both a feedback and the first steps that agents would take away from it.
func (m *model) replyScales(ctx context.Context, e *plain.Engine, s settings.Settings, f feedback, fixedParticles bool, w graph.Arrays) (scales *settings.Scales, err error) {
	err = m.withPilot(ctx, e.Session, s, func(p *pilot) {
		if fixedParticles {
			p.size = graph.Size{Populations: max(pilotRows/s.Particles, 2), Particles: s.Particles}
		}
		competing := *m
		competing.game, p.model, p.sum = true, &competing, maps.Clone(f)
		maps.Copy(p.weights, p.e.Upload(m.weightsOf(f), w))
		_, cost := p.shifted(nil, 0)
		before := p.measure(m.open.Steps)
		p.descend(everything, before)
		scales = p.measure(m.open.Steps)
		for name, was := range before.Features {
			is := scales.Features[name]
			scales.Features[name] = settings.Scale{
				Center: (was.Center + is.Center) / 2, Spread: max(was.Spread, is.Spread, math.Abs(was.Center-is.Center)), Within: max(was.Within, is.Within),
			}
		}
		for name, was := range before.Controls {
			scales.Controls[name] = settings.Scale{Spread: cmp.Or(max(was.Spread, scales.Controls[name].Spread), 1)}
		}
		scales.Cost, scales.Float64 = cmp.Or(max(p.gained, math.Abs(cost)/10), 1), m.open.Float64
	})
	return scales, err
}
