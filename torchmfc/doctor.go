package torchmfc

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/rs/zerolog"

	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch/libtorch"
)

// Installation describes an installation that works on the CPU at least.
type Installation struct {
	Version  string   `json:"version"`
	Libtorch string   `json:"libtorch"`
	CUDA     bool     `json:"cuda"`
	Root     string   `json:"root"`
	Shim     string   `json:"shim"`
	Threads  int      `json:"threads"`
	GPUs     []string `json:"gpus"`
	NVRTC    string   `json:"nvrtc"`
	Device   string   `json:"device"` // what --device auto takes
	Engine   string   `json:"engine"` // what --engine auto takes, for a problem that the fused engine covers
	// Kernels says how the trial of the fused engine's kernels on the first GPU went, if there was one.
	Kernels string `json:"kernels,omitempty"`
	// Failure says why the first GPU, or the fused engine on it, does not work.
	Failure string   `json:"failure,omitempty"`
	Missing []string `json:"missing"`
}

// Diagnose tries the libtorch that this machine has on every device, and the fused engine on the first GPU.
// It downloads nothing. A GPU that does not work is no error: see the result's Failure.
// If the bridge has to be compiled, it says so on log, which may be nil.
func Diagnose(ctx context.Context, log io.Writer) (*Installation, error) {
	if err := torch.Setup(ctx, libtorch.Options{Install: libtorch.Never, Log: cmp.Or(log, io.Discard)}); err != nil {
		return nil, err
	}
	d := &Installation{Version: Version(), Device: string(torch.CPU), Engine: engine.Auto, GPUs: []string{}, Missing: []string{}}
	if err := torch.Run(d.examine); err != nil {
		return nil, err
	}
	if d.Failure != "" {
		return d, nil
	}
	// An engine is named only after it has been started and, if it is the fused one, has run.
	o := engine.Options{Device: d.Device, Engine: d.Engine}
	err := engine.With(zerolog.Nop().WithContext(ctx), o, func(e *engine.Engine) error {
		if o.Engine == engine.Fused {
			if err := e.Probe(); err != nil {
				return err
			}
			if d.Kernels = "agree with the plain engine"; e.Session.Libtorch().Graphs {
				d.Kernels += ", and replay in a CUDA graph"
			}
		}
		d.Engine = e.Name()
		return nil
	})
	if err != nil && o.Engine == engine.Fused {
		d.Engine, d.Kernels, d.Failure, err = engine.Plain, "failed", err.Error(), nil
	}
	if err != nil {
		return nil, err
	}
	return d, nil
}

func (d *Installation) examine(s *torch.Session) error {
	lib := s.Libtorch()
	d.Libtorch, d.CUDA, d.Root, d.Shim, d.Threads = lib.Version, lib.CUDA, lib.Root, lib.Shim, s.Threads()
	var noNVRTC error
	d.NVRTC, noNVRTC = torch.NVRTCVersion()
	if err := exercise(s, torch.CPU); err != nil {
		return err
	}
	if err := s.CheckGPU(torch.CUDA(0)); err != nil {
		d.Missing = append(d.Missing, err.Error())
		return nil
	}
	for i := range s.DeviceCount() {
		device := torch.CUDA(i)
		gpu := s.GPU(device)
		d.GPUs = append(d.GPUs, fmt.Sprintf("%s: %s, compute capability %.1f, %.0f GiB",
			device, gpu.Name, float64(gpu.Arch)/10, float64(gpu.Memory)/(1<<30)))
		if err := exercise(s, device); err != nil {
			if d.Missing = append(d.Missing, fmt.Sprintf("%s does not work: %v", device, err)); i == 0 {
				d.Failure = d.Missing[len(d.Missing)-1]
			}
		}
	}
	d.Device, d.Engine = string(torch.CUDA(0)), engine.Plain
	if noNVRTC != nil {
		d.Missing = append(d.Missing, "no fused engine: "+noNVRTC.Error())
	} else if d.Failure == "" {
		d.Engine = engine.Fused
	}
	if !lib.Graphs {
		d.Missing = append(d.Missing, "no CUDA graphs, since CUDA's headers were not found; set CUDA_HOME, then run `torchmfc setup`")
	}
	return nil
}

// exercise takes the gradient of a matrix product, which needs most of what training does.
func exercise(s *torch.Session, device torch.Device) error {
	return s.Try(func() {
		s.UseDevice(device)
		ones := s.Full(torch.Options{Device: device}, 1, 2, 2).Leaf()
		slope := s.Grad([]torch.Tensor{ones.MatMul(ones).SumAll()}, []torch.Tensor{ones}, nil)[0]
		if got := slope.SumAll().Item(); got != 16 {
			s.Fail(fmt.Errorf("libtorch computes a gradient of %g on %s, where 16 is right", got, device))
		}
	})
}
