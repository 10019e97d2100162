package torchmfc

import (
	"cmp"
	"context"
	"io"
	"os"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/job"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch/libtorch"
)

// LibtorchVersion is the version of libtorch that [Setup] installs.
const LibtorchVersion = libtorch.Version

// Version returns the version of the torchmfc module in this program.
func Version() string { return job.Version() }

// SetupOptions configure [Setup].
type SetupOptions struct {
	Device string    // "cpu", "cuda", or "auto", the default, for cuda on a machine with an NVIDIA GPU
	NVRTC  bool      // also install NVRTC, which compiles the GPU kernels
	Own    bool      // install libtorch even if the machine has another
	Log    io.Writer // for the progress of downloads and compilation
}

// Setup finds or installs libtorch, compiles the bridge to it, and tries it on every device.
// Any call that computes sets up by itself, so this is needed only to choose how and when.
func Setup(ctx context.Context, o SetupOptions) (*Installation, error) {
	build, known := map[string]libtorch.Build{"auto": libtorch.Auto, "cpu": libtorch.CPU, "cuda": libtorch.CUDA}[cmp.Or(o.Device, "auto")]
	if !known {
		return nil, fault.Input.Errorf("--device is %q; it must be auto, cpu or cuda", o.Device)
	}
	if os.Getenv("LIBTORCH") == "" {
		build = build.Resolve() // On a machine with a GPU, a CPU build that is already there will not do.
	}
	options := libtorch.Options{Build: build, Install: libtorch.IfMissing, Log: cmp.Or(o.Log, io.Discard)}
	if o.Own {
		options.Install = libtorch.Own
	}
	if err := torch.Setup(ctx, options); err != nil {
		return nil, err
	}
	if o.NVRTC {
		if err := libtorch.InstallNVRTC(ctx, options.Log); err != nil {
			return nil, err
		}
	}
	return Diagnose(ctx, o.Log)
}
