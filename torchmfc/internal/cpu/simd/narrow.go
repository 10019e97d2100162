package simd

// Combine is Multiply for a few rows with many terms each, such as sums of the rows of B.
// Row i of C takes its terms from the rows of B that start at i·skip. It ignores Groups and Ahead.
func (k *Kernels) Combine(p *Product, skip int) {
	aRow, aCol := p.strides(p.M)
	_ = p.B.Row((p.M-1)*skip+p.K-1, p.N)
	if p.Add.Data != nil {
		_ = p.Add.Row(p.M-1, p.N)
	}
	if k.panels == nil {
		multiplyPortable(p, skip)
		return
	}
	for column := 0; column < p.N; {
		vectors := min(k.vectors(p.N-column), len(k.combine))
		add, addRow := &zeros[0], 0
		if p.Add.Data != nil {
			add, addRow = &p.Add.Data[column], p.Add.Stride
		}
		k.combine[vectors-1](p.M, p.K, &p.A.Data[0], aRow*floatBytes, aCol*floatBytes,
			&p.B.Data[column], p.B.Stride*floatBytes, skip*p.B.Stride*floatBytes,
			&p.C.Data[column], p.C.Stride*floatBytes, add, addRow*floatBytes)
		column += vectors * k.Lanes
	}
}

// Dots sets out[i] to bias plus the dot product of row i of a with w, whose length is a multiple of Lanes.
// It is the product with one column. Every row is summed in the same order.
func (k *Kernels) Dots(out []float32, a Matrix, w []float32, bias float32) {
	if _ = a.Row(len(out)-1, len(w)); k.dots != nil {
		k.dots(len(out), len(w), &a.Data[0], a.Stride*floatBytes, &w[0], bias, &out[0])
		return
	}
	for i := range out {
		var sum float32
		for j, x := range a.Row(i, len(w)) {
			sum += x * w[j]
		}
		out[i] = sum + bias
	}
}
