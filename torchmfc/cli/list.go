package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/torchmfc/torchmfc/torchmfc"
)

func init() { register(listCommand) }

func listCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the bundled problems",
		Args:  exactArgs(),
		RunE:  func(*cobra.Command, []string) error { return a.list() },
	}
}

func (a *app) list() error {
	type entry struct {
		Name        string        `json:"name"`
		Kind        torchmfc.Kind `json:"kind"`
		Description string        `json:"description"`
	}
	var entries []entry
	for _, name := range torchmfc.Bundled() {
		p, err := torchmfc.LoadProblem(name)
		if err != nil {
			return err
		}
		entries = append(entries, entry{name, p.Kind(), p.Description()})
	}
	return a.print(entries, func(w io.Writer) {
		for _, e := range entries {
			fmt.Fprintf(w, "%s\t%s\t%s\n", e.Name, e.Kind, e.Description)
		}
	})
}
