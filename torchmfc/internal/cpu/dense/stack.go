package dense

import (
	"iter"

	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/simd"
	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/team"
)

const (
	// A chunk with fewer rows or multiplications does not repay the overhead of a thread and of its own partial gradient.
	chunkRows, chunkWork = 56, 1 << 18
	// tileRows is the most that go through the layers together, so that they stay in the cache.
	tileRows = 132
)

// stack is layers applied one after another to each row.
type stack struct {
	*Workspace
	layers []*layer
	// kept[i] is where layer i's part starts in one row's share of the tape. The last entry is the share's length.
	kept   []int
	widest int       // stride
	work   int       // multiplications for one row
	latest []float32 // the activations of the last run that kept any
}

func (w *Workspace) newStack(layers ...*layer) *stack {
	s := &stack{Workspace: w, layers: layers, kept: []int{0}, widest: w.stride(layers[0].in)}
	for i, l := range layers {
		// The first layer's input has no padding, so it cannot be the right factor of a product.
		l.byOutput = i > 0 && l.out*w.kernels.Pad(l.in) <= l.in*w.kernels.Pad(l.out)
		share := w.stride(l.out)
		s.widest, s.work = max(s.widest, share), s.work+l.in*w.kernels.Pad(l.out)
		if i == len(layers)-1 && l.activation == simd.Copy {
			share = 0
		}
		s.kept = append(s.kept, s.kept[i]+share)
	}
	return s
}

// MostSums limits memory. Each chunk sums a gradient of its own, and all of these hold at most this many numbers.
const MostSums = 1 << 27

func (s *stack) cut(rows int) team.Split {
	return s.team.Cut(rows, max(chunkRows, chunkWork/s.work, rows*s.work*s.team.Peers()/MostSums))
}

// operand is some columns of a stack's input, and where their gradient goes if it is wanted.
type operand struct {
	simd.Matrix
	width int
}

// run is one application of a stack to rows in equal groups.
type run struct {
	*stack
	team.Split
	group int // rows
	// offset, if it has data, replaces the first layer's bias with one row for each group.
	offset simd.Matrix
	pooled bool // the output is the mean of each group's rows

	input       simd.Matrix // on the tape, if a backward pass is to come
	activations []float32   // on the tape, tile by tile; nil if they are to be recomputed
	earlier     []float32   // the previous run's, to prefetch: its backward pass follows this one's
}

// eachTile calls work on the whole team for every tile.
func (r *run) eachTile(work func(t *tile)) {
	r.team.Run(r.Chunks, func(chunk, member int) {
		first, end := r.Range(chunk)
		size := end - first
		if size > tileRows {
			size = 96
		}
		t := r.tiles[member]
		*t = tile{run: r, chunk: chunk, memory: simd.Grow(t.memory, size*(r.share()+scratchMatrices*r.widest))}
		for t.first = first; t.first < end; t.first += size {
			t.rows = min(size, end-t.first)
			work(t)
		}
	})
}

func (s *stack) share() int { return s.kept[len(s.layers)] }

// forward writes the stack's output. With record it keeps what backward needs.
func (r *run) forward(inputs []operand, out simd.Matrix, record bool) {
	in, width := r.layers[0].in, r.layers[len(r.layers)-1].out
	if record {
		r.input = simd.Matrix{Data: r.tape.take(r.Rows * in), Stride: in}
		if n := r.Rows * r.share(); n > 0 && r.tape.used+n <= r.budget {
			r.activations, r.earlier = r.tape.take(n), r.latest
			r.latest = r.activations
		}
	}
	var sums simd.Matrix
	if r.pooled {
		sums = r.groupSums(width)
	}
	r.eachTile(func(t *tile) {
		x := t.matrix(0, in)
		if record {
			x = r.input.From(t.first)
		}
		column := 0
		for _, input := range inputs {
			copyRows(simd.Matrix{Data: x.Data[column:], Stride: x.Stride}, input.From(t.first), t.rows, input.width)
			column += input.width
		}
		t.prefetchNext(nil, 1)
		y := t.forward(x, len(r.layers))
		if r.pooled {
			t.addGroups(sums, y, width)
		} else {
			copyRows(out.From(t.first), y, t.rows, width)
		}
	})
	if r.pooled {
		r.collectGroups(out, sums, width, 1/float32(r.group))
	}
}

// backward takes the output's gradient. It writes the gradients of the inputs that have data, and the
// offset's. With train it adds to the weights'.
func (r *run) backward(out simd.Matrix, inputs []operand, offset simd.Matrix, train bool) {
	wanted := false
	for _, input := range inputs {
		wanted = wanted || input.Data != nil
	}
	if train {
		for _, l := range r.layers {
			l.reserve(r.Chunks)
		}
	}
	first := r.layers[0]
	var sums simd.Matrix
	if offset.Data != nil {
		sums = r.groupSums(first.out)
	}
	r.eachTile(func(t *tile) {
		g := t.backward(out, train)
		if offset.Data != nil {
			t.addGroups(sums, g, first.out)
		}
		if !wanted {
			return
		}
		x := t.matrix(2, first.in)
		t.multiply(&simd.Product{M: t.rows, N: r.kernels.Pad(first.in), K: first.out, A: g, B: first.weight, C: x})
		for _, input := range inputs {
			if input.Data != nil {
				copyRows(input.From(t.first), x, t.rows, input.width)
			}
			x.Data = x.Data[input.width:]
		}
	})
	if offset.Data != nil {
		r.collectGroups(offset, sums, first.out, 1)
	}
}

// groupSums returns zeroed memory for partial sums over groups. Chunk c adds its part of group g to row c + g. Later chunks
// hold the same or later groups, so no two chunks write to one row.
func (r *run) groupSums(width int) simd.Matrix {
	stride := simd.WholeLines(width)
	r.partial = simd.Grow(r.partial, (r.Chunks+r.Rows/r.group)*stride)
	clear(r.partial)
	return simd.Matrix{Data: r.partial, Stride: stride}
}

// collectGroups adds up each group's sums, in a fixed order, and scales them.
func (r *run) collectGroups(out, sums simd.Matrix, width int, scale float32) {
	clear(out.Rows(r.Rows / r.group))
	for chunk := range r.Chunks {
		for group := range r.groups(r.Range(chunk)) {
			to := out.Row(group, width)
			for i, x := range sums.Row(chunk+group, width) {
				to[i] += scale * x
			}
		}
	}
}

// span is some adjacent rows or columns.
type span struct{ first, count int }

// groups yields each group that has rows in the range, and those rows, counted from the range's start.
func (r *run) groups(from, to int) iter.Seq2[int, span] {
	return func(yield func(int, span) bool) {
		for group := from / r.group; group*r.group < to; group++ {
			first := max(from, group*r.group)
			if !yield(group, span{first - from, min(to, (group+1)*r.group) - first}) {
				return
			}
		}
	}
}
