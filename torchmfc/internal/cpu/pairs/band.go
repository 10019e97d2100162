package pairs

import (
	"maps"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// diagonal is the pairs of each particle i with particle i + offset, modulo the size of the population.
type diagonal struct {
	offset int
	weight float32
	// weights, for a sparse pattern, has the weight of each pair of a batch, and 0 where there is none.
	weights []float32
}

// band is the pairs of a population as diagonals, each of which is elementwise work on two shifted arrays.
type band struct {
	diagonals []diagonal
	// batch is the most populations that share one array, so that small populations still fill SIMD vectors.
	batch int
	// interleaved says that the array is [particle, population], so a cyclic shift keeps each pair within its population. Otherwise
	// it is [population, particle], and a pair that crosses into the next population has weight 0.
	interleaved bool
}

// batchNumbers is the length of array worth filling with several populations.
const batchNumbers = 1024

// denseBand returns all pairs or, for a symmetric formula whose result also serves the partner, half of them.
func denseBand(pairs *graph.Pairs, particles int, half bool) band {
	b := band{batch: max(1, batchNumbers/particles), interleaved: true}
	first, last := 0, particles-1
	if pairs == graph.OtherPairs {
		first = 1
	}
	if half {
		last = particles / 2
	}
	for offset := first; offset <= last; offset++ {
		d := diagonal{offset: offset, weight: 1 / float32(particles-first)}
		if half && 2*offset%particles == 0 {
			d.weight /= 2 // this diagonal holds both (i, j) and (j, i)
		}
		b.diagonals = append(b.diagonals, d)
	}
	return b
}

// Supported reports whether the pairs lie on so few diagonals that not most of their entries are empty.
func Supported(pairs *graph.Pairs) bool {
	const mostWaste, negligible = 16, 1 << 16
	if !pairs.Sparse() {
		return true
	}
	particles, diagonals := len(pairs.Start)-1, 0
	used := make([]bool, 2*particles)
	for i := range particles {
		for _, j := range pairs.Partner[pairs.Start[i]:pairs.Start[i+1]] {
			if at := particles + int(j) - i; !used[at] {
				used[at], diagonals = true, diagonals+1
			}
		}
	}
	return diagonals*particles <= max(mostWaste*len(pairs.Partner), negligible)
}

// sparseBand returns the listed pairs as diagonals. It fails unless they are [Supported].
func sparseBand(pairs *graph.Pairs) (b band, ok bool) {
	if !Supported(pairs) {
		return band{}, false
	}
	particles, weights := len(pairs.Start)-1, map[int][]float32{}
	for i := range particles {
		for k := pairs.Start[i]; k < pairs.Start[i+1]; k++ {
			offset := int(pairs.Partner[k]) - i
			if weights[offset] == nil {
				weights[offset] = make([]float32, particles)
			}
			weights[offset][i] += float32(pairs.Weight[k])
		}
	}
	b.batch = max(1, batchNumbers/particles)
	if b.batch > 4 {
		b.batch &^= 3 // makes whole vectors more likely
	}
	for _, offset := range slices.Sorted(maps.Keys(weights)) {
		b.diagonals = append(b.diagonals, diagonal{offset, 1, slices.Repeat(weights[offset], b.batch)})
	}
	return b, true
}
