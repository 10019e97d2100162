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
		Short: "Write a policy as ONNX or safetensors, or its trajectories as npz or CSV",
		Long: `Write a policy, or what it does, for other programs.

  onnx         the whole policy, with its scaling, embedding and bounds
  safetensors  its weights alone
  npz          simulated trajectories, for NumPy
  csv          their means and quantiles over time, with the [report] series`,
		Example: `  torchmfc export runs/systemic-risk --out policy.onnx
  torchmfc export runs/systemic-risk --out one-bank.onnx --population typical
  torchmfc export runs/systemic-risk --format npz --populations 10 --out paths.npz`,
		Args: exactArgs("RUN"),
	}
	flags := cmd.Flags()
	out := flags.StringP("out", "o", "", "the `FILE` to write")
	format := flags.String("format", "", "onnx, safetensors, npz or csv (default: the ending of FILE)")
	population := populationFlags(flags, "onnx: typical to store a simulated population, input for inputs of its own, or a CSV `FILE` to store (default: the model's rows)")
	force := forceFlag(flags)
	sets := setFlag(flags)
	options := evalFlags(flags, "npz, csv: particles in a population (default: as trained)")
	flags.Lookup("populations").Usage = "npz, csv: independent populations (default: 1 for npz, up to 256 for csv)"
	flags.Lookup("seed").Usage = "npz, csv: seed of the noise"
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
			if flags.Changed(name) && *format != "npz" && *format != "csv" {
				return fault.Input.Errorf("--%s is for the trajectories of --format npz or csv", name)
			}
		}
		runs, err := a.openRuns(args, *sets)
		if err != nil {
			return err
		}
		export := torchmfc.ExportOptions{Format: *format, Force: *force, EvalOptions: o}
		if export.PopulationInput = flags.Lookup("population").Value.String() == "input"; !export.PopulationInput {
			if export.Population, err = population(runs[0]); err != nil {
				return err
			}
		}
		if err := runs[0].Export(cmd.Context(), *out, export); err != nil {
			return err
		}
		if a.isOutput(*out) {
			return nil // the file's name would become a part of its content
		}
		return a.print(map[string]string{"file": *out, "format": *format}, func(w io.Writer) { fmt.Fprintln(w, *out) })
	}
	return cmd
}
