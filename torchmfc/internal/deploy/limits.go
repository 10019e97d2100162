package deploy

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/trace"
)

const (
	// meanMargin is how far a population's mean may pass those that were met, in standard deviations of its members.
	meanMargin = 0.75
	// spreadFactor is how many times narrower or wider a population may be than those that were met.
	spreadFactor = 3
)

// limit holds the values of one quantity that a simulation met, and the wider range that counts as near them.
type limit struct{ met, near graph.Interval }

// excess returns how far v lies outside what was met, as a share of the margin. Above 1 it is far.
func (l limit) excess(v float64) float64 {
	switch {
	case v < l.met.Low:
		return (l.met.Low - v) / (l.met.Low - l.near.Low)
	case v > l.met.High:
		return (v - l.met.High) / (l.near.High - l.met.High)
	}
	return 0
}

func span(values []float64) graph.Interval {
	return graph.Interval{Low: slices.Min(values), High: slices.Max(values)}
}

func around(met graph.Interval, margin float64) limit {
	return limit{met, graph.Interval{Low: met.Low - margin, High: met.High + margin}}
}

// Limits says which agents and populations are near those that a control policy meets. Farther off it was never trained.
type Limits struct {
	policy *Policy
	// rows limits each input over all times. means and deviations limit each of the policy's Members at each step.
	rows              map[*graph.Node]limit
	means, deviations map[*graph.Node][]limit
}

// Limits measures what the policy meets in a trace.
func (d *Policy) Limits(t *trace.Trace) *Limits {
	l := &Limits{d, map[*graph.Node]limit{}, map[*graph.Node][]limit{}, map[*graph.Node][]limit{}}
	for _, input := range d.Inputs {
		n, path := input.Value, t.Path(input.Value)
		met := span(path.Values)
		size := cmp.Or(met.High-met.Low, math.Abs(met.High), 1)
		i := slices.IndexFunc(d.problem.Control.States, func(s problem.State) bool { return s.Var == n })
		angle, regime := i >= 0 && d.problem.Control.States[i].Boundary == "wrap", i >= 0 && d.problem.Control.States[i].Regime
		if l.rows[n] = around(met, size); angle || regime {
			l.rows[n] = around(met, math.Inf(1))
		}
		if slices.Contains(d.Members, input) {
			l.means[n], l.deviations[n] = populationLimits(path, d.problem.Steps, size, angle)
			if d.problem.Endless() {
				pool(l.means[n])
				pool(l.deviations[n])
			}
		}
	}
	return l
}

// populationLimits returns the limits of an input's mean and standard deviation at each step. Size is the width of
// its whole range. For an angle both depend on where the circle is cut, so only too narrow a population counts.
func populationLimits(path trace.Path, steps int, size float64, angle bool) (means, deviations []limit) {
	within := 0.0
	for step := range steps {
		m, s := moments(path, step)
		means, deviations = append(means, limit{met: span(m)}), append(deviations, limit{met: span(s)})
		within += stat.Mean(s, nil) / float64(steps)
	}
	// Members that hardly differ still leave room for a population that is a little off its course.
	if within = max(within, size/20); angle {
		within = math.Inf(1)
	}
	for step, l := range means {
		means[step] = around(l.met, meanMargin*within+(l.met.High-l.met.Low)/2)
		met := deviations[step].met
		deviations[step].near = graph.Interval{Low: met.Low / spreadFactor, High: max(met.High, within) * spreadFactor}
		if met.Low < 1e-3*size { // it has all but collapsed to a point
			deviations[step].met.Low, deviations[step].near.Low = 0, 0
		}
	}
	return means, deviations
}

// pool widens each step's limit to those of all steps, since a stationary policy does not tell them apart.
func pool(limits []limit) {
	all := limits[0]
	for _, l := range limits {
		all = limit{all.met.Union(l.met), all.near.Union(l.near)}
	}
	copy(limits, slices.Repeat([]limit{all}, len(limits)))
}

// CheckRows describes the first value that is far from all that were met.
func (l *Limits) CheckRows(values Values) error {
	for _, input := range l.policy.Inputs {
		limit := l.rows[input.Value]
		for row, v := range values[input.Value] {
			if limit.excess(v) > 1 {
				return fmt.Errorf("row %d: %s is %g, and the policy meets only %.4g to %.4g", row+1, input.Name, v, limit.met.Low, limit.met.High)
			}
		}
	}
	return nil
}

// Unusual describes how a population differs most from those that were met at a step. It is far from them if excess is above 1.
func (l *Limits) Unusual(step int, population Values) (excess float64, description string) {
	for _, input := range l.policy.Members {
		mean, deviation := meanAndDeviation(population[input.Value])
		for _, c := range []struct {
			what  string
			value float64
			limit
		}{{"mean", mean, l.means[input.Value][step]}, {"standard deviation", deviation, l.deviations[input.Value][step]}} {
			if e := c.excess(c.value); e > excess {
				excess, description = e, fmt.Sprintf("the %s of %s is %.4g, and at that time the policy meets %.4g to %.4g",
					c.what, input.Name, c.value, c.met.Low, c.met.High)
			}
		}
	}
	return excess, description
}

// Near returns a node that is 0 where [Limits.Unusual] finds the population far, and otherwise 1.
func (l *Limits) Near(g *graph.Graph) *graph.Node {
	near := g.Const(1)
	require := func(x *graph.Node, limits []limit) {
		var low, high []float64
		for _, limit := range append(slices.Clip(limits), limits[len(limits)-1]) {
			low, high = append(low, limit.near.Low), append(high, limit.near.High)
		}
		near = g.Mul(near, g.Mul(g.Apply(graph.LessEqual, g.Table(graph.Time, 1, low), x), g.Apply(graph.LessEqual, x, g.Table(graph.Time, 1, high))))
	}
	for _, input := range l.policy.Members {
		x := input.Value
		require(g.Mean(x), l.means[x])
		require(g.Apply(graph.Sqrt, g.Mean(g.Square(g.Sub(x, g.Mean(x))))), l.deviations[x])
	}
	return near
}
