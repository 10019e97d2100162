package dense

import "github.com/torchmfc/torchmfc/torchmfc/internal/cpu/simd"

// scratchMatrices is the number of matrices that a tile works in, besides its activations.
const scratchMatrices = 4

// tile is the rows that one thread takes through all the layers at once.
type tile struct {
	*run
	chunk, first, rows int
	memory             []float32
	ahead              prefetch
}

// matrix returns one of the scratch matrices.
func (t *tile) matrix(index, width int) simd.Matrix {
	return simd.Matrix{Data: t.memory[t.rows*(t.share()+index*t.widest):], Stride: t.stride(width)}
}

// keeps returns what layer i keeps for the backward pass: its output, or SiLU's input, from which
// both output and slope follow.
func (t *tile) keeps(i int) simd.Matrix {
	block := t.memory
	if t.activations != nil {
		block = t.activations[t.first*t.share():]
	}
	return simd.Matrix{Data: block[t.rows*t.kept[i]:], Stride: t.kept[i+1] - t.kept[i]}
}

// prefetch is memory that products bring into the cache as they go.
type prefetch struct {
	left []float32
	pace float32 // numbers for each multiplication
}

func (f *prefetch) with(p *simd.Product) *simd.Product {
	n := min(len(f.left), int(f.pace*float32(p.M*p.N*p.K)))
	p.Ahead, f.left = f.left[:n], f.left[n:]
	return p
}

// prefetchNext spreads the prefetching of the next tile's activations over the coming matrix products, of which each layer has
// about the given number. After the run's last tile it prefetches the start of afterwards.
func (t *tile) prefetchNext(afterwards []float32, products int) {
	if t.activations == nil {
		return
	}
	next := t.activations[(t.first+t.rows)*t.share():]
	if len(next) == 0 {
		next = afterwards
	}
	t.ahead = prefetch{next[:min(len(next), t.rows*t.share())], 1.2 * float32(t.share()) / float32(products*t.work)}
}

func (t *tile) multiply(p *simd.Product) { t.kernels.Multiply(t.ahead.with(p)) }

// forward applies the given number of leading layers to x, which is not scratch matrix 1.
func (t *tile) forward(x simd.Matrix, layers int) simd.Matrix {
	for i, l := range t.layers[:layers] {
		z := t.keeps(i)
		if z.Stride == 0 {
			z = t.matrix(2, l.out)
		}
		p := simd.Product{M: t.rows, N: t.kernels.Pad(l.out), K: l.in, A: x, B: l.transposed, C: z, Add: l.bias}
		if i == 0 && t.offset.Data != nil {
			for group, s := range t.groups(t.first, t.first+t.rows) {
				p.M, p.A, p.C, p.Add.Data = s.count, x.From(s.first), z.From(s.first), t.offset.From(group).Data
				t.kernels.Multiply(&p)
			}
		} else {
			t.multiply(&p)
		}
		x = z
		if l.activation == simd.SiLU {
			x = t.matrix(1, l.out)
		}
		if l.activation != simd.Copy {
			t.kernels.Map(l.activation, x.Rows(t.rows), z.Data, nil, nil)
		}
	}
	return x
}

// deactivate takes g from the gradient of layer i's output to that of its pre-activation, and returns the output.
func (t *tile) deactivate(i int, g simd.Matrix) (h simd.Matrix) {
	l, h := t.layers[i], t.keeps(i)
	switch z := h; l.activation {
	case simd.Copy:
	case simd.SiLU:
		h = t.matrix(3, l.out)
		t.kernels.SiLUBack(g.Rows(t.rows), z.Data, h.Data)
	default:
		t.kernels.Map(l.slope, g.Rows(t.rows), g.Data, h.Data, nil)
	}
	return h
}

// backward returns the gradient of the first layer's pre-activation, in scratch matrix 0 or 1.
func (t *tile) backward(out simd.Matrix, train bool) simd.Matrix {
	last := len(t.layers) - 1
	if t.activations == nil {
		t.forward(t.input.From(t.first), last+min(1, t.keeps(last).Stride))
	}
	t.prefetchNext(t.earlier, 2)
	g := t.outputGradient(out, last%2)
	t.deactivate(last, g)
	for i := last; ; i-- {
		l, h, below := t.layers[i], t.input.From(t.first), g
		if i > 0 {
			below = t.matrix((i-1)%2, l.in)
			t.multiply(&simd.Product{M: t.rows, N: t.kernels.Pad(l.in), K: l.out, A: g, B: l.weight, C: below})
			h = t.deactivate(i-1, below)
		}
		if train && t.Rows < fewRows {
			l.postpone(t.rows, h, g)
		} else if train {
			l.accumulate(&l.sums[t.chunk], t.rows, h, g, &t.ahead)
		}
		if g = below; i == 0 {
			return g
		}
	}
}

// outputGradient copies the tile's part of the output's gradient to a scratch matrix.
func (t *tile) outputGradient(out simd.Matrix, index int) simd.Matrix {
	width := t.layers[len(t.layers)-1].out
	g := t.matrix(index, width)
	if !t.pooled {
		copyRows(g, out.From(t.first), t.rows, width)
		return g
	}
	for group, s := range t.groups(t.first, t.first+t.rows) {
		share := t.matrix(2, width)
		for i, x := range out.Row(group, width) {
			share.Data[i] = x / float32(t.group)
		}
		t.kernels.Multiply(&simd.Product{M: s.count, N: t.kernels.Pad(width), K: 1, A: ones, B: share, C: g.From(s.first)})
	}
	return g
}

// addGroups adds the rows of m to their groups' sums.
func (t *tile) addGroups(sums, m simd.Matrix, width int) {
	for group, s := range t.groups(t.first, t.first+t.rows) {
		sum := sums.From(t.chunk + group)
		t.sumRows(sum, sum, m.From(s.first), s.count, width)
	}
}
