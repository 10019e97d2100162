package control

import (
	"math"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
)

const (
	// An event is rare if fewer than rareShare of the paths have it, and negligible if its chance at one draw is
	// so small that float32 can hardly tell it from 0.
	rareShare, negligible = 0.2, 1e-6
	// mostTypeParticles bounds the particles that a small population takes on to hold a rare type.
	mostTypeParticles = 4096
)

// sampling is how training draws its batches, for populations of the given size.
func (m *model) sampling(particles int) graph.Sampling {
	return graph.Sampling{Stratified: true, StandsFor: particles, Rare: m.rareEvents()}
}

// rareEvents returns the jumps, changes of regime and draws that a whole population seldom meets.
func (m *model) rareEvents() []graph.RareEvent {
	if plain.Coupled(m.open) { // a mean over all the populations has no place for their weights
		return nil
	}
	return slices.DeleteFunc(m.tails(), func(e graph.RareEvent) bool { return e.Noise.Axes.Has(graph.Particle) })
}

// particlesForRareTypes returns the fewest particles of which at least one is of each type that is drawn at time 0.
func (m *model) particlesForRareTypes() (particles int) {
	for _, e := range m.tails() {
		if e.Noise.Axes == graph.Population|graph.Particle {
			particles = max(particles, int(min(math.Ceil(2/(e.High-e.Low)-1e-9), mostTypeParticles)))
		}
	}
	return particles
}

// tails returns the rare outcomes of the comparisons that discrete draws are made of. Each compares a uniform
// noise with a threshold. A count of jumps compares one minus the noise with the chance of each number,
// and only its first jump is an event of its own.
func (m *model) tails() (events []graph.RareEvent) {
	counted := map[*graph.Node]bool{}
	for _, n := range slices.Backward(graph.Order(m.open.Roots()...)) {
		if n.Op != graph.Less && n.Op != graph.LessEqual {
			continue
		}
		u, threshold := n.Args[0], graph.Bounds{}.At(n.Args[1], 0)
		count := u.Op == graph.Sub && u.Args[0].Is(1)
		if count {
			u = u.Args[1]
		}
		if u.Op != graph.Noise || u.Law != graph.Uniform || count && counted[u] {
			continue
		}
		counted[u] = true
		if n.Args[1].Op != graph.Const && count {
			counted[u] = u.Axes.Has(graph.Particle) // its rate has several values, which each have a first jump
		}
		e := graph.RareEvent{Noise: u, High: threshold.High}
		if count {
			e.Low, e.High = 1-threshold.High, 1
		} else if threshold.Low > 0.5 {
			e.Low, e.High = threshold.Low, 1
		}
		chance := e.High - e.Low
		if u.Axes.Has(graph.Time) {
			chance *= float64(m.open.Steps)
		}
		if e.High-e.Low > negligible && chance < rareShare && !slices.Contains(events, e) {
			events = append(events, e)
		}
	}
	return events
}
