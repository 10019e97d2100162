package simd

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func near(t *testing.T, what string, got float32, want float64) {
	t.Helper()
	if !(math.Abs(float64(got)-want) <= 1e-5) {
		t.Fatalf("%s is %g, want %g", what, got, want)
	}
}

func TestCombine(t *testing.T) {
	eachKernels(t, func(t *testing.T, k *Kernels, r *rand.Rand) {
		for trial := range 60 {
			m, n, terms := 1+r.IntN(3), k.Lanes*(1+r.IntN(5)), 1+r.IntN(14)
			skip, a, b, add := trial%2*terms, random(r, m*terms), random(r, m*terms*n), random(r, m*n)
			c := Matrix{slices.Clone(add), n}
			k.Combine(&Product{M: m, N: n, K: terms, A: Matrix{a, terms}, B: Matrix{b, n}, C: c, Add: c}, skip)
			for at, got := range c.Data {
				want := float64(add[at])
				for l := range terms {
					want += float64(a[at/n*terms+l]) * float64(b[(at/n*skip+l)*n+at%n])
				}
				near(t, "a combination", got, want)
			}
		}
	})
}

func TestMultiplyInGroups(t *testing.T) {
	eachKernels(t, func(t *testing.T, k *Kernels, r *rand.Rand) {
		for range 60 {
			groups, m, n := 1+r.IntN(3), 1+r.IntN(19), k.Lanes*(1+r.IntN(5))
			a, b, add, c := random(r, groups*m), random(r, n), random(r, groups*n), make([]float32, groups*m*n)
			k.Multiply(&Product{Groups: groups, M: m, N: n, K: 1, A: Matrix{a, 1}, B: Matrix{b, n}, C: Matrix{c, n}, Add: Matrix{add, n}})
			for at, got := range c {
				near(t, "a product", got, float64(add[at/n/m*n+at%n])+float64(a[at/n])*float64(b[at%n]))
			}
		}
	})
}

func TestDots(t *testing.T) {
	eachKernels(t, func(t *testing.T, k *Kernels, r *rand.Rand) {
		for rows := 1; rows < 3*k.Lanes; rows++ {
			w, out := random(r, k.Lanes*(1+rows%3)), make([]float32, rows+1)
			a, alone := Matrix{random(r, rows*(len(w)+1)), len(w) + 1}, make([]float32, 1)
			k.Dots(out[:rows], a, w, 0.5)
			for i, got := range out[:rows] {
				want := 0.5
				for j, x := range a.Row(i, len(w)) {
					want += float64(x) * float64(w[j])
				}
				near(t, "a dot product", got, want)
				if k.Dots(alone, a.From(i), w, 0.5); alone[0] != got {
					t.Fatalf("row %d of %d gives %g, and alone %g", i, rows, got, alone[0])
				}
			}
			near(t, "the number past the end", out[rows], 0)
		}
	})
}

func TestGroups(t *testing.T) {
	eachKernels(t, func(t *testing.T, k *Kernels, r *rand.Rand) {
		for size := 1; size < 6*k.Lanes; size++ {
			all, each := random(r, 3*size+1), random(r, 3)
			sums, last := slices.Clone(each), all[3*size]
			k.AddSums(sums, all, size)
			for g, got := range sums {
				want := float64(each[g])
				for _, x := range all[g*size:][:size] {
					want += float64(x)
				}
				near(t, "a group's sum", got, want)
			}
			k.Spread(all, each, size)
			for i, got := range all[:3*size] {
				near(t, "a spread number", got, float64(each[i/size]))
			}
			near(t, "the number past the end", all[3*size], float64(last))
		}
	})
}
