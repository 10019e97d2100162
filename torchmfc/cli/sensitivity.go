package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/torchmfc/torchmfc/torchmfc"
)

func init() { register(sensitivityCommand) }

func sensitivityCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sensitivity RUN",
		Short: "Differentiate a policy's cost with respect to each parameter",
		Long: `Print the derivative of the cost with respect to each parameter, with the policy held fixed.
At a planner's optimum this is the derivative of the optimal cost too, so nothing is trained again.`,
		Example: `  torchmfc sensitivity runs/systemic-risk --param sigma --param rho`,
		Args:    exactArgs("RUN"),
	}
	params := cmd.Flags().StringSlice("param", nil, "differentiate only for this `NAME`, such as rho or target[0]; may be repeated")
	options := evalFlags(cmd.Flags(), "particles in a population (default: as trained); stopping: real agents in place of the mean field")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		o, err := options()
		if err != nil {
			return err
		}
		r, err := a.openRun(args[0])
		if err != nil {
			return err
		}
		s, err := r.Sensitivity(cmd.Context(), torchmfc.SensitivityOptions{Params: *params, EvalOptions: o})
		if err != nil {
			return err
		}
		return a.print(s, func(w io.Writer) {
			fmt.Fprintln(w, "parameter\tvalue\td cost / d parameter")
			for _, p := range s.Parameters {
				text := "none"
				if p.Derivative != nil {
					text = fmt.Sprintf("%.5g ± %.2g", *p.Derivative, *p.Stderr)
				}
				if p.Note != "" {
					text += " (" + p.Note + ")"
				}
				fmt.Fprintf(w, "%s\t%.6g\t%s\n", p.Name, p.Value, text)
			}
		})
	}
	return cmd
}
