package pairs

import (
	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/simd"
	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/vector"
)

// column is one number for each particle of each group, step apart.
type column struct {
	data []float32
	step int
}

// source is an input of a pair's program: own times the particle's value, plus partner times the partner's. own is 0 or 1.
type source struct {
	column
	own, partner float32
}

// sink receives an output of a pair's program: times own for the particle, and times partner for the partner.
type sink struct {
	column
	output       int
	own, partner float32
}

// sweep runs a program on every pair of every group.
type sweep struct {
	*Sum
	groups   int
	machines []*vector.Machine
	sources  []source
	sinks    []sink
}

// batch is some groups in one array for each source and sink. Each array is stored twice, end to end, so that any cyclic shift
// of it is a plain slice.
type batch struct {
	*sweep
	first, count int // groups
	length       int // of one copy of an array
	stride       int // between arrays
}

// chunkPairs is the fewest pairs that repay the overhead of another thread.
const chunkPairs = 16384

func (w *sweep) run() {
	if len(w.sinks) == 0 || len(w.diagonals) == 0 {
		return
	}
	batches := (w.groups + w.batch - 1) / w.batch
	length := min(w.groups, w.batch) * w.particles
	// With many batches, each thread takes whole batches. With few, the threads divide the diagonals of each.
	parts := w.team.Cut(len(w.diagonals), max(32, chunkPairs/length))
	for len(w.totals) < max(parts.Chunks, w.team.Size()) {
		w.totals = append(w.totals, nil)
	}
	if batches >= parts.Chunks {
		whole := w.team.Cut(batches, 1+chunkPairs/(length*len(w.diagonals)))
		w.team.Run(whole.Chunks, func(chunk, member int) {
			for i, end := whole.Range(chunk); i < end; i++ {
				b := w.newBatch(i)
				b.unload(b.sum(b.load(member), w.diagonals, member, member))
			}
		})
		return
	}
	for i := range batches {
		b := w.newBatch(i)
		arrays := b.load(0)
		w.team.Run(parts.Chunks, func(part, member int) {
			from, to := parts.Range(part)
			b.sum(arrays, w.diagonals[from:to], member, part)
		})
		for _, part := range w.totals[1:parts.Chunks] {
			w.kernels.Map(simd.Add, w.totals[0], w.totals[0], part, nil)
		}
		b.unload(w.totals[0])
	}
}

func (w *sweep) newBatch(index int) batch {
	count := min(w.batch, w.groups-index*w.batch)
	length := count * w.particles
	return batch{w, index * w.batch, count, length, (2*length + 31) &^ 15}
}

// load returns the sources' arrays, in a member's buffer.
func (b batch) load(member int) []float32 {
	arrays := simd.Grow(b.arrays[member], len(b.sources)*b.stride)
	b.arrays[member] = arrays
	for i, s := range b.sources {
		array, from := arrays[i*b.stride:], s.data[b.first*b.particles*s.step:]
		if s.step > 1 {
			gathered := array[b.length:][:b.length]
			for j := range gathered {
				gathered[j] = from[j*s.step]
			}
			from = gathered
		}
		b.rearrange(array, from, b.count, b.particles)
		if s.partner != 0 {
			copy(array[b.length:], array[:b.length])
		}
	}
	return arrays
}

// unload adds the totals to the sinks' columns.
func (b batch) unload(totals []float32) {
	for i, s := range b.sinks {
		array, second := totals[i*b.stride:][:b.length], totals[i*b.stride+b.length:][:b.length]
		if s.partner != 0 {
			b.kernels.Map(simd.Add, array, array, second, nil)
		}
		b.rearrange(second, array, b.particles, b.count)
		to := s.data[b.first*b.particles*s.step:]
		if s.step == 1 {
			b.kernels.Map(simd.Add, to[:b.length], to[:b.length], second, nil)
			continue
		}
		for j, x := range second {
			to[j*s.step] += x
		}
	}
}

// rearrange copies a batch from a column's order to an array's, or back. from is [rows, width].
func (b batch) rearrange(to, from []float32, rows, width int) {
	if b.interleaved && b.count > 1 {
		simd.Transpose(simd.Matrix{Data: to, Stride: rows}, simd.Matrix{Data: from, Stride: width}, rows, width)
	} else {
		copy(to, from[:b.length])
	}
}

// sum returns the sinks' totals over some diagonals, in the buffer of the given index.
func (b batch) sum(arrays []float32, diagonals []diagonal, member, index int) []float32 {
	b.totals[index] = simd.Grow(b.totals[index], len(b.sinks)*b.stride+(len(b.sources)+2)*vector.Block)
	totals, spare := b.totals[index][:len(b.sinks)*b.stride], b.totals[index][len(b.sinks)*b.stride:]
	b.totals[index] = totals
	clear(totals)
	k, m := b.kernels, b.machines[member]
	factor, masked, mixed := spare[:1], spare[vector.Block:], spare[2*vector.Block:]
	blocks := (b.length + vector.Block - 1) / vector.Block
	size := k.Pad((b.length + blocks - 1) / blocks)
	for own := 0; own < b.length; own += size {
		n := min(size, b.length-own)
		for _, d := range diagonals {
			partner := own + b.shift(d)
			for i, s := range b.sources {
				array := arrays[i*b.stride:]
				switch {
				case s.partner == 0:
					m.Inputs[i] = array[own:][:n]
				case s.own == 0 && s.partner == 1:
					m.Inputs[i] = array[partner:][:n]
				case s.own == 0:
					m.Inputs[i], factor[0] = mixed[i*vector.Block:][:n], s.partner
					k.Map(simd.Mul, m.Inputs[i], array[partner:][:n], factor, nil)
				default:
					m.Inputs[i], factor[0] = mixed[i*vector.Block:][:n], s.partner
					k.Map(simd.MulAdd, m.Inputs[i], array[partner:][:n], factor, array[own:][:n])
				}
			}
			m.Run(n)
			for i, s := range b.sinks {
				result := m.Result(s.output)
				if d.weights != nil {
					k.Map(simd.Weigh, masked[:n], d.weights[own:][:n], result, nil)
					result = masked
				}
				for _, side := range [2]struct {
					at   int
					sign float32
				}{{own, s.own}, {partner, s.partner}} {
					if side.sign != 0 {
						total := totals[i*b.stride+side.at:][:n]
						factor[0] = side.sign * d.weight * m.Factors[s.output]
						k.Map(simd.MulAdd, total, result, factor, total)
					}
				}
			}
		}
	}
	return totals
}

// shift returns how far along an array a diagonal's partners are.
func (b batch) shift(d diagonal) int {
	switch {
	case b.interleaved:
		return d.offset * b.count
	case d.offset < 0:
		return d.offset + b.length
	default:
		return d.offset
	}
}
