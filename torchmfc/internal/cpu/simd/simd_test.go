package simd

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

func random(r *rand.Rand, n int) []float32 {
	out := make([]float32, n)
	for i := range out {
		out[i] = float32(r.NormFloat64())
	}
	return out
}

func sum(k *Kernels, a []float32) float32 {
	total := []float32{0}
	k.AddSums(total, a, len(a))
	return total[0]
}

func eachKernels(t *testing.T, test func(t *testing.T, k *Kernels, r *rand.Rand)) {
	for _, k := range Available() {
		t.Run(k.Name, func(t *testing.T) { test(t, k, rand.New(rand.NewPCG(1, 2))) })
	}
}

func TestBestIsTheWidest(t *testing.T) {
	if widest := Available()[0]; Best() != widest {
		t.Fatalf("chose %s: %v", Best().Name, widest.check())
	}
}

func TestCheckCatchesAWrongKernel(t *testing.T) {
	wrong := *Best()
	wrong.functions[Exp] = func(_ int, out, _, _, _ *float32, _ int) { *out = -1 }
	if wrong.check() == nil {
		t.Fatal("a wrong exponential passed the check")
	}
}

func TestMultiply(t *testing.T) {
	eachKernels(t, func(t *testing.T, k *Kernels, r *rand.Rand) {
		for trial := range 200 {
			p := Product{M: 1 + r.IntN(20), N: k.Lanes * (1 + r.IntN(9)), K: 1 + r.IntN(12), Transposed: trial%2 == 0}
			if trial%25 == 0 {
				p.K += 2 * depth
			}
			stride := max(p.M, p.K) + r.IntN(3)
			p.A, p.B = Matrix{random(r, stride*max(p.M, p.K)), stride}, Matrix{random(r, p.K*p.N), p.N}
			p.C, p.Ahead = Matrix{random(r, p.M*(p.N+1)), p.N + 1}, random(r, r.IntN(500))
			p.Add = []Matrix{{}, p.C, {random(r, p.N), 0}}[trial%3]
			want := make([]float64, len(p.C.Data))
			for at, untouched := range p.C.Data {
				i, j := at/p.C.Stride, at%p.C.Stride
				if j == p.N {
					want[at] = float64(untouched)
					continue
				}
				if p.Add.Data != nil {
					want[at] = float64(p.Add.Row(i, p.N)[j])
				}
				for l := range p.K {
					a := p.A.Data[i*stride+l]
					if p.Transposed {
						a = p.A.Data[l*stride+i]
					}
					want[at] += float64(a) * float64(p.B.Data[l*p.N+j])
				}
			}
			k.Multiply(&p)
			for at, w := range want {
				if !(math.Abs(float64(p.C.Data[at])-w) <= 1e-6*float64(p.K+1)) {
					t.Fatalf("%d x %d x %d: element %d is %g, want %g", p.M, p.N, p.K, at, p.C.Data[at], w)
				}
			}
		}
	})
}

func TestFunctionsAreAccurateToFloat32(t *testing.T) {
	eachKernels(t, func(t *testing.T, k *Kernels, _ *rand.Rand) {
		x, got := make([]float32, 20001), make([]float32, 20001)
		for op, limit := range map[Op]float64{Exp: 87, Log: 1e30, Sin: 1e4, Cos: 1e4, Tanh: 50, Sigmoid: 87, SiLU: 87} {
			r := rand.New(rand.NewPCG(1, uint64(op)))
			for i := range x {
				x[i] = float32(math.Copysign(limit*math.Pow(1e-6/limit, r.Float64()), r.NormFloat64()))
			}
			k.Map(op, got, x, nil, nil)
			for i, g := range got {
				want := portable[op](float64(x[i]), 0, 0)
				if math.IsNaN(want) != math.IsNaN(float64(g)) || math.Abs(float64(g)-want) > 3e-7*math.Abs(want) {
					t.Fatalf("function %d at %g gives %g, want %g", op, x[i], g, want)
				}
			}
		}
	})
}

func TestSpecialValues(t *testing.T) {
	infinity := float32(math.Inf(1))
	values := []float32{0, 1, -1, 200, -200, infinity, -infinity, float32(math.NaN())}
	var a, b []float32
	for _, x := range values {
		for _, y := range values {
			a, b = append(a, x), append(b, y)
		}
	}
	eachKernels(t, func(t *testing.T, k *Kernels, _ *rand.Rand) {
		got := make([]float32, len(a))
		for op := range opCount {
			k.Map(op, got, a, b, []float32{0.5})
			for i, g := range got {
				g, want := float64(g), float64(float32(portable[op](float64(a[i]), float64(b[i]), 0.5)))
				if g != want && !(math.IsNaN(g) && math.IsNaN(want)) && !(math.Abs(g/want-1) < 1e-6) {
					t.Errorf("function %d at %g, %g gives %g, want %g", op, a[i], b[i], g, want)
				}
			}
		}
	})
}

func TestEveryLength(t *testing.T) {
	eachKernels(t, func(t *testing.T, k *Kernels, r *rand.Rand) {
		for n := range 6 * k.Lanes {
			a, out, total := random(r, n), make([]float32, n+1), 0.0
			k.Map(Sub, out[:n], []float32{2}, a, nil)
			for i, x := range a {
				total += float64(x)
				if out[i] != 2-x {
					t.Fatalf("length %d: element %d is %g, want %g", n, i, out[i], 2-x)
				}
			}
			if out[n] != 0 || math.Abs(float64(sum(k, a))-total) > 1e-5 {
				t.Fatalf("length %d: wrote %g past the end; sum %g, want %g", n, out[n], sum(k, a), total)
			}
		}
	})
}

func TestSiLUBack(t *testing.T) {
	eachKernels(t, func(t *testing.T, k *Kernels, r *rand.Rand) {
		for n := range 14 * k.Lanes {
			given, z, h := random(r, n+1), random(r, n), make([]float32, n+1)
			gradient := slices.Clone(given)
			k.SiLUBack(gradient[:n], z, h)
			for i, x := range z {
				silu := func(by float64) float64 { return portable[SiLU](float64(x)+by, 0, 0) }
				want := float64(given[i]) * (silu(1e-6) - silu(-1e-6)) / 2e-6
				if !(math.Abs(float64(gradient[i])-want) < 1e-6 && math.Abs(float64(h[i])-silu(0)) < 1e-6) {
					t.Fatalf("at %g: value %g and gradient %g, want %g and %g", x, h[i], gradient[i], silu(0), want)
				}
			}
			if h[n] != 0 || gradient[n] != given[n] {
				t.Fatalf("length %d: wrote past the end", n)
			}
		}
	})
}

// The last numbers of an array may be the last of a page.
func TestNothingPastTheEndIsTouched(t *testing.T) {
	page := os.Getpagesize()
	memory, err := unix.Mmap(-1, 0, 2*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	if err := unix.Mprotect(memory[page:], unix.PROT_NONE); err != nil {
		t.Fatal(err)
	}
	eachKernels(t, func(t *testing.T, k *Kernels, _ *rand.Rand) {
		for n := 2; n < 2*k.Lanes; n++ {
			x := unsafe.Slice((*float32)(unsafe.Pointer(&memory[page-floatBytes*n])), n)
			k.Map(Copy, x, []float32{2}, nil, nil)
			if k.Map(MulAdd, x, x, x, x); sum(k, x) != float32(6*n) {
				t.Fatalf("length %d: got %v, want sixes", n, x)
			}
		}
	})
	if err := unix.Munmap(memory); err != nil {
		t.Fatal(err)
	}
}

func TestFlushDenormals(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("only x86 flushes")
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	small, out := []float32{1e-20}, make([]float32, 2)
	previous := FlushDenormals()
	Best().Map(Mul, out[:1], small, small, nil)
	Restore(previous)
	Best().Map(Mul, out[1:], small, small, nil)
	if out[0] != 0 || out[1] == 0 {
		t.Fatalf("1e-20 squared is %g when flushed and %g afterwards", out[0], out[1])
	}
}

func BenchmarkMultiply(b *testing.B) {
	k, r := Best(), rand.New(rand.NewPCG(1, 2))
	for _, width := range []int{32, 100} {
		const rows = 96
		n := k.Pad(width)
		matrix := func() Matrix { return Matrix{Aligned((rows + width) * n), n} }
		p := Product{M: rows, N: n, K: width, A: matrix(), B: matrix(), C: matrix()}
		copy(p.A.Data, random(r, rows*n))
		b.Run(fmt.Sprint(width), func(b *testing.B) {
			for b.Loop() {
				k.Multiply(&p)
			}
			b.ReportMetric(float64(2*rows*n*width*b.N)/float64(b.Elapsed()), "GFLOP/s")
		})
	}
}

func BenchmarkSiLUBack(b *testing.B) {
	gradient, z, h := Aligned(1024), Aligned(1024), Aligned(1024)
	for b.Loop() {
		Best().SiLUBack(gradient, z, h)
	}
}

func BenchmarkMap(b *testing.B) {
	for name, op := range map[string]Op{"add": Add, "exp": Exp, "sigmoid": Sigmoid, "silu": SiLU, "sin": Sin} {
		x, out := Aligned(1024), Aligned(1024)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				Best().Map(op, out, x, x, nil)
			}
		})
	}
}
