package soap

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/simd"
)

// widest is the longest side of a layer that is rotated. The cost of a basis grows with its cube.
const widest = 160

// matrix has rows that are padded with zeros to whole vectors, the same on every processor.
type matrix struct {
	simd.Matrix
	rows, columns int
}

func newMatrix(rows, columns int) matrix {
	stride := simd.WholeLines(columns)
	return matrix{simd.Matrix{Data: make([]float32, rows*stride), Stride: stride}, rows, columns}
}

// transpose sets m to the transpose of another matrix.
func (m matrix) transpose(of matrix) { simd.Transpose(m.Matrix, of.Matrix, of.rows, of.columns) }

// product sets m to A B, or to Aᵀ B.
func (m matrix) product(a matrix, transposed bool, b matrix) {
	simd.Best().Multiply(&simd.Product{M: m.rows, N: m.Stride, K: b.rows, A: a.Matrix, B: b.Matrix, C: m.Matrix, Transposed: transposed})
}

// basis follows the eigenvectors of one side of a layer. A nil one is the identity.
type basis struct {
	gram    matrix // the running G Gᵀ
	vectors matrix // as columns
	work    [2]matrix
}

func newBasis(size int) *basis {
	if size == 1 || size > widest {
		return nil
	}
	return &basis{newMatrix(size, size), newMatrix(size, size), [2]matrix{newMatrix(size, size), newMatrix(size, size)}}
}

// before sets to = Q from, or Qᵀ from.
func (b *basis) before(to, from matrix, transposed bool) {
	if b == nil {
		copy(to.Data, from.Data)
		return
	}
	to.product(b.vectors, transposed, from)
}

// after sets to = from Q, or from Qᵀ.
func (b *basis) after(to, from matrix, transposed bool) {
	switch {
	case b == nil:
		copy(to.Data, from.Data)
	case transposed:
		b.work[0].transpose(b.vectors)
		to.product(from, false, b.work[0])
	default:
		to.product(from, false, b.vectors)
	}
}

// observe adds G Gᵀ to the running mean, given G and Gᵀ.
func (b *basis) observe(g, transposed matrix, decay float32) {
	if b == nil {
		return
	}
	outer := b.work[0]
	outer.product(g, false, transposed)
	for i, x := range outer.Data {
		b.gram.Data[i] = decay*b.gram.Data[i] + (1-decay)*x
	}
}

// refresh brings the vectors up to date, from scratch or by one step of orthogonal iteration. It returns
// the squared overlap of each old vector with each new one, which lasts until the basis is next used.
func (b *basis) refresh(first bool) *basis {
	if b == nil {
		return nil
	}
	old, overlap := b.work[0], b.work[1]
	old.transpose(b.vectors)
	var rows [][]float64
	if first {
		rows = b.eigenvectors()
	} else {
		rows = b.iterated(old)
	}
	for j, row := range rows {
		for i, x := range row {
			b.vectors.Data[i*b.vectors.Stride+j] = float32(x)
		}
	}
	overlap.product(old, false, b.vectors)
	for i, x := range overlap.Data {
		overlap.Data[i] = x * x
	}
	return &basis{vectors: overlap}
}

func (b *basis) eigenvectors() (rows [][]float64) {
	size := b.gram.rows
	gram, vectors := mat.NewSymDense(size, nil), mat.NewDense(size, size, nil)
	for i := range size {
		vectors.Set(i, i, 1)
		for j, x := range b.gram.Row(i, size) {
			gram.SetSym(i, j, float64(x))
		}
	}
	if eigen := new(mat.EigenSym); eigen.Factorize(gram, true) {
		eigen.VectorsTo(vectors)
	}
	for j := range size {
		rows = append(rows, mat.Col(nil, size-1-j, vectors))
	}
	return rows
}

// iterated multiplies the old vectors, given as rows, by the Gram matrix, and makes them orthonormal again
// from the largest eigenvalue down. A shift keeps the directions with no gradient as they were.
func (b *basis) iterated(old matrix) [][]float64 {
	size, trace, moved := old.rows, 0.0, b.work[1]
	moved.product(old, false, b.gram)
	for i := range size {
		trace += float64(b.gram.Row(i, size)[i])
	}
	type candidate struct {
		row   []float64
		value float64
	}
	candidates, shift, all := make([]candidate, size), 1e-7*trace+1e-100, make([]float64, size*size)
	for j := range candidates {
		c := &candidates[j]
		c.row = all[j*size:][:size]
		for i, q := range old.Row(j, size) {
			c.row[i] = float64(moved.Data[j*moved.Stride+i]) + shift*float64(q)
			c.value += c.row[i] * float64(q)
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Compare(b.value, a.value) })
	rows := make([][]float64, size)
	for j, c := range candidates {
		for _, earlier := range rows[:j] {
			floats.AddScaled(c.row, -floats.Dot(c.row, earlier), earlier)
		}
		floats.Scale(1/max(math.Sqrt(floats.Dot(c.row, c.row)), 1e-150), c.row)
		rows[j] = c.row
	}
	return rows
}
