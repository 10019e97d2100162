package pairs

import (
	"math"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// signed is a formula in normal form: the id of an expression (its shape), and a sign that is 0 for the number zero.
type signed struct {
	shape int
	sign  float32
}

// form identifies a shape: formulas with equal forms are equal up to their sign.
type form struct {
	op      graph.Op
	leaf    *graph.Node
	partner bool
	value   uint64
	args    [3]signed
}

// parities returns, for each of a Pair's formulas, 1 if exchanging particle and partner leaves it as it is,
// and -1 if that only changes its sign. It returns nil unless it can show one or the other for all.
// partners has, for each of the region's Others, the node that it is the partner's value of.
func parities(n *graph.Node, partners []*graph.Node) []float32 {
	shapes := map[form]int{}
	straight, swapped := normalForms(n, partners, shapes, false), normalForms(n, partners, shapes, true)
	var signs []float32
	for _, value := range n.Args {
		if straight[value].shape != swapped[value].shape || straight[value].sign == 0 {
			return nil
		}
		signs = append(signs, straight[value].sign*swapped[value].sign)
	}
	return signs
}

// heldPartners returns the nodes whose values the partners have, if no gradient passes to any partner, as in a game. Otherwise it returns nil.
func heldPartners(region *graph.Region) (partners []*graph.Node) {
	for _, other := range region.Others {
		switch n := other.Args[0]; {
		case n.Detached():
			partners = append(partners, n.Args[1])
		case n.Dynamic():
			return nil
		default:
			partners = append(partners, n)
		}
	}
	return partners
}

func normalForms(pair *graph.Node, partners []*graph.Node, shapes map[form]int, swap bool) map[*graph.Node]signed {
	forms, region := map[*graph.Node]signed{}, pair.Region()
	intern := func(f form, sign float32) signed {
		if shapes[f] == 0 {
			shapes[f] = len(shapes) + 1
		}
		return signed{shapes[f], sign}
	}
	for _, n := range region.Own {
		forms[n] = intern(form{leaf: n, partner: swap && n.Axes.Has(graph.Particle)}, 1)
	}
	for i, n := range region.Others {
		forms[n] = intern(form{leaf: partners[i], partner: !swap}, 1)
	}
	for _, n := range region.Inner {
		f := form{op: n.Op}
		for i, a := range n.Args {
			if f.args[i] = forms[a]; a.Op == graph.Const {
				f.args[i] = intern(form{value: math.Float64bits(math.Abs(a.Value))}, signOf(a.Value))
			}
		}
		if n.Op == graph.Lookup {
			f.leaf = n
		}
		if n.Op == graph.Neg {
			forms[n] = signed{f.args[0].shape, -f.args[0].sign}
			continue
		}
		sign := f.normalise()
		forms[n] = intern(f, sign)
	}
	return forms
}

func signOf(v float64) float32 {
	if v == 0 {
		return 0
	}
	return float32(math.Copysign(1, v))
}

// normalise orders the arguments where their order does not matter, and moves what signs it can to the result.
func (f *form) normalise() (sign float32) {
	x := f.args[:]
	// factor divides some arguments by the first sign among them.
	factor := func(args []signed) float32 {
		first := slices.IndexFunc(args, func(a signed) bool { return a.sign != 0 })
		if first < 0 {
			return 1
		}
		sign := args[first].sign
		for i := range args {
			args[i].sign *= sign
		}
		return sign
	}
	if f.op == graph.Sub {
		f.op, x[1].sign = graph.Add, -x[1].sign
	}
	if (f.op == graph.Add || f.op == graph.Mul || f.op == graph.Equal) && x[1].shape < x[0].shape {
		x[0], x[1] = x[1], x[0]
	}
	switch f.op {
	case graph.Add, graph.Sin, graph.Tanh:
		return factor(x)
	case graph.Mul, graph.Div:
		return factor(x[:1]) * factor(x[1:])
	case graph.Abs, graph.Cos, graph.Equal:
		factor(x)
	case graph.Where, graph.Gate:
		factor(x[:1])
		return factor(x[1:])
	}
	return 1
}
