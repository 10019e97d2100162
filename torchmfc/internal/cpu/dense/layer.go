package dense

import "github.com/torchmfc/torchmfc/torchmfc/internal/cpu/simd"

// backward gives, for each activation but SiLU, the function that multiplies a gradient by its slope.
var backward = map[simd.Op]simd.Op{
	simd.Copy:    simd.Copy,
	simd.Sigmoid: simd.SigmoidBack,
	simd.Tanh:    simd.TanhBack,
	simd.ReLU:    simd.ReLUBack,
}

// packed is one affine map and its activation, with the weights laid out for the kernels.
type packed struct {
	in, out           int
	activation, slope simd.Op
	// columns says where the inputs stand in a row of the caller's weights, which is width long.
	columns []span
	width   int
	hasBias bool

	weight     simd.Matrix // out × in
	transposed simd.Matrix // in × out
	bias       simd.Matrix

	byOutput bool // the gradient is summed as out × in, and otherwise as in × out
	replicas []*layer
}

// span is some adjacent columns.
type span struct{ first, count int }

// layer is one workspace's use of packed weights, and its part of their gradient.
type layer struct {
	*packed
	*Workspace
	sums []sum // by chunk
	// A matrix product over few rows is inefficient, so such rows are buffered here and multiplied with later steps' rows.
	waitingInput, waitingGradient simd.Matrix
	waiting                       int
}

// sum is part of a layer's gradient.
type sum struct {
	weight, bias simd.Matrix
	started      bool
}

const (
	fewRows     = 32
	waitingRows = 128
)

// ones is the left factor that repeats a row or sums rows.
var ones = simd.Matrix{Data: []float32{1}}

func (w *Workspace) newLayer(columns []span, width int, shape Layer) *layer {
	in, out := 0, shape.Width
	for _, c := range columns {
		in += c.count
	}
	return (&packed{
		in: in, out: out, activation: shape.Activation, slope: backward[shape.Activation],
		columns: columns, width: width, hasBias: true,
		weight: w.matrix(out, in), transposed: w.matrix(in, out), bias: simd.Matrix{Data: w.matrix(1, out).Data},
	}).replica(w)
}

func (l *packed) replica(w *Workspace) *layer {
	l.replicas = append(l.replicas, &layer{packed: l, Workspace: w})
	return l.replicas[len(l.replicas)-1]
}

// load packs the weights and forgets the gradient. Those that have not changed cost only a comparison.
func (l *packed) load(p Parameters) {
	changed := false
	for o := range l.out {
		to := l.weight.Row(o, l.in)
		for _, c := range l.columns {
			from := p.Weight[o*l.width+c.first:][:c.count]
			if changed = changed || !simd.Identical(from, to[:c.count]); changed {
				copy(to, from)
			}
			to = to[c.count:]
		}
	}
	if changed {
		simd.Transpose(l.transposed, l.weight, l.out, l.in)
	}
	if l.hasBias {
		copy(l.bias.Data, p.Bias[:l.out])
	}
	l.forget()
}

// bulky reports whether the layer's products are long enough to hide the prefetching of the tape.
func (l *packed) bulky() bool { return min(l.in, l.out) > 2*narrow }

func (l *packed) forget() {
	for _, r := range l.replicas {
		r.waiting = 0
		for i := range r.sums {
			r.sums[i].started = false
		}
	}
}

// reserve makes room for the sums of the given number of chunks.
func (l *layer) reserve(chunks int) {
	for len(l.sums) < chunks {
		rows, width := l.sumShape()
		l.sums = append(l.sums, sum{weight: l.matrix(rows, width), bias: l.matrix(1, l.out)})
	}
}

func (l *packed) sumShape() (rows, width int) {
	if l.byOutput {
		return l.out, l.in
	}
	return l.in, l.out
}

// accumulate adds to a chunk's sum the gradient from some rows of inputs and the gradients of their pre-activations.
// With byColumn, input is transposed.
func (l *layer) accumulate(s *sum, rows int, input simd.Matrix, byColumn bool, gradient simd.Matrix, ahead *prefetch) {
	m, n := l.sumShape()
	weight := simd.Product{M: m, N: l.kernels.Pad(n), K: rows, A: input, Transposed: !byColumn, B: gradient, C: s.weight}
	if l.byOutput {
		weight.A, weight.B = gradient, input
	}
	if s.started {
		weight.Add = s.weight
	} else {
		clear(s.bias.Data)
	}
	if s.started = true; m < narrow {
		l.kernels.Combine(&weight, 0)
	} else {
		l.kernels.Multiply(ahead.with(l, &weight))
	}
	if l.hasBias {
		l.addRows(s.bias, gradient, rows, l.out)
	}
}

// addRows adds the given number of rows of m to one row. Those of m need no padding.
func (w *Workspace) addRows(to, m simd.Matrix, rows, width int) {
	switch {
	case m.Stride >= w.kernels.Pad(width):
		w.kernels.Combine(&simd.Product{M: 1, N: w.kernels.Pad(width), K: rows, A: ones, B: m, C: to, Add: to}, 0)
	case m.Stride == 1:
		w.kernels.AddSums(to.Data[:1], m.Data, rows)
	default:
		for c := range width {
			var sum float32
			for r := range rows {
				sum += m.Data[r*m.Stride+c]
			}
			to.Data[c] += sum
		}
	}
}

// postpone is accumulate for fewer than fewRows rows: it buffers them until a product is worthwhile. It runs on one thread.
func (l *layer) postpone(rows int, input, gradient simd.Matrix) {
	if l.waitingInput.Data == nil {
		l.waitingInput, l.waitingGradient = l.matrix(waitingRows, l.in), l.matrix(waitingRows, l.out)
	}
	if l.waiting+rows > waitingRows {
		l.flush()
	}
	copyRows(l.waitingInput.From(l.waiting), input, rows, l.in)
	copyRows(l.waitingGradient.From(l.waiting), gradient, rows, l.out)
	l.waiting += rows
}

func (l *layer) flush() {
	if l.waiting > 0 {
		l.accumulate(&l.sums[0], l.waiting, l.waitingInput, false, l.waitingGradient, &prefetch{})
		l.waiting = 0
	}
}

// collect writes the gradient in the caller's layout, and forgets it.
func (l *packed) collect(p Parameters) {
	var total sum
	for _, r := range l.replicas {
		r.flush()
		for _, s := range r.sums {
			if !total.started {
				total = s
			} else if s.started {
				r.kernels.Map(simd.Add, total.weight.Data, total.weight.Data, s.weight.Data, nil)
				r.kernels.Map(simd.Add, total.bias.Data, total.bias.Data, s.bias.Data, nil)
			}
		}
	}
	if !total.started {
		rows, width := l.sumShape()
		total = sum{weight: l.replicas[0].matrix(rows, width), bias: l.replicas[0].matrix(1, l.out)}
	}
	from := total.weight
	for _, c := range l.columns {
		if to := (simd.Matrix{Data: p.Weight[c.first:], Stride: l.width}); l.byOutput {
			copyRows(to, from, l.out, c.count)
			from.Data = from.Data[c.count:]
		} else {
			simd.Transpose(to, from, c.count, l.out)
			from = from.From(c.count)
		}
	}
	if l.hasBias {
		copy(p.Bias[:l.out], total.bias.Data)
	}
	l.forget()
}

// copyRows copies the first width numbers of the given number of rows.
func copyRows(to, from simd.Matrix, rows, width int) {
	if to.Stride == width && from.Stride == width {
		copy(to.Rows(rows), from.Rows(rows))
		return
	}
	if width > narrow {
		for r := range rows {
			copy(to.Row(r, width), from.Row(r, width))
		}
		return
	}
	for c := range width {
		for r := range rows {
			to.Data[r*to.Stride+c] = from.Data[r*from.Stride+c]
		}
	}
}
