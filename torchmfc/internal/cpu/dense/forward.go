package dense

import "github.com/torchmfc/torchmfc/torchmfc/internal/cpu/simd"

// forward takes the tile's rows from the sweep's inputs to its output.
func (t *tile) forward() {
	t.gather()
	t.prefetchNext(t.tape.upcoming())
	last, keep := len(t.layers)-1, t.activations != nil
	l := t.layers[last]
	if t.pooled {
		t.addGroups(t.through(last+1, keep), l.out)
		return
	}
	switch out := t.sweep.out.From(t.first); {
	case l.activation != simd.Copy:
		copyRows(out, t.through(last+1, keep), t.rows, l.out)
	case last > 0 && l.out <= narrow && l.in == t.kernels.Pad(l.in):
		x := t.through(last, keep)
		for o := range l.out {
			t.dots(simd.Matrix{Data: out.Data[o:], Stride: out.Stride}, x, l.weight.Row(o, l.in), l.bias.Data[o])
		}
	case out.Stride >= t.kernels.Pad(l.out):
		t.affine(last, t.through(last, keep), out)
	default:
		copyRows(out, t.through(last+1, keep), t.rows, l.out)
	}
}

// gather copies the inputs side by side.
func (t *tile) gather() {
	x, column := t.source(), 0
	for _, input := range t.sweep.inputs {
		switch from := input.From(t.first); {
		case !t.byColumn():
			copyRows(simd.Matrix{Data: x.Data[column:], Stride: x.Stride}, from, t.rows, input.width)
		case from.Stride == 0:
			t.kernels.Spread(x.Row(column, t.rows), from.Data[:1], t.rows)
		default:
			copy(x.Row(column, t.rows), from.Data)
		}
		column += input.width
	}
}

// through applies the given number of leading layers to the input. With keep, they leave what the backward pass needs.
func (t *tile) through(layers int, keep bool) simd.Matrix {
	x := t.source()
	for i, l := range t.layers[:layers] {
		z := t.keeps(i)
		if z.Stride == 0 || !keep && l.activation == simd.SiLU {
			z = t.matrix(2, l.out)
		}
		t.affine(i, x, z)
		if x = z; l.activation == simd.SiLU {
			x = t.matrix(1, l.out)
		}
		if l.activation != simd.Copy {
			t.kernels.Map(l.activation, x.Rows(t.rows), z.Data, nil, nil)
		}
	}
	return x
}

// affine sets z to the pre-activation of layer i, whose input is x.
func (t *tile) affine(i int, x, z simd.Matrix) {
	l := t.layers[i]
	p := simd.Product{M: t.rows, N: t.kernels.Pad(l.out), K: l.in, A: x, Transposed: i == 0 && t.byColumn(), B: l.transposed, C: z, Add: l.bias}
	if i > 0 || t.offset.Data == nil {
		t.kernels.Multiply(t.ahead.with(l, &p))
		return
	}
	for _, piece := range t.groups() {
		if p.Transposed {
			p.A.Data = x.Data[piece.first:]
		} else {
			p.A = x.From(piece.first)
		}
		p.Groups, p.M, p.C, p.Add = piece.groups, piece.rows, z.From(piece.first), t.offset.From(piece.group)
		t.kernels.Multiply(&p)
	}
}

// dots sets one column to bias + x·w. x is not scratch matrix 2.
func (t *tile) dots(column, x simd.Matrix, w []float32, bias float32) {
	if column.Stride == 1 {
		t.kernels.Dots(column.Data[:t.rows], x, w, bias)
		return
	}
	dense := simd.Matrix{Data: t.matrix(2, 1).Data, Stride: 1}
	t.kernels.Dots(dense.Data[:t.rows], x, w, bias)
	copyRows(column, dense, t.rows, 1)
}
