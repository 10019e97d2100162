package cli

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/report"
	"github.com/torchmfc/torchmfc/torchmfc/internal/run"
)

func init() { register(reportCommand) }

func reportCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report RUN...",
		Short: "Write each run's report.html",
		Long: `Write each run's report.html, a page that opens offline, and its figures as SVG and PNG
in report-figures beside it. A run that is still training shows its best policy so far.`,
		Args: cobra.MinimumNArgs(1),
	}
	out := cmd.Flags().StringP("out", "o", "", "write the page of a single run to `FILE.html` instead")
	hardware := hardwareFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *out != "" && len(args) > 1 {
			return fault.Input.Errorf("--out names one page, and there are %d runs; compare puts several runs on one page", len(args))
		}
		runs, err := a.openRuns(args, nil)
		if err != nil {
			return err
		}
		var pages []string
		for _, r := range runs {
			page := cmp.Or(*out, r.Path(run.ReportFile))
			if err := report.Write(cmd.Context(), r, *hardware, page); err != nil {
				return err
			}
			pages = append(pages, page)
		}
		if a.json {
			return a.printJSON(map[string]any{"reports": pages})
		}
		return a.printTable(func(w io.Writer) {
			for _, page := range pages {
				fmt.Fprintln(w, page)
			}
		})
	}
	return cmd
}

// openRuns reads run folders, and makes the same changes to each one's problem.
func (a *app) openRuns(dirs, sets []string) (runs []*policy.Stored, err error) {
	for _, dir := range dirs {
		r, err := policy.Open(dir)
		if err != nil {
			return nil, err
		}
		if len(sets) > 0 {
			if r, err = r.With(sets); err != nil {
				return nil, fmt.Errorf("%s: %w", dir, err)
			}
		}
		if r.Result == nil {
			a.log.Warn().Str("run", dir).Msg("training has not finished, so this is the best policy so far")
		}
		runs = append(runs, r)
	}
	return runs, nil
}
