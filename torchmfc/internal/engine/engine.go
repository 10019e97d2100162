// Package engine chooses the device, and the back end that runs programs there.
package engine

import (
	"context"
	"os"
	"regexp"
	"runtime"
	"slices"

	"github.com/rs/zerolog"

	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fused"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// The choices of engine. Auto is also a choice of device.
const (
	Auto   = "auto"
	Plain  = "plain"
	Native = "native"
	Fused  = "fused"
)

const maxThreads = 1024

// Options says where to compute. An empty string means auto.
type Options struct {
	Device string // auto, cpu, cuda or cuda:I
	Engine string // auto, plain, native or fused
	// Threads is the number of CPU threads. Zero means GOMAXPROCS, within a container's CPU quota.
	Threads int
}

var deviceName = regexp.MustCompile(`^(|auto|cpu|cuda(:\d{1,4})?)$`)

// Check refuses options that no machine could satisfy. It does not load libtorch.
func (o Options) Check() error {
	switch {
	case !deviceName.MatchString(o.Device):
		return fault.Input.Errorf("--device is %q; it must be auto, cpu, cuda or cuda:I", o.Device)
	case !slices.Contains([]string{"", Auto, Plain, Native, Fused}, o.Engine):
		return fault.Input.Errorf("--engine is %q; it must be auto, plain, native or fused", o.Engine)
	case o.Engine == Fused && o.Device == string(torch.CPU):
		return fault.Input.Errorf("--engine fused runs on a GPU, and --device is cpu")
	case o.Engine == Native && torch.Device(o.Device).IsCUDA():
		return fault.Input.Errorf("--engine native runs on the CPU, and --device is %s", o.Device)
	case o.Threads < 0 || o.Threads > maxThreads:
		return fault.Input.Errorf("--threads is %d; it must be from 1 to %d", o.Threads, maxThreads)
	}
	return nil
}

// Engine runs programs on the chosen device and back end.
type Engine struct {
	*plain.Engine
	kernels *fused.Backend // the back end, if it is the fused one
}

// With calls f with an engine, and frees all its tensors afterwards. f must stay on its goroutine.
func With(ctx context.Context, o Options, f func(*Engine) error) error { return with(ctx, o, 1, f) }

// with is [With] for one of so many engines that share the machine's memory.
func with(ctx context.Context, o Options, sharers int, f func(*Engine) error) error {
	if err := o.Check(); err != nil {
		return err
	}
	if err := torch.Load(ctx); err != nil {
		return err
	}
	e := &Engine{}
	err := torch.Run(func(s *torch.Session) error {
		if o.Threads == 0 {
			// GOMAXPROCS rounds a quota up, and to at least 2. Threads that wait for each other are very slow when throttled.
			o.Threads = int(max(1, min(float64(runtime.GOMAXPROCS(0)), cpuQuota(os.DirFS("/")))))
		}
		s.SetThreads(o.Threads)
		device, err := chooseDevice(ctx, s, o)
		if err != nil {
			return err
		}
		s.UseDevice(device)
		e.Engine = &plain.Engine{Session: s, Options: torch.Options{Device: device}}
		e.Backend = e.chooseBackend(ctx, o.Engine, sharers)
		defer e.Backend.Close()
		return f(e)
	})
	return adviseOnMemory(e.blameKernels(err))
}

func (e *Engine) chooseBackend(ctx context.Context, requested string, sharers int) plain.Backend {
	if requested != Plain && requested != Native {
		if e.kernels = e.newFused(ctx, requested == Fused); e.kernels != nil {
			return e.kernels
		}
	}
	if requested == Plain || e.Options.Device.IsCUDA() || requested != Native && !cpu.Accelerated() {
		return plain.Reference
	}
	memory, _ := hostMemory(os.DirFS("/"))
	return cpu.New(e.Session, memory/float64(sharers))
}

func chooseDevice(ctx context.Context, s *torch.Session, o Options) (torch.Device, error) {
	if o.Device == string(torch.CPU) || o.Engine == Native {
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

// Fork returns a function that calls f with a further engine like e, on so many threads. It is nil for a GPU,
// whose work all goes to one engine.
func (e *Engine) Fork(ctx context.Context) func(threads int, f func(*plain.Engine) error) error {
	if e.Options.Device.IsCUDA() || e.kernels != nil {
		return nil
	}
	quiet, name, all := zerolog.Nop().WithContext(ctx), e.Name(), e.Session.Threads()
	return func(threads int, f func(*plain.Engine) error) error {
		o := Options{Device: string(torch.CPU), Engine: name, Threads: threads}
		return with(quiet, o, max(all/threads, 1), func(forked *Engine) error { return f(forked.Engine) })
	}
}
