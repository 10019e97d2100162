package report

import (
	"fmt"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/report/chart"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

// maxPoints is the most points on a line.
const maxPoints = 250

var optimumStyle = chart.Style{Color: chart.Grey, Dashed: true}

// history is a run's metrics as lines.
type history struct {
	loss, validation, timed chart.Line // timed is the validation cost against seconds
	stageEnds               []result.Metric
}

func newHistory(metrics []result.Metric, style chart.Style) history {
	h := history{loss: chart.Line{Style: style}, validation: chart.Line{Style: style}, timed: chart.Line{Style: style}}
	add := func(l *chart.Line, x, y float64) {
		if graph.Finite(y) {
			l.X, l.Y = append(l.X, x), append(l.Y, y)
		}
	}
	for i, m := range metrics {
		add(&h.loss, float64(m.Iteration), m.Loss)
		if m.Validated {
			add(&h.validation, float64(m.Iteration), m.Validation)
			add(&h.timed, m.Seconds, m.Validation)
		}
		if i == len(metrics)-1 || metrics[i+1].Stage != m.Stage {
			h.stageEnds = append(h.stageEnds, m)
		}
	}
	h.loss, h.validation, h.timed = averaged(h.loss), averaged(h.validation), averaged(h.timed)
	return h
}

// averaged downsamples a line to at most maxPoints, by averaging consecutive points.
func averaged(l chart.Line) chart.Line {
	size := 1 + (len(l.X)-1)/maxPoints
	means := func(values []float64) (result []float64) {
		for block := range slices.Chunk(values, size) {
			result = append(result, stat.Mean(block, nil))
		}
		return result
	}
	return chart.Line{X: means(l.X), Y: means(l.Y), Style: l.Style}
}

// costPanel plots costs, on a logarithmic scale if they span orders of magnitude.
func costPanel(x chart.Axis, label string, optimum *float64, lines ...chart.Line) chart.Panel {
	panel := chart.Panel{X: x, Y: chart.Axis{Label: label}}
	var all []float64
	if optimum != nil {
		panel.Marks, all = append(panel.Marks, chart.Level{Y: *optimum, Style: optimumStyle}), append(all, *optimum)
	}
	for _, l := range lines {
		panel.Marks, all = append(panel.Marks, l), append(all, l.Y...)
	}
	panel.Y.Log = len(all) > 0 && floats.Min(all) > 0 && floats.Max(all) > 10*floats.Min(all)
	return panel
}

// gapPanel plots validation costs minus the optimum.
func gapPanel(x chart.Axis, optimum float64, validations ...chart.Line) chart.Panel {
	var gaps []chart.Line
	for _, l := range validations {
		l.Y = slices.Clone(l.Y)
		floats.AddConst(-optimum, l.Y)
		gaps = append(gaps, l)
	}
	return costPanel(x, "validation cost − optimum", nil, gaps...)
}

var iterationAxis = chart.Axis{Label: "iteration", Whole: true}

func trainingFigure(metrics []result.Metric, optimum *float64) figure {
	h := newHistory(metrics, chart.Nth(0))
	h.loss.Thin = true
	f := figure{Name: "training", Title: "Training", Caption: "The training loss is that of each iteration's own batch; the validation cost is on fixed noise."}
	f.Panels = []chart.Panel{costPanel(iterationAxis, "training loss", nil, h.loss), costPanel(iterationAxis, "validation cost", optimum, h.validation)}
	if optimum != nil {
		f.Panels = append(f.Panels, gapPanel(iterationAxis, *optimum, h.validation))
		f.Legend = []chart.Key{{Label: "exact optimum", Style: optimumStyle}}
	}
	if len(metrics) > maxPoints {
		f.Caption += " Neighbouring losses are averaged."
	}
	if n := len(h.stageEnds); n > 1 {
		var ends []string
		for _, m := range h.stageEnds {
			ends = append(ends, fmt.Sprintf("%s to iteration %d", m.Stage, m.Iteration))
		}
		if n > 6 {
			ends = []string{ends[0], "…", ends[n-1]}
		}
		f.Caption += fmt.Sprintf(" A curve may jump where the batch changes, between the %d stages: %s.", n, strings.Join(ends, "; "))
	}
	return f.inRows(len(f.Panels), 190)
}

// barFigure plots estimates as bars from zero, with whiskers of the given number of standard errors.
func barFigure(label string, estimates []result.Figure, errors float64) chart.Figure {
	panel := chart.Panel{X: chart.Axis{Label: label}, Y: chart.Axis{Min: -0.6, Max: float64(len(estimates)) - 0.4, Reverse: true}}
	for i, e := range estimates {
		y := float64(i)
		panel.Y.Names = append(panel.Y.Names, e.Name)
		panel.Marks = append(panel.Marks,
			chart.Box{X1: e.Mean, Y0: y - 0.3, Y1: y + 0.3, Color: chart.Faint(chart.Blue, 0.55)},
			chart.Line{X: []float64{e.Mean - errors*e.Stderr, e.Mean + errors*e.Stderr}, Y: []float64{y, y}, Style: chart.Style{Color: chart.Black}})
	}
	panel.Marks = append(panel.Marks, chart.Line{X: []float64{0, 0}, Y: []float64{panel.Y.Min, panel.Y.Max}, Style: chart.Style{Color: chart.Grey, Thin: true}})
	return chart.Figure{Panels: []chart.Panel{panel}, Columns: 1, Width: chart.FullWidth, Height: 44 + 20*chart.Length(len(estimates))}
}

func termsFigure(terms []result.Figure) figure {
	shown, note := first(terms, 24, "terms")
	f := figure{Name: "cost", Title: "Cost by term", Caption: "Means over the evaluation, with two standard errors to each side." + note}
	for i, term := range shown {
		shown[i].Name += fmt.Sprintf(" (%.4g)", term.Mean)
	}
	f.Figure = barFigure("cost", shown, 2)
	return f
}
