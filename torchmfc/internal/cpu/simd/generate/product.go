package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// unroll is the number of terms that a full tile adds in one turn of its loop. It prefetches at every other one.
const unroll = 4

// panel holds the registers of a product kernel.
type panel struct {
	isa
	vectors                            int
	a, aRow, aCol, bRow, c, add, ahead reg.GPVirtual
}

// product emits c = add + a·b for m rows of a panel that is the given number of vectors wide.
// It does so for each of some groups of m rows, and moves add on by addStep after each. Strides are in bytes.
func (s isa) product(vectors int) {
	build.TEXT(fmt.Sprintf("product%d%s", vectors, s.name), attr.NOSPLIT,
		"func(groups, m, k int, a *float32, aRow, aCol int, b *float32, bRow int, c *float32, cRow int,"+
			"add *float32, addRow, addStep int, ahead *float32, aheadStep int)")
	p := panel{
		isa: s, vectors: vectors,
		a: fresh(arg("a")), aRow: fresh(arg("aRow")), aCol: fresh(arg("aCol")), bRow: fresh(arg("bRow")),
		c: fresh(arg("c")), add: fresh(arg("add")), ahead: fresh(arg("ahead")),
	}
	build.Label("group")
	m, full := fresh(arg("m")), s.rows[vectors-1]
	loop(m, full, func() { p.tile(full, true) })
	for rows := 4; rows > 0; rows /= 2 {
		if rows < full {
			loop(m, rows, func() { p.tile(rows, false) })
		}
	}
	build.ADDQ(arg("addStep"), p.add)
	build.DECQ(arg("groups"))
	build.JG(operand.LabelRef("group"))
	leave()
}

// tile emits the next rows of the panel, whose sums stay in registers.
func (p panel) tile(rows int, unrolled bool) {
	sums, fetched := p.zeros(rows), newLabel()
	build.CMPQ(arg("addRow"), operand.U32(0))
	build.JE(operand.LabelRef(fetched))
	next := fresh(p.add)
	for range rows {
		for offset := 0; offset < p.vectors*p.bytes; offset += 64 {
			build.PREFETCHT0(operand.Mem{Base: next, Disp: offset})
		}
		build.ADDQ(arg("addRow"), next)
	}
	build.Label(fetched)

	// One pointer reaches three rows of a.
	var a []reg.GPVirtual
	for i := range rows {
		if i%3 == 0 {
			a = append(a, fresh(p.a))
		}
		build.ADDQ(p.aRow, p.a)
	}
	b, k := fresh(arg("b")), fresh(arg("k"))
	if unrolled {
		loop(k, unroll, func() {
			for i := range unroll {
				if i%2 == 0 {
					build.PREFETCHT1(operand.Mem{Base: p.ahead})
					build.ADDQ(arg("aheadStep"), p.ahead)
				}
				p.term(sums, a, b)
			}
		})
	}
	loop(k, 1, func() { p.term(sums, a, b) })
	p.finish(sums)
}

// zeros returns sums for so many rows.
func (p panel) zeros(rows int) [][]reg.VecVirtual {
	sums := make([][]reg.VecVirtual, rows)
	for i := range sums {
		for range p.vectors {
			sums[i] = append(sums[i], p.zero())
		}
	}
	return sums
}

// finish stores add plus the sums in the next rows of c.
func (p panel) finish(sums [][]reg.VecVirtual) {
	for _, row := range sums {
		for j, sum := range row {
			build.VADDPS(operand.Mem{Base: p.add, Disp: j * p.bytes}, sum, sum)
			build.VMOVUPS(sum, operand.Mem{Base: p.c, Disp: j * p.bytes})
		}
		build.ADDQ(arg("addRow"), p.add)
		build.ADDQ(arg("cRow"), p.c)
	}
}

// term adds one column of a times one row of b to the sums, and moves both on.
func (p panel) term(sums [][]reg.VecVirtual, a []reg.GPVirtual, b reg.GPVirtual) {
	right := make([]reg.VecVirtual, p.vectors)
	for j := range right {
		right[j] = p.vec()
		build.VMOVUPS(operand.Mem{Base: b, Disp: j * p.bytes}, right[j])
	}
	for i, row := range sums {
		at := operand.Mem{Base: a[i/3]}
		if i%3 > 0 {
			at = at.Idx(p.aRow, uint8(i%3))
		}
		left := p.vec()
		build.VBROADCASTSS(at, left)
		for j, sum := range row {
			build.VFMADD231PS(right[j], left, sum)
		}
	}
	for _, pointer := range a {
		build.ADDQ(p.aCol, pointer)
	}
	build.ADDQ(p.bRow, b)
}
