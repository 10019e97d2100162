package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/report"
)

func init() { register(compareCommand) }

func compareCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compare RUN RUN...",
		Short: "Measure several policies on the same fresh noise",
		Long: `Measure several policies on the same fresh noise, and say which differences are only noise.

Runs are compared with those of the same problem and parameters. A page shows the
differences and the validation curves.`,
		Example: `  torchmfc compare runs/none runs/moments
  torchmfc compare runs/sweep/*/ --set rho=0.5 --populations 1000 --out sweep.html`,
		Args: cobra.MinimumNArgs(2),
	}
	flags := cmd.Flags()
	out := flags.StringP("out", "o", "comparison.html", "write the page to `FILE.html`")
	noReport := flags.Bool("no-report", false, "write no page")
	sets := setFlag(flags)
	options := evalFlags(flags, "particles in a population (default: the most that a run was trained with); stopping: real agents in place of the mean field")
	cmd.MarkFlagsMutuallyExclusive("out", "no-report")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		o, err := options()
		if err != nil {
			return err
		}
		if *noReport {
			*out = ""
		} else if err := report.CheckPath(*out); err != nil {
			return err
		}
		runs, err := a.openRuns(args, *sets)
		if err != nil {
			return err
		}
		groups, err := report.Compare(cmd.Context(), runs, engine.Options(o.Hardware), graph.Size{Populations: o.Populations, Particles: o.Particles}, o.Seed)
		if err != nil {
			return err
		}
		if err := a.printComparison(groups); err != nil || *out == "" {
			return err
		}
		if err := report.WriteComparison(groups, *out); err != nil {
			return err
		}
		a.log.Info().Str("page", *out).Msg("wrote the comparison")
		return nil
	}
	return cmd
}

func (a *app) printComparison(groups []report.Group) error {
	if a.json {
		var rows []map[string]any
		for i, g := range groups {
			for _, e := range g.Entries {
				row := map[string]any{
					"group": i, "problem": g.Problem, "particles": g.Particles, "populations": g.Populations, "threshold": g.Threshold,
					"run": e.Folder, "cost": e.Cost.Mean, "stderr": e.Cost.Stderr,
					"difference": e.Difference.Mean, "difference_stderr": e.Difference.Stderr, "verdict": e.Verdict,
				}
				if e.Optimal != nil && e.Gap != nil {
					row["optimal"], row["gap"], row["gap_stderr"] = *e.Optimal, e.Gap.Mean, e.Gap.Stderr
				}
				rows = append(rows, row)
			}
		}
		return a.printJSON(map[string]any{"runs": rows})
	}
	return a.printTable(func(w io.Writer) {
		for i, g := range groups {
			if i > 0 {
				fmt.Fprintln(w)
			}
			fmt.Fprintln(w, g.Title())
			for _, row := range g.Table() {
				fmt.Fprintln(w, strings.Join(row, "\t"))
			}
			fmt.Fprintln(w, g.Rule())
		}
	})
}
