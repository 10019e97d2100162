package dense

import "github.com/torchmfc/torchmfc/torchmfc/internal/cpu/simd"

// scratchMatrices is the number of matrices that a tile works in, besides its activations.
const scratchMatrices = 4

// tile is the rows that one thread takes through all the layers at once.
type tile struct {
	*run
	chunk, first, rows int
	memory             []float32
	ahead, aside       prefetch  // for activations, and for the rest of the tape
	pieces             [3]piece  // see groups
	divisor            []float32 // one number
}

// matrix returns one of the scratch matrices.
func (t *tile) matrix(index, width int) simd.Matrix {
	return simd.Matrix{Data: t.memory[t.rows*(t.share()+index*t.widest):], Stride: t.stride(width)}
}

// source returns the tile's copy of the input, which is transposed if the run is byColumn.
func (t *tile) source() simd.Matrix {
	x := simd.Matrix{Stride: t.layers[0].in}
	if t.input != nil {
		x.Data = t.input[t.first*x.Stride:]
	} else {
		x.Data = t.matrix(0, x.Stride).Data
	}
	if t.byColumn() {
		x.Stride = t.rows
	}
	return x
}

// keeps returns what layer i keeps for the backward pass: its output, or SiLU's input, from which
// both output and slope follow. Its stride is 0 if the layer keeps nothing.
func (t *tile) keeps(i int) simd.Matrix {
	block := t.memory
	if t.activations != nil {
		block = t.activations[t.first*t.share():]
	}
	return simd.Matrix{Data: block[t.rows*t.kept[i]:], Stride: t.kept[i+1] - t.kept[i]}
}

// piece is some adjacent groups, of each of which a tile has the same number of rows.
type piece struct {
	group, groups int
	first, rows   int // the former counts from the tile's first row
}

// groups cuts the tile into the end of a group, whole groups, and the start of a group. Any of them may be missing.
func (t *tile) groups() []piece {
	n := 0
	for first := 0; first < t.rows; n++ {
		group, left := (t.first+first)/t.group, t.rows-first
		p := piece{group, 1, first, min(left, (group+1)*t.group-t.first-first)}
		if p.rows == t.group {
			p.groups = left / t.group
		}
		t.pieces[n], first = p, first+p.groups*p.rows
	}
	return t.pieces[:n]
}

// addGroups adds the rows of m to their groups' sums.
func (t *tile) addGroups(m simd.Matrix, width int) {
	for _, p := range t.groups() {
		sums := t.sweep.sums.From(t.chunk + p.group)
		t.kernels.Combine(&simd.Product{M: p.groups, N: t.kernels.Pad(width), K: p.rows, A: ones, B: m.From(p.first), C: sums, Add: sums}, p.rows)
	}
}

// prefetch is memory that products bring into the cache as they go.
type prefetch struct {
	left []float32
	pace float32 // numbers for each multiplication
}

// with gives one of a layer's products its part of the prefetching.
func (f *prefetch) with(l *layer, p *simd.Product) *simd.Product {
	if f.pace > 0 && l.bulky() {
		n := min(len(f.left), int(f.pace*float32(p.M*p.N*p.K))+1)
		p.Ahead, f.left = f.left[:n], f.left[n:]
	}
	return p
}

// prefetchNext spreads the prefetching of the next tile's activations over one matrix product of each layer.
// After the run's last tile it prefetches the start of afterwards.
func (t *tile) prefetchNext(afterwards []float32) {
	if t.activations == nil || t.bulk == 0 {
		return
	}
	next := t.activations[(t.first+t.rows)*t.share():]
	if len(next) == 0 {
		next = afterwards
	}
	t.ahead = prefetch{next[:min(len(next), t.rows*t.share())], float32(t.share()) / float32(t.bulk)}
}

// prefetchOthers spreads the tile's part of what else the next backward pass reads over the products for the weights' gradient.
func (t *tile) prefetchOthers() {
	if others := t.earlier.others; t.bulk > 0 && len(others) > 0 && len(others) <= len(t.activations) {
		others = others[t.first*len(others)/t.Rows : (t.first+t.rows)*len(others)/t.Rows]
		t.aside = prefetch{others, float32(len(others)) / float32(t.rows*t.bulk)}
	}
}
