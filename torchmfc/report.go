package torchmfc

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/output"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/report"
	"github.com/torchmfc/torchmfc/torchmfc/internal/run"
)

// ReportOptions configure [Run.Report].
type ReportOptions struct {
	// Page is the HTML file to write. The default is [Run.ReportPath].
	Page string
	// Force allows replacing files that torchmfc did not write for this purpose.
	Force bool
	Hardware
}

// ReportPath returns the place of the report in the run folder.
func (r *Run) ReportPath() string { return r.run.Path(run.ReportFile) }

// Report writes a page that opens offline, and its figures as SVG and PNG in a folder beside it.
func (r *Run) Report(ctx context.Context, o ReportOptions) error {
	if len(r.run.Problem.Sets) > len(r.run.Manifest.Set) {
		return fault.Input.Errorf("a report shows a run in the problem that it was trained in, and this one has been changed")
	}
	to := report.Destination{Path: cmp.Or(o.Page, r.ReportPath()), Force: o.Force}
	if !o.Force && r.isAnothersReport(output.Resolve(to.Path)) {
		return fault.Input.Errorf("%s is the report of another run; choose another name, or replace it with --force", to.Path)
	}
	if err := report.Write(ctx, r.run, engine.Options(o.Hardware), to); err != nil || r.run.Result != nil {
		return err
	}
	// If training has ended meanwhile, this page may have replaced the final one.
	if now, err := OpenRun(r.Dir()); err == nil && now.run.Result != nil && output.Report.Matches(to.Path) {
		return now.Report(ctx, o)
	}
	return nil
}

// isAnothersReport reports whether a path is that of report.html in another run's folder.
func (r *Run) isAnothersReport(path string) bool {
	dir := filepath.Dir(path)
	own, _ := os.Stat(r.Dir()) // if either fails, they are not the same
	named, _ := os.Stat(dir)
	_, err := run.Folder(dir).Manifest()
	return filepath.Base(path) == run.ReportFile && err == nil && !os.SameFile(own, named)
}

// CompareOptions configure [Compare]. Zero particles stands for the most that any run was trained with.
type CompareOptions struct {
	EvalOptions
	// Page, if set, is an HTML file to write, with the differences and the validation curves.
	Page string
	// Force allows replacing files that torchmfc did not write for this purpose.
	Force bool
}

// Comparison ranks runs. Those of the same problem and parameters form a group, listed from the lowest cost up, planners first.
type Comparison struct {
	Runs   []Ranked `json:"runs"`
	groups []report.Group
}

// Ranked is one run of a [Comparison].
type Ranked struct {
	Run     string `json:"run"`   // the folder
	Group   int    `json:"group"` // counted from 0
	Problem string `json:"problem"`

	// These are as in an [Evaluation].
	Particles   int      `json:"particles"`
	Populations int      `json:"populations"`
	Cost        float64  `json:"cost"`
	Stderr      float64  `json:"stderr"`
	Optimal     *float64 `json:"optimal,omitempty"`
	Gap         *float64 `json:"gap,omitempty"`
	GapStderr   *float64 `json:"gap_stderr,omitempty"`

	// Difference is the cost above that of the group's best run, paired by population.
	Difference       float64 `json:"difference"`
	DifferenceStderr float64 `json:"difference_stderr"`
	// Verdict is "best", "worse", or "noise" for a difference within Threshold standard errors.
	// It is "equilibrium" for the run of a game, which its cost does not rank.
	// A run that breaks a constraint ranks last whatever its cost, and its verdict is "violates".
	Verdict   string  `json:"verdict"`
	Threshold float64 `json:"threshold"`

	// PriceOfAnarchy is an equilibrium's cost over the best planner's or, if both are negative, the inverse. It is nil unless both have one sign.
	PriceOfAnarchy       *float64 `json:"price_of_anarchy,omitempty"`
	PriceOfAnarchyStderr *float64 `json:"price_of_anarchy_stderr,omitempty"`

	Constraints []Constraint `json:"constraints,omitempty"`
}

// String returns a table for each group, with tabs between the columns.
func (c *Comparison) String() string { return report.Tables(c.groups) }

// Compare evaluates the runs on the same fresh noise, and tests their differences.
// If only writing the page fails, it returns the comparison with the error.
func Compare(ctx context.Context, runs []*Run, o CompareOptions) (c *Comparison, err error) {
	to := report.Destination{Path: o.Page, Force: o.Force}
	if o.Page != "" {
		if err := to.Check(output.Comparison); err != nil {
			return nil, err
		}
	}
	var stored []*policy.Stored
	for _, r := range runs {
		stored = append(stored, r.run)
	}
	c = &Comparison{}
	if c.groups, err = report.Compare(ctx, stored, engine.Options(o.Hardware), o.size(), o.Seed); err != nil {
		return nil, err
	}
	for i, g := range c.groups {
		for _, e := range g.Entries {
			v := publicEvaluation(e.Evaluation, "", "")
			price, priceStderr := split(e.Anarchy)
			c.Runs = append(c.Runs, Ranked{
				string(e.Folder), i, g.Problem, v.Particles, v.Populations, v.Cost, v.Stderr, v.Optimal, v.Gap, v.GapStderr,
				e.Difference.Mean, e.Difference.Stderr, string(e.Verdict), g.Threshold, price, priceStderr, v.Constraints,
			})
		}
	}
	if o.Page != "" {
		err = report.WriteComparison(ctx, c.groups, to)
	}
	return c, err
}
