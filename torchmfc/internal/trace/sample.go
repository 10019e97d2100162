package trace

import (
	"cmp"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
)

// SampleSize returns a batch that shows what a policy meets, and takes a fraction of a second to simulate.
// It has enough populations to show the common noise, and makes them smaller than in training if it must.
func SampleSize(r *policy.Stored) graph.Size {
	const fewest, most, values = 32, 256, 1 << 21
	program, fixed := r.Method.Program(), r.Method.Policy().Particles
	noises := graph.Find(graph.Noise, program.Roots()...)
	if len(noises) == 0 {
		return graph.Size{Populations: 1, Particles: cmp.Or(fixed, min(r.Manifest.Settings.Particles, most))}
	}
	paths := values / (program.Steps * max(1, program.Substeps) * max(1, len(program.States)/4))
	particles := max(paths/fewest, fewest)
	if len(graph.Find(graph.Pair, program.Roots()...)) > 0 || slices.ContainsFunc(noises, func(n *graph.Node) bool { return !n.Axes.Has(graph.Particle) }) {
		particles = min(particles, most)
	}
	particles = cmp.Or(fixed, min(particles, r.Manifest.Settings.Particles))
	return graph.Size{Populations: min(max(paths/particles, fewest/4), most), Particles: particles}
}
