package job

import (
	"math"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/train"
)

func onGPU(t *testing.T, o engine.Options, f func(e *engine.Engine)) {
	t.Helper()
	started := false
	err := engine.With(t.Context(), o, func(e *engine.Engine) error {
		started = true
		f(e)
		return nil
	})
	if !started && fault.Of(err) == fault.Device {
		t.Skip(err)
	}
	must(t, err)
}

// The rate and the noise change at every step, so a replay that froze either would differ.
func TestGPUReplayEqualsEagerSteps(t *testing.T) {
	for _, job := range []Job{
		smallJob(t, herd, settings.Settings{}),
		smallJob(t, herd, settings.Settings{Embedding: "histogram-cnn"}),
		smallJob(t, "crowd-motion", settings.Settings{Preset: settings.Paper}),
		smallJob(t, "bank-crashes", settings.Settings{}),
		smallJob(t, "drones", settings.Settings{}),
		smallJob(t, "congestion", settings.Settings{Algorithm: "dynamic"}),
	} {
		onGPU(t, engine.Options{Device: "cuda", Engine: engine.Plain}, func(e *engine.Engine) {
			plan, err := Prepare(t.Context(), e, job.Problem, job.Settings)
			must(t, err)
			list := method.Weights(plan.Method)
			steps := func(eager int) []train.Step {
				w := e.Upload(list, graph.FirstValues(list, key.Key{}))
				defer w.Free()
				st := train.NewStepper(t.Context(), e.Engine, plan.Outline[0], w)
				defer st.Free()
				st.UntilCapture = eager
				for i := range 12 {
					st.Step(key.Key{Purpose: key.Training, Index: i}, 2e-3*float64(i))
				}
				if st.Captured() != (eager < 12) {
					t.Errorf("%s: no graph was captured", job.Problem.Name)
				}
				return st.Wait()
			}
			want := steps(12)
			for i, got := range steps(2) {
				if !(math.Abs(got.Loss/want[i].Loss-1) < 1e-3 && math.Abs(got.GradientNorm/want[i].GradientNorm-1) < 1e-2) {
					t.Errorf("%s: step %d gave %+v, want %+v", job.Problem.Name, i, got, want[i])
				}
			}
		})
	}
}

func TestGPURunResumesOnEitherDevice(t *testing.T) {
	gpu := engine.Options{Device: "cuda"}
	onGPU(t, gpu, func(*engine.Engine) {})
	job := smallJob(t, herd, settings.Settings{Iterations: 400})
	onCPU := elsewhere(t, job)
	job.Hardware, onCPU.Dir = gpu, job.Dir
	interrupt(t, job, 73)
	interrupt(t, onCPU, 200)
	v := finish(t, job).Result.Evaluation
	if len(endingOf(t, job.Dir).metrics) != 400 || v.Gap.Mean > 0.05*v.Gain.Mean {
		t.Errorf("the gap is %+v and the gain %+v", v.Gap, v.Gain)
	}
}
