package cpu

import "github.com/torchmfc/torchmfc/torchmfc/internal/cpu/simd"

// shape is [groups, size, width], with 1 on each axis that a value does not vary over. A group is one
// population at one step, and size counts its particles.
type shape struct{ groups, size, width int }

func (s shape) count() int { return s.groups * s.size * s.width }

// value is a node's numbers, or their gradient. A gradient that is not wanted has no data.
type value struct {
	shape
	data []float32
}

// operation computes nodes on plain memory. While its rollout records, it returns its backward pass.
// It may keep in and out until then.
type operation func(r *rollout, step int, in, out []value) backward

// backward takes the gradients of an operation's outputs, and adds to those of its inputs.
type backward func(out, in []value)

// runs implements broadcasting. It visits data, of shape full, in contiguous pieces, each with the piece of v that is broadcast
// to it. That piece is either equally long or a single number.
func (v value) runs(full shape, data []float32, visit func(whole, part []float32)) {
	have, want := [3]int{v.groups, v.size, v.width}, [3]int{full.groups, full.size, full.width}
	// A piece is the longest run of last axes that v either all has or all lacks.
	outer, whole, part := 3, 1, 1
	for ; outer > 0; outer-- {
		all, some := whole*want[outer-1], part*have[outer-1]
		if some != all && some != 1 {
			break
		}
		whole, part = all, some
	}
	for axis := outer; axis < 2; axis++ {
		have[axis], want[axis] = 1, 1
	}
	for g := range want[0] {
		for i := range want[1] {
			at := min(g, have[0]-1)*have[1] + min(i, have[1]-1)
			visit(data[(g*want[1]+i)*whole:][:whole], v.data[at*part:][:part])
		}
	}
}

// expandInto fills data, of shape full, with v.
func (w *worker) expandInto(data []float32, full shape, v value) {
	v.runs(full, data, func(whole, part []float32) { w.kernels.Map(simd.Copy, whole, part, nil, nil) })
}

// expand returns v's numbers at shape full: its own, or scratch memory.
func (w *worker) expand(v value, full shape) []float32 {
	if v.shape == full {
		return v.data
	}
	data := w.scratch(full.count())
	w.expandInto(data, full, v)
	return data
}

// reduceInto adds data, of shape full, to v, summed over the axes that v lacks. Either may be missing.
func (w *worker) reduceInto(v value, full shape, data []float32) {
	if v.data == nil || data == nil {
		return
	}
	v.runs(full, data, func(whole, part []float32) {
		if len(part) < len(whole) {
			part[0] += w.kernels.Sum(whole)
		} else {
			w.kernels.Map(simd.Add, part, part, whole, nil)
		}
	})
}

// widen returns, for each gradient that is wanted, an accumulator of shape full: the gradient itself, or zeroed scratch memory
// if its input was broadcast. The result lasts until the next call.
func (w *worker) widen(gradients []value, full shape) [][]float32 {
	w.wide = w.wide[:0]
	for _, g := range gradients {
		if g.data != nil && g.shape != full {
			g.data = w.scratch(full.count())
			clear(g.data)
		}
		w.wide = append(w.wide, g.data)
	}
	return w.wide
}

// narrow sums the memory from widen into the gradients, except where the two are the same.
func (w *worker) narrow(gradients []value, full shape, wide [][]float32) {
	for i, g := range gradients {
		if g.shape != full {
			w.reduceInto(g, full, wide[i])
		}
	}
}
