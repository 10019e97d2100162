package cpu

import (
	"math"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

const (
	// fewKeys are sorted sooner by comparisons than by counting.
	fewKeys = 48
	// chunkKeys is the fewest keys that repay the overhead of another thread.
	chunkKeys = 4096
)

// Argsort orders the particles of each population. It is a radix sort, several times as fast as libtorch's.
func (b *backend) Argsort(keys torch.Tensor) torch.Tensor {
	v := valueOf(keys)
	order, split := make([]int, len(v.data)), b.team.Cut(v.groups, 1+chunkKeys/v.size)
	b.team.Run(split.Chunks, func(chunk, _ int) {
		entries, spare := make([]uint64, v.size), make([]uint64, v.size)
		for group, end := split.Range(chunk); group < end; group++ {
			for i, x := range v.data[group*v.size:][:v.size] {
				entries[i] = uint64(ascending(x))<<32 | uint64(i)
			}
			sortByHighHalf(entries, spare)
			for i, entry := range entries {
				order[group*v.size+i] = int(uint32(entry))
			}
		}
	})
	return b.session.FromInts(torch.Options{DType: torch.Int64}, order, keys.Shape()...)
}

// ascending returns an integer that is in the order of the numbers. The two zeros are equal, and a NaN is the largest.
func ascending(x float32) uint32 {
	const sign, infinity = 1 << 31, 0xff << 23
	switch bits := math.Float32bits(x); {
	case bits&^sign > infinity:
		return math.MaxUint32
	case bits > sign:
		return ^bits
	default:
		return bits | sign
	}
}

// sortByHighHalf sorts entries whose low halves are in order already. spare is as long.
func sortByHighHalf(entries, spare []uint64) {
	if len(entries) <= fewKeys {
		slices.Sort(entries)
		return
	}
	for shift := 32; shift < 64; shift += 8 { // an even number of passes, so the last one fills the caller's entries
		var places [256]int
		for _, entry := range entries {
			places[uint8(entry>>shift)]++
		}
		before := 0
		for digit, count := range places {
			places[digit], before = before, before+count
		}
		for _, entry := range entries {
			digit := uint8(entry >> shift)
			spare[places[digit]] = entry
			places[digit]++
		}
		entries, spare = spare, entries
	}
}
