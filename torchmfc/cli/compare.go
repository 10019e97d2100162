package cli

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/torchmfc/torchmfc/torchmfc"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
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
	force, sets := forceFlag(flags), setFlag(flags)
	options := evalFlags(flags, "particles in a population (default: the most that a run was trained with); stopping: real agents in place of the mean field")
	cmd.MarkFlagsMutuallyExclusive("out", "no-report")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		o, err := options()
		if err != nil {
			return err
		}
		if *noReport {
			*out = ""
		} else if *out == "" {
			return fault.Input.Errorf("--out is empty; name the page to write")
		}
		runs, err := a.openRuns(args, *sets)
		if err != nil {
			return err
		}
		c, err := torchmfc.Compare(cmd.Context(), runs, torchmfc.CompareOptions{EvalOptions: o, Page: *out, Force: *force})
		if c == nil {
			return err
		} else if err == nil && *out != "" {
			a.log.Info().Str("page", *out).Msg("wrote the comparison")
		}
		return cmp.Or(a.print(c, func(w io.Writer) { fmt.Fprint(w, c) }), err)
	}
	return cmd
}
