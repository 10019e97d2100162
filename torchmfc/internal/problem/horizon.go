package problem

import (
	"math"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/formula"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// The default stretch of a problem with no horizon, in units of 1/discount. It is usualStretch, unless that has
// fewer than leastSteps; it then grows towards longestStretch, after which a weight is too small to matter.
const usualStretch, longestStretch, leastSteps = 8, 40, 100

// endless reports whether the horizon is infinite.
func (l *loader) endless() bool {
	e := l.root.child("time").child("horizon")
	return e.present() && math.IsInf(scalar(e.at, l.extended(e)).Value, 1)
}

// discount returns time.discount, or 0.
func (l *loader) discount() float64 {
	e := l.root.child("time").child("discount")
	if !e.present() {
		return 0
	}
	return scalar(e.at, l.constant(e)).Value
}

// timeGrid returns the time that is simulated, and its number of steps.
func (l *loader) timeGrid() (horizon float64, steps int) {
	time := l.root.child("time")
	if !l.endless() {
		for _, key := range []string{"dt", "stretch"} {
			if e := time.child(key); e.present() {
				e.key.Failf("%s goes with horizon = inf; a finite horizon takes steps, as in steps = \"T/0.01\"", key)
			}
		}
		return l.positive(time.child("horizon")), l.whole(time.child("steps").required(), 1, MaxSteps)
	}
	if e := time.child("steps"); e.present() {
		e.key.Failf("an infinite horizon has no number of steps; give the length of one as dt")
	}
	if !time.child("discount").present() {
		time.child("horizon").at.Failf("an infinite horizon needs a discount rate, such as discount = 0.05")
	}
	dt, rate := l.positive(time.child("dt")), l.positive(time.child("discount"))
	// Whole tens keep the number of steps the same under a slight change of a parameter.
	count := 10 * math.Ceil(max(usualStretch/rate/dt, min(leastSteps, longestStretch/rate/dt))/10*(1-1e-3))
	if e := time.child("stretch"); e.present() {
		if count = max(math.Round(l.positive(e)/dt), 2); count*dt*rate < usualStretch/2 {
			e.at.Failf("a stretch below %d/discount = %.4g leaves out too much of the cost", usualStretch/2, usualStretch/2/rate)
		}
	}
	if count > MaxSteps {
		time.child("dt").at.Failf("the time that is simulated, %.4g, would take %.0f steps, and the limit is %d; raise dt, with substeps if need be",
			count*dt, count, MaxSteps)
	}
	return count * dt, int(count)
}

// readsTime is the advice for a formula of the time in a problem that has no horizon.
const readsTime = "with horizon = inf nothing may depend on the time, since the policy does not see it; discount weights the costs already, " +
	`and a season can be a common state with d = "dt" that wraps`

// declareClock defines t, dt, n and T for a control problem.
func (l *loader) declareClock() {
	horizon := func() float64 { T, _ := l.timeGrid(); return T }
	l.declareTime(func() float64 {
		if l.endless() {
			return math.Inf(1)
		}
		return l.positive(l.root.child("time").child("horizon"))
	})
	l.builtin("t", func() formula.Value { return l.clock() })
	l.builtin("dt", func() formula.Value {
		_, steps := l.timeGrid()
		dt := formula.Scalar(l.g.Const(horizon()/float64(steps)), 0)
		if dt.Degree = formula.Linear; l.endless() {
			dt.Nodes[0] = l.g.Const(l.positive(l.root.child("time").child("dt")))
		}
		return dt
	})
}

func (l *loader) clock() formula.Value {
	T, count := l.timeGrid()
	return l.alongTime(count, func(n int) float64 { return T * (float64(n) / float64(count)) })
}

// readTime fills in the problem's times. Without a horizon, it refuses all that would depend on the time.
func (l *loader) readTime() {
	c := l.Control
	c.Horizon, l.Steps = l.timeGrid()
	c.Time, c.Endless, c.Discount = l.clock().Nodes[0], l.endless(), l.discount()
	if c.Discount != 0 {
		c.Weight = l.g.Table(graph.Time, 1, l.Weights(l.Steps))
		if slices.Max(c.Weight.Values) > 1e30 {
			l.root.child("time").child("discount").at.Failf("exp(-discount*t) overflows within the horizon")
		}
	}
	if !c.Endless {
		l.checkHorizon(c.Horizon)
		return
	}
	for _, name := range []string{"t", "n", "T"} {
		l.definitions[name].refusal = readsTime
	}
	if e := l.root.child("params").child("T"); e.present() {
		e.key.Failf("T names the horizon, which is infinite; give this parameter another name")
	}
	if e := l.root.child("cost").child("terminal"); e.present() {
		e.key.Failf("an infinite horizon has no terminal cost")
	}
	if e := l.root.child("constraint").child("terminal"); e.present() {
		e.key.Failf("an infinite horizon has no terminal constraint")
	}
	for _, e := range l.root.child("data").children() {
		if e.child("series").present() {
			e.key.Failf("a series ends, so it needs a finite horizon")
		}
	}
}

// Endless reports whether the horizon is infinite.
func (p *Problem) Endless() bool { return p.Control != nil && p.Control.Endless }

// StepDiscount returns the factor by which one step discounts a control problem's costs.
func (p *Problem) StepDiscount() float64 {
	return math.Exp(-p.Control.Discount * p.Control.Horizon / float64(p.Steps))
}

// Weights returns the weight of a control problem's cost at each of so many steps, and after them.
//
// With no horizon, the last 1/discount of time has one weight, which makes the sum that of all steps to infinity.
// The total is then exact if the expected cost of a step has settled by that time.
func (p *Problem) Weights(steps int) []float64 {
	weights, factor := make([]float64, steps+1), p.StepDiscount()
	for n := range weights {
		weights[n] = math.Pow(factor, float64(n))
	}
	if p.Control.Endless {
		last := min(int(math.Round(1/(1-factor))), steps-1)
		copy(weights[steps-last:], slices.Repeat([]float64{weights[steps-last] / (1 - factor) / float64(last)}, last+1))
	}
	return weights
}

// Discounted returns a cost times its [Control.Weight].
func (c *Control) Discounted(g *graph.Graph, cost *graph.Node) *graph.Node {
	if c.Weight == nil {
		return cost
	}
	return g.Mul(cost, c.Weight)
}
