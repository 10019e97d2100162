package formula

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/expr-lang/expr/ast"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// call is one use of a function.
type call struct {
	*lowering
	node ast.Node
	name string
	args []Value
}

func (c call) failf(format string, args ...any) { c.at(c.node).Failf(format, args...) }

// apply builds the result component by component from all the arguments.
func (c call) apply(build rule) Value { return c.each(c.node, build, c.args...) }

type function struct {
	least, most int // arguments
	lower       func(call) Value
}

var functions = map[string]function{
	"exp": primitive(graph.Exp), "log": {1, 1, call.log}, "sqrt": {1, 1, func(c call) Value { return c.root(c.args[0]) }},
	"sin": primitive(graph.Sin), "cos": primitive(graph.Cos), "tanh": primitive(graph.Tanh),
	"abs": primitive(graph.Abs), "floor": primitive(graph.Floor),
	"tan": {1, 1, call.tan}, "sign": {1, 1, call.sign},
	"sigmoid": primitive(graph.Sigmoid), "softplus": primitive(graph.Softplus),
	"log1p": primitive(graph.Log1p), "erf": primitive(graph.Erf), "normal_cdf": {1, 1, call.normalCDF}, "atan2": {2, 2, call.atan2},
	"min": extreme(graph.Min), "max": extreme(graph.Max),
	"pos": {1, 1, call.pos}, "clamp": {3, 3, call.clamp}, "where": {3, 3, call.where},

	"sum": {1, 1, call.sum}, "sumsq": {1, 1, call.sumsq}, "norm": {1, 1, call.norm},
	"dot": {2, 2, call.dot}, "matmul": {2, 2, call.matmul}, "repeat": {2, 2, call.repeat}, "chol": {1, 1, call.chol},

	"mean": {1, 2, call.mean}, "var": {1, 2, call.variance}, "std": {1, 2, call.std}, "cov": {1, 2, call.cov},
	"quantile": {2, 2, call.quantile}, "total": {1, 1, call.total},
	"pair_mean": {1, 1, call.pairMean}, "others_mean": {1, 1, call.othersMean},
	"overall_mean": {1, 1, call.overallMean}, "overall_var": {1, 1, call.overallVar},
	"cvar": {2, 2, call.cvar}, "overall_cvar": {2, 2, call.overallCVaR},
	"density": {2, 2, call.density}, "wasserstein2": {2, 2, call.wasserstein2}, "mmd2": {3, 3, call.mmd2},

	"normal": {2, 2, call.normal}, "uniform": {2, 2, call.uniform}, "exponential": {1, 1, call.exponential},
	"bernoulli": {1, 1, call.bernoulli}, "randint": {2, 2, call.randint},
	"each_step": {1, 1, nil}, // it changes how its argument is read
}

// spellings says how to write what other languages and notations call by these names.
var spellings = map[string]string{
	"E": "mean(x)", "avg": "mean(x)", "average": "mean(x)", "variance": "var(x)", "sd": "std(x)", "median": "quantile(x, 0.5)",
	"ln": "log(x)", "log10": "log(x)/log(10)", "pow": "x^p", "power": "x^p", "square": "x^2", "mod": "x % m",
	"sinh": "(exp(x) - exp(-x))/2", "cosh": "(exp(x) + exp(-x))/2", "ceil": "-floor(-x)", "round": "floor(x + 0.5)",
	"relu": "pos(x)", "clip": "clamp(x, low, high)", "ifelse": "where(condition, a, b)", "indicator": "a comparison, as in (x > 0)",
	"maximum": "max(a, b)", "minimum": "min(a, b)", "zeros": "repeat(0, k)", "ones": "repeat(1, k)", "transpose": "matmul(x, A) for A'x",
	"N": "normal(mean, sd)", "gaussian": "normal(mean, sd)", "randn": "normal(0, 1)", "lognormal": "exp(normal(mean, sd))",
	"atan": "atan2(x, 1)", "arctan": "atan2(x, 1)", "erfc": "2*normal_cdf(-sqrt(2)*x)", "cholesky": "chol(A)", "logsumexp": "log(mean(exp(x)))",
	"CVaR": "cvar(x, p)", "expected_shortfall": "cvar(x, p)", "VaR": "quantile(x, p)", "kde": "density(x, width)",
	"Phi": "normal_cdf(x)", "pnorm": "normal_cdf(x)", "normcdf": "normal_cdf(x)",
	"U": "uniform(low, high)", "rand": "uniform(0, 1)", "wiener": "brownian()",
}

// Processes are the functions that stand only as the whole formula of a noise.
var Processes = []string{"brownian", "poisson", "markov"}

func (l *lowering) call(node ast.Node) Value {
	name, args := asCall(node)
	f, ok := functions[name]
	if !ok && len(args) == 1 && slices.Contains(l.Names(), name) {
		l.refuseDelay(node, name, args[0])
	}
	switch {
	case ok:
	case name == "":
		l.at(node).Failf("only a function's name, with no prefix, can be followed by (; a product is written with *")
	case slices.Contains(Processes, name):
		l.at(node).Failf("%s(...) must be the whole formula of an entry in [noise] or [common_noise]", name)
	case slices.Contains(l.Names(), name) && len(args) == 1 && (isIdentifier(args[0], "t") || isIdentifier(args[0], "T")):
		l.at(node).Failf("%[1]s is not a function; its value at the formula's time is written %[1]s, and a product %[1]s*%[2]s", name, args[0])
	case slices.Contains(l.Names(), name):
		l.at(node).Failf("%[1]s is not a function; a product is written %[1]s*(...)", name)
	case spellings[name] != "":
		l.at(node).Failf("unknown function %q; write %s", name, spellings[name])
	default:
		l.at(node).Failf("unknown function %q%s", name, Hint(name, slices.AppendSeq(slices.Clone(Processes), maps.Keys(functions))))
	}
	if len(args) < f.least || len(args) > f.most {
		l.at(node).Failf("%s takes %s, not %d", name, f.arity(), len(args))
	}
	if name == "each_step" {
		return l.eachStepDraw(node, args[0])
	}
	if slices.Contains(distances, name) && l.Unobserved != nil {
		l.Unobserved(func() { l.values(args) }) // each is lowered only once
	}
	c := call{l, node, name, l.values(args)}
	return c.weighted(f.lower(c))
}

func (f function) arity() string {
	switch {
	case f.most == 1:
		return "1 argument"
	case f.least == f.most:
		return fmt.Sprintf("%d arguments", f.least)
	case f.most == math.MaxInt:
		return fmt.Sprintf("%d or more arguments", f.least)
	}
	return fmt.Sprintf("%d or %d arguments", f.least, f.most)
}

func primitive(op graph.Op) function {
	return function{1, 1, func(c call) Value { return c.apply(c.op(op)) }}
}

// extreme is min or max. It needs two arguments, since max(x) could mean components or particles.
func extreme(op graph.Op) function {
	return function{2, math.MaxInt, func(c call) Value {
		v := c.args[0]
		for _, next := range c.args[1:] {
			v = c.each(c.node, c.op(op), v, next)
		}
		return v
	}}
}

func (c call) tan() Value {
	return c.apply(func(x ...*graph.Node) *graph.Node {
		return c.g.Div(c.g.Apply(graph.Sin, x[0]), c.g.Apply(graph.Cos, x[0]))
	})
}

func (c call) normalCDF() Value {
	return c.apply(func(x ...*graph.Node) *graph.Node {
		return c.g.Scale(c.g.Apply(graph.Erfc, c.g.Scale(x[0], -1/math.Sqrt2)), 0.5)
	})
}

// atan2 passes no gradient at the origin, where the angle has none.
func (c call) atan2() Value {
	return c.apply(func(x ...*graph.Node) *graph.Node {
		away := c.g.Apply(graph.Less, c.g.Const(0), c.g.Add(c.g.Square(x[0]), c.g.Square(x[1])))
		return c.g.Apply(graph.Atan2, c.g.Apply(graph.Gate, away, x[0]), c.g.Apply(graph.Gate, away, x[1]))
	})
}

func (c call) sign() Value {
	return c.apply(func(x ...*graph.Node) *graph.Node { return c.g.Sign(x[0]) })
}

func (c call) pos() Value {
	return c.apply(func(x ...*graph.Node) *graph.Node { return c.g.Apply(graph.Max, x[0], c.g.Const(0)) })
}

func (c call) clamp() Value {
	return c.apply(func(x ...*graph.Node) *graph.Node {
		c.ordered(x[1], x[2])
		return c.g.Clamp(x[0], x[1], x[2])
	})
}

// ordered fails if two constant ends are the wrong way round.
func (c call) ordered(low, high *graph.Node) {
	if low.Op == graph.Const && high.Op == graph.Const && low.Value > high.Value {
		c.failf("%s has its low end %v above its high end %v", c.name, low.Value, high.Value)
	}
}

func (c call) where() Value {
	v := c.apply(func(x ...*graph.Node) *graph.Node {
		c.spend(4 * len(graph.Order(x[1:]...))) // Choose walks both branches
		return c.g.Choose(x[0], x[1], x[2])
	})
	if v.Truth = c.args[1].Truth && c.args[2].Truth; c.args[0].Uses&Increments == 0 {
		v.Degree = sumDegree(c.args[1:]...)
	}
	return v
}

// collapse adds up the components of v.
func (c call) collapse(v Value) Value {
	c.spend(len(v.Nodes))
	return Scalar(c.g.Add(v.Nodes...), v.Uses).with(v.Degree)
}

func (c call) sum() Value { return c.collapse(c.args[0]) }

func (c call) sumsq() Value { return c.collapse(c.multiply(c.node, c.args[0], c.args[0])) }

func (c call) norm() Value {
	if len(c.args[0].Nodes) == 1 {
		return c.collapse(c.apply(c.op(graph.Abs)))
	}
	return c.root(c.sumsq())
}

func (c call) root(v Value) Value {
	root := c.each(c.node, func(x ...*graph.Node) *graph.Node { return c.g.Apply(graph.Sqrt, c.offZero(x[0])) }, v)
	return root.with(powerDegree(root, v))
}

func (c call) dot() Value {
	a, b := c.args[0], c.args[1]
	if len(a.Shape) > 1 || len(b.Shape) > 1 || len(a.Nodes) != len(b.Nodes) {
		c.failf("dot needs two vectors of one length, not %s and %s", Describe(a.Shape), Describe(b.Shape))
	}
	return c.collapse(c.multiply(c.node, a, b))
}

func (c call) matmul() Value {
	a, b := c.args[0], c.args[1]
	if a.Shape == nil || b.Shape == nil || a.Shape[len(a.Shape)-1] != b.Shape[0] {
		c.failf("matmul cannot multiply %s by %s", Describe(a.Shape), Describe(b.Shape))
	}
	inner, columns := b.Shape[0], len(b.Nodes)/b.Shape[0]
	shape := slices.Concat(a.Shape[:len(a.Shape)-1], b.Shape[1:])
	if len(shape) == 0 {
		shape = nil
	}
	c.spend(2 * size(shape) * inner)
	return Build(shape, 0, func(i int) *graph.Node {
		return c.g.Add(Build([]int{inner}, 0, func(k int) *graph.Node {
			return c.g.Mul(a.Nodes[i/columns*inner+k], b.Nodes[k*columns+i%columns])
		}).Nodes...)
	}).from(a, b).with(productDegree(a, b))
}

// MaxDim is the most components of a state, a control, a noise or a repeat.
const MaxDim = 1000

func (c call) repeat() Value {
	count := c.args[1].Numbers()
	if len(count) != 1 || count[0] < 1 || count[0] > MaxDim || count[0] != math.Floor(count[0]) {
		c.failf("the count of repeat must be a constant whole number from 1 to %d", MaxDim)
	}
	c.spend(int(count[0]) * len(c.args[0].Nodes) / 8)
	v := Stack(c.at(c.node), slices.Repeat(c.args[:1], int(count[0])))
	v.Shared |= v.Uses & Draws
	return v
}
