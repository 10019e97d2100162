package report

import (
	"cmp"
	"fmt"
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/torchmfc/torchmfc/torchmfc/internal/report/chart"
	"github.com/torchmfc/torchmfc/torchmfc/internal/trace"
)

const (
	maxFrames = 101
	// maxCellFrames limits cells times frames in an animated grid.
	maxCellFrames = 600_000
)

// animation is a pair of empty axes and the data of its frames. In the browser, player.js paints each frame on a canvas behind the axes.
type animation struct {
	axes chart.Figure

	// Kind says what a frame's bytes hold, with 0 to 1 scaled to 0 to 255: "dots" has x and y for each particle,
	// "bars" the height of each bar for one colour after another, and "grid" the shade of each cell.
	Kind    string   `json:"kind"`
	Columns int      `json:"columns"`
	Colors  []string `json:"colors"`
	Labels  []string `json:"labels"`
	Frames  [][]byte `json:"frames"`
}

func newAnimation(kind string, columns int, panel chart.Panel, colors ...color.NRGBA) animation {
	panel.Marks = append(panel.Marks, chart.Dots{}) // a panel with no mark would not be drawn
	a := animation{Kind: kind, Columns: columns, axes: chart.Figure{Panels: []chart.Panel{panel}, Columns: 1, Width: chart.FullWidth / 2, Height: 300}}
	if kind == "bars" {
		a.axes.Height = 200
	}
	for _, c := range colors {
		a.Colors = append(a.Colors, fmt.Sprintf("#%02x%02x%02x", c.R, c.G, c.B))
	}
	return a
}

// add appends a frame, with each value stored as its relative position on the axis.
func (a *animation) add(label string, axis chart.Axis, values []float64) {
	frame := make([]byte, len(values))
	for i, v := range values {
		if share := axis.Share(v); share > 0 {
			frame[i] = byte(math.Round(255 * min(share, 1)))
		}
	}
	a.Labels, a.Frames = append(a.Labels, label), append(a.Frames, frame)
}

// populationAnimation moves the particles in the plane of two states, or the histogram of one.
func populationAnimation(t *trace.Trace, states []trace.Path) animation {
	steps := evenly(maxFrames, len(t.Times))
	x := over(t, steps, states[0])
	if len(states) == 2 {
		y := over(t, steps, states[1])
		a := newAnimation("dots", 2, chart.Panel{X: x, Y: y}, chart.Blue)
		for _, step := range steps {
			var places []float64
			ys := dots(states[1], step, t.Particles)
			for i, v := range dots(states[0], step, t.Particles) {
				places = append(places, x.Share(v), y.Share(ys[i]))
			}
			a.add(moment(t, step), chart.Axis{Max: 1}, places)
		}
		return a
	}
	shares := field{at: func(step int) []float64 { return histogram(states[0].At(step, 0), x) }}
	y := chart.Axis{Label: "share of particles", Max: cmp.Or(shares.top(steps), 1)}
	a := newAnimation("bars", bins, chart.Panel{X: x, Y: y}, chart.Blue)
	for _, step := range steps {
		a.add(moment(t, step), y, shares.at(step))
	}
	return a
}

// massAnimation stacks the stopped and the moving mass on a line, and shades their sum on a plane.
func massAnimation(t *trace.Trace, g grid, moving, stopped field) animation {
	steps := evenly(min(maxFrames, maxCellFrames/(g.rows*g.columns)), len(t.Times))
	total := field{at: func(step int) []float64 {
		mass := moving.at(step)
		floats.Add(mass, stopped.at(step))
		return mass
	}}
	if g.rows == 1 {
		y := chart.Axis{Label: "mass", Max: cmp.Or(total.top(steps), 1)}
		a := newAnimation("bars", g.columns, chart.Panel{X: g.x, Y: y}, stopped.color, moving.color)
		a.axes.Legend = []chart.Key{patch(moving.label, moving.color), patch(stopped.label, stopped.color)}
		for _, step := range steps {
			a.add(moment(t, step), y, slices.Concat(stopped.at(step), moving.at(step)))
		}
		return a
	}
	// The colour scale is that of the last frame. The mass often starts in a few cells, and a scale
	// fitted to those would make all later frames nearly white.
	top := cmp.Or(total.top(steps[len(steps)-1:]), 1)
	a := newAnimation("grid", g.columns, g.panel(""), chart.Blue)
	a.axes.Height = 340
	a.axes.Legend = []chart.Key{ramp("moving and stopped", chart.Heat{Color: chart.Blue, Top: top})}
	if total.top(steps) > 1.01*top {
		a.axes.Legend[0].Label += " or more"
	}
	for _, step := range steps {
		a.add(moment(t, step), chart.Axis{Max: top}, total.at(step))
	}
	return a
}
