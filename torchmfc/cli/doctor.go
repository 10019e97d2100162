package cli

import (
	"cmp"
	"fmt"
	"io"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/torchmfc/torchmfc/torchmfc"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
)

func init() { register(doctorCommand) }

func doctorCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Show the libtorch, device and engine in use, and what is missing",
		Long: `Show the libtorch, device and engine in use, and what is missing.

On a GPU it also compiles, checks and replays a small problem's kernels. It downloads nothing, and
exits with code 4 if torchmfc cannot run on this machine, or if the GPU or those kernels fail.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			d, err := torchmfc.Diagnose(cmd.Context(), a.errOut)
			if err := a.printInstallation(d, err); err != nil || d.Failure == "" {
				return err
			}
			return fault.Device.Errorf("%s", d.Failure)
		},
	}
}

// printInstallation prints what torchmfc.Setup or torchmfc.Diagnose returned.
func (a *app) printInstallation(d *torchmfc.Installation, err error) error {
	if err != nil {
		return err
	}
	return a.print(d, func(w io.Writer) {
		build := "without CUDA"
		if d.CUDA {
			build = "with CUDA"
		}
		fmt.Fprintf(w, "torchmfc\t%s, %s\n", d.Version, runtime.Version())
		fmt.Fprintf(w, "libtorch\t%s %s, in %s\n", d.Libtorch, build, cmp.Or(d.Root, "the place that the shim names"))
		fmt.Fprintf(w, "shim\t%s\nthreads\t%d\n", d.Shim, d.Threads)
		for _, gpu := range d.GPUs {
			fmt.Fprintf(w, "GPU\t%s\n", gpu)
		}
		fmt.Fprintf(w, "NVRTC\t%s\ndevice\t%s\nengine\t%s\n", cmp.Or(d.NVRTC, "none"), d.Device, d.Engine)
		if d.Kernels != "" {
			fmt.Fprintf(w, "kernels\t%s\n", d.Kernels)
		}
		if d.Failure != "" {
			fmt.Fprintf(w, "failure\t%s\n", d.Failure)
		}
		for _, missing := range d.Missing {
			fmt.Fprintf(w, "missing\t%s\n", missing)
		}
	})
}
