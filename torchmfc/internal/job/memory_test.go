package job

import (
	"fmt"
	"os"
	"runtime/debug"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
	"github.com/torchmfc/torchmfc/torchmfc/internal/train"
)

func TestTrainingHoldsNoMoreTensorsAsItGoes(t *testing.T) {
	for _, job := range []Job{smallJob(t, herd, settings.Settings{Iterations: 10}), smallJob(t, "die", settings.Settings{Iterations: 5, Algorithm: "dynamic"})} {
		must(t, engine.With(t.Context(), job.Hardware, func(e *engine.Engine) error {
			plan, err := Prepare(t.Context(), e, job.Problem, job.Settings)
			must(t, err)
			var live []int
			for range 2 {
				l := &train.Loop{
					State: &train.State{}, Engine: e.Engine, Schedule: plan.Schedule, Weights: method.Weights(plan.Method),
					Record: func(train.Progress) error { return nil }, Save: func(*train.State) error { return nil },
				}
				must(t, l.Run(t.Context()))
				live = append(live, e.Session.Live())
			}
			if live[1] != live[0] {
				t.Errorf("%s: the session held %v tensors", job.Problem.Name, live)
			}
			return nil
		}))
	}
}

func TestAcceptMemoryIsFlat(t *testing.T) {
	testbed.Accept(t)
	job := smallJob(t, "systemic-risk", settings.Settings{Iterations: 5000})
	job.Settings.Width, job.Settings.Particles, job.CheckpointEvery = 32, 32, 250
	resident := map[int]int{}
	job.Progress = func(p train.Progress) {
		if p.Iteration%500 == 0 {
			debug.FreeOSMemory()
			text, err := os.ReadFile("/proc/self/statm")
			must(t, err)
			var size, pages int
			_, err = fmt.Sscan(string(text), &size, &pages)
			must(t, err)
			resident[p.Iteration] = pages * os.Getpagesize() >> 10
		}
	}
	finish(t, job)
	t.Log("KiB by iteration:", resident)
	if resident[5000] > resident[500]*105/100 {
		t.Error("memory grew by more than 5%")
	}
}
