package main

import (
	"fmt"
	"math"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// siluDenominator returns 1 + e^-x, or any number for a NaN, which SiLU's numerator keeps. It is as accurate as exp, but
// leaves the multipliers half as much to do: it clamps and scales with integer instructions, and its polynomial is monic.
// With n the nearest multiple of 1/entries to -x/ln 2, e^-x is 2^n e^-r, and a table gives 2^n for n below 1.
func (l lanes) siluDenominator(x value) value {
	indexBits, factor := 3, 6.0
	if l.masked() {
		indexBits, factor = 5, 2
	}
	// As signed integers the positive floats are in order, and as unsigned ones the negative floats are, beyond them.
	x = l.do(build.VPMINUD, l.do(build.VPMINSD, l.of(80), x), l.of(-89))
	magic := l.of(float32(int(rounder) >> indexBits))
	index := l.addMul(magic, x, l.of(-math.Log2E))
	n := l.sub(index, magic)
	r := l.addMul(l.addMul(x, n, l.of(ln2High)), n, l.of(ln2Low))
	exponent, table := l.shift(build.VPSLLD, index, 23-indexBits), powers(indexBits, factor)
	low := inRegister(table, l.vec())
	if l.masked() {
		high := inRegister(table.Offset(l.bytes), l.vec())
		for _, v := range index {
			build.VPERMI2PS(high, low, v)
		}
	} else {
		index = l.each(func(i int, to reg.VecVirtual) { build.VPERMPS(low, index[i], to) })
	}
	scale := l.do(build.VPADDD, index, exponent)
	// This is factor·e^-r.
	var p value
	if l.masked() {
		p = l.mulAdd(l.sub(r, l.of(2.00002932)), r, l.of(2))
	} else {
		p = l.mulAdd(l.mulAdd(l.sub(l.of(3.0003886), r), r, l.of(-6)), r, l.of(6))
	}
	return l.mulAdd(p, scale, l.of(1))
}

var tables = map[int]operand.Mem{}

// powers returns memory whose entry i has the bits of 2^(i/entries) / factor, less what i adds to them from the exponent's side.
func powers(indexBits int, factor float64) operand.Mem {
	if _, ok := tables[indexBits]; !ok {
		tables[indexBits] = build.GLOBL(fmt.Sprint("powers", indexBits), attr.RODATA|attr.NOPTR)
		for i := range 1 << indexBits {
			power := float32(math.Exp2(math.Ldexp(float64(i), -indexBits)) / factor)
			build.DATA(4*i, operand.U32(math.Float32bits(power)-uint32(i)<<(23-indexBits)))
		}
	}
	return tables[indexBits]
}
