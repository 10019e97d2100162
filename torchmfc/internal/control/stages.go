package control

import (
	"cmp"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/search"
)

// paperSchedule is one stage of Adam at a constant rate.
func (l *learner) paperSchedule() method.Schedule {
	s := l.settings
	trained, scored := l.programs(2, graph.Sampling{})
	keep := method.KeepBest
	if l.game {
		keep = method.KeepLast
	} else if l.exact != nil {
		trained = l.program
	}
	trained, scored = l.stationary(l.augmented(trained, map[string]int{})), l.merit(scored, map[string]int{})
	return method.Fixed(method.Stage{
		Name: "train", Keep: keep, Train: method.Sample{Program: trained, Size: graph.Size{Populations: s.Populations, Particles: s.Particles}},
		Validation: method.Sample{Program: scored, Size: l.sizeFor(s.Particles, validationWork/l.networkCost(), 16), Offset: l.offset()},
		Iterations: s.Iterations, Rate: s.LearningRate, FinalRate: s.LearningRate,
	})
}

// programs returns what a round of training differentiates, and what its validation scores.
func (l *learner) programs(round int, sampling graph.Sampling) (trained, scored *graph.Program) {
	open := *l.open
	if l.exact != nil { // the gap has the cost's gradient on average, and its noise vanishes as it closes
		open.Costs = []graph.Term{{Name: "gap", Value: l.exact.Gap(l.g)}}
	}
	open.Sampling = sampling
	scored = open.Substitute(l.g, l.feedback)
	m := l.relaxed(l.settings.Scales.Relaxation, round)
	eased := cmp.Or(m.smoothed(l.settings.Scales.Margins, max(round, 0)), m.open)
	if eased == l.open {
		return l.trained(l.undecided(&open, round)), scored
	}
	eased.Sampling = sampling
	return l.trained(l.undecided(eased, round)), scored
}

// offset is the part of the cost that those programs leave out.
func (l *learner) offset() float64 {
	if l.exact == nil {
		return 0
	}
	return l.exact.Optimal
}

func (l *learner) tunedSchedule() method.Schedule { return l.search().Schedule() }

// search trains on populations that are small at first and stand for those of the full size: see [graph.Sampling].
func (l *learner) search() *search.Search {
	s, cost := l.settings, l.networkCost()
	sampling, leaning := l.sampling(s.Particles), l.leaning()
	found := &search.Search{
		First: l.firstBatch(), Grow: l.grow, Kinds: l.withFarStart(l.temper(l.kinds(1.5))), Rate: s.LearningRate, Gain: s.Scales.Cost, Iterations: s.Iterations, Budget: s.Budget, Aim: plannerAim,
		Leaning: len(leaning) > 0,
		Work: func(batch graph.Size) float64 {
			return iterationWork + stepWork*float64(l.open.Steps) + float64(batch.Populations)*l.work(batch.Particles+populationWork)*cost
		},
		Stage: func(r search.Round) method.Stage {
			batch := r.Batch
			// Validation has larger populations than training, so that what is gained on small ones alone does not count.
			size := graph.Size{Particles: min(s.Particles, 4*batch.Particles), Populations: 1}
			if l.allAlike() {
				size.Particles = batch.Particles
			} else if len(l.commonNoises()) > 0 {
				size.Particles = min(s.Particles, 2*batch.Particles)
			}
			if len(graph.Find(graph.Noise, l.open.Roots()...)) > 0 {
				size.Populations = int(min(max(r.Work/6/cost/l.work(size.Particles), 16), 1<<15))
				if l.exact != nil {
					size.Populations = min(size.Populations, 32)
				}
			}
			if plain.Coupled(l.open) {
				size.Populations = max(size.Populations/16, l.scenarios(size.Particles))
			}
			trained, scored := l.programs(r.Index, sampling)
			trained = l.stationary(l.estimated(l.augmented(trained, r.Strained), batch.Particles))
			trained, scored = l.confined(trained, r.Index), l.confined(scored, r.Index)
			if r.Screening {
				trained = trained.Substitute(l.g, leaning)
			}
			return method.Stage{
				Train:      method.Sample{Program: trained, Size: batch, Offset: l.offset()},
				Validation: method.Sample{Program: l.estimated(l.merit(scored, r.Strained), size.Particles), Size: size, Offset: l.offset()}, Check: l.check(),
			}
		},
	}
	if l.exact != nil {
		found.Optimum = &l.exact.Optimal
		if l.closesGap() {
			found.FirstLength = gapLength
		} else {
			found.Limit = "a policy that does not see its population cannot close the gap; train with the default embedding"
		}
	}
	if l.game {
		found.Aim = gameAim
		found.Compete(s.Start, atRest, l.fingerprint)
	}
	return found
}

// closesGap reports whether training descends a known gap that the policy can close. The gradient's noise then vanishes
// with the gap, so a first round gains more from gapLength iterations than from a large batch.
func (l *learner) closesGap() bool {
	return l.exact != nil && (l.settings.Embedding != None || l.allAlike())
}

const gapLength = 240

// A known gap is closed to these shares of the cost. The planner's is half of 0.01%, which leaves room for validation's error.
// A game's cost has an error of the first order in its policy's, so it gets a lower aim and the whole first batch.
const plannerAim, gameAim = 5e-5, 3e-5

// What an iteration, each of its steps and each population cost on a CPU besides the particles' own work.
const iterationWork, stepWork, populationWork = 4000, 100, 2

// firstBatch has about 256 particles, or half as many for a planner who closes a known gap. Common noise is averaged out only by
// populations, so it gets more and smaller ones.
func (l *learner) firstBatch() graph.Size {
	particles, rows := 64, 256
	if len(l.commonNoises()) > 0 {
		particles = 16
	}
	if l.closesGap() && !l.game {
		particles, rows = max(particles/4, 8), rows/2
	}
	switch {
	case l.embedding.fixedSize:
		particles = l.settings.Particles
	case l.allAlike():
		particles = alikeParticles
	case plain.Coupled(l.open):
		particles = coupledParticles
	}
	particles = min(max(particles, l.embedding.leastParticles, l.particlesForRareTypes(), l.particlesForStatistics(), l.particlesForLimits()), l.settings.Particles)
	populations := max(rows/particles, 2)
	switch {
	case plain.Coupled(l.open):
		populations = l.scenarios(particles)
	case len(l.commonNoises()) > 0 && l.work(particles) < trainingWork:
		populations = max(populations, 4, 4*min(len(l.rareEvents()), 8))
	case len(graph.Find(graph.Noise, l.open.Roots()...)) == 0 || l.work(particles) > trainingWork:
		populations = 1
	}
	return graph.Size{Populations: cmp.Or(l.settings.Populations, populations), Particles: particles}
}

// fewestParticles is the smallest population that can stand for a large one.
func (l *learner) fewestParticles() int {
	if l.embedding.fixedSize || len(graph.Find(graph.Pair, l.open.Roots()...)) > 0 {
		return l.settings.Particles
	}
	return max(4, l.embedding.leastParticles, l.particlesForRareTypes(), l.particlesForStatistics(), l.particlesForLimits())
}

// largestBatch bounds the steps of particles in a batch, and so its memory.
const largestBatch = 1 << 21

// grow doubles the particles if their own noise is the larger part, and otherwise the populations. Where
// it hardly matters, particles make way for yet more populations.
func (l *learner) grow(batch graph.Size, own float64) graph.Size {
	canAdd := batch.Particles < l.settings.Particles && !l.allAlike()
	// More particles average out their own noise as well as more populations do, but for the pair terms that they add.
	cheap := l.work(2*batch.Particles) < 2.5*l.work(batch.Particles) || batch.Populations >= 8
	switch {
	case batch.Populations*batch.Particles*l.open.Steps > largestBatch/2:
	case canAdd && (own > 0.5 && cheap || l.settings.Populations != 0 || batch.Populations >= 64*batch.Particles):
		batch.Particles = min(2*batch.Particles, l.settings.Particles)
	case l.settings.Populations == 0 && own < 0.2 && len(l.commonNoises()) > 0 && batch.Particles/2 >= l.fewestParticles():
		batch.Particles, batch.Populations = batch.Particles/2, 4*batch.Populations
	case l.settings.Populations == 0:
		batch.Populations *= 2
	}
	return batch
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
