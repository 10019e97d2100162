package job

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fused"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/emulator"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
	"github.com/torchmfc/torchmfc/torchmfc/internal/train"
)

var errInjected = errors.New("an injected failure")

// faulty is an emulated GPU that fails once the log has some words. All its launches then fail, or its compilations.
type faulty struct {
	after       string
	compilation bool
	// lost makes the plain engine's evaluation fail too, so many times, as on a GPU that is left unusable.
	lost int

	log      strings.Builder
	launches int
}

func (f *faulty) context(t *testing.T) context.Context {
	log := zerolog.New(&f.log).Hook(zerolog.HookFunc(func(_ *zerolog.Event, _ zerolog.Level, message string) {
		if strings.Contains(message, "evaluating the best") && f.lost > 0 {
			f.lost--
			panic(&torch.Error{Op: "copy", Message: "CUDA error: " + errInjected.Error()})
		}
	}))
	return engine.WithKernels(log.WithContext(t.Context()), func(s *torch.Session, device torch.Device) fused.Device {
		if device.IsCUDA() {
			t.Skip("the emulation needs the CPU")
		}
		d := &emulator.Device{Session: s, Card: emulator.T4, Launching: func(string, torch.Grid) error {
			if f.launches++; f.after != "" && strings.Contains(f.log.String(), f.after) {
				return errInjected
			}
			return nil
		}}
		if f.compilation {
			d.Rewrite = func(string, string) (string, error) { return "", errInjected }
		}
		return d
	})
}

// briefJob has a single stage and populations of one tile, which the emulation runs quickly.
func briefJob(t *testing.T) Job {
	job := smallJob(t, "die", settings.Settings{Preset: settings.Paper, Iterations: 6})
	job.Hardware.Device, job.CheckpointEvery = engine.Auto, 2
	job.Settings.Width, job.Settings.Depth = 64, 1
	return job
}

func TestAFailureOfTheKernelsStillGivesTheResult(t *testing.T) {
	reference := briefJob(t)
	reference.Hardware.Engine = engine.Plain
	want := finish(t, reference).Result
	for name, f := range map[string]*faulty{
		"none":                     {},
		"compilation":              {compilation: true},
		"the first launch":         {after: "training"},
		"a launch in training":     {after: "iteration 3"},
		"a launch in evaluation":   {after: "evaluating"},
		"a GPU lost in evaluation": {lost: 2},
	} {
		job := briefJob(t)
		job.Progress = func(p train.Progress) {
			if p.Iteration == 3 {
				f.log.WriteString("iteration 3\n")
			}
		}
		r, err := Train(f.context(t), job)
		must(t, err)
		got, failed := r.Result, name != "none"
		if !(math.Abs(got.Evaluation.Cost.Mean/want.Evaluation.Cost.Mean-1) < 1e-3) || got.Iterations != want.Iterations || len(endingOf(t, job.Dir).metrics) != want.Iterations {
			t.Errorf("%s: got the cost %v after %d iterations, want %v", name, got.Evaluation.Cost, got.Iterations, want.Evaluation.Cost)
		}
		if (got.Engine == engine.Fused) == failed || strings.Contains(f.log.String(), errInjected.Error()) != failed {
			t.Errorf("%s: the engine is %s, and the log is %s", name, got.Engine, &f.log)
		}
	}
}

func TestTheSameCommandResumesWithoutKernelsAfterTheCardIsLost(t *testing.T) {
	job, first, second := briefJob(t), &faulty{}, &faulty{}
	job.Progress = func(p train.Progress) {
		if p.Iteration == 5 {
			panic(&torch.Error{Op: "copy", Message: "CUDA error: an illegal memory access"})
		}
	}
	_, err := Train(first.context(t), job)
	wantError(t, err, fault.Device, "the same command goes on from there on the plain engine")
	job.Progress = nil
	r, err := Train(second.context(t), job)
	must(t, err)
	if first.launches == 0 || second.launches > 0 || r.Result.Iterations != 6 || !strings.Contains(second.log.String(), `"iteration":4,"message":"resuming"`) {
		t.Errorf("there were %d and %d launches, and the log is %s", first.launches, second.launches, &second.log)
	}
}
