package control

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/rs/zerolog"
	"gonum.org/v1/gonum/floats"

	"github.com/torchmfc/torchmfc/torchmfc/internal/exact"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

// Default batches are sized by their work, counted in steps of one particle.
const (
	trainingWork   = 1 << 19
	validationWork = 1 << 18
	evaluationWork = 1 << 23
	// evaluationPopulations are enough for a standard error that can be trusted.
	evaluationPopulations = 64
	// pairOperationsPerStep is how many operations on pairs cost about as much as one particle's step.
	pairOperationsPerStep = 1200
	// weightsPerStep is how many weights a particle's step may pass through at no extra charge.
	weightsPerStep = 10_000
	// noisesPerStep is how many draws it may take likewise.
	noisesPerStep = 8
)

// work is that of one population.
func (m *model) work(particles int) float64 {
	n, steps := float64(particles), float64(m.open.Steps*max(m.Substeps, 1))
	work, pairs := n*steps, graph.Find(graph.Pair, m.open.Roots()...)
	if len(pairs) == 0 {
		return work
	}
	plan := m.open.Partition()
	atEachStep := graph.Find(graph.Pair, append(plan.Nexts(), plan.Running...)...)
	for _, pair := range pairs {
		times := steps
		if !slices.Contains(atEachStep, pair) && len(m.Constraints) == 0 {
			times = 1
		}
		work += times * n * n * float64(len(pair.Region().Inner)) / pairOperationsPerStep
	}
	return work
}

// networkCost is how many steps' work one step takes under the policy.
func (l *learner) networkCost() float64 {
	weights := 0
	for _, n := range graph.Find(graph.Dense, l.program.Roots()...) {
		if n.Axes.Has(graph.Particle) {
			weights += graph.TotalSize(n.Nets[0].Weights())
		}
	}
	return max(1, float64(weights)/weightsPerStep, float64(len(graph.Find(graph.Noise, l.open.Roots()...)))/noisesPerStep)
}

// sizeFor returns as many populations as the work allows, rounded to a power of two. It goes up
// to usual populations unless that takes over 8 times the work.
func (m *model) sizeFor(particles int, work float64, usual int) graph.Size {
	fit := math.Exp2(math.Round(math.Log2(work / m.work(particles))))
	populations := int(min(max(fit, min(float64(usual), 8*fit), 4), 1<<14))
	if plain.Coupled(m.open) { // several batches are measured, and each needs enough scenarios
		populations = max(populations/8, m.scenarios(particles))
	}
	return graph.Size{Populations: populations, Particles: particles}
}

// measuredPopulations returns the default size of an evaluation. Without any noise all populations are equal, which two are enough to show.
func (m *model) measuredPopulations(particles int, work float64) int {
	if len(graph.Find(graph.Noise, m.open.Roots()...)) == 0 {
		return 2
	}
	return m.sizeFor(particles, work, evaluationPopulations).Populations
}

func (l *learner) Evaluate(ctx context.Context, e *plain.Engine, w plain.Weights, size graph.Size, seed int64) (*result.Evaluation, error) {
	size.Particles = cmp.Or(size.Particles, l.settings.Particles)
	if l.embedding.fixedSize && size.Particles != l.settings.Particles {
		return nil, fault.Input.Errorf("--particles %d: the empirical embedding has an input for each of the %d particles that it was "+
			"trained with, and accepts no other number; train with another embedding to change it", size.Particles, l.settings.Particles)
	}
	size.Populations = cmp.Or(size.Populations, l.measuredPopulations(size.Particles, l.evaluationWork()/l.networkCost()))
	v, err := l.evaluate(ctx, e, l.feedback, w, size, l.embedding.fixedSize, seed)
	if err == nil {
		err = l.addConstraints(ctx, e, v, l.gauged(), w, size, seed)
	}
	if err == nil && !l.game && v.Gain != nil && v.Gain.Mean < 0 {
		zerolog.Ctx(ctx).Warn().Msg("the policy costs more than zero control; if training is complete, try a lower --learning-rate, more --populations, or bounds on the controls")
	}
	return v, err
}

// Simulate measures a feedback that the user typed, as assignments such as "u=-x". It is cut off
// at the bounds, and a control that it leaves out is zero.
func Simulate(ctx context.Context, e *plain.Engine, p *problem.Problem, assignments []string, size graph.Size, seed int64) (*result.Evaluation, error) {
	return newModel(p).simulate(ctx, e, assignments, size, seed)
}

// SimulateGame is [Simulate], with the gap to the exact equilibrium in place of that to the optimum.
func SimulateGame(ctx context.Context, e *plain.Engine, p *problem.Problem, assignments []string, size graph.Size, seed int64) (*result.Evaluation, error) {
	m := newModel(p)
	m.game = true
	return m.simulate(ctx, e, assignments, size, seed)
}

func (m *model) simulate(ctx context.Context, e *plain.Engine, assignments []string, size graph.Size, seed int64) (*result.Evaluation, error) {
	f, err := m.source.Feedback(m.g, assignments)
	if err != nil {
		return nil, err
	}
	size.Particles = cmp.Or(size.Particles, m.defaultParticles())
	size.Populations = cmp.Or(size.Populations, m.measuredPopulations(size.Particles, m.evaluationWork()))
	f = m.bounded(f)
	trial := m.newProbe(ctx, e.Session, nil, size.Particles)
	defer trial.e.Close()
	if failure := e.Session.Try(func() { err = trial.checkStepUnder(f, nil) }); failure != nil || err != nil {
		return nil, cmp.Or(failure, err)
	}
	v, err := m.evaluate(ctx, e, f, nil, size, false, seed)
	if err == nil {
		err = m.addTypedConstraints(ctx, e, v, f, size, seed)
	}
	return v, err
}

// choosePrecision turns to float64 if a feedback needs it. A policy that was trained without may, after --set.
func (m *model) choosePrecision(ctx context.Context, e *plain.Engine, f feedback, w plain.Weights, particles int, fixedParticles bool) error {
	p := m.newProbe(ctx, e.Session, w, particles)
	if p.e = e.Bare(); fixedParticles {
		p.size = graph.Size{Populations: 2, Particles: particles}
	}
	return e.Session.Try(func() { m.open.Float64 = m.open.Float64 || p.needsFloat64(f) })
}

func (m *model) evaluate(ctx context.Context, e *plain.Engine, f feedback, w plain.Weights, size graph.Size, fixedParticles bool, seed int64) (*result.Evaluation, error) {
	solution, game, err := exact.Solution(m.source, m.game, size.Particles)
	if err != nil {
		return nil, err
	}
	if err := m.choosePrecision(ctx, e, f, w, size.Particles, fixedParticles); err != nil {
		return nil, err
	}
	m.open.Sampling = graph.Sampling{Stratified: true, Rare: m.rareEvents()}
	measured := *m.open
	if solution != nil {
		measured.Costs = append(slices.Clone(m.Costs), graph.Term{Name: "gap", Value: solution.Gap(m.g)})
	}
	if game != nil {
		measured.Costs = append(measured.Costs, graph.Term{Name: "excess", Value: game.Excess(m.g)})
	}
	k := key.Key{Seed: seed, Purpose: key.Evaluation}
	samples, converged, err := m.measure(ctx, e, measured.Substitute(m.g, f), w, size, k)
	if err != nil {
		return nil, err
	}
	v := &result.Evaluation{Particles: size.Particles, Populations: size.Populations, Samples: samples[:len(m.Costs)].Total(), Float64: m.open.Float64}
	if v.Cost = result.Estimated(v.Samples); !graph.Finite(v.Cost.Mean) {
		return nil, e.DiagnoseMeasure(m.under(f), w, size, k, slices.IndexFunc(v.Samples, func(x float64) bool { return !graph.Finite(x) }))
	}
	if !converged {
		zerolog.Ctx(ctx).Warn().Msg("the costs grow about as fast as they are discounted, or faster, so the true cost may be far from this one, or infinite")
	}
	for i, term := range m.Costs {
		v.Terms = append(v.Terms, result.Figure{Name: term.Name, Estimate: result.Estimated(samples[i])})
	}
	if game != nil {
		v.Equilibrium, v.Gap = &game.Optimal, new(result.Estimated(samples[len(m.Costs)]))
		if excess := result.Estimated(samples[len(m.Costs)+1]); excess.Stderr <= v.Cost.Stderr {
			v.Cost = result.Estimate{Mean: game.Optimal + excess.Mean, Stderr: excess.Stderr}
		}
	} else if solution != nil {
		v.Optimal, v.Gap = &solution.Optimal, new(result.Estimated(samples[len(m.Costs)]))
		// The gap's rounding counts as an error, since a huge gap cancels against the optimum. No cost is printed below the optimum.
		if v.Gap.Stderr+1e-6*v.Gap.Mean <= v.Cost.Stderr || v.Cost.Mean < solution.Optimal {
			v.Cost = result.Estimate{Mean: solution.Optimal + v.Gap.Mean, Stderr: v.Gap.Stderr}
		}
	}

	if samples, converged, err = m.measure(ctx, e, m.under(m.bounded(nil)), nil, size, k); err != nil {
		return nil, err
	}
	idle := samples.Total()
	if baseline := result.Estimated(idle); converged && graph.Finite(baseline.Mean) && len(idle) == len(v.Samples) {
		floats.Sub(idle, v.Samples)
		v.Baseline, v.Gain = &baseline, new(result.Estimated(idle))
	}
	if v.Constants, err = m.constants(e, f, w); err != nil {
		return nil, err
	}
	if v.LongRun, err = m.longRun(ctx, e, f, w, size, k); err != nil {
		return nil, err
	}
	v.Refinement, err = m.refinement(ctx, e, f, w, m.refinementSize(size, fixedParticles), k)
	warnOfFewSamples(ctx, v)
	return v, err
}

// warnOfFewSamples says when even a widened standard error may claim too much.
func warnOfFewSamples(ctx context.Context, v *result.Evaluation) {
	const few = 8
	switch log, count := zerolog.Ctx(ctx), len(v.Samples); {
	case count == 1:
		log.Warn().Msg("one population gives no standard error")
	case count > 2*few && result.Freedom(v.Samples) < few && v.Cost.Stderr > 1e-5*math.Abs(v.Cost.Mean):
		log.Warn().Msgf("a few of the %d populations make up most of the cost's variance, so rarer outcomes may be missing "+
			"from the cost and its error; measure with more --populations", count)
	}
}
