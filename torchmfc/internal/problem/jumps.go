package problem

import (
	"math"

	"github.com/torchmfc/torchmfc/torchmfc/internal/formula"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

const (
	// maxJumps is the most jumps that a step may have on average.
	maxJumps = 200
	// assumedJumps takes its place for a rate with no bound that is known in advance.
	assumedJumps = 4
)

func (l *loader) poisson(n noise) formula.Value {
	args := l.env.Arguments(n.formula, nil)
	if len(args) != 1 {
		n.at.Failf("write poisson(rate), with the mean number of jumps in a unit of time")
	}
	rate, dt := args[0], l.dt()
	l.checkNoise(n, rate, context{"a jump rate", formula.Increments | summaries})
	l.env.Undifferentiable = append(l.env.Undifferentiable, formula.Parameter{At: n.at, What: "the jump rate", Value: rate})
	defer func(origin string) { l.g.Origin = origin }(l.g.Origin)
	l.g.Origin = n.at.String()
	return formula.Build(rate.Shape, formula.Jump|rate.Uses, func(i int) *graph.Node {
		return l.jumps(n.at, l.g.Scale(rate.Nodes[i], dt), l.stepNoise(n, rate.Shape, i, graph.Uniform))
	})
}

// jumps returns a Poisson count with the given mean, from a uniform draw. If the mean reads one
// regime and no other state, each regime's count is known before the time loop, which only selects.
func (l *loader) jumps(at formula.Place, mean, u *graph.Node) *graph.Node {
	g := l.g
	if read := graph.Find(graph.Variable, mean); len(read) == 1 && l.levels[read[0]] > 0 {
		z := read[0]
		return formula.Select(g, z, formula.Build([]int{l.levels[z]}, 0, func(k int) *graph.Node {
			return l.jumps(at, g.Substitute(map[*graph.Node]*graph.Node{z: g.Const(float64(k))}, mean)[0], u)
		}))
	}
	bounds := graph.Bounds{}.At(mean, 0)
	low, high := bounds.Low, bounds.High
	known := mean.Op == graph.Const || mean.Op == graph.Table
	switch {
	case known && !(low >= 0):
		at.Failf("the jump rate is %v for some time or regime; it must be a number of at least 0", low/l.dt())
	case known && high > maxJumps:
		at.Failf("a step would have %.4g jumps on average, and the limit is %d; take more steps", high, maxJumps)
	case !(high <= maxJumps):
		high = assumedJumps
	}
	// The count passes k with the probability of the tail beyond k. Summed from its far end, a tail
	// stays accurate in float32, where one minus the distribution function would not.
	count, tail, v := g.Const(0), g.Const(0), g.Sub(g.Const(1), u)
	logMean := g.Apply(graph.Log, mean)
	for k := poissonTerms(high); k > 0; k-- {
		logFactorial, _ := math.Lgamma(float64(k + 1))
		tail = g.Add(tail, g.Apply(graph.Exp, g.Shift(g.Sub(g.Scale(logMean, float64(k)), mean), -logFactorial)))
		count = g.Add(count, g.Apply(graph.LessEqual, v, tail))
	}
	if known {
		return count
	}
	covered := g.Mul(g.Apply(graph.LessEqual, g.Const(0), mean), g.Apply(graph.LessEqual, mean, g.Const(high*(1+1e-5))))
	return g.Apply(graph.Where, covered, count, g.Const(math.NaN()))
}

// poissonTerms returns a count that is passed with a probability far below the spacing of float32 uniform draws.
func poissonTerms(mean float64) int {
	const negligible = 1e-10
	k := 0
	for p := math.Exp(-mean); float64(k) < mean || p*mean/float64(k+1) > negligible; k++ {
		p *= mean / float64(k+1)
	}
	return k
}
