package cli

import (
	"github.com/spf13/cobra"

	"github.com/torchmfc/torchmfc/torchmfc"
)

func init() { register(setupCommand) }

func setupCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "setup",
		Short: "Find or install libtorch, and compile the bridge to it",
		Long: `Find or install libtorch, and compile the bridge to it.

libtorch is looked for in LIBTORCH, the cache, CONDA_PREFIX and Python's torch. If there is none,
version ` + torchmfc.LibtorchVersion + ` is downloaded into the cache: from conda-forge if micromamba, mamba or conda
is installed, and otherwise from PyTorch. Other commands do the same on their first use.`,
		Args: cobra.NoArgs,
	}
	o := torchmfc.SetupOptions{Log: a.errOut}
	cmd.Flags().StringVar(&o.Device, "device", "auto", "cpu, cuda, or auto for cuda on a machine with an NVIDIA GPU")
	cmd.Flags().BoolVar(&o.NVRTC, "nvrtc", false, "also install NVRTC, to compile the GPU kernels beside a CPU libtorch")
	cmd.Flags().BoolVar(&o.Own, "own", false, "install the pinned libtorch even if the machine has another")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return a.printInstallation(torchmfc.Setup(cmd.Context(), o))
	}
	return cmd
}
