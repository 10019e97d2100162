package graph

import "math"

// Rounding makes folded formulas decide as exact arithmetic would. For each Const and Table that was folded, it holds a
// bound on the rounding error of each value (a running error analysis). A value within its bound of a whole number is that
// number, and two values within their bounds of each other are equal. So 0.3/0.1 is 3, and sin(pi) > 0 is false.
type Rounding map[*Node][]float64

const (
	// ownError is the relative error of a typed number, of the time, and of one operation's result.
	ownError = 0x1p-51
	// mostError caps a bound, relative to the value or to 1. In a long formula the bound outgrows the true error by far.
	mostError = 1e-7
)

// rounded is a number with a bound on its error.
type rounded struct{ value, err float64 }

func settle(value, err float64) rounded {
	err = min(max(err, ownError*math.Abs(value)), mostError*max(1, math.Abs(value)))
	if whole := math.Round(value); !Finite(value) || math.Abs(value-whole) <= err {
		return rounded{whole + 0, 0} // not -0
	}
	return rounded{value, err}
}

// compute returns element i of an elementwise node, given that element of each of its known arguments.
func (r Rounding) compute(n *Node, i int, x []float64) rounded {
	var errs [3]float64
	for j, a := range n.Args {
		if known := r[a]; known != nil {
			errs[j] = known[min(i, len(known)-1)]
		}
		arg := settle(x[j], errs[j])
		x[j], errs[j] = arg.value, arg.err
	}
	if n.Op.compares() {
		if math.Abs(x[0]-x[1]) <= errs[0]+errs[1] {
			x[1] = x[0]
		}
		return rounded{n.Compute(x...), 0}
	}
	value := n.Compute(x...)
	err := ownError * math.Abs(value)
	for j, center := range x {
		if errs[j] > 0 {
			x[j] = center + errs[j]
			if change := math.Abs(n.Compute(x...) - value); Finite(change) {
				err += change
			}
			x[j] = center
		}
	}
	return settle(value, err)
}

// record notes the bounds of n, unless they are nil, and returns n. If two formulas fold to one node, the larger bounds count.
func (r Rounding) record(n *Node, errs []float64) *Node {
	if errs != nil {
		for i, old := range r[n] {
			errs[i] = max(errs[i], old)
		}
		r[n] = errs
	}
	return n
}

func (op Op) compares() bool { return op == Less || op == LessEqual || op == Equal }
