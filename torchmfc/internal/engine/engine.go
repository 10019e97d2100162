// Package engine chooses the device, and attaches the fastest back end that runs a program there.
package engine

import (
	"context"
	"os"
	"regexp"
	"runtime"

	"github.com/rs/zerolog"

	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// The choices of engine. Auto is also a choice of device.
const (
	Auto  = "auto"
	Plain = "plain"
	Fused = "fused"
)

const maxThreads = 1024

// Options says where to compute. An empty string means auto.
type Options struct {
	Device string // auto, cpu, cuda or cuda:I
	Engine string // auto, plain or fused
	// Threads is the number of CPU threads. Zero means GOMAXPROCS, within a container's CPU quota.
	Threads int
}

var deviceName = regexp.MustCompile(`^(|auto|cpu|cuda(:\d{1,4})?)$`)

// Check refuses options that no machine could satisfy. It does not load libtorch.
func (o Options) Check() error {
	switch {
	case !deviceName.MatchString(o.Device):
		return fault.Input.Errorf("--device is %q; it must be auto, cpu, cuda or cuda:I", o.Device)
	case o.Engine != "" && o.Engine != Auto && o.Engine != Plain && o.Engine != Fused:
		return fault.Input.Errorf("--engine is %q; it must be auto, plain or fused", o.Engine)
	case o.Engine == Fused && o.Device == string(torch.CPU):
		return fault.Input.Errorf("--engine fused runs on a GPU, and --device is cpu")
	case o.Threads < 0 || o.Threads > maxThreads:
		return fault.Input.Errorf("--threads is %d; it must be from 1 to %d", o.Threads, maxThreads)
	}
	return nil
}

// Engine is a plain engine on the chosen device, with faster parts attached.
type Engine struct {
	*plain.Engine
	requested string
	name      string
	kernels   *kernels
}

// With calls f with an engine, and frees all its tensors afterwards. f must stay on its goroutine.
func With(ctx context.Context, o Options, f func(*Engine) error) error {
	if err := o.Check(); err != nil {
		return err
	}
	return adviseOnMemory(torch.Run(func(s *torch.Session) error {
		if o.Threads == 0 {
			// GOMAXPROCS rounds a quota up, and to at least 2. Threads that wait for each other crawl when throttled.
			o.Threads = int(max(1, min(float64(runtime.GOMAXPROCS(0)), cpuQuota(os.DirFS("/")))))
		}
		s.SetThreads(o.Threads)
		device, err := chooseDevice(ctx, s, o)
		if err != nil {
			return err
		}
		s.UseDevice(device)
		e := &Engine{Engine: &plain.Engine{Session: s, Options: torch.Options{Device: device}}, requested: o.Engine, name: Plain}
		memory, _ := hostMemory(os.DirFS("/"))
		release := cpu.Attach(e.Engine, memory)
		defer release()
		return f(e)
	}))
}

func chooseDevice(ctx context.Context, s *torch.Session, o Options) (torch.Device, error) {
	if o.Device == string(torch.CPU) {
		return torch.CPU, nil
	}
	automatic, gpu := o.Device == "" || o.Device == Auto, torch.CUDA(0)
	if !automatic {
		gpu = torch.CUDA(torch.Device(o.Device).Index())
	}
	err := s.CheckGPU(gpu)
	switch {
	case err == nil:
		zerolog.Ctx(ctx).Info().Str("device", string(gpu)).Str("gpu", s.GPU(gpu).Name).Msg("using the GPU")
		return gpu, nil
	case !automatic:
		return "", fault.Device.Errorf("--device %s: %w", o.Device, err)
	case o.Engine == Fused:
		return "", fault.Device.Errorf("--engine fused needs a GPU: %w", err)
	}
	zerolog.Ctx(ctx).Info().Int("threads", o.Threads).Str("reason", err.Error()).Msg("using the CPU")
	return torch.CPU, nil
}

// Device returns "cpu" or "cuda:I".
func (e *Engine) Device() string { return string(e.Options.Device) }

// Name returns [Plain] or [Fused].
func (e *Engine) Name() string { return e.name }
