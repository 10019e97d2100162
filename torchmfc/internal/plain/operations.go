package plain

import (
	"fmt"
	"math"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

type operation func(f *frame, n *graph.Node) torch.Tensor

// operations is filled by init, because its entries refer back to it.
var operations [graph.OpCount]operation

func init() {
	operations = [graph.OpCount]operation{
		graph.Const:    func(f *frame, n *graph.Node) torch.Tensor { return f.number(n.Value) },
		graph.Table:    (*frame).table,
		graph.Variable: (*frame).given,
		graph.Noise:    (*frame).given,

		graph.Add:       (*frame).add,
		graph.Sub:       binary(torch.Tensor.Sub),
		graph.Mul:       binary(torch.Tensor.Mul),
		graph.Div:       binary(torch.Tensor.Div),
		graph.Pow:       binary(torch.Tensor.Pow),
		graph.Min:       binary(torch.Tensor.AtMost),
		graph.Max:       binary(torch.Tensor.AtLeast),
		graph.Neg:       unary(torch.Tensor.Neg),
		graph.Exp:       unary(torch.Tensor.Exp),
		graph.Log:       unary(torch.Tensor.Log),
		graph.Sqrt:      unary(torch.Tensor.Sqrt),
		graph.Sin:       unary(torch.Tensor.Sin),
		graph.Cos:       unary(torch.Tensor.Cos),
		graph.Tanh:      unary(torch.Tensor.Tanh),
		graph.Abs:       unary(torch.Tensor.Abs),
		graph.Sigmoid:   unary(torch.Tensor.Sigmoid),
		graph.Softplus:  unary(torch.Tensor.Softplus),
		graph.Log1p:     unary(torch.Tensor.Log1p),
		graph.Erf:       unary(torch.Tensor.Erf),
		graph.Erfc:      unary(torch.Tensor.Erfc),
		graph.Atan2:     (*frame).atan2,
		graph.Floor:     unary(func(x torch.Tensor) torch.Tensor { return x.Detach().Floor() }),
		graph.Less:      (*frame).compare,
		graph.LessEqual: (*frame).compare,
		graph.Equal:     (*frame).compare,
		graph.Where:     (*frame).where,
		graph.Gate:      (*frame).gate,
		graph.Lookup:    (*frame).lookup,

		graph.Mean:           unary(func(x torch.Tensor) torch.Tensor { return x.Mean(particleDim) }),
		graph.OverallMean:    unary(func(x torch.Tensor) torch.Tensor { return x.Mean(populationDim) }),
		graph.Largest:        unary(func(x torch.Tensor) torch.Tensor { return x.Detach().Largest(particleDim) }),
		graph.OverallLargest: unary(func(x torch.Tensor) torch.Tensor { return x.Detach().Largest(populationDim) }),
		graph.Quantile:       (*frame).quantile,
		graph.Tail:           (*frame).tail,
		graph.OverallTail:    (*frame).tail,
		graph.Matched:        (*frame).matched,
		graph.Pair:           (*frame).pair,

		graph.Pick:      func(f *frame, n *graph.Node) torch.Tensor { return f.value(n.Args[0]).Narrow(widthDim, n.Index, 1) },
		graph.Flatten:   (*frame).flatten,
		graph.Spread:    unary(func(x torch.Tensor) torch.Tensor { return x.Transpose(particleDim, widthDim) }),
		graph.Histogram: (*frame).histogram,
		graph.Dense:     (*frame).dense,
		graph.Conv:      (*frame).conv,
		graph.GroupNorm: (*frame).groupNorm,
		graph.Learned:   (*frame).learned,
	}
}

var comparisons = [graph.OpCount]func(a, b torch.Tensor) torch.Tensor{
	graph.Less: torch.Tensor.Less, graph.LessEqual: torch.Tensor.LessEqual, graph.Equal: torch.Tensor.Equal,
}

func unary(op func(torch.Tensor) torch.Tensor) operation {
	return func(f *frame, n *graph.Node) torch.Tensor { return op(f.value(n.Args[0])) }
}

func binary(op func(a, b torch.Tensor) torch.Tensor) operation {
	return func(f *frame, n *graph.Node) torch.Tensor { return op(f.value(n.Args[0]), f.value(n.Args[1])) }
}

func (f *frame) table(n *graph.Node) torch.Tensor {
	return f.now(n, f.constant(n, "", func() torch.Tensor {
		shape := []int{1, 1, len(n.Values) / n.Width, n.Width}
		if n.Axes == graph.Time {
			shape[timeDim], shape[particleDim] = shape[particleDim], 1
		}
		return f.Session.FromFloat64s(f.Options, n.Values, shape...)
	}))
}

func (f *frame) given(n *graph.Node) torch.Tensor {
	whole, ok := f.noise[n]
	if !ok {
		f.Session.Fail(fmt.Errorf("no value was given for %s", n.Name))
	}
	return f.now(n, whole)
}

// add takes a + b*constant in one operator, since that is what most of an Euler step consists of.
func (f *frame) add(n *graph.Node) torch.Tensor {
	for i, term := range n.Args {
		if _, known := f.values[term]; !known && term.Op == graph.Mul && term.Args[1].Op == graph.Const &&
			math.Abs(term.Args[1].Value) < math.MaxFloat32 {
			return f.value(n.Args[1-i]).AddScaled(f.value(term.Args[0]), term.Args[1].Value)
		}
	}
	return f.value(n.Args[0]).Add(f.value(n.Args[1]))
}

// atan2 adds 0 to its arguments, which turns -0 into 0.
func (f *frame) atan2(n *graph.Node) torch.Tensor {
	return f.value(n.Args[0]).Add(f.number(0)).Atan2(f.value(n.Args[1]).Add(f.number(0)))
}

func (f *frame) compare(n *graph.Node) torch.Tensor { return f.truth(n).To(f.Options) }

func (f *frame) where(n *graph.Node) torch.Tensor {
	return f.truth(n.Args[0]).Where(f.value(n.Args[1]), f.value(n.Args[2]))
}

// gate returns x, with a gradient only where open is true.
func (f *frame) gate(n *graph.Node) torch.Tensor {
	if n.Detached() { // a zero gradient would still become NaN at an infinite derivative
		return f.value(n.Args[1]).Detach()
	}
	return gate(f.truth(n.Args[0]), f.value(n.Args[1]))
}

func gate(open, x torch.Tensor) torch.Tensor { return open.Where(x, x.Detach()) }

func (f *frame) lookup(n *graph.Node) torch.Tensor {
	count := len(n.Values)
	values := f.constant(n, "", func() torch.Tensor {
		return f.Session.FromFloat64s(f.Options, append(n.Values[:count:count], math.NaN()), count+1)
	})
	index := f.value(n.Args[0]).Detach()
	valid := index.Floor().AtLeast(f.number(0)).AtMost(f.number(float64(count - 1))).Equal(index)
	at := valid.Where(index, f.number(float64(count))).To(f.integers())
	return values.IndexSelect(0, at.Reshape(-1)).View(at.Shape()...)
}
