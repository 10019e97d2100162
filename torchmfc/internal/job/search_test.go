package job

import (
	"path/filepath"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
)

// stiff has no exact solver, because of its bounds, and takes several starts and a relaxed penalty.
const stiff = `kind = "control"
params.goal = 1
time = { horizon = 1, steps = 3 }
noise.W = "brownian()"
state.x = { init = "normal(0, 0.1)", d = "u*dt + 0.001*dW" }
control.u = { min = -9, max = 9 }
cost = { running = "u^2", terminal = "1e4*(x - goal)^2" }
`

func stiffJob(t *testing.T, s settings.Settings, sets ...string) Job {
	s.Width, s.Depth, s.Particles = 8, 2, 16
	job := Job{Problem: testbed.Load(t, stiff, sets...), Settings: s, Dir: t.TempDir()}
	job.Hardware.Device, job.Hardware.Threads = "cpu", 2
	return job
}

func TestASearchIsTheSameWhenItIsStoppedOrItsBudgetGrows(t *testing.T) {
	whole := stiffJob(t, settings.Settings{Budget: 0.02})
	finish(t, whole)
	want := endingOf(t, whole.Dir)

	broken := stiffJob(t, settings.Settings{Budget: 1e-4})
	interrupt(t, broken, 31)
	interrupt(t, broken, 80)
	if r := finish(t, broken).Result; r.Stopped != result.Unsettled || r.Advice == "" || r.Iterations >= want.result.Iterations {
		t.Fatalf("the first round ended with %+v", r)
	}
	broken.Settings.Budget, broken.Hardware.Threads = whole.Settings.Budget, 1
	interrupt(t, broken, 300)
	finish(t, broken)
	wantSameEnding(t, broken.Dir, want)
}

// Without its noise the optimum is the mean of (goal - x)², which is goal² + 0.01.
func TestAWarmStartAdaptsAPolicy(t *testing.T) {
	cold := stiffJob(t, settings.Settings{})
	before := finish(t, cold).Result
	warm := stiffJob(t, settings.Settings{From: cold.Dir}, "goal=1.1", "time.steps=4")
	warm.Settings.Width, warm.Settings.Depth = 0, 0
	after := finish(t, warm).Result
	if cost := after.Evaluation.Cost.Mean; before.Stopped != result.Converged || after.Stopped != result.Settled || cost < 1.21 || cost > 1.01*1.23 {
		t.Errorf("the cold run ended %s, and the warm one %s at %g", before.Stopped, after.Stopped, cost)
	}

	warm.Dir, warm.Settings.Width = t.TempDir(), 16
	_, err := Train(t.Context(), warm)
	wantError(t, err, fault.Input, "--width 8")
	warm.Settings = settings.Settings{From: filepath.Join(cold.Dir, "nothing")}
	_, err = Train(t.Context(), warm)
	wantError(t, err, fault.Input, "--from")
	warm.Settings.From, warm.Problem = cold.Dir, testbed.Load(t, "price-impact")
	_, err = Train(t.Context(), warm)
	wantError(t, err, fault.Input, "--from")
}
