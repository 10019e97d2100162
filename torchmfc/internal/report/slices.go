package report

import (
	"maps"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/torchmfc/torchmfc/torchmfc/internal/deploy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/report/chart"
	"github.com/torchmfc/torchmfc/torchmfc/internal/trace"
)

const (
	slicePoints = 33
	maxSlices   = 8 // states in the figure
)

// slicesFigure draws each control against each state that the policy reads, at a few times. The population is the
// trace's first, and the agent's other inputs are at their medians there. It has no panels if the policy reads no state.
func slicesFigure(e *plain.Engine, w plain.Weights, d *deploy.Policy, t *trace.Trace) figure {
	var read []trace.Path
	for _, state := range t.States {
		if slices.Contains(d.Inputs, state.Named) {
			read = append(read, state)
		}
	}
	states, moreStates := first(read, maxSlices, "states")
	if len(states) == 0 {
		return figure{}
	}
	controls, moreControls := first(t.Controls, maxRows, "components of the controls")
	f := figure{Name: "slices", Title: "Slices of the policy", Caption: "One state varies over the middle 98% of its simulated values at that time. " +
		"The population stays as it was simulated, and the agent's other inputs are at their medians." + moreStates + moreControls}
	for _, control := range controls {
		for _, state := range states {
			f.Panels = append(f.Panels, chart.Panel{X: chart.Axis{Label: state.Name}, Y: chart.Axis{Label: control.Name}})
		}
	}
	for i, step := range evenly(snapshots, len(t.Times)-1) {
		f.Legend = append(f.Legend, chart.Key{Label: moment(t, step), Style: chart.Nth(i)})
		members := d.Simulated(t, step, 0)
		population, median := d.Summarise(e, w, step, members), deploy.Values{}
		for n, values := range members {
			median[n] = []float64{quantile(0.5)(slices.Clone(values))}
		}
		for column, state := range states {
			grid, agent := gridOver(slices.Clone(state.Pooled(step))), maps.Clone(median)
			curves := make([][]float64, len(controls))
			for _, v := range grid { // one at a time, since agents in one call share a common state
				agent[state.Value] = []float64{v}
				for row, control := range d.Act(e, w, step, agent, population)[:len(controls)] {
					curves[row] = append(curves[row], control[0])
				}
			}
			for row, y := range curves {
				panel := &f.Panels[row*len(states)+column]
				panel.Marks = append(panel.Marks, chart.Line{X: grid, Y: y, Style: chart.Nth(i)})
			}
		}
	}
	return f.inRows(min(len(f.Panels), max(len(states), 2), 4), 165)
}

// gridOver returns even steps over the bulk of the values or, if they take only a few, as a regime does, those.
func gridOver(values []float64) []float64 {
	low, high := quantile(0.01)(values), quantile(0.99)(values)
	if distinct := slices.Compact(values); len(distinct) <= slicePoints {
		return distinct
	}
	return floats.Span(make([]float64, slicePoints), low, high)
}
