package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"
)

func init() { register(showCommand) }

func showCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "show RUN",
		Short: "Print a run's result again, as train did",
		Args:  exactArgs("RUN"),
		RunE: func(_ *cobra.Command, args []string) error {
			r, err := a.openRun(args[0])
			if err != nil {
				return err
			} else if r.Result() != nil {
				return a.printResult(r, 0)
			}
			return a.print(map[string]any{"problem": r.Problem().Name(), "run": r.Dir(), "settings": r.Settings(), "inputs": r.Inputs(), "outputs": r.Outputs()}, func(w io.Writer) {
				fmt.Fprintf(w, "run\t%s\ntraining\tnot finished\n", r.Dir())
			})
		},
	}
}
