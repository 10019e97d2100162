package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// address returns the place of an argument or a result on the stack.
func address(c gotypes.Component) operand.Mem {
	b, err := c.Resolve()
	if err != nil {
		panic(err)
	}
	return b.Addr
}

// arg returns the place of the named argument.
func arg(name string) operand.Mem { return address(build.Param(name)) }

// fresh returns a new register that holds a copy of from.
func fresh(from operand.Op) reg.GPVirtual {
	r := build.GP64()
	build.MOVQ(from, r)
	return r
}

var labels int

func newLabel() string {
	labels++
	return fmt.Sprint("label", labels)
}

// loop emits body for as long as count is at least step, and takes step from count each time.
func loop(count reg.GPVirtual, step int, body func()) {
	top, end := newLabel(), newLabel()
	build.CMPQ(count, operand.U32(step))
	build.JL(operand.LabelRef(end))
	build.Label(top)
	body()
	build.SUBQ(operand.U32(step), count)
	build.CMPQ(count, operand.U32(step))
	build.JGE(operand.LabelRef(top))
	build.Label(end)
}

// zero returns a new vector register that holds zeros.
func (s isa) zero() reg.VecVirtual {
	v := s.vec()
	build.VXORPS(v, v, v)
	return v
}

// leave ends a kernel.
func leave() {
	build.VZEROUPPER()
	build.RET()
}
