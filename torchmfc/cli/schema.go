package cli

import (
	"github.com/spf13/cobra"

	"github.com/torchmfc/torchmfc/torchmfc"
)

func init() { register(schemaCommand) }

func schemaCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print a JSON Schema of problem files, for editors",
		Long: `Print a JSON Schema of problem files. Save it, and name it in a problem file's first line,
as in "#:schema ./torchmfc.schema.json". An editor that uses Taplo then completes and checks the keys.`,
		Example: "  torchmfc schema > torchmfc.schema.json",
		Args:    exactArgs(),
		RunE:    func(*cobra.Command, []string) error { return a.printJSON(torchmfc.Schema()) },
	}
}
