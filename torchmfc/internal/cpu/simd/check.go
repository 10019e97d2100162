package simd

import (
	"cmp"
	"fmt"
	"math"
)

// check runs every kernel once, through each of its loops, and compares it with the portable one.
func (k *Kernels) check() error {
	const rows, terms = 15, 7
	n := 13*k.Lanes + 3
	data := make([]float32, rows*n)
	for i := range data {
		data[i] = float32(2 * math.Sin(float64(i*i)))
	}
	got, want := make([]float32, len(data)), make([]float32, len(data))
	compare := func(kernel string, run func(k *Kernels, out []float32)) error {
		run(k, got)
		run(Portable, want)
		for i, w := range want {
			g, w := float64(got[i]), float64(w)
			if g != w && (math.IsNaN(g) != math.IsNaN(w) || math.Abs(g-w) > 1e-5*(1+math.Abs(w))) {
				return fmt.Errorf("%s: %s gives %g for %g", k.Name, kernel, g, w)
			}
		}
		return nil
	}
	for op := range opCount {
		for _, b := range [][]float32{data[n:], data[1:2]} {
			if err := compare(fmt.Sprint("function ", op), func(k *Kernels, out []float32) {
				k.Map(op, out[:n], data, b, data[2*n:])
			}); err != nil {
				return err
			}
		}
	}
	for i := range k.panels {
		width := (i + 1) * k.Lanes
		if err := compare(fmt.Sprint("product ", i+1), func(k *Kernels, out []float32) {
			in := Matrix{data, n}
			k.Multiply(&Product{M: rows, N: width, K: terms, A: in, B: in, Add: in, C: Matrix{out, n}})
		}); err != nil {
			return err
		}
	}
	return cmp.Or(
		compare("SiLU's slope", func(k *Kernels, out []float32) { k.SiLUBack(out[:copy(out[:n], data)], data[n:], out[n:]) }),
		compare("the sums of groups", func(k *Kernels, out []float32) { k.AddSums(out[:2], data, n) }),
		compare("spreading", func(k *Kernels, out []float32) { k.Spread(out, data[:2], n) }),
		compare("dot products", func(kernels *Kernels, out []float32) {
			kernels.Dots(out[:maxLanes+1], Matrix{data, 9}, data[n:][:2*k.Lanes], 1)
		}),
		compare("combining rows", func(kernels *Kernels, out []float32) {
			in := Matrix{data, n}
			kernels.Combine(&Product{M: 2, N: 3 * k.Lanes, K: terms, A: in, B: in, Add: in, C: Matrix{out, n}}, terms)
		}),
	)
}
