package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/torchmfc/torchmfc/torchmfc"
)

func init() { register(simulateCommand) }

func simulateCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "simulate PROBLEM",
		Short:   "Measure a feedback given as formulas",
		Example: `  torchmfc simulate systemic-risk --control 'u=2*(mean(x) - x)'`,
		Args:    exactArgs("PROBLEM"),
	}
	feedback := cmd.Flags().StringArray("control", nil, "a control's feedback, as `NAME=FORMULA`; may be repeated; a control left out is zero")
	sets := setFlag(cmd.Flags())
	options := evalFlags(cmd.Flags(), "particles in a population (default: as train would use)")
	solution := cmd.Flags().String("solution", "", "measure the gap to the exact solution of this kind: planner (the default) or equilibrium")
	exploitability := exploitabilityFlag(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		start := time.Now()
		o, err := options()
		if err != nil {
			return err
		}
		o.Solution, o.Exploitability = *solution, *exploitability
		p, err := torchmfc.LoadProblem(args[0], *sets...)
		if err != nil {
			return err
		}
		result, err := p.Simulate(cmd.Context(), *feedback, o)
		if err != nil {
			return err
		}
		return a.printEvaluation(p, result, time.Since(start))
	}
	return cmd
}
