package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/torchmfc/torchmfc/torchmfc"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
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
	force, hardware := forceFlag(cmd.Flags()), hardwareFlags(cmd.Flags())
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
			page := cmp.Or(*out, r.ReportPath())
			if err := r.Report(cmd.Context(), torchmfc.ReportOptions{Page: page, Force: *force, Hardware: *hardware}); err != nil {
				return err
			}
			pages = append(pages, page)
		}
		return a.print(map[string]any{"reports": pages}, func(w io.Writer) { fmt.Fprintln(w, strings.Join(pages, "\n")) })
	}
	return cmd
}

// openRuns reads run folders, and makes the same changes to each one's problem.
func (a *app) openRuns(dirs, sets []string) (runs []*torchmfc.Run, err error) {
	for _, dir := range dirs {
		r, err := a.openRun(dir)
		if err != nil {
			return nil, err
		}
		if r, err = r.With(sets...); err != nil {
			return nil, fmt.Errorf("%s: %w", dir, err)
		}
		runs = append(runs, r)
	}
	return runs, nil
}
