package cli

import (
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/torchmfc/torchmfc/torchmfc"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
)

func init() { register(exportCommand) }

func exportCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export RUN --out FILE",
		Short: "Write a policy as ONNX or safetensors, or its trajectories as npz",
		Long: `Write a policy, or what it does, for other programs.

  onnx         the whole policy, with its scaling, embedding and bounds
  safetensors  its weights alone
  npz          simulated trajectories, for NumPy`,
		Example: `  torchmfc export runs/systemic-risk --out policy.onnx
  torchmfc export runs/systemic-risk --format npz --populations 10 --out paths.npz`,
		Args: exactArgs("RUN"),
	}
	flags := cmd.Flags()
	out := flags.StringP("out", "o", "", "the `FILE` to write")
	format := flags.String("format", "", "onnx, safetensors or npz (default: the ending of FILE)")
	force := forceFlag(flags)
	sets := setFlag(flags)
	options := evalFlags(flags, "npz: particles in a population (default: as trained)")
	flags.Lookup("populations").Usage = "npz: independent populations (default 1)"
	flags.Lookup("seed").Usage = "npz: seed of the noise"
	cmd.MarkFlagsOneRequired("out")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		o, err := options()
		if err != nil {
			return err
		}
		if *out == "" {
			return fault.Input.Errorf("--out is empty; name the file to write")
		}
		if !flags.Changed("format") {
			*format = strings.TrimPrefix(filepath.Ext(*out), ".")
		}
		for _, name := range []string{"particles", "populations", "seed"} {
			if flags.Changed(name) && *format != "npz" {
				return fault.Input.Errorf("--%s is for the trajectories of --format npz", name)
			}
		}
		runs, err := a.openRuns(args, *sets)
		if err != nil {
			return err
		}
		if err := runs[0].Export(cmd.Context(), *out, torchmfc.ExportOptions{Format: *format, Force: *force, EvalOptions: o}); err != nil {
			return err
		}
		if a.isOutput(*out) {
			return nil // the file's name would become a part of its content
		}
		return a.print(map[string]string{"file": *out, "format": *format}, func(w io.Writer) { fmt.Fprintln(w, *out) })
	}
	return cmd
}
