package onnx

import (
	"cmp"
	"math"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// rule translates a node, given the values of its Inputs.
type rule func(t *translator, n *graph.Node, x []value) value

// rules has no entry for what a policy never computes: its inputs, and the reductions that belong
// to costs and reports.
var rules [graph.OpCount]rule

func init() {
	rules = [graph.OpCount]rule{
		graph.Const: func(t *translator, n *graph.Node, _ []value) value { return t.number(n.Value) },
		graph.Table: (*translator).table,

		graph.Add: same("Add"), graph.Sub: same("Sub"), graph.Mul: same("Mul"), graph.Div: same("Div"),
		graph.Pow: same("Pow"), graph.Min: same("Min"), graph.Max: same("Max"), graph.Neg: same("Neg"),
		graph.Exp: same("Exp"), graph.Log: same("Log"), graph.Sqrt: same("Sqrt"), graph.Abs: same("Abs"),
		graph.Sin: same("Sin"), graph.Cos: same("Cos"), graph.Tanh: same("Tanh"), graph.Floor: same("Floor"),
		graph.Sigmoid: same("Sigmoid"), graph.Softplus: same("Softplus"), graph.Erf: same("Erf"),
		graph.Erfc: (*translator).erfc, graph.Log1p: (*translator).log1p, graph.Atan2: (*translator).atan2,
		graph.Less: truth("Less"), graph.LessEqual: truth("LessOrEqual"), graph.Equal: truth("Equal"),
		graph.Where: func(t *translator, _ *graph.Node, x []value) value {
			return t.op("Where", t.cast(x[0], typeBool), x[1], x[2])
		},
		graph.Gate:   func(_ *translator, _ *graph.Node, x []value) value { return x[1] },
		graph.Lookup: (*translator).lookup,

		graph.Mean:    func(t *translator, _ *graph.Node, x []value) value { return t.mean(t.perParticle(x[0]), 0) },
		graph.Largest: func(t *translator, _ *graph.Node, x []value) value { return t.op("ReduceMax", x[0], t.ints(0)) },
		graph.Pair:    (*translator).pair,

		graph.Pick: func(t *translator, n *graph.Node, x []value) value { return t.column(x[0], n.Index) },
		graph.Flatten: func(t *translator, _ *graph.Node, x []value) value {
			return t.reshape(t.sideBySide(true, x), 1, -1)
		},
		graph.Spread:    func(t *translator, _ *graph.Node, x []value) value { return t.reshape(x[0], -1, 1) },
		graph.Histogram: (*translator).histogram,
		graph.Dense:     (*translator).dense,
		graph.Conv:      (*translator).conv,
		graph.GroupNorm: (*translator).groupNorm,
		graph.Learned: func(t *translator, n *graph.Node, _ []value) value {
			w, _ := t.layer(n, 0)
			return w
		},
	}
}

// same is the rule for an operation that ONNX has under the given name.
func same(kind string) rule {
	return func(t *translator, _ *graph.Node, x []value) value { return t.op(kind, x...) }
}

// truth is the rule for a comparison.
func truth(kind string) rule {
	return func(t *translator, _ *graph.Node, x []value) value { return t.cast(t.op(kind, x...), typeFloat) }
}

func (t *translator) table(n *graph.Node, _ []value) value {
	rows := t.floats(n.Values, len(n.Values)/n.Width, n.Width)
	if n.Axes.Has(graph.Time) {
		return t.reshape(t.op("Gather", rows, t.step), 1, n.Width)
	}
	return rows
}

// lookup sends an index that is not whole or not in range to a NaN after the last entry.
func (t *translator) lookup(n *graph.Node, x []value) value {
	index, size := x[0], t.number(float64(len(n.Values)))
	inRange := t.op("And", t.op("GreaterOrEqual", index, t.number(0)), t.op("Less", index, size))
	valid := t.op("And", t.op("Equal", index, t.op("Floor", index)), inRange)
	entries := t.floats(append(n.Values[:len(n.Values):len(n.Values)], math.NaN()), len(n.Values)+1)
	return t.op("Gather", entries, t.cast(t.op("Where", valid, index, size), typeInt64))
}

func (t *translator) histogram(n *graph.Node, x []value) value {
	counts := t.sumInto(n.Width, t.cast(t.perParticle(x[0]), typeInt64), t.perParticle(t.number(1)))
	return t.op("Div", t.reshape(counts, 1, n.Width), t.cast(t.particles, typeFloat))
}

// pair computes the region with the particle along the rows and its partner along the columns,
// or, if the pairs are listed, with one row for each of them.
func (t *translator) pair(n *graph.Node, x []value) value {
	own := func(v value) value { return v }
	other := func(v value) value { return t.reshape(v, 1, -1) }
	reduce := func(v value) value { return t.mean(t.perParticle(v), 1) }
	switch pairs := n.Pairs; {
	case pairs == graph.OtherPairs && t.self != "":
		reduce = t.withoutSelf
	case pairs == graph.OtherPairs && t.partners == nil:
		reduce = t.othersMean
	case pairs.Sparse():
		var origins []int
		for i, end := range pairs.Start[1:] {
			for len(origins) < int(end) {
				origins = append(origins, i)
			}
		}
		rows, partners := t.ints(origins...), t.ints(converted[int](pairs.Partner)...)
		own = func(v value) value { return t.op("Gather", t.perParticle(v), rows) }
		other = func(v value) value { return t.op("Gather", t.perParticle(v), partners) }
		weights := t.floats(pairs.Weight, len(origins), 1)
		reduce = func(v value) value {
			return t.sumInto(len(pairs.Start)-1, t.reshape(rows, -1, 1), t.op("Mul", v, weights))
		}
	}

	region, inside := n.Region(), map[*graph.Node]value{}
	for i, m := range region.Own {
		inside[m] = own(x[i])
	}
	for i, m := range region.Others {
		inside[m] = other(cmp.Or(t.partners[m], x[len(region.Own)+i]))
	}
	arguments := func(m *graph.Node) (values []value) {
		for _, a := range m.Args {
			if a.Op == graph.Const {
				inside[a] = t.number(a.Value)
			}
			values = append(values, inside[a])
		}
		return values
	}
	for _, m := range region.Inner {
		inside[m] = rules[m.Op](t, m, arguments(m))
	}
	results := arguments(n)
	for i, v := range results {
		results[i] = reduce(v)
	}
	return t.concat(1, results...)
}

// othersMean averages each row of a value over pairs, without the diagonal, which may be NaN.
func (t *translator) othersMean(v value) value {
	self := t.cast(t.op("EyeLike", t.op("ConstantOfShape", t.concat(0, t.particles, t.particles))), typeBool)
	sum := t.op("ReduceSum", t.op("Where", self, t.number(0), v), t.ints(1))
	one := t.number(1)
	return t.op("Div", sum, t.op("Max", t.op("Sub", t.cast(t.particles, typeFloat), one), one))
}
