package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// combine emits c = add + a·b one row at a time, for a panel that is the given number of vectors wide.
// b moves on by bStep after each row. Strides are in bytes.
func (s isa) combine(vectors int) {
	build.TEXT(fmt.Sprintf("combine%d%s", vectors, s.name), attr.NOSPLIT,
		"func(m, k int, a *float32, aRow, aCol int, b *float32, bRow, bStep int, c *float32, cRow int, add *float32, addRow int)")
	p := panel{isa: s, vectors: vectors, aCol: fresh(arg("aCol")), bRow: fresh(arg("bRow")), c: fresh(arg("c")), add: fresh(arg("add"))}
	aStart, bStart := fresh(arg("a")), fresh(arg("b"))
	loop(fresh(arg("m")), 1, func() {
		// Successive terms go to different sums, so that none waits for the last one's result.
		sums := p.zeros(4)
		a, b, k := []reg.GPVirtual{fresh(aStart)}, fresh(bStart), fresh(arg("k"))
		loop(k, len(sums), func() {
			for i := range sums {
				p.term(sums[i:i+1], a, b)
			}
		})
		loop(k, 1, func() { p.term(sums[:1], a, b) })
		for j := range vectors {
			addFour(sums[0][j], sums[1][j], sums[2][j], sums[3][j])
		}
		p.finish(sums[:1])
		build.ADDQ(arg("aRow"), aStart)
		build.ADDQ(arg("bStep"), bStart)
	})
	leave()
}

// dots emits out[i] = bias + (row i of a)·w, for m rows of k numbers, which are whole vectors. The stride is in bytes.
func (s isa) dots() {
	build.TEXT("dots"+s.name, attr.NOSPLIT, "func(m, k int, a *float32, aRow int, w *float32, bias float32, out *float32)")
	m, a, aRow, out, bias := fresh(arg("m")), fresh(arg("a")), fresh(arg("aRow")), fresh(arg("out")), s.vec()
	build.VBROADCASTSS(arg("bias"), bias)
	for _, rows := range []int{s.bytes / 4, 1} {
		loop(m, rows, func() {
			sums := make([]reg.VecVirtual, rows)
			for i := range sums {
				sums[i] = s.zero()
			}
			column, w, k := fresh(a), fresh(arg("w")), fresh(arg("k"))
			loop(k, s.bytes/4, func() {
				right, row := s.vec(), fresh(column)
				build.VMOVUPS(operand.Mem{Base: w}, right)
				for _, sum := range sums {
					build.VFMADD231PS(operand.Mem{Base: row}, right, sum)
					build.ADDQ(aRow, row)
				}
				build.ADDQ(operand.U32(s.bytes), w)
				build.ADDQ(operand.U32(s.bytes), column)
			})
			totals := s.totals(sums)
			build.VADDPS(bias, totals, totals)
			if rows == 1 {
				build.VMOVSS(totals.AsX(), operand.Mem{Base: out})
			} else {
				build.VMOVUPS(totals, operand.Mem{Base: out})
			}
			step := build.GP64()
			build.IMUL3Q(operand.U32(rows), aRow, step)
			build.ADDQ(step, a)
			build.ADDQ(operand.U32(4*rows), out)
		})
	}
	leave()
}

// totals returns a vector whose lane i is the sum of the lanes of vector i. It takes a vector for each lane,
// or just one, and adds in the same order either way.
func (s isa) totals(vectors []reg.VecVirtual) reg.VecVirtual {
	type shuffle = func(...operand.Op)
	with := func(op shuffle, selector uint8) shuffle {
		return func(ops ...operand.Op) { op(append([]operand.Op{operand.U8(selector)}, ops...)...) }
	}
	// Each level has two shuffles of a pair of vectors, whose sum holds half as many parts of twice as many totals.
	levels := [][2]shuffle{{build.VUNPCKLPS, build.VUNPCKHPS}, {build.VUNPCKLPD, build.VUNPCKHPD}}
	if s.masked() {
		quarters := [2]shuffle{with(build.VSHUFF32X4, 0x88), with(build.VSHUFF32X4, 0xdd)}
		levels = append(levels, quarters, quarters)
	} else {
		halves := func(ops ...operand.Op) { build.VPERM2F128(ops[0], ops[1], ops[2], ops[3]) }
		levels = append(levels, [2]shuffle{with(halves, 0x20), with(halves, 0x31)})
	}
	for _, level := range levels {
		var merged []reg.VecVirtual
		for i := 0; i < len(vectors); i += 2 {
			x, y, low, high := vectors[i], vectors[min(i+1, len(vectors)-1)], s.vec(), s.vec()
			level[0](y, x, low)
			level[1](y, x, high)
			build.VADDPS(high, low, low)
			merged = append(merged, low)
		}
		vectors = merged
	}
	return vectors[0]
}
