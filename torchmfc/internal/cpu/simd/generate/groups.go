package main

import (
	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// eachGroup emits a kernel that calls body for groups of n adjacent numbers, with the place of a group
// and of the one number that belongs to it.
func (s isa) eachGroup(name string, body func(n, group reg.GPVirtual, one operand.Mem)) {
	build.TEXT(name+s.name, attr.NOSPLIT, "func(groups, n int, all, each *float32)")
	n, all, each := fresh(arg("n")), fresh(arg("all")), fresh(arg("each"))
	loop(fresh(arg("groups")), 1, func() {
		body(fresh(n), fresh(all), operand.Mem{Base: each})
		build.LEAQ(operand.Mem{Base: all, Index: n, Scale: 4}, all)
		build.ADDQ(operand.U32(4), each)
	})
	leave()
}

// addSums emits the kernel that adds the sum of each group to its number.
func (s isa) addSums() {
	s.eachGroup("addSums", func(n, group reg.GPVirtual, one operand.Mem) {
		sums := []reg.VecVirtual{s.zero(), s.zero(), s.zero(), s.zero()}
		s.vectors(n, []int{len(sums)}, func(l lanes) {
			if l.tail != nil {
				build.VADDPS(l.tail.load(operand.Mem{Base: group}), sums[0], sums[0])
				return
			}
			for j, v := range sums[:l.count] {
				build.VADDPS(operand.Mem{Base: group, Disp: j * s.bytes}, v, v)
			}
			build.ADDQ(operand.U32(l.count*s.bytes), group)
		})
		addFour(sums[0], sums[1], sums[2], sums[3])
		total := s.totals(sums[:1]).AsX()
		build.VADDSS(one, total, total)
		build.VMOVSS(total, one)
	})
}

// spread emits the kernel that fills each group with its number.
func (s isa) spread() {
	s.eachGroup("spread", func(n, group reg.GPVirtual, one operand.Mem) {
		v := s.vec()
		build.VBROADCASTSS(one, v)
		s.vectors(n, []int{2}, func(l lanes) {
			l.store(l.adjacent(group), value{v, v})
			build.ADDQ(operand.U32(l.count*s.bytes), group)
		})
	})
}

// addFour leaves the sum of four vectors in the first.
func addFour(a, b, c, d reg.VecVirtual) {
	build.VADDPS(b, a, a)
	build.VADDPS(d, c, c)
	build.VADDPS(c, a, a)
}
