// Command generate writes package simd's assembly. Every kernel is described once and emitted
// for both AVX2 and AVX-512. It is a module of its own so that the product does not depend on avo.
package main

import (
	"fmt"
	"math"
	"sync"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// isa is an instruction set.
type isa struct {
	name  string
	bytes int                   // in a vector
	vec   func() reg.VecVirtual // makes a vector register
	rows  []int                 // rows[v-1] is the height of a product's tile that is v vectors wide
}

func (s isa) masked() bool { return s.bytes == 64 }

func main() {
	build.ConstraintExpr("amd64")
	for _, s := range []isa{
		{"AVX2", 32, build.YMM, []int{8, 6, 4}},
		{"AVX512", 64, build.ZMM, []int{8, 8, 8, 6}},
	} {
		for v := range s.rows {
			s.product(v + 1)
		}
		for _, f := range functions {
			s.elementwise(f)
		}
		s.combine(1)
		s.combine(2)
		s.dots()
		s.addSums()
		s.spread()
	}
	control()
	build.Generate()
}

// control emits the functions that touch the processor's state rather than data.
func control() {
	build.TEXT("controlWord", attr.NOSPLIT, "func() uint32")
	build.STMXCSR(address(build.ReturnIndex(0)))
	build.RET()

	build.TEXT("setControlWord", attr.NOSPLIT, "func(word uint32)")
	build.LDMXCSR(address(build.Param("word")))
	build.RET()

	build.TEXT("pause", attr.NOSPLIT, "func()")
	build.PAUSE()
	build.RET()
}

var constants = map[uint32]operand.Mem{}

// bits returns memory that holds the pattern in every lane of the widest vector.
func bits(pattern uint32) operand.Mem {
	if m, ok := constants[pattern]; ok {
		return m
	}
	m := build.GLOBL(fmt.Sprintf("c%08x", pattern), attr.RODATA|attr.NOPTR)
	for offset := 0; offset < 64; offset += 8 {
		build.DATA(offset, operand.U64(uint64(pattern)<<32|uint64(pattern)))
	}
	constants[pattern] = m
	return m
}

// number returns memory that holds x in every lane.
func number(x float32) operand.Mem { return bits(math.Float32bits(x)) }

// roots returns memory that holds 2^(i/32), for i from 0 to 31.
var roots = sync.OnceValue(func() operand.Mem {
	m := build.GLOBL("roots", attr.RODATA|attr.NOPTR)
	for i := range 32 {
		build.DATA(4*i, operand.U32(math.Float32bits(float32(math.Exp2(float64(i)/32)))))
	}
	return m
})

// laneIndices returns memory that holds the integers from 0 to 15.
var laneIndices = sync.OnceValue(func() operand.Mem {
	m := build.GLOBL("indices", attr.RODATA|attr.NOPTR)
	for i := range 16 {
		build.DATA(4*i, operand.U32(i))
	}
	return m
})
