package simd

import "cmp"

// Matrix is a view of memory whose rows start Stride numbers apart. A stride of 0 repeats one row.
type Matrix struct {
	Data   []float32
	Stride int
}

// From returns the view that starts at the given row.
func (m Matrix) From(row int) Matrix { return Matrix{m.Data[row*m.Stride:], m.Stride} }

// Row returns the first n numbers of a row.
func (m Matrix) Row(row, n int) []float32 { return m.Data[row*m.Stride:][:n] }

// Rows returns the memory of the first n rows.
func (m Matrix) Rows(n int) []float32 { return m.Data[:n*m.Stride] }

// Product describes C = Add + A·B, with A of M × K numbers and B of K × N.
type Product struct {
	// N is a multiple of Lanes. All three are positive.
	M, N, K int
	// An A of one number stands for that number everywhere.
	A, B, C Matrix
	// Transposed says that A holds the K × M transpose.
	Transposed bool
	// Add may be C. Without data it is zero.
	Add Matrix
	// Groups, if not 0, is a number of groups of M rows in A and in C. Add then has one row for each group.
	Groups int
	// Ahead is memory that will be needed soon. The product brings it into the cache as it goes.
	Ahead []float32
}

const (
	// depth is the number of terms taken in one pass, so that a panel of B stays in the L1 cache.
	depth = 256
	// termsPerPrefetch and cacheLine give the most that a kernel can fetch ahead.
	termsPerPrefetch = 2
	cacheLine        = 64
	floatBytes       = 4
)

var zeros [4 * maxLanes]float32

// strides returns the distances between the rows and between the columns of A. It panics unless A and C have so many rows.
func (p *Product) strides(rows int) (aRow, aCol int) {
	switch {
	case len(p.A.Data) == 1:
	case p.Transposed:
		aRow, aCol = 1, p.A.Stride
	default:
		aRow, aCol = p.A.Stride, 1
	}
	_, _ = p.A.Data[(rows-1)*aRow+(p.K-1)*aCol], p.C.Row(rows-1, p.N)
	return aRow, aCol
}

// Multiply computes the product. Each number of C is summed in the same order whatever M is.
func (k *Kernels) Multiply(p *Product) {
	groups := max(p.Groups, 1)
	aRow, aCol := p.strides(groups * p.M)
	if _ = p.B.Row(p.K-1, p.N); p.Add.Data != nil {
		_ = p.Add.Row(cmp.Or(p.Groups, p.M)-1, p.N)
	}
	if k.panels == nil {
		multiplyPortable(p, 0)
		return
	}
	ahead, widest := p.Ahead, len(k.panels)
	for first := 0; first < p.K; first += depth {
		terms := min(depth, p.K-first)
		for column := 0; column < p.N; {
			left := k.vectors(p.N - column)
			vectors := min(left, widest)
			if left == widest+1 {
				vectors-- // a panel of one vector is slow
			}
			add, addRow, addStep := &zeros[0], 0, 0
			switch {
			case first > 0:
				add, addRow = &p.C.Data[column], p.C.Stride
			case p.Add.Data == nil:
			case p.Groups > 0:
				add, addStep = &p.Add.Data[column], p.Add.Stride
			default:
				add, addRow = &p.Add.Data[column], p.Add.Stride
			}
			kernel, fetch, step := k.panels[vectors-1], &zeros[0], 0
			if len(ahead) > 0 {
				if fetches := groups * (p.M / kernel.rows) * (terms / termsPerPrefetch); fetches > 0 {
					fetch, step = &ahead[0], min(cacheLine, len(ahead)*floatBytes*vectors/(left*fetches)+1)
					ahead = ahead[min(len(ahead), fetches*step/floatBytes):]
				}
			}
			kernel.run(groups, p.M, terms, &p.A.Data[first*aCol], aRow*floatBytes, aCol*floatBytes,
				&p.B.Data[first*p.B.Stride+column], p.B.Stride*floatBytes, &p.C.Data[column], p.C.Stride*floatBytes,
				add, addRow*floatBytes, addStep*floatBytes, fetch, step)
			column += vectors * k.Lanes
		}
	}
}

// multiplyPortable keeps four sums in registers at a time. For skip, see Combine.
func multiplyPortable(p *Product, skip int) {
	rows := max(p.Groups, 1) * p.M
	aRow, aCol := p.strides(rows)
	for i := range rows {
		addRow := i
		if p.Groups > 0 {
			addRow /= p.M
		}
		for j := 0; j < p.N; j += 4 {
			var s0, s1, s2, s3 float32
			for l := range p.K {
				a, b := p.A.Data[i*aRow+l*aCol], p.B.Data[(i*skip+l)*p.B.Stride+j:][:4]
				s0, s1, s2, s3 = s0+a*b[0], s1+a*b[1], s2+a*b[2], s3+a*b[3]
			}
			add := zeros[:4]
			if p.Add.Data != nil {
				add = p.Add.Data[addRow*p.Add.Stride+j:][:4]
			}
			c := p.C.Data[i*p.C.Stride+j:][:4]
			c[0], c[1], c[2], c[3] = add[0]+s0, add[1]+s1, add[2]+s2, add[3]+s3
		}
	}
}
