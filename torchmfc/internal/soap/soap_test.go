package soap

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

const rows, columns = 5, 7 // the last column is the bias

var layerWeights = []*graph.Weight{{Name: "a.weight", Shape: []int{rows, columns - 1}}, {Name: "a.bias", Shape: []int{rows}}}

// stretch returns a symmetric matrix with eigenvalues from 1 down to 1/100, in random directions.
func stretch(r *rand.Rand, size int) *mat.Dense {
	random, values := mat.NewDense(size, size, nil), mat.NewDiagDense(size, nil)
	random.Apply(func(int, int, float64) float64 { return r.NormFloat64() }, random)
	for i := range size {
		values.SetDiag(i, math.Pow(0.01, float64(i)/float64(size-1)))
	}
	var qr mat.QR
	var q, product mat.Dense
	qr.Factorize(random)
	qr.QTo(&q)
	product.Product(&q, values, q.T())
	return &product
}

// valley is |A (W - W*) B|²/2, whose condition number is 10⁸. It returns the distance from the minimum too.
func valley(a, b *mat.Dense, vector []float32) (gradient []float32, distance float64) {
	at := func(i, j int) int {
		if j == columns-1 {
			return rows*j + i
		}
		return i*(columns-1) + j
	}
	w, g := mat.NewDense(rows, columns, nil), new(mat.Dense)
	w.Apply(func(i, j int, _ float64) float64 { return float64(vector[at(i, j)]) - math.Sin(float64(at(i, j))) }, w)
	g.Product(a, a, w, b, b)
	gradient = make([]float32, len(vector))
	for i := range rows {
		for j := range columns {
			gradient[at(i, j)] = float32(g.At(i, j))
		}
	}
	return gradient, mat.Norm(w, 2)
}

func TestItFollowsAValleyThatAdamCannot(t *testing.T) {
	const length = 1500
	r := rand.New(rand.NewPCG(1, 0))
	a, b := stretch(r, rows), stretch(r, columns)
	o, ours, adam := New(layerWeights, 0.9, 0.95), make([]float32, rows*columns), make([]float32, rows*columns)
	mean, square := make([]float64, len(adam)), make([]float64, len(adam))
	for i := range length {
		rate := 0.05 * (1 - float64(i)/length)
		gradient, _ := valley(a, b, ours)
		o.Update(ours, gradient, rate)
		gradient, _ = valley(a, b, adam)
		for j, g := range gradient {
			mean[j], square[j] = 0.9*mean[j]+0.1*float64(g), 0.95*square[j]+0.05*float64(g)*float64(g)
			adam[j] -= float32(rate * mean[j] / (math.Sqrt(square[j]) + epsilon))
		}
	}
	_, got := valley(a, b, ours)
	if _, theirs := valley(a, b, adam); !(got < theirs/5) {
		t.Errorf("it ends %g from the minimum, and Adam %g", got, theirs)
	}
}

func TestItsMemoryIsAllThatItKnows(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 0))
	a, b := stretch(r, rows), stretch(r, columns)
	var ends [2][]float32
	for restored := range ends {
		o, vector := New(layerWeights, 0.9, 0.95), make([]float32, rows*columns)
		for range 30 {
			if fresh := New(layerWeights, 0.9, 0.95); restored == 1 {
				for name, view := range fresh.Memory() {
					copy(view.Values, o.Memory()[name].Values)
				}
				o = fresh
			}
			gradient, _ := valley(a, b, vector)
			o.Update(vector, gradient, 0.01)
		}
		ends[restored] = vector
	}
	if !slices.Equal(ends[0], ends[1]) {
		t.Errorf("it ended at %v, and at %v when it was restored before each update", ends[0], ends[1])
	}
}

// Gradients s + n, with a signal that flips sign and noise of variance v, have a noise share of v/(1 + v).
func TestNoiseShare(t *testing.T) {
	weights := []*graph.Weight{{Name: "wide", Shape: []int{2 * widest}}}
	for variance, want := range map[float64]float64{0: 0, 1: 0.5, 9: 0.9} {
		r, o, vector := rand.New(rand.NewPCG(3, 0)), New(weights, 0.9, 0.99), make([]float32, 2*widest)
		draw := func(signal float64) []float32 {
			g := make([]float32, len(vector))
			for i := range g {
				g[i] = float32(signal + math.Sqrt(variance)*r.NormFloat64())
			}
			return g
		}
		got := 0.0
		for i := range 200 {
			if o.Update(vector, draw(float64(i%2*2-1)), 0); i >= 180 {
				got += o.NoiseShare(draw(1), draw(1)) / 20
			}
		}
		if math.Abs(got-want) > 0.05 {
			t.Errorf("variance %g: got %g, want %g", variance, got, want)
		}
	}
}
