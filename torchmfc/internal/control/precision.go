package control

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
)

// float32Rounding is the largest relative error of one operation.
const float32Rounding = 0x1p-24

// needsFloat64 runs a feedback in both precisions. It reports whether float32 loses a thousandth of the cost, a hundredth
// of what the feedback changes in the cost, or a thousandth of a state's variation with an effect on the cost's printed digits.
func (p *probe) needsFloat64(f feedback) bool {
	p = p.shortened()
	program := p.under(f)
	vars := stateVars(program)
	type outcome struct {
		costs       []float64
		paths, last [][]float64
	}
	run := func(wide bool, record []*graph.Node) (o outcome) {
		program.Float64 = wide
		p.rollout(program, record, func(r plain.Result) {
			o.costs = termsOf(r).Total()
			for _, t := range r.Last {
				o.last = append(o.last, t.Float64s())
			}
			for _, t := range r.Recorded {
				o.paths = append(o.paths, t.Float64s())
			}
		})
		return o
	}
	wide := run(true, vars)
	cost, deviation := stat.PopMeanStdDev(wide.costs, nil)
	if !(math.Abs(cost) < math.MaxFloat32) {
		return false // more digits would only hide an explosion
	}
	narrow := run(false, nil)
	lost, shaken := medianDistance(wide.costs, narrow.costs), slices.Clone(program.States)
	for i := range vars {
		center, spread := stat.PopMeanStdDev(slices.Concat(wide.paths[i], wide.last[i]), nil)
		// Chaos parts the two runs by more than all their roundings, and more digits would not prevent that.
		roundings := float64(program.Steps*max(program.Substeps, 1)) * float32Rounding * math.Abs(center)
		blurred := varies(center, spread) && min(medianDistance(wide.last[i], narrow.last[i]), roundings) > 1e-3*spread
		if blurred && lost > 1e-5*math.Abs(cost) {
			return true
		}
		if i < len(p.States) && p.States[i].Refinable() {
			shaken[i].Init = p.g.Shift(shaken[i].Init, float32Rounding*spread)
		}
	}
	effect := math.Abs(mean(p.costs(p.bounded(nil))) - cost)
	if !varies(cost, effect) {
		effect = deviation
	}
	if !varies(cost, effect) {
		effect = 1e-3 * math.Abs(cost)
	}
	if lost <= min(1e-2*effect, 1e-3*max(math.Abs(cost), 1e-3*effect, deviation)) {
		return false
	}
	// Under chaos, a change to the start that is as small beside each state's spread moves the cost about as far.
	program.States = shaken
	sensitivity := medianDistance(wide.costs, run(true, nil).costs)
	return lost > 100*sensitivity || math.IsInf(sensitivity, 0)
}

// varies reports whether a spread is worth resolving. Below a millionth of the value it is taken for the tail of
// something that has not happened yet, such as an exit that nobody reaches, unless the value is far from the origin.
func varies(center, spread float64) bool {
	const far = 1e3
	return spread > max(1e-6*min(math.Abs(center), far), 1e-11*math.Abs(center))
}
