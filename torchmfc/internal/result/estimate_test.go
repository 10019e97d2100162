package result_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

// The plain standard error would cover only 70% of the means of two normal samples.
func TestTwoErrorsCoverTheTrueMean(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, c := range []struct {
		name            string
		count           int
		draw            func() float64
		mean, low, high float64
	}{
		{"two normal samples", 2, r.NormFloat64, 0, 0.94, 0.97},
		{"five", 5, r.NormFloat64, 0, 0.94, 0.97},
		{"many", 200, r.NormFloat64, 0, 0.94, 0.97},
		{"a heavy tail", 64, func() float64 { return math.Exp(1.5 * r.NormFloat64()) }, math.Exp(1.125), 0.88, 0.99},
	} {
		const trials = 4000
		covered, samples := 0.0, make([]float64, c.count)
		for range trials {
			for i := range samples {
				samples[i] = c.draw()
			}
			if e := result.Estimated(samples); math.Abs(e.Mean-c.mean) <= 2*e.Stderr {
				covered += 1.0 / trials
			}
		}
		if covered < c.low || covered > c.high {
			t.Errorf("%s: two errors cover the mean in a share of %.3f, want %v to %v", c.name, covered, c.low, c.high)
		}
	}
}

func TestEqualSamplesHaveNoError(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for range 200 {
		x := 1000 * r.Float64()
		if e := result.Estimated(slices.Repeat([]float64{x}, 1<<(1+r.IntN(14)))); !(e.Stderr <= 1e-12*x) {
			t.Fatalf("samples of %v have the estimate %+v", x, e)
		}
	}
}
