package dense

import "github.com/torchmfc/torchmfc/torchmfc/internal/cpu/simd"

// backward takes the tile's rows from the gradient of the sweep's output to those of its inputs, offset and weights.
// Gradients alternate between scratch matrices 0 and 1.
func (t *tile) backward() {
	last := len(t.layers) - 1
	if t.activations == nil {
		t.through(last+min(1, t.keeps(last).Stride), true)
	}
	t.prefetchNext(t.earlier.activations)
	t.prefetchOthers()
	g := t.outputGradient(last % 2)
	t.deactivate(last, g)
	for i := last; i >= 0; i-- {
		l, h, below := t.layers[i], t.source(), g
		if i > 0 {
			below = t.matrix((i-1)%2, l.in)
			t.kernels.Multiply(t.ahead.with(l, &simd.Product{M: t.rows, N: t.kernels.Pad(l.in), K: l.out, A: g, B: l.weight, C: below}))
			h = t.deactivate(i-1, below)
		}
		if t.sweep.train && t.Rows < fewRows {
			l.postpone(t.rows, h, g)
		} else if t.sweep.train {
			l.accumulate(&l.sums[t.chunk], t.rows, h, i == 0 && t.byColumn(), g, &t.aside)
		}
		g = below
	}
	if t.offset.Data != nil {
		t.addGroups(g, t.layers[0].out)
	}
	t.inputGradients(g)
}

// outputGradient returns the tile's part of the output's gradient. It copies it to a scratch matrix if it must
// be changed or padded.
func (t *tile) outputGradient(index int) simd.Matrix {
	l, out := t.layers[len(t.layers)-1], t.sweep.out
	g := t.matrix(index, l.out)
	switch {
	case t.pooled:
		for _, p := range t.groups() {
			shares := t.matrix(2, l.out)
			copyRows(shares, out.From(p.group), p.groups, l.out)
			t.divisor[0] = float32(t.group)
			t.kernels.Map(simd.Div, shares.Rows(p.groups), shares.Data, t.divisor, nil)
			t.kernels.Multiply(&simd.Product{Groups: p.groups, M: p.rows, N: t.kernels.Pad(l.out), K: 1, A: ones, B: t.zeros, C: g.From(p.first), Add: shares})
		}
	case l.activation == simd.Copy && (l.byOutput && l.out <= narrow || out.Stride >= t.kernels.Pad(l.out)):
		return out.From(t.first)
	default:
		copyRows(g, out.From(t.first), t.rows, l.out)
	}
	return g
}

// deactivate takes g from the gradient of layer i's output to that of its pre-activation, and returns the output.
func (t *tile) deactivate(i int, g simd.Matrix) (h simd.Matrix) {
	l, h := t.layers[i], t.keeps(i)
	switch z := h; l.activation {
	case simd.Copy:
	case simd.SiLU:
		if z.Stride == 0 {
			z = t.matrix(2, l.out)
			t.affine(0, t.source(), z)
		}
		h = t.matrix(3, l.out)
		t.kernels.SiLUBack(g.Rows(t.rows), z.Data, h.Data)
	default:
		t.kernels.Map(l.slope, g.Rows(t.rows), g.Data, h.Data, nil)
	}
	return h
}

// inputGradients writes those that are wanted, given the gradient of the first layer's pre-activation.
func (t *tile) inputGradients(g simd.Matrix) {
	l, column := t.layers[0], 0
	var all simd.Matrix
	for _, input := range t.sweep.inputs {
		switch {
		case input.Data == nil:
		case t.scalars && l.in <= 2*narrow && l.out == t.kernels.Pad(l.out):
			t.dots(input.From(t.first), g, l.transposed.Row(column, l.out), 0)
		default:
			if all.Data == nil {
				all = t.matrix(2, l.in)
				t.kernels.Multiply(t.ahead.with(l, &simd.Product{M: t.rows, N: t.kernels.Pad(l.in), K: l.out, A: g, B: l.weight, C: all}))
			}
			copyRows(input.From(t.first), simd.Matrix{Data: all.Data[column:], Stride: all.Stride}, t.rows, input.width)
		}
		column += input.width
	}
}
