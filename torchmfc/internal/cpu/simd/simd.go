// Package simd holds the float32 kernels of the CPU path: matrix products, elementwise functions
// and sums. Each comes in AVX-512, in AVX2 and in portable Go, which also defines what it computes.
package simd

import (
	"math/bits"
	"sync"
)

//go:generate go run -C generate . -pkg simd -out ../kernels_amd64.s -stubs ../kernels_amd64.go

// Kernels is one implementation of every kernel.
type Kernels struct {
	// Name is the instruction set's.
	Name string
	// Lanes is the number of float32 in a vector.
	Lanes int

	panels    []panel // by width in vectors, from one
	functions [opCount]function
	siluBack  function // writes the activation to c

	combine [2]combiner // by width in vectors, from one
	dots    func(m, k int, a *float32, aRow int, w *float32, bias float32, out *float32)

	addSums, spread func(groups, n int, all, each *float32)
}

// panel computes groups of m rows of a Product, a fixed number of vectors wide. Strides are in bytes.
type panel struct {
	rows int // computed at a time
	run  func(groups, m, k int, a *float32, aRow, aCol int, b *float32, bRow int, c *float32, cRow int,
		add *float32, addRow, addStep int, ahead *float32, aheadStep int)
}

// combiner computes a fixed number of vectors of each row for Combine. Strides are in bytes.
type combiner func(m, k int, a *float32, aRow, aCol int, b *float32, bRow, bStep int, c *float32, cRow int, add *float32, addRow int)

// function applies an Op to n numbers. Operand i is one number if bit i of scalars is set.
type function func(n int, out, a, b, c *float32, scalars int)

// maxLanes is the largest Lanes of any Kernels.
const maxLanes = 16

// Portable is the implementation in plain Go.
var Portable = &Kernels{Name: "portable", Lanes: 4}

// Available returns the implementations that this processor runs, fastest first.
func Available() []*Kernels { return append(assembled(), Portable) }

// Best returns the fastest implementation that agrees with the portable one on this processor.
var Best = sync.OnceValue(func() *Kernels {
	for _, k := range assembled() {
		if k.check() == nil {
			return k
		}
	}
	return Portable
})

// Pad rounds n up to whole vectors.
func (k *Kernels) Pad(n int) int { return (n + k.Lanes - 1) &^ (k.Lanes - 1) }

// vectors returns the number of whole vectors in n numbers, without a division.
func (k *Kernels) vectors(n int) int { return n >> bits.TrailingZeros(uint(k.Lanes)) }
