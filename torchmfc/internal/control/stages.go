package control

import (
	"cmp"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
)

// paperStages is one stage at a constant rate.
func (l *learner) paperStages() []method.Stage {
	s := l.settings
	return []method.Stage{{
		Name: "train", Train: l.sample(s.Particles, 0), Validation: l.validation(s.Particles),
		Iterations: s.Iterations, Rate: s.LearningRate, FinalRate: s.LearningRate, LossScale: 1, Beta2: 0.999,
	}}
}

// tunedStages searches with many
// small populations until validation levels off, settles likewise with larger ones at half the
// rate, refines while the rate falls, and finishes at the number of particles that was asked for.
// Each stage begins from the best policy, since a rare huge gradient can wreck the latest one.
func (l *learner) tunedStages() []method.Stage {
	s := l.settings
	small, rows := l.searchBatch()
	middle, last := min(s.Particles, 2*small), s.Particles
	switch {
	case l.embedding.fixedSize:
	case l.allAlike():
		middle, last = small, small
	case plain.Coupled(l.open): // such a cost is wrong on few populations, and hundreds of large ones take too long
		last = min(last, 8*small)
	}
	rate := s.LearningRate
	stages := []method.Stage{
		{
			Name: "search", Train: l.sample(small, rows), Validation: l.validation(small),
			Iterations: 3000, Plateau: &method.Plateau{Every: 50, Patience: 3, Tolerance: 0.003}, Rate: rate, FinalRate: rate,
		},
		{
			Name: "settle", Train: l.sample(middle, 2*rows), Validation: l.validation(small),
			Iterations: 2000, Plateau: &method.Plateau{Every: 50, Patience: 3, Tolerance: 0.1}, Rate: rate / 2, FinalRate: rate / 2,
		},
		{
			Name: "refine", Train: l.sample(middle, 2*rows), Validation: l.validation(small),
			Iterations: 100, Follow: 0.35, Rate: rate / 2, FinalRate: rate / 30,
		},
		{
			Name: "finish", Train: l.sample(last, 8*rows), Validation: l.validation(last),
			Iterations: 40, Rate: rate / 8, FinalRate: rate / 200,
		},
	}
	if k := s.Iterations; k > 0 {
		finish := (k + 9) / 10
		for i, length := range []int{k - finish - k/5 - k*3/10, k / 5, k * 3 / 10, finish} {
			stages[i].Iterations, stages[i].Follow, stages[i].Plateau = length, 0, nil
		}
	}
	for i := range stages {
		stages[i].Warmup, stages[i].FromBest = min(20, stages[i].Iterations/8), i > 0
		// The clip is for accidents alone. A tight one drops the rare large gradients that stand for rare large losses.
		stages[i].LossScale, stages[i].ClipNorm, stages[i].Beta2 = 1/s.Scales.Cost, 50, 0.99
	}
	return slices.DeleteFunc(stages, func(stage method.Stage) bool { return stage.Iterations == 0 })
}

// searchBatch returns the particles of a population in the first stage, and those of the whole batch.
// Common noise is averaged out only by populations, so it gets more and smaller ones.
func (l *learner) searchBatch() (particles, rows int) {
	particles, rows = 64, 256
	if len(l.commonNoises()) > 0 {
		particles = 32
	}
	if l.hasRareEvents() {
		rows *= 2
	}
	switch {
	case l.embedding.fixedSize:
		particles = l.settings.Particles
	case l.allAlike():
		particles = alikeParticles
	case l.embedding.leastParticles > 0:
		particles, rows = l.embedding.leastParticles, 2*rows
	case plain.Coupled(l.open):
		particles = coupledParticles
	}
	if plain.Coupled(l.open) {
		rows = 1024
	}
	return min(particles, l.settings.Particles), rows
}

func (m *model) commonNoises() []*graph.Node {
	return slices.DeleteFunc(graph.Find(graph.Noise, m.open.Roots()...), func(n *graph.Node) bool { return n.Axes.Has(graph.Particle) })
}

const (
	// alikeParticles stand for any number of particles that are all alike. With one, there would be no others.
	alikeParticles = 2
	// coupledParticles leave room in a small batch for the many populations that a cost over all of them needs.
	coupledParticles = 4
)

// allAlike reports whether no particle has randomness of its own, so that a population moves as one.
func (m *model) allAlike() bool {
	return len(m.commonNoises()) == len(graph.Find(graph.Noise, m.open.Roots()...))
}

// hasRareEvents reports whether there are common jumps or regimes, which most populations miss.
func (m *model) hasRareEvents() bool {
	return slices.ContainsFunc(m.commonNoises(), func(n *graph.Node) bool { return n.Axes.Has(graph.Time) && n.Law != graph.Normal })
}

// sample returns a training batch of about that many rows, unless the user chose the populations.
func (l *learner) sample(particles, rows int) method.Sample {
	fewest := 4
	switch {
	case plain.Coupled(l.open):
		fewest = scenarios(particles)
	case l.work(particles) > 4*trainingWork:
		fewest = 1
	}
	rows = int(float64(rows) * float64(particles*l.open.Steps) / l.work(particles))
	populations := cmp.Or(l.settings.Populations, max(fewest, rows/particles))
	return method.Sample{Program: l.program, Size: graph.Size{Populations: populations, Particles: particles}}
}

// validation scores the cost or, where the optimum is known, the optimum plus the gap, which has far less noise.
func (l *learner) validation(particles int) method.Sample {
	work := validationWork / l.networkCost()
	if l.exact == nil {
		if l.hasRareEvents() {
			work *= 4
		}
		return method.Sample{Program: l.program, Size: l.sizeFor(particles, work, 16)}
	}
	if l.scored == nil {
		scored := *l.open
		scored.Costs = []graph.Term{{Name: "optimal", Value: l.g.Const(l.exact.Optimal), Final: true}, {Name: "gap", Value: l.exact.Gap(l.g)}}
		l.scored = scored.Substitute(l.g, l.feedback)
	}
	return method.Sample{Program: l.scored, Size: l.sizeFor(particles, work/2, 16)}
}
