package formula

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// distances are the functions whose arguments a policy does not observe by default.
var distances = []string{"wasserstein2", "mmd2"}

// tailMean is the mean of the largest values, as the given pair of operations selects and averages them.
func (c call) tailMean(tail func(*graph.Node, float64) *graph.Node, mean func(*graph.Node) *graph.Node) Value {
	c.overParticles()
	v := c.apply(func(x ...*graph.Node) *graph.Node {
		level := x[1].Value
		if x[1].Op != graph.Const || !(0 <= level && level < 1) {
			c.failf("the level of %s must be a constant from 0 to below 1, such as 0.95 for the largest 5%% of the values", c.name)
		}
		return c.g.Scale(mean(c.g.Mul(x[0], tail(x[0], level))), 1/(1-level))
	})
	v.Uses |= Ranks
	return v
}

func (c call) cvar() Value {
	if x := c.args[0].Nodes[0]; x.Op == graph.Variable && !x.Axes.Has(graph.Particle) {
		c.failf("%s is common, so it has no tail within a population; overall_cvar runs over the populations too", x.Name)
	}
	return c.tailMean(c.g.Tail, c.g.Mean)
}

func (c call) overallCVaR() Value {
	v := c.tailMean(c.g.OverallTail, c.g.OverallMean)
	v.Uses |= Overall
	return v
}

// points checks that the first arguments are points of one space, and returns its dimension.
func (c call) points(count int) int {
	c.overParticles()
	first := c.args[0]
	for _, v := range c.args[:count] {
		if len(v.Shape) > 1 {
			c.failf("%s takes scalars or vectors, not %s", c.name, Describe(v.Shape))
		} else if len(v.Nodes) != len(first.Nodes) {
			c.failf("%s cannot compare %s with %s", c.name, Describe(first.Shape), Describe(v.Shape))
		}
	}
	return len(first.Nodes)
}

// widths returns the last argument as the kernel's width in each dimension.
func (c call) widths(dim int) []*graph.Node {
	v := c.args[len(c.args)-1]
	if v.Shape != nil && !slices.Equal(v.Shape, []int{dim}) || v.Axes().Has(graph.Particle) {
		c.failf("the width of %s is one number for all particles, or one for each component", c.name)
	}
	for _, width := range v.Nodes {
		c.require(width, "a positive width", func(w float64) bool { return w > 0 })
	}
	c.spend(20 * dim)
	c.Kernels = true
	return Build([]int{dim}, 0, v.At).Nodes
}

// kernel is exp(-|(a - b)/width|^2/2) between a particle's value of a and its partner's value of b.
func (c call) kernel(a, b Value, widths []*graph.Node) *graph.Node {
	g, exponent := c.g, c.g.Const(0)
	for i, width := range widths {
		exponent = g.Add(exponent, g.Mul(g.Square(g.Sub(a.Nodes[i], g.Other(b.Nodes[i]))), g.Div(g.Const(-0.5), g.Square(width))))
	}
	return g.Apply(graph.Exp, exponent)
}

// overPartners reduces one value, which may turn out not to depend on the partner.
func (c call) overPartners(pairs *graph.Pairs, value *graph.Node) *graph.Node {
	if !value.Axes.Has(graph.Partner) {
		return value
	}
	return c.g.Pair(pairs, value)[0]
}

func (c call) density() Value {
	x, widths, height := c.args[0], c.widths(c.points(1)), c.g.Const(1)
	for _, width := range widths {
		height = c.g.Div(height, c.g.Scale(width, math.Sqrt(2*math.Pi)))
	}
	return Scalar(c.g.Mul(c.overPartners(graph.AllPairs, c.kernel(x, x, widths)), height), 0).from(c.args...)
}

// mmd2 leaves out each particle's pair with itself. That estimate has no bias, whatever the number of particles.
func (c call) mmd2() Value {
	g, x, y, widths := c.g, c.args[0], c.args[1], c.widths(c.points(2))
	both := g.Sub(g.Add(c.kernel(x, x, widths), c.kernel(y, y, widths)), g.Scale(c.kernel(x, y, widths), 2))
	return Scalar(g.Mean(c.overPartners(graph.OtherPairs, both)), 0).from(c.args...)
}

// wasserstein2 is exact on a line, where the optimal coupling matches ranks. In more dimensions it is the sliced
// distance, summed over the axes of an orthonormal basis, so that a shift by a vector counts as its squared length.
func (c call) wasserstein2() Value {
	const mostDimensions = 64
	g, dim, sum := c.g, c.points(2), c.g.Const(0)
	if dim > mostDimensions {
		c.failf("wasserstein2 takes at most %d components; use mmd2", mostDimensions)
	}
	directions := slicingDirections(dim)
	c.spend(4 * dim * len(directions))
	for _, direction := range directions {
		x, y := g.Const(0), g.Const(0)
		for i, share := range direction {
			x, y = g.Add(x, g.Scale(c.args[0].Nodes[i], share)), g.Add(y, g.Scale(c.args[1].Nodes[i], share))
		}
		sum = g.Add(sum, g.Square(g.Sub(x, g.Matched(x, y))))
	}
	return Scalar(g.Scale(g.Mean(sum), float64(dim)/float64(len(directions))), Ranks).from(c.args...)
}

// slicingDirections returns the axes of several orthonormal bases: evenly turned in a plane, and fixed random ones above.
func slicingDirections(dim int) (directions [][]float64) {
	const inPlane, inSpace = 16, 32
	switch dim {
	case 1:
		return [][]float64{{1}}
	case 2:
		for k := range inPlane {
			sin, cos := math.Sincos(math.Pi * float64(k) / inPlane)
			directions = append(directions, []float64{cos, sin})
		}
		return directions
	}
	for r := rand.New(rand.NewPCG(1, 1)); len(directions) < max(inSpace, 2*dim); {
		var qr mat.QR
		var basis mat.Dense
		random := mat.NewDense(dim, dim, nil)
		random.Apply(func(int, int, float64) float64 { return r.NormFloat64() }, random)
		qr.Factorize(random)
		qr.QTo(&basis)
		for i := range dim {
			directions = append(directions, basis.RawRowView(i))
		}
	}
	return directions
}
