package control

import (
	"maps"
	"math"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
)

// Tails, quantiles, densities and distances are biased or noisy in a small population. Training gives them
// more particles, and estimates them in ways that suffer less.

const (
	// tailParticles and tailScenarios are the fewest particles, or populations under common noise, that a tail should hold.
	tailParticles, tailScenarios = 12, 32
	// shapeParticles serve a density or a distance. They leave a bias of about 1% in the spread that minimises Wasserstein's.
	shapeParticles = 256
	// mostScenarioParticles bounds a batch that a tail over the populations enlarges.
	mostScenarioParticles = 1 << 18
)

// sampleFor returns the smallest power of two of which a share is the given count.
func sampleFor(count, share float64) int {
	return 1 << int(math.Ceil(math.Log2(min(count/share, mostScenarioParticles))))
}

// particlesForStatistics returns the fewest particles on which the problem's statistics of a population are worth training.
func (m *model) particlesForStatistics() (particles int) {
	if m.allAlike() {
		return 0
	}
	if m.Kernels {
		particles = shapeParticles
	}
	inTail := float64(tailParticles)
	if len(m.commonNoises()) == 0 { // later rounds will then add particles, and not populations
		inTail /= 2
	}
	for _, n := range graph.Order(m.open.Roots()...) {
		switch n.Op {
		case graph.Tail:
			particles = max(particles, sampleFor(inTail, 1-n.Value))
		case graph.Quantile:
			particles = max(particles, sampleFor(inTail, min(n.Value, 1-n.Value)))
		case graph.Matched:
			particles = max(particles, shapeParticles)
		}
	}
	return particles
}

// scenarios returns the fewest populations in a batch whose cost is taken over all of them.
// A variance over M scenarios is too low by one part in M, and the mean of a tail by more.
func (m *model) scenarios(particles int) int {
	count := min(max(8192/particles, 64), 256)
	for _, n := range graph.Find(graph.OverallTail, m.open.Roots()...) {
		needed := sampleFor(tailScenarios, 1-n.Value)
		if len(m.commonNoises()) == 0 {
			needed /= particles
		}
		count = max(count, min(needed, mostScenarioParticles/particles))
	}
	return count
}

// hasOnlyTails reports whether the particles are independent paths, which meet only in the tail or quantile of a cost.
// Their law is then known in advance, so a policy has nothing to learn from its population.
func (m *model) hasOnlyTails() bool {
	reads := func(roots []*graph.Node, ops ...graph.Op) bool {
		return slices.ContainsFunc(graph.Order(roots...), func(n *graph.Node) bool { return slices.Contains(ops, n.Op) })
	}
	moves := slices.AppendSeq(m.open.Nexts(), maps.Values(m.bounded(nil)))
	return reads(m.open.Roots(), graph.Tail, graph.OverallTail, graph.Quantile) && !reads(m.open.Roots(), graph.Pair, graph.Matched) &&
		!reads(moves, graph.Mean, graph.Pair) && len(m.commonNoises()) == 0 && len(m.Constraints) == 0 && !m.Endless &&
		m.varsOf(problem.Common) == nil && len(m.observedAndEmbedded()) == len(m.Embed)
}

// withGradientOf returns a node that has the value of one formula and the gradient of another.
func (m *model) withGradientOf(value, gradient *graph.Node) *graph.Node {
	return m.g.Add(m.g.Detach(value), m.g.Sub(gradient, m.g.Detach(gradient)))
}

// estimated returns the program for populations of so many particles, which stand for those of the full size.
//
// A quantile's own gradient reaches one or two particles, so its noise never averages out. It gets that of the mean over a band
// of ranks around it. A particle's own part in a density becomes what it is in the full population.
func (l *learner) estimated(p *graph.Program, particles int) *graph.Program {
	g, whole := l.g, float64(l.settings.Particles)
	return p.WithRoots(g.Rewrite(func(n *graph.Node, x []*graph.Node) *graph.Node {
		switch {
		case n.Op == graph.Quantile && 0 < n.Value && n.Value < 1:
			tail := min(n.Value, 1-n.Value)
			half := tail * min(0.5, math.Pow(tail*float64(particles), -1.0/3))
			band := g.Sub(g.Tail(x[0], n.Value-half), g.Tail(x[0], n.Value+half))
			return l.withGradientOf(g.Quantile(x[0], n.Value), g.Scale(g.Mean(g.Mul(x[0], band)), 1/(2*half)))
		case n.Op == graph.Pair && n.Pairs == graph.AllPairs && n.Width == 1 && l.Kernels && 1 < particles && particles < l.settings.Particles:
			self := feedback{}
			for _, other := range graph.Find(graph.Other, x[0]) {
				self[other] = other.Args[0]
			}
			return g.Add(g.Scale(g.Pair(graph.OtherPairs, x[0])[0], 1-1/whole), g.Scale(g.Substitute(self, x[0])[0], 1/whole))
		}
		return nil
	}, p.Roots()...))
}
