package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fused"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// ErrKernels marks a failure on a GPU where the fused engine's kernels have run. They may be its
// cause, since CUDA reports a kernel's fault at some later call, and then at every call of the process.
var ErrKernels = errors.New("the GPU failed under the fused engine")

// Kernels returns the device that runs the fused engine's kernels, or nil if there is none.
type Kernels func(*torch.Session, torch.Device) fused.Device

type kernelsKey struct{}

// WithKernels replaces the GPU's kernels for the engines that start under the returned context. Tests give an emulated GPU.
func WithKernels(ctx context.Context, k Kernels) context.Context {
	return context.WithValue(ctx, kernelsKey{}, k)
}

// WithoutKernels returns a context under which [Auto] does not take the fused engine.
func WithoutKernels(ctx context.Context) context.Context {
	return WithKernels(ctx, func(*torch.Session, torch.Device) fused.Device { return nil })
}

// newFused returns the fused back end, or nil if there is no device for its kernels.
func (e *Engine) newFused(ctx context.Context, strict bool) *fused.Backend {
	var device fused.Device
	if replaced, ok := ctx.Value(kernelsKey{}).(Kernels); ok {
		device = replaced(e.Session, e.Options.Device)
	} else if e.Options.Device.IsCUDA() {
		device = fused.CUDA(e.Session, e.Options.Device)
	}
	if device == nil {
		return nil
	}
	// This is read now, because later the memory that libtorch has cached would count as taken.
	free := device.FreeMemory()
	return fused.New(ctx, e.Engine, device, fused.Options{Strict: strict, TapeBytes: func(p *graph.Program, size graph.Size) int64 {
		return min(device.GPU().Memory/2, (free-int64(e.Memory(p, size)))/4*3)
	}})
}

// Compiles reports whether the engine compiles kernels, and so gains by being told what is coming.
func (e *Engine) Compiles() bool { return e.kernels != nil }

// Guess is [Engine.Expect] for stages that may never run. The engine must be one that [Engine.Compiles].
func (e *Engine) Guess(stages ...method.Stage) { e.kernels.Guess(workOf(stages)...) }

// Expect tells the engine of stages that are about to run, so that their kernels compile side by side
// in the background. It is only a hint: the fused engine compiles and checks whatever it is given,
// when that first runs. With --engine fused, it returns an error for a stage that is not covered.
func (e *Engine) Expect(stages ...method.Stage) error {
	if e.kernels == nil {
		return nil
	}
	return e.Session.Try(func() { e.kernels.Expect(workOf(stages)...) })
}

// Verify checks the stages' kernels now, for a caller that reports the engine without running them.
func (e *Engine) Verify(stages ...method.Stage) error {
	if e.kernels == nil {
		return nil
	}
	return e.Session.Try(func() {
		for _, stage := range stages {
			e.kernels.Check(fused.Work{Program: stage.Train.Program, Size: stage.Train.Size, Gradient: true})
		}
	})
}

// workOf lists what the stages run, in order.
func workOf(stages []method.Stage) (list []fused.Work) {
	for _, stage := range stages {
		if v := stage.Validation; v.Program != nil && !v.Program.Float64 {
			list = append(list, fused.Work{Program: v.Program, Size: v.Size})
		}
		if t := stage.Train; t.Program != nil && !t.Program.Float64 {
			list = append(list, fused.Work{Program: t.Program, Size: t.Size, Gradient: true})
		}
	}
	return list
}

// blameKernels adds [ErrKernels] to a failure of libtorch or CUDA, other than a lack of memory.
func (e *Engine) blameKernels(err error) error {
	if failure, ok := errors.AsType[*torch.Error](err); ok && !failure.OutOfMemory && e.kernels != nil && e.kernels.Launched() {
		return fmt.Errorf("%w, which --engine plain avoids: %w", ErrKernels, err)
	}
	return err
}
