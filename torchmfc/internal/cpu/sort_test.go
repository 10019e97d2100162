package cpu

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/simd"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

func TestArgsortIsAStableSort(t *testing.T) {
	r, nan := rand.New(rand.NewPCG(1, 2)), float32(math.NaN())
	special := []float32{0, float32(math.Copysign(0, -1)), 1, -1, nan, -nan, float32(math.Inf(1)), float32(math.Inf(-1)), -math.MaxFloat32}
	if err := torch.Run(func(s *torch.Session) error {
		b := newBackend(s, simd.Best(), 0)
		defer b.Close()
		for _, particles := range []int{1, 2, fewKeys, fewKeys + 1, 5000} {
			keys := make([]float32, 2*3*particles)
			for i := range keys {
				if keys[i] = float32(r.NormFloat64() * math.Pow(10, 20*r.Float64()-10)); r.IntN(4) == 0 {
					keys[i] = special[r.IntN(len(special))]
				}
			}
			var want []float64
			for population := range slices.Chunk(keys, particles) {
				order := s.Arange(torch.Options{}, particles).Float64s()
				// Compare puts a NaN first, so the keys are negated and the order reversed.
				slices.SortStableFunc(order, func(i, j float64) int { return cmp.Compare(-population[int(j)], -population[int(i)]) })
				want = append(want, order...)
			}
			if got := b.Argsort(s.FromFloat32s(torch.Options{}, keys, 2, 3, particles, 1)).Float64s(); !slices.Equal(got, want) {
				t.Errorf("%d particles are in another order than a stable sort gives", particles)
			}
		}
		return nil
	}); err != nil {
		t.Fatal(err)
	}
}
