package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/torchmfc/torchmfc/torchmfc"
)

func init() { register(initCommand) }

func initCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init NAME",
		Short: "Write a problem file to edit",
		Long: `Write NAME.toml, a copy of a bundled problem, with any data files that it reads.
No file is ever overwritten.`,
		Example: `  torchmfc init crowd-motion
  torchmfc init my-model --from price-impact`,
		Args: exactArgs("NAME"),
	}
	from := cmd.Flags().String("from", "", "the bundled `PROBLEM` to copy (default: NAME if it is bundled, else systemic-risk)")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		path := strings.TrimSuffix(args[0], ".toml") + ".toml"
		written, err := torchmfc.CopyBundled(*from, path)
		if err != nil {
			return err
		}
		return a.print(map[string]any{"problem": path, "files": written}, func(w io.Writer) {
			fmt.Fprintf(w, "wrote\t%s\nnext\tedit %s, then give that path to torchmfc check and torchmfc train\n", strings.Join(written, ", "), path)
		})
	}
	return cmd
}
