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
	// beyondFloat32 is a probability far below the spacing of float32 uniform draws.
	beyondFloat32 = 1e-10
)

// process is one component of a Poisson noise.
type process struct {
	at                   formula.Place
	mean, uniform, count *graph.Node // over one step
	most                 float64     // a bound on the mean
}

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
		s := l.Control.scheme
		p := process{at: n.at, mean: l.g.Scale(rate.Nodes[i], dt), uniform: l.stepNoise(n, rate.Shape, i, graph.Uniform)}
		s.dt = dt
		if p.count, p.most = s.count(l.g, p.at, p.mean, p.uniform); p.count.Op != graph.Const {
			s.processes = append(s.processes, p)
		}
		return p.count
	})
}

// count returns a Poisson count with the given mean, from a uniform draw, and a bound on the mean. If the mean reads one
// regime and no other state, each regime's count is known before the time loop, which only selects.
func (s *scheme) count(g *graph.Graph, at formula.Place, mean, u *graph.Node) (_ *graph.Node, most float64) {
	if read := graph.Find(graph.Variable, mean); len(read) == 1 && s.levels[read[0]] > 0 {
		z := read[0]
		counts := formula.Build([]int{s.levels[z]}, 0, func(k int) *graph.Node {
			count, high := s.count(g, at, g.Substitute(map[*graph.Node]*graph.Node{z: g.Const(float64(k))}, mean)[0], u)
			most = max(most, high)
			return count
		})
		return formula.Select(g, z, counts), most
	}
	bounds := graph.Bounds{}.At(mean, 0)
	low, high := bounds.Low, bounds.High
	known := mean.Op == graph.Const || mean.Op == graph.Table
	switch {
	case known && !(low >= 0):
		at.Failf("the jump rate is %v for some time or regime; it must be a number of at least 0", low/s.dt)
	case known && high > maxJumps:
		at.Failf("a step would have %.4g jumps on average, and the limit is %d; take more steps", high, maxJumps)
	case !(high <= maxJumps):
		high = assumedJumps
	}
	// The count passes k with the probability of the tail beyond k. Summed from its far end, a tail
	// stays accurate in float32, where one minus the distribution function would not.
	count, tail, v := g.Const(0), g.Const(0), g.Sub(g.Const(1), u)
	logMean := g.Apply(graph.Log, mean)
	for k := poissonTerms(high, beyondFloat32); k > 0; k-- {
		logFactorial, _ := math.Lgamma(float64(k + 1))
		tail = g.Add(tail, g.Apply(graph.Exp, g.Shift(g.Sub(g.Scale(logMean, float64(k)), mean), -logFactorial)))
		count = g.Add(count, g.Apply(graph.LessEqual, v, tail))
	}
	if known {
		return count, high
	}
	covered := g.Mul(g.Apply(graph.LessEqual, g.Const(0), mean), g.Apply(graph.LessEqual, mean, g.Const(high*(1+1e-5))))
	return g.Apply(graph.Where, covered, count, g.Const(math.NaN())), high
}

// poissonTerms returns a count that is passed with about the given probability at most.
func poissonTerms(mean, negligible float64) int {
	k := 0
	for p := math.Exp(-mean); float64(k) < mean || p*mean/float64(k+1) > negligible; k++ {
		p *= mean / float64(k+1)
	}
	return k
}
