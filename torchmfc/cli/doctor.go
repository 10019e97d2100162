package cli

import (
	"cmp"
	"fmt"
	"io"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu"
	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/job"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch/libtorch"
)

func init() { register(doctorCommand) }

func doctorCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Show the libtorch, device and engine in use, and what is missing",
		Long: `Show the libtorch, device and engine in use, and what is missing.

It downloads nothing, and exits with code 4 if torchmfc cannot run on this machine.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := torch.Setup(cmd.Context(), libtorch.Options{Install: libtorch.Never, Log: a.errOut}); err != nil {
				return err
			}
			return a.diagnose()
		},
	}
}

// diagnosis describes an installation that works.
type diagnosis struct {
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
	Missing  []string `json:"missing"`
}

// diagnose tries the loaded libtorch on every device, and prints what it finds.
func (a *app) diagnose() error {
	d := diagnosis{Version: job.Version(), Device: string(torch.CPU), Engine: engine.Plain, GPUs: []string{}, Missing: []string{}}
	if cpu.Accelerated() {
		d.Engine = engine.Native
	}
	if err := torch.Run(d.examine); err != nil {
		return err
	}
	if a.json {
		return a.printJSON(d)
	}
	return a.printTable(func(w io.Writer) {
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
		for _, missing := range d.Missing {
			fmt.Fprintf(w, "missing\t%s\n", missing)
		}
	})
}

func (d *diagnosis) examine(s *torch.Session) error {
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
			d.Missing = append(d.Missing, fmt.Sprintf("%s does not work: %v", device, err))
		}
	}
	d.Device, d.Engine = string(torch.CUDA(0)), engine.Plain
	if noNVRTC == nil {
		d.Engine = engine.Fused
	} else {
		d.Missing = append(d.Missing, "no fused engine: "+noNVRTC.Error())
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
