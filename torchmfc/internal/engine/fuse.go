package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/rs/zerolog"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fused"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
)

// Choose picks the engine for the programs that are about to be trained or evaluated, each at its size.
// It takes the fused one on a GPU, once its kernels have agreed with the plain engine.
func (e *Engine) Choose(ctx context.Context, samples ...method.Sample) error {
	device := e.Options.Device
	if e.requested == Plain || !device.IsCUDA() {
		return nil
	}
	if e.kernels == nil {
		// Later, what libtorch has cached would count as taken.
		free, total := e.Session.GPUMemory()
		e.kernels = &kernels{fused.New(e.Engine, fused.CUDA(e.Session, device), total/2), free, total}
	}
	return e.fuse(ctx, samples)
}

// kernels is the fused back end, with the bytes that its GPU had when it began.
type kernels struct {
	*fused.Backend
	free, total int64
}

func (e *Engine) fuse(ctx context.Context, samples []method.Sample) error {
	log := zerolog.Ctx(ctx)
	decline := func(reason error) error {
		switch {
		case e.requested != Fused:
			log.Warn().Str("reason", reason.Error()).Msg("using the plain engine")
			return nil
		case errors.Is(reason, fused.ErrNotCovered):
			return fault.Input.Errorf("--engine fused: %w", reason)
		default:
			return fmt.Errorf("--engine fused: %w", reason)
		}
	}
	e.Backend = plain.Reference
	var worst fused.Errors
	for _, sample := range samples {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		found, err := e.kernels.Check(sample.Program, sample.Size)
		if err != nil {
			return decline(err)
		}
		worst = fused.Errors{Loss: max(worst.Loss, found.Loss), Gradient: max(worst.Gradient, found.Gradient)}
	}
	e.Backend, e.kernels.Declined, e.kernels.TapeBytes = e.kernels.Backend, decline, e.kernels.total/2
	for _, sample := range samples {
		e.kernels.TapeBytes = min(e.kernels.TapeBytes, (e.kernels.free-int64(e.Memory(sample.Program, sample.Size)))/4*3)
	}
	log.Info().Str("loss_error", fmt.Sprintf("%.1e", worst.Loss)).Str("gradient_error", fmt.Sprintf("%.1e", worst.Gradient)).Msg("using the fused engine")
	return nil
}
