package dense

import (
	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/simd"
	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/team"
)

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

	// These are on the tape, tile by tile, if a backward pass is to come.
	input       []float32
	activations []float32 // nil if they are to be recomputed
	earlier     trace     // the previous run's, to prefetch: its backward pass follows this one's
}

// trace is what a run's backward pass will read from the tape.
type trace struct {
	activations []float32
	others      []float32 // all that was put on the tape since the run before, such as its input and the step's values
}

// sweep is the forward or backward pass that a workspace's team is doing.
type sweep struct {
	run    *run
	work   func(t *tile)
	inputs []operand   // or their gradients
	out    simd.Matrix // or its gradient
	sums   simd.Matrix // see groupSums
	train  bool
}

// eachTile does the workspace's sweep on the whole team.
func (r *run) eachTile(work func(t *tile)) {
	r.sweep.run, r.sweep.work = r, work
	r.team.Run(r.Chunks, r.eachChunk)
}

// doChunk does one chunk of the sweep, tile by tile.
func (w *Workspace) doChunk(chunk, member int) {
	r, t := w.sweep.run, w.tiles[member]
	first, end := r.Range(chunk)
	size := end - first
	if r.widest <= slim {
		size = min(size, slimTileRows)
	} else if size > tileRows {
		size = 96
	}
	t.run, t.chunk = r, chunk
	if need := size * (r.share() + scratchMatrices*r.widest); need > len(t.memory) {
		t.memory = simd.Aligned(need)
	}
	for t.first = first; t.first < end; t.first += size {
		t.rows, t.ahead.pace, t.aside.pace = min(size, end-t.first), 0, 0
		w.sweep.work(t)
	}
}

// byColumn reports whether each tile holds its input transposed, so that an input of width 1 is copied in one piece.
func (r *run) byColumn() bool { return r.scalars && r.Rows >= fewRows }

// forward writes the stack's output. With record it keeps what backward needs.
func (r *run) forward(inputs []operand, out simd.Matrix, record bool) {
	if record {
		r.input = r.tape.take(r.Rows * r.layers[0].in)
		if n := r.Rows * r.share(); n > 0 && r.tape.used+n <= r.budget {
			r.activations, r.earlier = r.tape.take(n), r.latest
			r.latest = trace{r.activations, r.tape.between(r.earlier.activations, r.activations)}
		}
	}
	width := r.layers[len(r.layers)-1].out
	if r.sweep.inputs, r.sweep.out = inputs, out; r.pooled {
		r.sweep.sums = r.groupSums(width)
	}
	r.eachTile((*tile).forward)
	if r.pooled {
		r.collectGroups(out, width, 1/float32(r.group))
	}
}

// backward takes the output's gradient. It writes the gradients of the inputs that have data, and the
// offset's. With train it adds to the weights'.
func (r *run) backward(out simd.Matrix, inputs []operand, offset simd.Matrix, train bool) {
	if train {
		for _, l := range r.layers {
			l.reserve(r.Chunks)
		}
	}
	if r.sweep.inputs, r.sweep.out, r.sweep.train = inputs, out, train; offset.Data != nil {
		r.sweep.sums = r.groupSums(r.layers[0].out)
	}
	r.eachTile((*tile).backward)
	if offset.Data != nil {
		r.collectGroups(offset, r.layers[0].out, 1)
	}
}

// groupSums returns zeroed memory for partial sums over groups. Chunk c adds its part of group g to row c + g. Later chunks
// hold the same or later groups, so no two chunks write to one row.
func (r *run) groupSums(width int) simd.Matrix {
	r.partial = simd.Grow(r.partial, (r.Chunks+r.Rows/r.group)*r.stride(width))
	clear(r.partial)
	return simd.Matrix{Data: r.partial, Stride: r.stride(width)}
}

// collectGroups adds up each group's partial sums, in a fixed order, and scales them.
func (r *run) collectGroups(out simd.Matrix, width int, scale float32) {
	clear(out.Rows(r.Rows / r.group))
	r.number[0] = scale
	for chunk := range r.Chunks {
		from, to := r.Range(chunk)
		first, end := from/r.group, (to-1)/r.group+1
		rows, n := end-first, width
		if out.Stride == r.sweep.sums.Stride {
			rows, n = 1, rows*out.Stride
		}
		for group := first; group < first+rows; group++ {
			total := out.Row(group, n)
			r.kernels.Map(simd.MulAdd, total, r.sweep.sums.Row(chunk+group, n), r.number[:], total)
		}
	}
}
