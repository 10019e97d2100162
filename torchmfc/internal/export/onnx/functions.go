package onnx

import (
	"math"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// These are the elementwise functions that ONNX has no operator for.

// log1p multiplies log(1 + x) by x / ((1 + x) - 1), a ratio that undoes the rounding of 1 + x.
func (t *translator) log1p(_ *graph.Node, x []value) value {
	sum := t.op("Add", x[0], t.number(1))
	rounded := t.op("Sub", sum, t.number(1))
	return t.op("Where", t.cast(rounded, typeBool), t.op("Mul", t.op("Log", sum), t.op("Div", x[0], rounded)), x[0])
}

// erfc is 1 - erf(x) until that cancels. From there on it is Laplace's continued fraction,
// exp(-x²) / sqrt(pi) / (x + (1/2) / (x + (2/2) / (x + ...))).
func (t *translator) erfc(_ *graph.Node, x []value) value {
	const from, terms = 1.5, 20
	fraction := x[0]
	for k := float64(terms); k > 0; k-- {
		fraction = t.op("Add", x[0], t.op("Div", t.number(k/2), fraction))
	}
	tail := t.op("Div", t.op("Exp", t.op("Neg", t.op("Mul", x[0], x[0]))), t.op("Mul", fraction, t.number(math.SqrtPi)))
	return t.op("Where", t.op("Greater", x[0], t.number(from)), tail, t.op("Sub", t.number(1), t.op("Erf", x[0])))
}

// atan2 reflects the angle in the first quadrant to the point's own quadrant.
func (t *translator) atan2(_ *graph.Node, args []value) value {
	y, x, zero := args[0], args[1], t.number(0)
	angle := t.op("Where", t.op("Equal", y, zero), zero, t.op("Atan", t.op("Abs", t.op("Div", y, x))))
	angle = t.op("Where", t.op("Less", x, zero), t.op("Sub", t.number(math.Pi), angle), angle)
	return t.op("Where", t.op("Less", y, zero), t.op("Neg", angle), angle)
}
