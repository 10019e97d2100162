package cpu

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/simd"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

func drawNormals(t *testing.T, kernels *simd.Kernels, threads, count int, k key.Key, name string) (draws []float64) {
	t.Helper()
	if err := torch.Run(func(s *torch.Session) error {
		s.SetThreads(threads)
		b, tensor := newBackend(s, kernels, 0), s.Full(torch.Options{}, math.NaN(), count)
		defer b.Close()
		b.Normal(tensor, k, name)
		draws = tensor.Float64s()
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	return draws
}

func TestDrawsAreIndependentStandardNormals(t *testing.T) {
	const count = 1<<19 + 1
	wantZero := func(what string, got, stderr float64) {
		t.Helper()
		if !(math.Abs(got) < 4.5*stderr) {
			t.Errorf("%s is off by %.2g, with a standard error of %.2g", what, got, stderr)
		}
	}
	squares := func(values []float64) (all []float64) {
		for _, x := range values {
			all = append(all, x*x)
		}
		return all
	}
	for _, kernels := range simd.Available() {
		draws, noise := drawNormals(t, kernels, 2, count, key.Key{}, "W"), 1/math.Sqrt(count)
		others := map[string][]float64{
			"another name": drawNormals(t, kernels, 2, count, key.Key{}, "Z"), "the next iteration": drawNormals(t, kernels, 2, count, key.Key{Index: 1}, "W"),
			"the next draw": draws[1:], "the other of a pair": draws[noiseBlock:], "the next block": draws[2*noiseBlock:],
		}
		for name, other := range others {
			wantZero(kernels.Name+": the correlation with "+name, stat.Correlation(draws[:len(other)], other, nil), noise)
			wantZero(kernels.Name+": that of the squares with "+name, stat.Correlation(squares(draws[:len(other)]), squares(other), nil), noise)
		}
		sorted := slices.Sorted(slices.Values(draws))
		for x := -4.0; x <= 4; x += 0.25 {
			want := distuv.UnitNormal.CDF(x)
			wantZero(kernels.Name+": the distribution function", stat.CDF(x, stat.Empirical, sorted, nil)-want, noise*math.Sqrt(want*(1-want)))
		}
	}
}

func TestDrawsDoNotDependOnTheThreads(t *testing.T) {
	for _, count := range []int{1, 2, 3, 2*noiseBlock + 1, 9 * noiseBlock} {
		// A NaN that was left unfilled is unequal to itself.
		if !slices.Equal(drawNormals(t, simd.Best(), 1, count, key.Key{}, "W"), drawNormals(t, simd.Best(), 2, count, key.Key{}, "W")) {
			t.Errorf("%d draws differ between one thread and two", count)
		}
	}
}
