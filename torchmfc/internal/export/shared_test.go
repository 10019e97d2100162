package export_test

import (
	"math"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/trace"
)

// The expected controls are those of the simulation.
func TestAStationaryModelHasNoTimeAndGivesSharedControls(t *testing.T) {
	const step, particles = 7, 24
	stored := trainedOn(t, `kind = "control"
time = { horizon = inf, dt = 1, discount = 0.5, stretch = 10 }
noise.W = "brownian()"
state.x = { init = "normal(1, 1)", next = "x/2 + u + r + dW" }
control = { u = { max = "k" }, r = { common = true }, k = { constant = true } }
cost.running = "x^2 + u^2 + r^2 + (k - 1)^2"
policy.observe = ["x", "density(x, 0.5)"]
`, torchmfc.Settings{Particles: particles})
	paths := must(trace.Record(t.Context(), stored, oneThread, trace.Request{Size: graph.Size{Populations: 1, Particles: particles}}))
	inputs, _ := observed(stored, paths, step)
	delete(inputs, "t")
	outputs := runONNX(t, []call{{model(t, must(torchmfc.OpenRun(stored.Path())), torchmfc.ExportOptions{}), inputs}})[0]
	for _, control := range paths.Controls {
		want := control.At(step, 0)
		for i := range particles {
			if got := outputs[control.Name].Values[i]; !(math.Abs(got-want[i%len(want)]) < 1e-5) {
				t.Errorf("%s[%d] is %v, want %v", control.Name, i, got, want[i%len(want)])
			}
		}
	}
}
