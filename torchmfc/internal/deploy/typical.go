package deploy

import (
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/trace"
)

// Simulated returns the inputs of one population of a trace.
func (d *Policy) Simulated(t *trace.Trace, step, population int) Values {
	values := Values{}
	for _, input := range d.Inputs {
		values[input.Value] = t.Path(input.Value).At(step, population)
	}
	return values
}

// Typical returns the typical population of a trace at a step. Without common noise, large populations all follow
// one law, which they estimate best together. Otherwise it is the population that is nearest to their median.
func (d *Policy) Typical(e *plain.Engine, w plain.Weights, t *trace.Trace, step int) Population {
	const large = 100
	common := slices.ContainsFunc(graph.Find(graph.Noise, d.program.Roots()...), func(n *graph.Node) bool { return !own(n) })
	var values Values
	if common || t.Particles < large || d.Particles > 0 || len(d.pairs) > 0 {
		values = d.Simulated(t, step, d.central(t, step))
	} else {
		values = d.Simulated(t, step, 0)
		for n := range values {
			if own(n) {
				values[n] = t.Path(n).Pooled(step)
			}
		}
	}
	return Population{Summary: d.Summarise(e, w, step, values).Summary}
}

// central returns the population whose means and standard deviations are nearest to their medians over all populations.
// Each is measured in units of its input's whole spread, so that a moment that hardly varies hardly counts.
func (d *Policy) central(t *trace.Trace, step int) int {
	distances := make([]float64, t.Populations)
	add := func(values []float64, unit float64) {
		median := stat.Quantile(0.5, stat.Empirical, slices.Sorted(slices.Values(values)), nil)
		for i, v := range values {
			distances[i] += (v - median) * (v - median) / (unit * unit)
		}
	}
	for _, input := range d.Inputs {
		path := t.Path(input.Value)
		unit := stat.PopStdDev(path.Pooled(step), nil)
		if !(unit > 0) {
			continue
		}
		if d.problem.Stopping != nil && own(input.Value) { // a mass, which is compared cell by cell
			for cell := range path.Particles {
				masses := make([]float64, t.Populations)
				for i := range masses {
					masses[i] = path.Values[(step*t.Populations+i)*path.Particles+cell]
				}
				add(masses, unit)
			}
			continue
		}
		means, deviations := moments(path, step)
		add(means, unit)
		add(deviations, unit)
	}
	return max(0, slices.Index(distances, slices.Min(distances)))
}

// moments returns each population's mean and standard deviation at a step.
func moments(p trace.Path, step int) (means, deviations []float64) {
	for population := range p.Populations {
		mean, deviation := meanAndDeviation(p.At(step, population))
		means, deviations = append(means, mean), append(deviations, deviation)
	}
	return means, deviations
}

func meanAndDeviation(values []float64) (mean, deviation float64) {
	if slices.Min(values) == slices.Max(values) {
		return values[0], 0
	}
	return stat.PopMeanStdDev(values, nil)
}
