package main

import (
	"math"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// functions lists the elementwise kernels. Package simd's portable table defines what each computes.
// The polynomials below are minimax fits of the relative error, which is under 1e-7 for each.
var functions = []function{
	{"copy", 1, 4, func(_ lanes, a, _, _ value) value { return a }},
	{"abs", 1, 4, func(l lanes, a, _, _ value) value { return l.abs(a) }},
	{"sqrt", 1, 4, func(l lanes, a, _, _ value) value {
		return l.each(func(i int, to reg.VecVirtual) { build.VSQRTPS(a[i], to) })
	}},
	{"floor", 1, 4, func(l lanes, a, _, _ value) value {
		const down = operand.U8(9)
		return l.each(func(i int, to reg.VecVirtual) {
			if l.masked() {
				build.VRNDSCALEPS(down, a[i], to)
			} else {
				build.VROUNDPS(down, a[i], to)
			}
		})
	}},
	{"exp", 1, 4, func(l lanes, a, _, _ value) value {
		mantissa, scale := l.exp(a, 1)
		return l.mul(mantissa, scale)
	}},
	{"log", 1, 3, func(l lanes, a, _, _ value) value { return l.log(a) }},
	{"sin", 1, 3, func(l lanes, a, _, _ value) value { return l.sin(a, 0) }},
	{"cos", 1, 3, func(l lanes, a, _, _ value) value { return l.sin(a, 0.5) }},
	{"tanh", 1, 3, func(l lanes, a, _, _ value) value { return l.tanh(a) }},
	{"sigmoid", 1, 4, func(l lanes, a, _, _ value) value { return l.logistic(a) }},
	{"silu", 1, 4, func(l lanes, a, _, _ value) value { return l.do(build.VDIVPS, a, l.siluDenominator(a)) }},
	{"relu", 1, 4, func(l lanes, a, _, _ value) value { return l.do(build.VMAXPS, l.of(0), a) }},
	arithmetic("add", build.VADDPS),
	arithmetic("sub", build.VSUBPS),
	arithmetic("mul", build.VMULPS),
	arithmetic("div", build.VDIVPS),
	extreme("min", build.VMINPS),
	extreme("max", build.VMAXPS),
	comparison("less", less),
	comparison("lessEqual", lessEqual),
	comparison("equal", equal),
	{"weigh", 2, 4, func(l lanes, a, b, _ value) value { return l.choose(equal, a, l.of(0), l.of(0), l.mul(a, b)) }},
	{"sigmoidBack", 2, 4, func(l lanes, g, h, _ value) value {
		return l.mul(l.mul(l.sub(l.of(1), h), h), g)
	}},
	{"tanhBack", 2, 4, func(l lanes, g, h, _ value) value { return l.mul(l.sub(l.of(1), l.mul(h, h)), g) }},
	{"reluBack", 2, 4, func(l lanes, g, h, _ value) value { return l.choose(lessEqual, h, l.of(0), l.of(0), g) }},
	{"siluBack", 3, 4, func(l lanes, g, z, h value) value {
		sigmoid := l.do(build.VDIVPS, l.of(1), l.siluDenominator(z))
		activation := l.mul(sigmoid, z)
		l.store(h, activation)
		return l.mul(l.mulAdd(l.sub(l.of(1), sigmoid), activation, sigmoid), g)
	}},
	{"mulAdd", 3, 4, func(l lanes, a, b, c value) value { return l.mulAdd(a, b, c) }},
	{"where", 3, 4, func(l lanes, a, b, c value) value { return l.choose(notEqual, a, l.of(0), b, c) }},
}

func arithmetic(name string, op func(...operand.Op)) function {
	return function{name, 2, 4, func(l lanes, a, b, _ value) value { return l.do(op, a, b) }}
}

// extreme keeps a NaN in either operand, where the instruction alone keeps only the second's.
func extreme(name string, op func(...operand.Op)) function {
	return function{name, 2, 4, func(l lanes, a, b, _ value) value {
		return l.choose(unordered, a, a, a, l.do(op, a, b))
	}}
}

func comparison(name string, predicate uint8) function {
	return function{name, 2, 4, func(l lanes, a, b, _ value) value {
		return l.choose(predicate, a, b, l.of(1), l.of(0))
	}}
}

func (l lanes) add(x, y value) value { return l.do(build.VADDPS, x, y) }
func (l lanes) sub(x, y value) value { return l.do(build.VSUBPS, x, y) }
func (l lanes) mul(x, y value) value { return l.do(build.VMULPS, x, y) }
func (l lanes) abs(x value) value    { return l.do(build.VANDPS, x, l.all(bits(1<<31-1))) }

// clamp keeps a NaN.
func (l lanes) clamp(x value, low, high float32) value {
	x = l.do(build.VMAXPS, l.of(low), x)
	return l.do(build.VMINPS, l.of(high), x)
}

const (
	// Adding rounder to a float32 leaves the nearest integer in the low bits.
	rounder = 3 << 22
	ln2High = float32(math.Ln2)
	ln2Low  = float32(math.Ln2 - float64(ln2High))
)

// expByTable is exp for AVX-512, whose registers hold a table of 2^(i/32). A quadratic is then enough.
func (l lanes) expByTable(x value, sign float32) (mantissa, scale value) {
	x = l.clamp(x, -110, 110)
	index := l.addMul(l.of(rounder/32), x, l.of(sign*math.Log2E))
	n := l.sub(index, l.of(rounder/32))
	r := l.addMul(l.addMul(x, n, l.of(-sign*ln2High)), n, l.of(-sign*ln2Low))
	low, high := inRegister(roots(), l.vec()), inRegister(roots().Offset(l.bytes), l.vec())
	for _, v := range index {
		build.VPERMI2PS(high, low, v)
	}
	return l.polynomial(r, 1, sign*1.00001466, 0.5), l.do(build.VSCALEFPS, index, n)
}

// exp returns two factors of e^(sign·x). With AVX2, their product is 0 below -87.7 and infinite above 88.4.
func (l lanes) exp(x value, sign float32) (mantissa, scale value) {
	if l.masked() {
		return l.expByTable(x, sign)
	}
	x = l.clamp(x, min(-88*sign, 89*sign), max(-88*sign, 89*sign))
	biased := l.addMul(l.of(rounder+127), x, l.of(sign*math.Log2E))
	n := l.sub(biased, l.of(rounder+127))
	r := l.addMul(l.addMul(x, n, l.of(-sign*ln2High)), n, l.of(-sign*ln2Low))
	mantissa = l.polynomial(r, 1, sign*0.999999705, 0.499991461, sign*0.166676401, 0.0418983901, sign*0.0082902294)
	return mantissa, l.shift(build.VPSLLD, biased, 23)
}

// logistic returns 1 / (1 + e^-x).
func (l lanes) logistic(x value) value {
	mantissa, scale := l.exp(x, -1)
	return l.do(build.VDIVPS, l.of(1), l.mulAdd(mantissa, scale, l.of(1)))
}

// tanh uses a series near zero, where 1 - 2/(1 + e^2x) would cancel.
func (l lanes) tanh(x value) value {
	mantissa, scale := l.exp(l.abs(l.add(x, x)), 1)
	far := l.sub(l.of(1), l.do(build.VDIVPS, l.of(2), l.mulAdd(mantissa, scale, l.of(1))))
	far = l.do(build.VXORPS, far, l.do(build.VANDPS, x, l.all(bits(1<<31))))
	near := l.mul(l.polynomial(l.mul(x, x), 1, -0.333329466, 0.133207251, -0.0526718134, 0.0164375809), x)
	return l.choose(less, l.abs(x), l.of(0.55), near, far)
}

// log splits x into 2^n (1 + f), with 1 + f between √½ and √2.
func (l lanes) log(x value) value {
	power := l.shift(build.VPSRAD, l.do(build.VPSUBD, x, l.of(math.Sqrt2/2)), 23)
	f := l.sub(l.do(build.VPSUBD, x, l.shift(build.VPSLLD, power, 23)), l.of(1))
	n := l.each(func(i int, to reg.VecVirtual) { build.VCVTDQ2PS(power[i], to) })
	p := l.polynomial(f, -0.499999916, 0.333339502, -0.250017552, 0.199620721,
		-0.165705083, 0.149179739, -0.14307521, 0.087348411)
	y := l.addMul(l.addMul(l.mulAdd(l.mul(p, f), f, f), n, l.of(ln2Low)), n, l.of(ln2High))
	infinity := float32(math.Inf(1))
	y = l.choose(less, x, l.of(infinity), y, x)
	y = l.choose(less, x, l.of(0), l.of(float32(math.NaN())), y)
	return l.choose(equal, x, l.of(0), l.of(-infinity), y)
}

// sin returns sin(x + turn·π). It takes away the nearest multiple of π, in three parts.
func (l lanes) sin(x value, turn float32) value {
	const (
		high   = float32(math.Pi)
		middle = float32(math.Pi - float64(high))
		low    = float32(-3.4302490200117637e-15)
	)
	rounded := l.add(l.mulAdd(x, l.of(1/math.Pi), l.of(turn)), l.of(rounder))
	n := l.sub(l.sub(rounded, l.of(rounder)), l.of(turn))
	r := l.addMul(l.addMul(l.addMul(x, n, l.of(-high)), n, l.of(-middle)), n, l.of(-low))
	r = l.do(build.VXORPS, l.clamp(r, -1.586, 1.586), l.shift(build.VPSLLD, rounded, 31))
	square := l.mul(r, r)
	p := l.polynomial(square, -0.166666589, 0.00833304952, -0.000198083054, 2.60277602e-06)
	return l.mulAdd(l.mul(p, square), r, r)
}
