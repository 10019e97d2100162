package graph

import "math"

// definition is all that the package knows of an operation.
type definition struct {
	name  string
	arity int // the number of arguments, or variadic
	// value defines an elementwise operation, and is nil for any other. Arguments past the arity mean nothing.
	value func(n *Node, a, b, c float64) float64
	// gradient says which arguments receive a gradient. For an elementwise operation, pullback is the derivative rule.
	// The back ends differentiate the others themselves.
	gradient flow
	pullback func(d derivative) *Node
	// bound returns an interval that holds the result, given one for each argument.
	bound func(n *Node, a, b, c Interval) Interval
}

const variadic = -1

// flow says to which arguments an operation passes its gradient. The zero value is none of these, so that an omission shows.
type flow uint8

const (
	toNone flow = iota + 1
	toAll
	toBranches // all but the first, which only selects
)

// definitions is the table of operations. It is filled by init, because the derivative rules refer back to it.
var definitions [OpCount]definition

func init() {
	definitions = [OpCount]definition{
		Const:    {"const", 0, nil, toNone, nil, func(n *Node, _, _, _ Interval) Interval { return Exactly(n.Value) }},
		Table:    {"table", 0, nil, toNone, nil, listed},
		Variable: {"variable", 0, nil, toNone, nil, unbounded},
		Noise:    {"noise", 0, nil, toNone, nil, boundNoise},

		Add: {"add", 2, two(func(a, b float64) float64 { return a + b }), toAll, func(d derivative) *Node { return d.grad }, monotone},
		Sub: {"sub", 2, two(func(a, b float64) float64 { return a - b }), toAll, func(d derivative) *Node { return d.Scale(d.grad, float64(1-2*d.i)) }, monotone},
		Mul: {"mul", 2, two(func(a, b float64) float64 { return a * b }), toAll, func(d derivative) *Node { return d.times(d.x[1-d.i]) }, boundProduct},
		Div: {"div", 2, two(func(a, b float64) float64 { return a / b }), toAll, derivative.quotient, boundQuotient},
		Pow: {"pow", 2, two(math.Pow), toAll, derivative.power, boundPower},
		Min: {"min", 2, two(func(a, b float64) float64 { return min(a, b) }), toAll, func(d derivative) *Node { return d.where(d.Apply(LessEqual, d.x[0], d.x[1]), d.i == 0) }, monotone},
		Max: {"max", 2, two(func(a, b float64) float64 { return max(a, b) }), toAll, func(d derivative) *Node { return d.where(d.Apply(LessEqual, d.x[1], d.x[0]), d.i == 0) }, monotone},

		Neg:      {"neg", 1, one(func(a float64) float64 { return -a }), toAll, func(d derivative) *Node { return d.Neg(d.grad) }, monotone},
		Exp:      {"exp", 1, one(math.Exp), toAll, func(d derivative) *Node { return d.times(d.n) }, monotone},
		Log:      {"log", 1, one(math.Log), toAll, func(d derivative) *Node { return d.Div(d.grad, d.x[0]) }, monotone},
		Sqrt:     {"sqrt", 1, one(math.Sqrt), toAll, func(d derivative) *Node { return d.Div(d.Scale(d.grad, 0.5), d.n) }, monotone},
		Sin:      {"sin", 1, one(math.Sin), toAll, func(d derivative) *Node { return d.times(d.Apply(Cos, d.x[0])) }, between(-1, 1)},
		Cos:      {"cos", 1, one(math.Cos), toAll, func(d derivative) *Node { return d.Neg(d.times(d.Apply(Sin, d.x[0]))) }, between(-1, 1)},
		Tanh:     {"tanh", 1, one(math.Tanh), toAll, func(d derivative) *Node { return d.times(d.Sub(d.Const(1), d.Square(d.n))) }, monotone},
		Abs:      {"abs", 1, one(math.Abs), toAll, func(d derivative) *Node { return d.times(d.Sign(d.x[0])) }, boundMagnitude},
		Sigmoid:  {"sigmoid", 1, one(sigmoid), toAll, func(d derivative) *Node { return d.times(d.Mul(d.n, d.Sub(d.Const(1), d.n))) }, monotone},
		Softplus: {"softplus", 1, one(softplus), toAll, func(d derivative) *Node { return d.times(d.Apply(Sigmoid, d.x[0])) }, monotone},
		Log1p:    {"log1p", 1, one(math.Log1p), toAll, func(d derivative) *Node { return d.Div(d.grad, d.Shift(d.x[0], 1)) }, monotone},
		Erf:      {"erf", 1, one(math.Erf), toAll, derivative.erf, monotone},
		Erfc:     {"erfc", 1, one(math.Erfc), toAll, func(d derivative) *Node { return d.Neg(d.erf()) }, monotone},
		Atan2:    {"atan2", 2, two(func(y, x float64) float64 { return math.Atan2(y+0, x+0) }), toAll, derivative.angle, between(-math.Pi, math.Pi)},

		Floor:     {"floor", 1, one(math.Floor), toNone, nil, monotone},
		Less:      {"less", 2, two(func(a, b float64) float64 { return truth(a < b) }), toNone, nil, monotone},
		LessEqual: {"less_equal", 2, two(func(a, b float64) float64 { return truth(a <= b) }), toNone, nil, monotone},
		Equal:     {"equal", 2, two(func(a, b float64) float64 { return truth(a == b) }), toNone, nil, boundEqual},
		Where:     {"where", 3, where, toBranches, derivative.branch, boundWhere},
		Gate:      {"gate", 2, two(func(_, b float64) float64 { return b }), toBranches, derivative.branch, func(_ *Node, _, b, _ Interval) Interval { return b }},
		Lookup:    {"lookup", 1, lookup, toNone, nil, listed},

		Mean:           {"mean", 1, nil, toAll, nil, likeArgument},
		OverallMean:    {"overall_mean", 1, nil, toAll, nil, likeArgument},
		Largest:        {"largest", 1, nil, toNone, nil, likeArgument},
		OverallLargest: {"overall_largest", 1, nil, toNone, nil, likeArgument},
		Quantile:       {"quantile", 1, nil, toAll, nil, likeArgument},
		Tail:           {"tail", 1, nil, toNone, nil, between(0, 1)},
		OverallTail:    {"overall_tail", 1, nil, toNone, nil, between(0, 1)},
		Matched:        {"matched", 2, nil, toBranches, nil, unbounded},
		Other:          {"other", 1, nil, toAll, nil, likeArgument},
		Pair:           {"pair", variadic, nil, toAll, nil, unbounded},

		Pick:      {"pick", 1, nil, toAll, nil, likeArgument},
		Flatten:   {"flatten", variadic, nil, toAll, nil, unbounded},
		Spread:    {"spread", 1, nil, toAll, nil, likeArgument},
		Histogram: {"histogram", 1, nil, toNone, nil, between(0, 1)},
		Dense:     {"dense", variadic, nil, toAll, nil, unbounded},
		Conv:      {"conv", 1, nil, toAll, nil, unbounded},
		GroupNorm: {"group_norm", 1, nil, toAll, nil, unbounded},
		Learned:   {"learned", 0, nil, toAll, nil, unbounded},
	}
}

func one(f func(a float64) float64) func(*Node, float64, float64, float64) float64 {
	return func(_ *Node, a, _, _ float64) float64 { return f(a) }
}

func two(f func(a, b float64) float64) func(*Node, float64, float64, float64) float64 {
	return func(_ *Node, a, b, _ float64) float64 { return f(a, b) }
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func softplus(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }

func where(_ *Node, condition, a, b float64) float64 {
	if condition != 0 {
		return a
	}
	return b
}

func lookup(n *Node, index, _, _ float64) float64 {
	if index < 0 || index >= float64(len(n.Values)) || index != math.Floor(index) {
		return math.NaN()
	}
	return n.Values[int(index)]
}
