package report

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/report/chart"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
	"github.com/torchmfc/torchmfc/torchmfc/internal/trace"
)

// maxPopulations is the most runs whose populations share a figure.
const maxPopulations = 4

func (e Entry) competes() bool { return e.Verdict == Equilibrium }

// hasGame reports whether any run of the group is of a game. Those are listed last.
func (g Group) hasGame() bool { return g.Entries[len(g.Entries)-1].competes() }

// rankGames appends the runs of a game to the ranked planners'. A lower cost is no better equilibrium, so they get
// no verdict. Each is measured against the best planner or, if there is none, against the first.
func (g *Group) rankGames(games []Entry) {
	slices.SortStableFunc(games, func(a, b Entry) int { return cmp.Compare(a.Cost.Mean, b.Cost.Mean) })
	for _, e := range games {
		e.Verdict = Equilibrium
		if len(g.Entries) > 0 {
			first := g.Entries[0]
			e.Difference = result.Paired(e.Samples, first.Samples)
			if stderr := math.Hypot(e.Cost.Stderr, first.Cost.Stderr); stderr < e.Difference.Stderr { // exact solutions make each cost that precise
				e.Difference = result.Estimate{Mean: e.Cost.Mean - first.Cost.Mean, Stderr: stderr}
			}
			if !first.competes() {
				e.Anarchy = priceOfAnarchy(e.Cost, first.Cost, e.Difference)
			}
		}
		g.Entries = append(g.Entries, e)
	}
}

// priceOfAnarchy returns the equilibrium's cost over the planner's or, if both are rewards, the planner's over the
// equilibrium's. It is nil unless both are surely of one sign.
func priceOfAnarchy(equilibrium, planner, difference result.Estimate) *result.Estimate {
	sign := func(e result.Estimate) float64 {
		if math.Abs(e.Mean) <= 3*e.Stderr {
			return 0
		}
		return math.Copysign(1, e.Mean)
	}
	if sign(equilibrium)*sign(planner) <= 0 {
		return nil
	}
	base := planner
	if base.Mean < 0 {
		base = equilibrium
	}
	share := difference.Mean / math.Abs(base.Mean)
	return &result.Estimate{Mean: 1 + share, Stderr: math.Hypot(difference.Stderr, share*base.Stderr) / math.Abs(base.Mean)}
}

// anarchy says what the competition costs, in a sentence or two for each run of a game.
func (g Group) anarchy() (text string) {
	for _, e := range g.Entries {
		if !e.competes() || g.Entries[0].competes() {
			continue
		}
		text += fmt.Sprintf("The equilibrium of %s costs %s more than the planner's %s. ", e.Folder, Estimate(e.Difference), g.Entries[0].Folder)
		switch price := e.Anarchy; {
		case e.Difference.Mean < -3*e.Difference.Stderr-1e-3*math.Abs(e.Cost.Mean):
			text += "An optimum cannot cost more than an equilibrium, so the planner's run needs more training. "
		case price == nil:
			text += "There is no price of anarchy, since the two costs are not surely of one sign. "
		default: // an equilibrium's cost is of the first order in its policy's error, so further digits would mislead
			text += fmt.Sprintf("Its price of anarchy is %.2f ± %.2f, which a constant in the cost would change. ", price.Mean, max(price.Stderr, 0.01))
		}
		if e.Result == nil || e.Result.Stopped == result.Unsettled {
			text += "That run has not been shown to be an equilibrium. "
		}
	}
	return text
}

// populationsFigure draws the best planner's population and those of the games, on the same noise.
func (g Group) populationsFigure(ctx context.Context) (figure, error) {
	entries, note := first(slices.Concat(g.Entries[:1], slices.DeleteFunc(slices.Clone(g.Entries[1:]), func(e Entry) bool { return !e.competes() })), maxPopulations, "runs")
	f := figure{Name: "populations", Title: "The populations", Caption: "One population under each policy, on the same noise. " +
		"A line is a mean over the agents, and a band holds their 10% to 90% quantiles." + note}
	for i, label := range labels(entries) {
		e, style := entries[i], chart.Nth(i)
		size := graph.Size{Populations: 1, Particles: min(g.Particles, maxParticles)}
		for _, other := range entries {
			size.Particles = cmp.Or(other.Method.Policy().Particles, size.Particles)
		}
		t, err := trace.Record(ctx, e.Stored, g.hardware, trace.Request{Size: size, Series: e.Problem.Report})
		if err != nil {
			return f, err
		}
		t = t.Active()
		paths := slices.Concat(t.States, t.Controls, t.Series)
		if e.Problem.Stopping != nil {
			paths = slices.Concat(t.States[:1], t.Series)
		}
		paths, _ = first(paths, 12, "series")
		for j, p := range paths {
			if j == len(f.Panels) {
				f.Panels = append(f.Panels, chart.Panel{X: timeAxis(t), Y: chart.Axis{Label: p.Name}})
			}
			line := along(t, p, 0, func(values []float64) float64 { return stat.Mean(values, nil) })
			if e.Problem.Stopping != nil && j == 0 {
				line, f.Panels[j].Y.Label = along(t, p, 0, floats.Sum), "share that has not stopped"
			} else if !p.Common() {
				low, high := along(t, p, 0, quantile(0.1)), along(t, p, 0, quantile(0.9))
				f.Panels[j].Marks = append(f.Panels[j].Marks, chart.Band{X: low.X, Low: low.Y, High: high.Y, Color: chart.Faint(style.Color, 0.15)})
			}
			line.Style = style
			f.Panels[j].Marks = append(f.Panels[j].Marks, line)
		}
		f.Legend = append(f.Legend, chart.Key{Label: label + " (" + cmp.Or(e.Manifest.Settings.Solution, "planner") + ")", Style: style})
	}
	return f.inRows(min(len(f.Panels), 3), 165), nil
}
