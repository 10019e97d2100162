package formula

import (
	"github.com/expr-lang/expr/ast"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// single fails if v belongs to a pair.
func (l *lowering) single(node ast.Node, what string, v Value) {
	if v.Axes().Has(graph.Partner) {
		l.at(node).Failf("%s cannot take a value that uses %s.NAME", what, l.partner())
	}
}

func (c call) needParticles() {
	if c.Stopping {
		c.failf("%s is for control problems; here total(e) sums over the states, so a mean is total(mass*e)", c.name)
	}
}

// overParticles checks the arguments of a reduction over a population.
func (c call) overParticles() {
	c.needParticles()
	for _, a := range c.args {
		if a.Axes().Has(graph.Partner) {
			c.failf("%s cannot take a value that uses other.NAME; a mean over partners is pair_mean or others_mean", c.name)
		}
	}
}

// average is the population mean of x[0], weighted by x[1] if there is one. With no weight at all it is 0.
func (c call) average(x ...*graph.Node) *graph.Node {
	if len(x) == 1 {
		return c.g.Mean(x[0])
	}
	weight := c.g.Mean(x[1])
	return c.g.Div(c.g.Mean(c.g.Mul(x[0], x[1])), c.g.Add(weight, c.g.Not(weight)))
}

func (c call) mean() Value {
	c.overParticles()
	v := c.apply(c.average)
	if len(c.args) == 1 || c.args[1].Degree == Free {
		v.Degree = c.args[0].Degree
	}
	return v
}

// covariance multiplies deviations, because a difference of raw moments cancels in float32.
func (c call) covariance(a, b *graph.Node, weight ...*graph.Node) *graph.Node {
	average := func(x *graph.Node) *graph.Node { return c.average(append([]*graph.Node{x}, weight...)...) }
	if !a.Axes.Has(graph.Particle) || !b.Axes.Has(graph.Particle) {
		return c.g.Const(0)
	}
	return average(c.g.Mul(c.g.Sub(a, average(a)), c.g.Sub(b, average(b))))
}

func (c call) variance() Value {
	c.overParticles()
	if x := c.args[0].Nodes[0]; x.Op == graph.Variable && !x.Axes.Has(graph.Particle) {
		c.failf("%s is common, so its %s within a population is 0; overall_var runs over the populations too", x.Name, c.name)
	}
	return c.apply(func(x ...*graph.Node) *graph.Node { return c.covariance(x[0], x[0], x[1:]...) })
}

func (c call) std() Value { return c.root(c.variance()) }

func (c call) cov() Value {
	c.overParticles()
	if len(c.args) == 2 {
		return c.apply(func(x ...*graph.Node) *graph.Node { return c.covariance(x[0], x[1]) })
	}
	v := c.args[0]
	if len(v.Shape) != 1 {
		c.failf("cov takes one vector or two values, not %s", Describe(v.Shape))
	}
	n := v.Shape[0]
	c.spend(4 * n * n)
	return Build([]int{n, n}, 0, func(i int) *graph.Node {
		return c.covariance(v.Nodes[min(i/n, i%n)], v.Nodes[max(i/n, i%n)])
	}).from(v)
}

func (c call) quantile() Value {
	c.overParticles()
	v := c.apply(func(x ...*graph.Node) *graph.Node {
		if x[1].Op != graph.Const || !(0 <= x[1].Value && x[1].Value <= 1) {
			c.failf("the level of a quantile must be a constant from 0 to 1")
		}
		return c.g.Quantile(x[0], x[1].Value)
	})
	v.Uses |= Ranks
	return v
}

func (c call) overall(build rule) Value {
	c.overParticles()
	v := c.apply(build)
	v.Uses |= Overall
	return v
}

func (c call) overallMean() Value {
	return c.overall(func(x ...*graph.Node) *graph.Node { return c.g.OverallMean(x[0]) })
}

func (c call) overallVar() Value {
	return c.overall(func(x ...*graph.Node) *graph.Node {
		return c.g.OverallMean(c.g.Square(c.g.Sub(x[0], c.g.OverallMean(x[0]))))
	})
}

func (c call) total() Value {
	if !c.Stopping {
		c.failf("total is for stopping problems; here sum(e) adds components and mean(e) averages over particles")
	}
	if c.Cells == 0 {
		c.failf("total cannot be used to define the space")
	}
	c.single(c.node, c.name, c.args[0])
	return c.apply(func(x ...*graph.Node) *graph.Node { return c.g.Scale(c.g.Mean(x[0]), float64(c.Cells)) })
}
