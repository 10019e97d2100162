package cpu

import (
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/pairs"
	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/simd"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// operations makes the operation for a node that is not elementwise, given the number of particles.
// An entry returns nil for a node that it leaves to the plain engine.
var operations = map[graph.Op]func(w *worker, n *graph.Node, particles int) operation{
	graph.Dense:     func(w *worker, n *graph.Node, _ int) operation { return w.dense(n, false) },
	graph.Conv:      (*worker).conv,
	graph.Pair:      (*worker).pair,
	graph.Mean:      (*worker).mean,
	graph.Largest:   (*worker).largest,
	graph.Pick:      (*worker).pick,
	graph.Flatten:   (*worker).flatten,
	graph.Spread:    (*worker).spread,
	graph.Histogram: (*worker).histogram,
}

func hasOperation(n *graph.Node) bool { return n.Op.Elementwise() || operations[n.Op] != nil }

func (w *worker) pair(n *graph.Node, particles int) operation {
	sum := pairs.New(w.kernels, w.team, n, particles)
	if sum == nil {
		return nil
	}
	return func(_ *rollout, _ int, in, out []value) backward {
		full := shape{out[0].groups, particles, 1}
		sum.Forward(full.groups, w.expandAll(in, full), out[0].data)
		return func(out, gradients []value) {
			wide := w.widen(gradients, full)
			sum.Backward(full.groups, w.expandAll(in, full), out[0].data, wide)
			w.narrow(gradients, full, wide)
		}
	}
}

func (w *worker) expandAll(values []value, full shape) [][]float32 {
	all := make([][]float32, len(values))
	for i, v := range values {
		all[i] = w.expand(v, full)
	}
	return all
}

func (w *worker) mean(_ *graph.Node, particles int) operation {
	count, share := []float32{float32(particles)}, []float32{1 / float32(particles)}
	back := func(out, in []value) {
		w.kernels.Map(simd.MulAdd, in[0].data, w.expand(out[0], in[0].shape), share, in[0].data)
	}
	return func(_ *rollout, _ int, in, out []value) backward {
		clear(out[0].data)
		w.reduceInto(out[0], in[0].shape, in[0].data)
		w.kernels.Map(simd.Div, out[0].data, out[0].data, count, nil)
		return back
	}
}

func (w *worker) largest(_ *graph.Node, particles int) operation {
	return func(_ *rollout, _ int, in, out []value) backward {
		for group := range out[0].data {
			out[0].data[group] = slices.Max(in[0].data[group*particles:][:particles])
		}
		return nil
	}
}

func (w *worker) pick(n *graph.Node, _ int) operation {
	width := n.Args[0].Width
	back := func(out, in []value) {
		to := in[0].data[n.Index:]
		for i, g := range out[0].data {
			to[i*width] += g
		}
	}
	return func(_ *rollout, _ int, in, out []value) backward {
		from, to := in[0].data[n.Index:], out[0].data
		for i := range to {
			to[i] = from[i*width]
		}
		return back
	}
}

func (w *worker) flatten(n *graph.Node, particles int) operation {
	width := len(n.Args)
	return func(_ *rollout, _ int, in, out []value) backward {
		full := shape{out[0].groups, particles, 1}
		for c, from := range w.expandAll(in, full) {
			to := out[0].data[c:]
			for i, x := range from {
				to[i*width] = x
			}
		}
		return func(out, in []value) {
			wide := w.widen(in, full)
			for c, to := range wide {
				from := out[0].data[c:]
				for i := range to {
					to[i] += from[i*width]
				}
			}
			w.narrow(in, full, wide)
		}
	}
}

func (w *worker) spread(*graph.Node, int) operation {
	return func(_ *rollout, _ int, in, out []value) backward {
		copy(out[0].data, in[0].data)
		return func(out, in []value) { w.reduceInto(in[0], in[0].shape, out[0].data) }
	}
}

func (w *worker) histogram(n *graph.Node, particles int) operation {
	counts := make([]int, n.Width)
	return func(_ *rollout, _ int, in, out []value) backward {
		cells := w.expand(in[0], shape{out[0].groups, particles, 1})
		for group := range out[0].groups {
			clear(counts)
			for _, cell := range cells[group*particles:][:particles] {
				counts[int(cell)]++
			}
			for cell, count := range counts {
				out[0].data[group*n.Width+cell] = float32(count) / float32(particles)
			}
		}
		return nil
	}
}
