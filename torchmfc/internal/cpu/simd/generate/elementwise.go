package main

import (
	"fmt"
	"slices"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// value is one quantity in several independent vectors, whose instructions are interleaved to hide latency.
type value []operand.Op

// lanes emits arithmetic on values.
type lanes struct {
	isa
	count int
	tail  *tail // if only some lanes of one vector are in use
}

// function is an elementwise kernel.
type function struct {
	name       string
	operands   int
	interleave int // as many as sixteen registers allow, and at most four
	emit       func(l lanes, a, b, c value) value
}

// longChains are the functions whose latency only eight vectors at a time can hide. AVX-512 has the registers for that.
var longChains = []string{"silu", "siluBack"}

// elementwise emits out = f(a, b, c) over n numbers. Operand i is one number if bit i of scalars is set.
func (s isa) elementwise(f function) {
	build.TEXT(f.name+s.name, attr.NOSPLIT, "func(n int, out, a, b, c *float32, scalars int)")
	n, out := fresh(arg("n")), fresh(arg("out"))
	var pointers, steps, triples []reg.GPVirtual
	for i, name := range []string{"a", "b", "c"}[:f.operands] {
		pointer, step, triple := fresh(arg(name)), fresh(operand.U32(s.bytes)), build.GP64()
		ready := fmt.Sprintf("%sReady", name)
		build.TESTQ(operand.U32(1<<i), arg("scalars"))
		build.JZ(operand.LabelRef(ready))
		v := s.vec()
		build.VBROADCASTSS(operand.Mem{Base: pointer}, v)
		build.LEAQ(build.AllocLocal(2*s.bytes).Offset(s.bytes), pointer)
		build.ANDQ(operand.I8(-s.bytes), pointer)
		build.VMOVUPS(v, operand.Mem{Base: pointer})
		build.XORQ(step, step)
		build.Label(ready)
		build.LEAQ(operand.Mem{Base: step, Index: step, Scale: 2}, triple)
		pointers, steps, triples = append(pointers, pointer), append(steps, step), append(triples, triple)
	}
	counts := []int{f.interleave}
	if s.masked() && slices.Contains(longChains, f.name) {
		counts = []int{8, 4}
	}
	s.vectors(n, counts, func(l lanes) {
		var in [3]value
		for i, p := range pointers {
			at := operand.Mem{Base: p}
			four := func() value { return value{at, at.Idx(steps[i], 1), at.Idx(steps[i], 2), at.Idx(triples[i], 1)} }
			if in[i] = four()[:min(4, l.count)]; l.tail != nil {
				in[i] = value{l.tail.load(at)}
			} else if l.count == 8 {
				at.Base = build.GP64()
				build.LEAQ(operand.Mem{Base: p, Index: steps[i], Scale: 4}, at.Base)
				in[i] = append(in[i], four()...)
			}
		}
		l.store(l.adjacent(out), f.emit(l, in[0], in[1], in[2]))
		if l.tail != nil {
			return
		}
		for i, p := range pointers {
			if l.count == 3 {
				build.ADDQ(triples[i], p)
			} else {
				build.LEAQ(operand.Mem{Base: p, Index: steps[i], Scale: uint8(l.count)}, p)
			}
		}
		build.ADDQ(operand.U32(l.count*s.bytes), out)
	})
	leave()
}

// vectors emits body for n numbers: each of the counts of vectors at a time, then one at a time, then what is left of one.
// The last numbers go through the same arithmetic, so that a result does not depend on its place.
func (s isa) vectors(n reg.GPVirtual, counts []int, body func(lanes)) {
	for _, count := range append(counts, 1) {
		loop(n, count*s.bytes/4, func() { body(lanes{s, count, nil}) })
	}
	build.TESTQ(n, n)
	build.JZ(operand.LabelRef("done"))
	body(lanes{s, 1, s.newTail(n)})
	build.Label("done")
}

// each returns new registers, of which emit fills one at a time.
func (l lanes) each(emit func(i int, to reg.VecVirtual)) value {
	out := make(value, l.count)
	for i := range out {
		to := l.vec()
		emit(i, to)
		out[i] = to
	}
	return out
}

// adjacent returns the vectors in memory that start at a pointer.
func (l lanes) adjacent(pointer reg.GPVirtual) (vectors value) {
	for i := range l.count {
		vectors = append(vectors, operand.Mem{Base: pointer, Disp: i * l.bytes})
	}
	return vectors
}

// all returns the same memory for every vector.
func (l lanes) all(m operand.Mem) value { return slices.Repeat(value{m}, l.count) }

// of returns the constant x.
func (l lanes) of(x float32) value { return l.all(number(x)) }

// inRegister returns x itself if it is a register, and otherwise to, loaded with it.
func inRegister(x operand.Op, to reg.VecVirtual) operand.Op {
	if !operand.IsMem(x) {
		return x
	}
	build.VMOVUPS(x, to)
	return to
}

// load returns x in registers.
func (l lanes) load(x value) value {
	out := make(value, l.count)
	for i := range out {
		out[i] = inRegister(x[i], l.vec())
	}
	return out
}

// store writes x to memory: the result's, or an operand's.
func (l lanes) store(to, x value) {
	for i, v := range l.load(x) {
		if l.tail != nil {
			l.tail.store(to[i].(operand.Mem), v)
		} else {
			build.VMOVUPS(v, to[i])
		}
	}
}

// shared loads a constant once for all the vectors, since loads are scarcer than arithmetic.
// It returns any other value as it is.
func (l lanes) shared(x value) value {
	if l.count == 1 || x[0] != x[1] {
		return x
	}
	return slices.Repeat(value{inRegister(x[0], l.vec())}, l.count)
}

// writable returns x in registers that may be overwritten: its own, unless it is a constant.
func (l lanes) writable(x value) value {
	if x = l.shared(x); l.count == 1 || x[0] != x[1] {
		return l.load(x)
	}
	return l.each(func(i int, to reg.VecVirtual) { build.VMOVAPS(x[i], to) })
}

// do returns x op y.
func (l lanes) do(op func(...operand.Op), x, y value) value {
	x, y = l.shared(x), l.shared(y)
	return l.each(func(i int, to reg.VecVirtual) { op(y[i], inRegister(x[i], to), to) })
}

// shift returns the integers x shifted by so many bits.
func (l lanes) shift(op func(...operand.Op), x value, by int) value {
	return l.each(func(i int, to reg.VecVirtual) { op(operand.U8(by), inRegister(x[i], to), to) })
}

// mulAdd returns x·y + z in x's own registers, if it has any.
func (l lanes) mulAdd(x, y, z value) value {
	out := l.writable(x)
	y, z = l.shared(y), l.shared(z)
	for i := range out {
		if operand.IsMem(y[i]) {
			build.VFMADD132PS(y[i], inRegister(z[i], l.vec()), out[i])
		} else {
			build.VFMADD213PS(z[i], y[i], out[i])
		}
	}
	return out
}

// addMul returns z + x·y in z's own registers, if it has any. x is in registers.
func (l lanes) addMul(z, x, y value) value {
	z = l.writable(z)
	y = l.shared(y)
	for i := range z {
		build.VFMADD231PS(y[i], x[i], z[i])
	}
	return z
}

// polynomial returns c[0] + c[1]·x + c[2]·x² + ..., for x in registers.
func (l lanes) polynomial(x value, c ...float32) value {
	p := l.of(c[len(c)-1])
	for i := len(c) - 2; i >= 0; i-- {
		p = l.mulAdd(p, x, l.of(c[i]))
	}
	return p
}

// The predicates of VCMPPS.
const (
	equal     = 0x00
	unordered = 0x03
	notEqual  = 0x04
	less      = 0x11
	lessEqual = 0x12
)

// choose returns yes where x and y satisfy the predicate, and no elsewhere.
func (l lanes) choose(predicate uint8, x, y, yes, no value) value {
	return l.each(func(i int, to reg.VecVirtual) {
		left := inRegister(x[i], l.vec())
		if l.masked() {
			mask := build.K()
			build.VCMPPS(operand.U8(predicate), y[i], left, mask)
			build.VBLENDMPS(yes[i], inRegister(no[i], to), mask, to)
			return
		}
		mask := l.vec()
		build.VCMPPS(operand.U8(predicate), y[i], left, mask)
		build.VBLENDVPS(mask, yes[i], inRegister(no[i], to), to)
	})
}
