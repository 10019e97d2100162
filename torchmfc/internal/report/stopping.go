package report

import (
	"cmp"
	"image/color"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/report/chart"
	"github.com/torchmfc/torchmfc/torchmfc/internal/trace"
)

const (
	// maxSide is the most cells along a side of a heat map. Beyond it neighbours are merged.
	maxSide = 128
	// A stopping probability is hidden in a cell whose active mass is below this fraction of the average
	// cell's. Training barely constrains the policy there.
	negligibleMass = 1e-4
)

// grid maps the cells of a space to a heat map. The first coordinate gives the row and the second the column;
// a space with one coordinate is a single row.
type grid struct {
	x, y          chart.Axis
	rows, columns int
	place         []int // for each cell, its index in the heat map
	target        []float64
	note          string
}

func newGrid(p *problem.Stopping) grid {
	g := grid{rows: 1, place: make([]int, p.Cells)}
	side := func(c problem.Coordinate) (chart.Axis, int) {
		length := c.High - c.Low + 1
		merged := 1 + (length-1)/maxSide
		count := 1 + (length-1)/merged
		for cell := range g.place {
			value := c.Low
			if length > 1 {
				value = int(c.Value.Values[cell])
			}
			g.place[cell] = g.place[cell]*count + (value-c.Low)/merged
		}
		if merged > 1 {
			g.note = " Neighbouring cells are merged."
		}
		return chart.Axis{Label: c.Name, Min: float64(c.Low) - 0.5, Max: float64(c.Low+count*merged) - 0.5, Whole: true}, count
	}
	if len(p.Space) > 1 {
		g.y, g.rows = side(p.Space[0])
		g.y.Reverse = true
	}
	g.x, g.columns = side(p.Space[min(1, len(p.Space)-1)])
	if len(p.Space) > 2 {
		g.note += " The coordinates after the first two are summed over."
	}
	if len(p.Pictures) == 1 && len(p.Space) == 2 && p.Pictures[0].Value.Values != nil {
		g.target = g.sum(p.Pictures[0].Value.Values)
	}
	return g
}

// sum adds up the values of the cells that share a place in the heat map.
func (g grid) sum(cells []float64) []float64 {
	sums := make([]float64, g.rows*g.columns)
	for cell, v := range cells {
		sums[g.place[cell]] += v
	}
	return sums
}

var outlineStyle = chart.Style{Color: chart.Black}

func (g grid) panel(title string, marks ...chart.Mark) chart.Panel {
	if g.target != nil {
		marks = append(marks, chart.Outline{Columns: g.columns, Values: g.target, Style: outlineStyle})
	}
	return chart.Panel{Title: title, X: g.x, Y: g.y, Marks: marks}
}

// field is a quantity on the grid at each step of the first population.
type field struct {
	label string
	color color.NRGBA
	steps int
	at    func(step int) []float64
}

func (f field) top(steps []int) (top float64) {
	for _, step := range steps {
		for _, v := range f.at(step) {
			if v > top {
				top = v
			}
		}
	}
	return top
}

func stoppingFigures(p *problem.Stopping, t *trace.Trace) []figure {
	g, steps := newGrid(p), len(t.Times)
	active, stop := t.States[0], t.Controls[0]
	moving := field{"moving", chart.Blue, steps, func(step int) []float64 { return g.sum(active.At(step, 0)) }}
	stopped := field{"stopped", chart.Orange, steps, func(step int) []float64 { return g.sum(t.States[1].At(step, 0)) }}
	probability := field{"stopping probability", chart.Nth(2).Color, steps - 1, func(step int) []float64 {
		leaving, chance := active.At(step, 0), stop.At(step, 0)
		for cell := range leaving {
			leaving[cell] *= chance[cell%len(chance)] // a synchronous policy has one for all cells
		}
		shares := g.sum(leaving)
		for i, mass := range moving.at(step) {
			if shares[i] /= mass; mass < negligibleMass/float64(len(shares)) {
				shares[i] = math.NaN()
			}
		}
		return shares
	}}

	mass := g.heatFigure(t, 0, moving, stopped)
	mass.Name, mass.Title = "mass", "Moving and stopped mass"
	mass.Caption = "The mass at each cell before that step's decision. Whoever still moves at the horizon stops there." + g.note
	mass.Animations = []animation{massAnimation(t, g, moving, stopped)}
	if g.target != nil {
		mass.Legend = append(mass.Legend, chart.Key{Label: p.Pictures[0].Name, Style: outlineStyle})
	}
	rule := g.heatFigure(t, 1, probability)
	rule.Name, rule.Title = "stopping", "Stopping probabilities"
	rule.Caption = "The chance that a moving agent stops, along the same path. Where almost nobody moves it has no effect, and is left out." + g.note
	rule.Legend = append(rule.Legend, patch("almost nobody moving", chart.Blank))
	return []figure{mass, rule, totalsFigure(t, moving, stopped)}
}

// heatFigure shows fields against time if the grid is a line, and otherwise as rows of snapshots.
// Each colour scale ends at top or, if that is 0, at the field's largest value.
func (g grid) heatFigure(t *trace.Trace, top float64, fields ...field) (f figure) {
	columns, height := len(fields), chart.Length(190)
	for _, field := range fields {
		steps := evenly(2*maxSide, field.steps)
		if g.rows > 1 {
			steps = evenly(5, field.steps)
			columns, height = 5, 150
		}
		heat := chart.Heat{Columns: g.columns, Color: field.color, Top: cmp.Or(top, field.top(steps), 1)}
		f.Legend = append(f.Legend, ramp(field.label, heat))
		for _, step := range steps {
			if g.rows > 1 {
				heat.Values = field.at(step)
				f.Panels = append(f.Panels, g.panel(moment(t, step), heat))
			} else {
				heat.Values = append(heat.Values, field.at(step)...)
			}
		}
		if g.rows == 1 {
			time := chart.Axis{Label: t.Clock, Min: -0.5, Max: float64(field.steps) - 0.5, Whole: true, Reverse: true}
			f.Panels = append(f.Panels, chart.Panel{Title: field.label, X: g.x, Y: time, Marks: []chart.Mark{heat}})
		}
		for g.rows > 1 && len(f.Panels)%columns != 0 {
			f.Panels = append(f.Panels, chart.Panel{})
		}
	}
	return f.inRows(columns, height)
}

func totalsFigure(t *trace.Trace, fields ...field) figure {
	f := figure{Name: "totals", Title: "Who has stopped", Caption: "The share of the population before each step's decision, along the same path."}
	panel := chart.Panel{X: timeAxis(t), Y: chart.Axis{Label: "share", Min: -0.02, Max: 1.02}}
	for _, field := range fields {
		line := chart.Line{Style: chart.Style{Color: field.color}}
		for _, step := range evenly(maxPoints, field.steps) {
			line.X, line.Y = append(line.X, t.Times[step]), append(line.Y, floats.Sum(field.at(step)))
		}
		panel.Marks, f.Legend = append(panel.Marks, line), append(f.Legend, chart.Key{Label: field.label, Style: line.Style})
	}
	f.Panels = []chart.Panel{panel}
	return f.inRows(1, 150)
}
