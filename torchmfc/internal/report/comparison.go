package report

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/torchmfc/torchmfc/torchmfc/internal/output"
	"github.com/torchmfc/torchmfc/torchmfc/internal/report/chart"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

const (
	maxGroups = 12 // with figures
	maxCurves = 14 // as many as have styles of their own
)

// Title names the group's problem and the size of its evaluation.
func (g Group) Title() string {
	return fmt.Sprintf("%s, on %s", strings.Join(append([]string{g.Problem}, g.Set...), ", "), Batch(g.Populations, g.Particles))
}

// Table returns the group as text, with a head in its first row.
func (g Group) Table() [][]string {
	rows := [][]string{{"run", "cost", "above the best", "verdict"}}
	gap := "gap to the optimum"
	if g.hasGame() {
		rows[0][2], gap = "above the first", "gap to its exact solution"
	}
	for i, e := range g.Entries {
		row := []string{string(e.Folder), Estimate(e.Cost), Estimate(e.Difference), string(e.Verdict)}
		switch {
		case i == 0:
			row[2] = "-"
		case e.Verdict == Noise:
			row[3] = "within noise"
		case e.Verdict == Violates:
			row[3] = result.Broken(e.Constraints)
		}
		if e.Gap != nil {
			rows[0], row = append(rows[0][:4], gap), append(row, Estimate(*e.Gap))
		}
		rows = append(rows, row)
	}
	return rows
}

// Rule says how the verdicts were reached.
func (g Group) Rule() string {
	const caveat = "The verdicts are on these policies: training with another seed may give another."
	if g.Threshold == 0 {
		return g.anarchy() + caveat
	}
	return fmt.Sprintf("%sA difference under %.1f standard errors is noise. %s", g.anarchy(), g.Threshold, caveat)
}

// Tables returns each group's title, table and rule as text, with tabs between the columns.
func Tables(groups []Group) string {
	var tables []string
	for _, g := range groups {
		text := g.Title() + "\n"
		for _, row := range g.Table() {
			text += strings.Join(row, "\t") + "\n"
		}
		tables = append(tables, text+g.Rule()+"\n")
	}
	return strings.Join(tables, "\n")
}

// WriteComparison saves the groups' page, and its figures in a folder beside it.
func WriteComparison(ctx context.Context, groups []Group, to Destination) error {
	p := page{Purpose: "comparison", Title: "Comparison", Lead: "The runs of each problem meet the same fresh noise, so their differences are paired."}
	for _, g := range groups {
		rows := g.Table()
		p.Tables = append(p.Tables, table{Caption: g.Title() + ". " + g.Rule(), Head: rows[0], Rows: rows[1:]})
	}
	shown, note := first(groups, maxGroups, "problems")
	if note != "" {
		p.Notes = append(p.Notes, "The figures:"+note)
	}
	for i, g := range shown {
		figures, err := g.figures()
		if err != nil {
			return err
		}
		if g.hasGame() {
			f, err := g.populationsFigure(ctx)
			if err != nil {
				return err
			}
			figures = append([]figure{f}, figures...)
		}
		for _, f := range figures {
			if len(groups) > 1 {
				f.Name, f.Title = fmt.Sprint(f.Name, "-", i+1), f.Title+": "+g.Title()
			}
			p.Figures = append(p.Figures, f)
		}
	}
	return p.write(ctx, to, output.Comparison)
}

func (g Group) figures() ([]figure, error) {
	entries, note := first(g.Entries, maxCurves, "runs")
	curves := figure{Name: "curves", Title: "Validation curves", Caption: "Each run validates on the noise of its own seed." + note}
	var differences []result.Figure
	var byIteration, byTime []chart.Line
	optimum := entries[0].Optimal
	for i, label := range labels(entries) {
		e := entries[i]
		metrics, err := e.Metrics()
		if err != nil {
			return nil, err
		}
		h := newHistory(metrics, chart.Nth(i))
		byIteration, byTime = append(byIteration, h.validation), append(byTime, h.timed)
		curves.Legend = append(curves.Legend, chart.Key{Label: label, Style: chart.Nth(i)})
		differences = append(differences, result.Figure{Name: label, Estimate: e.Difference})
		// The curves approach the optimum of the problem and the size that each run was trained at.
		if e.Result == nil || e.Result.Evaluation.Optimal == nil || optimum == nil || *e.Result.Evaluation.Optimal != *optimum {
			optimum = nil
		}
	}
	seconds := chart.Axis{Label: "seconds of training"}
	if optimum != nil {
		curves.Panels = []chart.Panel{gapPanel(iterationAxis, *optimum, byIteration...), gapPanel(seconds, *optimum, byTime...)}
	} else {
		curves.Panels = []chart.Panel{costPanel(iterationAxis, "validation cost", nil, byIteration...), costPanel(seconds, "validation cost", nil, byTime...)}
	}
	whisker := g.Threshold
	if g.hasGame() {
		whisker = max(whisker, 2)
	}
	paired := figure{
		Figure: barFigure("cost "+g.Table()[0][2], differences, whisker), Name: "differences", Title: "Paired differences",
		Caption: "A difference whose whisker reaches zero is noise." + note,
	}
	return []figure{paired, curves.inRows(2, 230)}, nil
}

// labels returns the runs' folders without the parents that they all share.
func labels(entries []Entry) []string {
	shared := filepath.Dir(entries[0].Path())
	for _, e := range entries {
		for !strings.HasPrefix(e.Path(), shared+string(filepath.Separator)) && shared != filepath.Dir(shared) {
			shared = filepath.Dir(shared)
		}
	}
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = strings.TrimPrefix(e.Path(), shared+string(filepath.Separator))
	}
	return names
}
