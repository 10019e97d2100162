package report

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/torchmfc/torchmfc/torchmfc/internal/report/chart"
	"github.com/torchmfc/torchmfc/torchmfc/internal/trace"
)

const (
	maxDots   = 400 // particles in a scatter plot
	snapshots = 4
	maxRows   = 4 // of snapshots in a figure
	bins      = 40
)

// controlFigures draws the first population of a trace. Exact is the optimal feedback along it, if that is known.
func controlFigures(t *trace.Trace, exact []trace.Path) (figures []figure) {
	own := slices.DeleteFunc(slices.Clone(t.States), trace.Path.Common)
	if len(own) > 0 {
		figures = append(figures, feedbackFigure(t, own, exact), populationFigure(t, own))
	}
	paths := pathsFigure(t, slices.Concat(t.States, t.Controls))
	paths.Name, paths.Title = "paths", "States and controls over time"
	return append(figures, paths)
}

// evenly returns at most count of the numbers 0 to length - 1, evenly spaced and with both ends.
func evenly(count, length int) (picks []int) {
	count = min(count, length)
	for i := range count {
		picks = append(picks, int(math.Round(float64(i*(length-1))/float64(max(count-1, 1)))))
	}
	return picks
}

func moment(t *trace.Trace, step int) string { return fmt.Sprintf("%s = %.4g", t.Clock, t.Times[step]) }

// dots returns the first population's values at a step, of as many particles as a scatter plot shows.
func dots(p trace.Path, step, particles int) []float64 {
	all := p.At(step, 0)
	var some []float64
	for _, i := range evenly(maxDots, particles) {
		some = append(some, all[i%len(all)]) // a common value is stored once, and repeated for each particle
	}
	return some
}

// over returns an axis whose range holds the plotted values of the paths at the given steps.
func over(t *trace.Trace, steps []int, paths ...trace.Path) chart.Axis {
	var values [][]float64
	for _, p := range paths {
		for _, step := range steps {
			values = append(values, dots(p, step, t.Particles))
		}
	}
	return chart.Axis{Label: paths[0].Name}.Covering(values...)
}

// mostTelling returns the state that is most correlated with a control.
func mostTelling(control trace.Path, states []trace.Path, steps []int) trace.Path {
	best, highest := states[0], 0.0
	if control.Common() {
		return best
	}
	for _, state := range states {
		score := 0.0
		for _, step := range steps {
			if c := stat.Correlation(state.At(step, 0), control.At(step, 0), nil); !math.IsNaN(c) {
				score += c * c
			}
		}
		if score > highest {
			best, highest = state, score
		}
	}
	return best
}

func feedbackFigure(t *trace.Trace, states, exact []trace.Path) figure {
	controls, note := first(t.Controls, maxRows, "components of the controls")
	f := figure{Name: "feedback", Title: "Control against state", Caption: "Each dot is a particle of one population."}
	if len(states) > 1 {
		f.Caption += " Each control stands against the state that it is most correlated with; the other states scatter it."
	}
	if len(exact) > 0 {
		f.Caption += " The exact feedback is computed at the same states."
		f.Legend = []chart.Key{patch("learned", chart.Blue), patch("exact", chart.Orange)}
	}
	f.Caption += note
	steps := evenly(snapshots, len(t.Times)-1)
	for i, control := range controls {
		state, curves := mostTelling(control, states, steps), []trace.Path{control}
		if len(exact) > 0 {
			curves = append(curves, exact[i])
		}
		for _, step := range steps {
			x := dots(state, step, t.Particles)
			panel := chart.Panel{Title: moment(t, step), X: over(t, steps, state), Y: over(t, steps, curves...)}
			if len(exact) > 0 {
				panel.Marks = append(panel.Marks, chart.Dots{X: x, Y: dots(exact[i], step, t.Particles), Color: chart.Orange, Radius: 2.4})
			}
			panel.Marks = append(panel.Marks, chart.Dots{X: x, Y: dots(control, step, t.Particles), Color: chart.Blue, Radius: 1.2})
			f.Panels = append(f.Panels, panel)
		}
	}
	return f.inRows(len(steps), 165)
}

// planes pairs the states up for scatter plots, keeping the components of a vector together. The last may have no partner.
func planes(states []trace.Path) (groups [][]trace.Path) {
	var alone []trace.Path
	for _, v := range trace.Vectors(states) {
		whole := len(v.Paths) / 2 * 2
		groups, alone = slices.AppendSeq(groups, slices.Chunk(v.Paths[:whole], 2)), append(alone, v.Paths[whole:]...)
	}
	return slices.AppendSeq(groups, slices.Chunk(alone, 2))
}

func populationFigure(t *trace.Trace, states []trace.Path) figure {
	groups, note := first(planes(states), maxRows, "pairs of states")
	f := figure{Name: "population", Title: "The population over time", Caption: "One population, over the same range at every time."}
	if len(states) > 1 {
		f.Caption += " The grey bars along the top and the right are the marginals, each scaled to its own peak."
	}
	f.Caption += note
	steps := evenly(snapshots, len(t.Times))
	for _, group := range groups {
		for _, step := range steps {
			x := over(t, steps, group[0])
			panel := chart.Panel{Title: moment(t, step), X: x, Y: chart.Axis{Label: "share of particles"}}
			if len(group) == 2 {
				scatterWithMarginals(&panel, group, step, x, over(t, steps, group[1]))
			} else {
				panel.Marks = bars(x, histogram(group[0].At(step, 0), x), func(from, to, share float64) chart.Box {
					return chart.Box{X0: from, X1: to, Y1: share, Color: chart.Blue}
				})
			}
			f.Panels = append(f.Panels, panel)
		}
		if len(f.Animations) < 2 {
			f.Animations = append(f.Animations, populationAnimation(t, group))
		}
	}
	return f.inRows(len(steps), 175)
}

// scatterWithMarginals widens the axes beyond the particles, and draws each coordinate's histogram in the added margin.
func scatterWithMarginals(panel *chart.Panel, pair []trace.Path, step int, x, y chart.Axis) {
	const room = 0.2
	panel.X, panel.Y = x, y
	panel.X.Max += room * (x.Max - x.Min)
	panel.Y.Max += room * (y.Max - y.Min)
	across, along := histogram(pair[0].At(step, 0), x), histogram(pair[1].At(step, 0), y)
	grey, particles := chart.Faint(chart.Grey, 0.6), pair[0].Particles
	panel.Marks = slices.Concat(
		bars(x, across, func(from, to, share float64) chart.Box {
			return chart.Box{X0: from, X1: to, Y0: y.Max, Y1: y.Max + (panel.Y.Max-y.Max)*share/slices.Max(across), Color: grey}
		}),
		bars(y, along, func(from, to, share float64) chart.Box {
			return chart.Box{Y0: from, Y1: to, X0: x.Max, X1: x.Max + (panel.X.Max-x.Max)*share/slices.Max(along), Color: grey}
		}),
		[]chart.Mark{chart.Dots{X: dots(pair[0], step, particles), Y: dots(pair[1], step, particles), Color: chart.Blue, Radius: 1.2}},
	)
}

// histogram returns the share of the values in each of the bins that divide an axis.
func histogram(values []float64, axis chart.Axis) []float64 {
	shares := make([]float64, bins)
	for _, v := range values {
		if bin := bins * axis.Share(v); 0 <= bin && bin < bins {
			shares[int(bin)] += 1 / float64(len(values))
		}
	}
	return shares
}

// bars divides an axis evenly between the heights, and returns a box for each.
func bars(axis chart.Axis, heights []float64, box func(from, to, height float64) chart.Box) (marks []chart.Mark) {
	width := (axis.Max - axis.Min) / float64(len(heights))
	for i, height := range heights {
		marks = append(marks, box(axis.Min+float64(i)*width, axis.Min+float64(i+1)*width, height))
	}
	return marks
}

// pathsFigure plots each path against time: a particle's value as its spread within the first
// population, and a common value for every population.
func pathsFigure(t *trace.Trace, paths []trace.Path) figure {
	shown, note := first(paths, 24, "series")
	f := figure{Caption: "The bold lines are of one population, the same in every figure." + note}
	band, other := chart.Faint(chart.Blue, 0.2), chart.Style{Color: chart.Grey, Thin: true}
	for _, p := range shown {
		panel := chart.Panel{X: timeAxis(t), Y: chart.Axis{Label: p.Name}}
		if !p.Common() {
			low, high := along(t, p, 0, quantile(0.1)), along(t, p, 0, quantile(0.9))
			panel.Marks = append(panel.Marks, chart.Band{X: low.X, Low: low.Y, High: high.Y, Color: band})
		}
		for population := t.Populations - 1; population >= 0; population-- {
			mean := along(t, p, population, func(values []float64) float64 { return stat.Mean(values, nil) })
			if mean.Style = other; population == 0 {
				mean.Style = chart.Nth(0)
			}
			panel.Marks = append(panel.Marks, mean)
		}
		f.Panels = append(f.Panels, panel)
	}
	f.Legend = []chart.Key{{Label: "one population", Style: chart.Nth(0)}}
	if slices.ContainsFunc(shown, func(p trace.Path) bool { return !p.Common() }) {
		f.Legend[0].Label = "mean of one population"
		f.Legend = append(f.Legend, patch("its 10% to 90% quantiles", band))
	}
	if t.Populations > 1 {
		f.Legend = append(f.Legend, chart.Key{Label: "other populations", Style: other})
	}
	columns := 3
	if len(shown) <= 2 || len(shown) == 4 {
		columns = min(len(shown), 2)
	}
	return f.inRows(columns, 145)
}

// along returns a summary of one population's values against time.
func along(t *trace.Trace, p trace.Path, population int, summary func([]float64) float64) (line chart.Line) {
	for _, step := range evenly(maxPoints, p.Times) {
		line.X, line.Y = append(line.X, t.Times[step]), append(line.Y, summary(p.At(step, population)))
	}
	return line
}

func quantile(level float64) func([]float64) float64 {
	return func(values []float64) float64 {
		slices.Sort(values)
		return stat.Quantile(level, stat.Empirical, values, nil)
	}
}

func timeAxis(t *trace.Trace) chart.Axis {
	return chart.Axis{Label: t.Clock, Max: t.Times[len(t.Times)-1], Whole: t.Clock == trace.StepClock}
}
