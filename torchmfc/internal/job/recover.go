package job

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/rs/zerolog"

	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// noKernelsFile, in a run folder, holds the error with which the GPU failed under the fused engine.
// While it is there, --engine auto takes the plain engine on a GPU.
const noKernelsFile = "fused-failed.txt"

// Train does a job. If ctx ends, it saves and returns an error that wraps the cause.
//
// Under --engine auto, a failure of the fused engine makes it go on from the last checkpoint on the
// plain one. If the GPU cannot evaluate a finished training, the CPU does.
func Train(ctx context.Context, job Job) (*policy.Stored, error) {
	log, deadline := zerolog.Ctx(ctx), time.Now().Add(job.MaxTime)
	t := &trainer{Job: job, deadline: deadline}
	r, err := t.attempt(ctx)
	if err == nil || t.manifest == nil || ctx.Err() != nil {
		return r, err
	}
	advice := "the same command goes on from there"
	if t.automatic() && errors.Is(err, engine.ErrKernels) {
		log.Warn().Str("reason", err.Error()).Msg("going on from the last checkpoint with the plain engine")
		t, advice = &trainer{Job: job, deadline: deadline}, advice+" on the plain engine"
		r, err = t.attempt(engine.WithoutKernels(ctx))
	}
	if _, inLibtorch := errors.AsType[*torch.Error](err); !inLibtorch || t.manifest == nil {
		return r, err
	}
	if t.scheduleDone() && t.automatic() && job.Hardware.Device != string(torch.CPU) {
		log.Warn().Str("reason", err.Error()).Msg("evaluating on the CPU")
		job.Hardware.Device = string(torch.CPU)
		return (&trainer{Job: job, deadline: deadline}).attempt(engine.WithoutKernels(ctx))
	}
	return nil, fmt.Errorf("%w; %s keeps the last checkpoint, and %s", err, t.writer.Folder, advice)
}

func (j Job) automatic() bool { return j.Hardware.Engine == "" || j.Hardware.Engine == engine.Auto }

// withEngine is [engine.With], except that the run folder remembers a failure of the fused engine.
// A CUDA error can leave the GPU unusable to this process, so the next one must know of it.
func (t *trainer) withEngine(ctx context.Context, f func(*engine.Engine) error) error {
	if t.writer != nil && t.automatic() {
		if _, err := os.Stat(t.writer.Path(noKernelsFile)); err == nil {
			zerolog.Ctx(ctx).Info().Str("reason", "see "+t.writer.Path(noKernelsFile)).Msg("not using the fused engine")
			ctx = engine.WithoutKernels(ctx)
		}
	}
	err := engine.With(ctx, t.Hardware, f)
	if t.writer != nil && errors.Is(err, engine.ErrKernels) {
		if failure := os.WriteFile(t.writer.Path(noKernelsFile), []byte(err.Error()+"\n"), 0o666); failure != nil {
			return fault.Storage.Wrap(errors.Join(err, failure))
		}
	}
	return err
}
