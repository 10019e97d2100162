package cli

import (
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/export"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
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
		write := map[string]func(*policy.Stored, io.Writer) error{
			"onnx":        export.ONNX,
			"safetensors": export.Safetensors,
			"npz": func(r *policy.Stored, w io.Writer) error {
				return export.Trajectories(cmd.Context(), r, engine.Options(o.Hardware), graph.Size{Populations: o.Populations, Particles: o.Particles}, o.Seed, w)
			},
		}[*format]
		if write == nil {
			return fault.Input.Errorf("the format is %q; --format, or the ending of --out, must be onnx, safetensors or npz", *format)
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
		if err := export.ToFile(cmd.Context(), runs[0], *out, write); err != nil {
			return err
		}
		if a.json {
			return a.printJSON(map[string]string{"file": *out, "format": *format})
		}
		return a.printTable(func(w io.Writer) { fmt.Fprintln(w, *out) })
	}
	return cmd
}
