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
// to it. That piece is equally long, or has one number for each so many of the other's.
func (v *value) runs(full shape, data []float32, visit func(whole, part []float32, each int)) {
	switch count := full.count(); {
	case v.shape == full:
		visit(data[:count], v.data[:count], 1)
	case v.count() == 1:
		visit(data[:count], v.data[:1], count)
	case v.shape == shape{full.groups, 1, 1}:
		visit(data[:count], v.data[:v.groups], full.size*full.width)
	case v.size == full.size && v.width == full.width:
		for n := v.count(); count > 0; data, count = data[n:], count-n {
			visit(data[:n], v.data[:n], 1)
		}
	default:
		each := full.width / v.width
		for g := range full.groups {
			for i := range full.size {
				at := min(g, v.groups-1)*v.size + min(i, v.size-1)
				visit(data[(g*full.size+i)*full.width:][:full.width], v.data[at*v.width:][:v.width], each)
			}
		}
	}
}

// expandInto fills data, of shape full, with v.
func (w *worker) expandInto(data []float32, full shape, v value) {
	v.runs(full, data, func(whole, part []float32, each int) {
		if each > 1 {
			w.kernels.Spread(whole, part, each)
		} else {
			copy(whole, part)
		}
	})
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
	v.runs(full, data, func(whole, part []float32, each int) {
		if each > 1 {
			w.kernels.AddSums(part, whole, each)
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
