package simd

import "math"

// Op is an elementwise function of up to three operands, a, b and c.
type Op uint8

// The functions. A comparison gives 0 or 1. The Back functions multiply the gradient a by the slope
// of an activation whose output was b.
const (
	Copy Op = iota
	Abs
	Sqrt
	Floor
	Exp
	Log
	Sin
	Cos
	Tanh
	Sigmoid
	SiLU
	ReLU
	Add
	Sub
	Mul
	Div
	Pow
	Min
	Max
	Less
	LessEqual
	Equal
	Weigh // a·b, and 0 where a is 0 whatever b is
	SigmoidBack
	TanhBack
	ReLUBack
	MulAdd // a·b + c
	Erf
	Erfc
	Atan2 // of (b, a), with -0 as 0
	Where // b where a is not 0, otherwise c
	opCount
)

// portable defines each function.
var portable = [opCount]func(a, b, c float64) float64{
	Copy:        func(a, _, _ float64) float64 { return a },
	Abs:         func(a, _, _ float64) float64 { return math.Abs(a) },
	Sqrt:        func(a, _, _ float64) float64 { return math.Sqrt(a) },
	Floor:       func(a, _, _ float64) float64 { return math.Floor(a) },
	Exp:         func(a, _, _ float64) float64 { return math.Exp(a) },
	Log:         func(a, _, _ float64) float64 { return math.Log(a) },
	Sin:         func(a, _, _ float64) float64 { return math.Sin(a) },
	Cos:         func(a, _, _ float64) float64 { return math.Cos(a) },
	Tanh:        func(a, _, _ float64) float64 { return math.Tanh(a) },
	Sigmoid:     func(a, _, _ float64) float64 { return 1 / (1 + math.Exp(-a)) },
	SiLU:        func(a, _, _ float64) float64 { return a / (1 + math.Exp(-a)) },
	ReLU:        func(a, _, _ float64) float64 { return max(a, 0) },
	Add:         func(a, b, _ float64) float64 { return a + b },
	Sub:         func(a, b, _ float64) float64 { return a - b },
	Mul:         func(a, b, _ float64) float64 { return a * b },
	Div:         func(a, b, _ float64) float64 { return a / b },
	Pow:         func(a, b, _ float64) float64 { return math.Pow(a, b) },
	Min:         func(a, b, _ float64) float64 { return min(a, b) },
	Max:         func(a, b, _ float64) float64 { return max(a, b) },
	Less:        func(a, b, _ float64) float64 { return pick(a < b, 1, 0) },
	LessEqual:   func(a, b, _ float64) float64 { return pick(a <= b, 1, 0) },
	Equal:       func(a, b, _ float64) float64 { return pick(a == b, 1, 0) },
	Weigh:       func(a, b, _ float64) float64 { return pick(a == 0, 0, a*b) },
	SigmoidBack: func(a, b, _ float64) float64 { return a * (b * (1 - b)) },
	TanhBack:    func(a, b, _ float64) float64 { return a * (1 - b*b) },
	ReLUBack:    func(a, b, _ float64) float64 { return pick(b <= 0, 0, a) },
	MulAdd:      func(a, b, c float64) float64 { return a*b + c },
	Erf:         func(a, _, _ float64) float64 { return math.Erf(a) },
	Erfc:        func(a, _, _ float64) float64 { return math.Erfc(a) },
	Atan2:       func(a, b, _ float64) float64 { return math.Atan2(a+0, b+0) },
	Where:       func(a, b, c float64) float64 { return pick(a != 0, b, c) },
}

func pick(condition bool, yes, no float64) float64 {
	if condition {
		return yes
	}
	return no
}

// Map sets out[i] = op(a[i], b[i], c[i]). An operand of length 1 stands for that number everywhere,
// and one that op does not take is nil. out may be one of the operands, unless that one is repeated so.
func (k *Kernels) Map(op Op, out, a, b, c []float32) {
	n := len(out)
	if n == 0 {
		return
	}
	if b == nil {
		b = a
	}
	if c == nil {
		c = a
	}
	scalars := repeated(a, n) | repeated(b, n)<<1 | repeated(c, n)<<2
	f := k.functions[op]
	if f == nil {
		g, i, j, l := portable[op], ^scalars&1, ^scalars>>1&1, ^scalars>>2&1
		for at := range out {
			out[at] = float32(g(float64(a[at*i]), float64(b[at*j]), float64(c[at*l])))
		}
		return
	}
	f(n, &out[0], &a[0], &b[0], &c[0], scalars)
}

// SiLUBack multiplies each gradient by the slope of SiLU at z, and sets h to SiLU's value there.
func (k *Kernels) SiLUBack(gradient, z, h []float32) {
	n := len(gradient)
	if z, h = z[:n], h[:n]; n > 0 && k.siluBack != nil {
		k.siluBack(n, &gradient[0], &gradient[0], &z[0], &h[0], 0)
		return
	}
	for i, x := range z {
		sigmoid := portable[Sigmoid](float64(x), 0, 0)
		h[i] = float32(float64(x) * sigmoid)
		gradient[i] *= float32(sigmoid * (1 + float64(x)*(1-sigmoid)))
	}
}

// repeated returns 1 for an operand that is one number, and checks that any other has n.
func repeated(operand []float32, n int) int {
	if len(operand) == 1 {
		return 1
	}
	_ = operand[n-1]
	return 0
}
