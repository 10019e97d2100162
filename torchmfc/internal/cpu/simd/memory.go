package simd

import (
	"bytes"
	"unsafe"
)

// Aligned returns n zeros that start on a cache line.
func Aligned(n int) []float32 {
	all := make([]float32, n+cacheLine/floatBytes)
	skip := int(-uintptr(unsafe.Pointer(&all[0])) % cacheLine / floatBytes)
	return all[skip : skip+n : skip+n]
}

// Grow returns n aligned numbers of no particular value, in buffer's memory if that is large enough.
func Grow(buffer []float32, n int) []float32 {
	if n <= cap(buffer) {
		return buffer[:n]
	}
	return Aligned(n)
}

// WholeLines rounds n numbers up to whole cache lines.
func WholeLines(n int) int { return (n + cacheLine/floatBytes - 1) &^ (cacheLine/floatBytes - 1) }

// Identical reports whether a and b hold the same bits.
func Identical(a, b []float32) bool {
	raw := func(x []float32) []byte {
		return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(x))), floatBytes*len(x))
	}
	return bytes.Equal(raw(a), raw(b))
}

// Transpose writes the transpose of from, which is [rows, width], into to.
func Transpose(to, from Matrix, rows, width int) {
	r := 0
	for ; r+4 <= rows; r += 4 {
		a, b, c, d := from.Row(r, width), from.Row(r+1, width), from.Row(r+2, width), from.Row(r+3, width)
		for i := range width {
			four := (*[4]float32)(to.Data[i*to.Stride+r:])
			four[0], four[1], four[2], four[3] = a[i], b[i], c[i], d[i]
		}
	}
	for ; r < rows; r++ {
		for i, x := range from.Row(r, width) {
			to.Data[i*to.Stride+r] = x
		}
	}
}
