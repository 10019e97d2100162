package graph

import "math"

// Interval holds every value that a node can take. Equal ends make it an exact value.
type Interval struct{ Low, High float64 }

var anything = Interval{math.Inf(-1), math.Inf(1)}

// Exactly returns the interval that holds v alone.
func Exactly(v float64) Interval { return Interval{v, v} }

// IsZero reports whether 0 is the only value.
func (a Interval) IsZero() bool { return a == Interval{} }

// Union returns the smallest interval that holds both.
func (a Interval) Union(b Interval) Interval { return hull(a.Low, a.High, b.Low, b.High) }

// exact is also true of NaN, which stands for itself.
func (a Interval) exact() bool { return a.Low == a.High || math.IsNaN(a.Low) }

func (a Interval) hasZero() bool { return a.Low <= 0 && 0 <= a.High }

// hull returns the smallest interval that holds the values, or the whole line if one is NaN.
func hull(values ...float64) Interval {
	h := Exactly(values[0])
	for _, v := range values[1:] {
		h = Interval{min(h.Low, v), max(h.High, v)}
	}
	if math.IsNaN(h.Low) {
		return anything
	}
	return h
}

// Bound returns what n can be while its arguments lie in the intervals. Those past its arity must be zero.
// Zero times anything counts as zero, so one factor can rule a product out even where the other is undefined.
func (n *Node) Bound(x [3]Interval) Interval {
	switch {
	case n.Op == Mul && (x[0].IsZero() || x[1].IsZero()), n.Op == Div && x[0].IsZero():
		return Interval{}
	case n.Op.Elementwise() && x[0].exact() && x[1].exact() && x[2].exact():
		return Exactly(n.Compute(x[0].Low, x[1].Low, x[2].Low))
	}
	return definitions[n.Op].bound(n, x[0], x[1], x[2])
}

// monotone bounds an operation that is monotone in each argument, whose extremes therefore lie at the corners.
func monotone(n *Node, a, b, _ Interval) Interval {
	return hull(n.Compute(a.Low, b.Low), n.Compute(a.Low, b.High), n.Compute(a.High, b.Low), n.Compute(a.High, b.High))
}

func between(low, high float64) func(*Node, Interval, Interval, Interval) Interval {
	return func(_ *Node, _, _, _ Interval) Interval { return Interval{low, high} }
}

func unbounded(_ *Node, _, _, _ Interval) Interval    { return anything }
func likeArgument(_ *Node, a, _, _ Interval) Interval { return a }
func listed(n *Node, _, _, _ Interval) Interval       { return hull(n.Values...) }

func boundNoise(n *Node, _, _, _ Interval) Interval {
	if n.Law == Uniform {
		return Interval{0, 1}
	}
	return anything
}

func boundMagnitude(_ *Node, a, _, _ Interval) Interval {
	m := hull(math.Abs(a.Low), math.Abs(a.High))
	if a.hasZero() {
		m.Low = 0
	}
	return m
}

func boundProduct(n *Node, a, b, c Interval) Interval {
	if n.Args[0] == n.Args[1] {
		a = boundMagnitude(n, a, b, c)
		b = a
	}
	return monotone(n, a, b, c)
}

func boundQuotient(n *Node, a, b, c Interval) Interval {
	if b.hasZero() {
		return anything
	}
	return monotone(n, a, b, c)
}

func boundPower(n *Node, a, b, c Interval) Interval {
	if a.Low < 0 {
		return anything
	}
	return monotone(n, a, b, c)
}

func boundEqual(_ *Node, a, b, _ Interval) Interval {
	return Interval{0, truth(!(a.High < b.Low || b.High < a.Low))}
}

func boundWhere(_ *Node, condition, a, b Interval) Interval {
	switch {
	case condition.IsZero():
		return b
	case !condition.hasZero():
		return a
	}
	return a.Union(b)
}

// Bounds holds what nodes can be at any time and under any noise: an interval for each particle, or one for all.
// It fills itself on demand. A caller that knows the range of a Variable enters it first.
type Bounds map[*Node][]Interval

// At returns the bounds of a node at one particle.
func (b Bounds) At(n *Node, particle int) Interval {
	values := b.Of(n)
	return values[min(particle, len(values)-1)]
}

// Of returns the bounds of a node at each particle, or one interval for all.
func (b Bounds) Of(n *Node) []Interval {
	switch {
	case b[n] != nil:
	case n.Op == Table && n.Axes == Particle && n.Width == 1:
		for _, v := range n.Values {
			b[n] = append(b[n], Exactly(v))
		}
	case n.Op.Elementwise():
		length := 1
		for _, a := range n.Args {
			length = max(length, len(b.Of(a)))
		}
		values := make([]Interval, length)
		for i := range values {
			var x [3]Interval
			for j, a := range n.Args {
				x[j] = b.At(a, i)
			}
			values[i] = n.Bound(x)
		}
		b[n] = values
	default:
		var x [3]Interval // the first argument's bounds over all particles
		if n.Op.Arity() == 1 {
			x[0] = b.At(n.Args[0], 0)
			for _, at := range b.Of(n.Args[0]) {
				x[0] = x[0].Union(at)
			}
		}
		b[n] = []Interval{n.Bound(x)}
	}
	return b[n]
}
