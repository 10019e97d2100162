package fused_test

import (
	"errors"
	"maps"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/control"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fused"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/emulator"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
)

func TestADraftHasTheKernelsOfTheRun(t *testing.T) {
	for _, name := range []string{"systemic-risk", "crowd-motion"} {
		c := trial{problem: name, sets: coarse, settings: settings.Settings{Particles: 100}}
		p := testbed.Load(t, name, c.sets...)
		draft, ok := control.Draft(p, c.settings)
		guessed, err := control.New(p, draft)
		if !ok || err != nil {
			t.Fatal(ok, err)
		}
		if got, want := sourcesOf(t, guessed), sourcesOf(t, c.method(t)); len(want) == 0 || !maps.Equal(got, want) {
			t.Errorf("%s: the draft has %d kernels and the run %d, and they differ", name, len(got), len(want))
		}
	}
}

// sourcesOf returns the kernels that a method's stages need.
func sourcesOf(t *testing.T, m method.Method) (sources map[string]bool) {
	emulated(emulator.H100, 0, false)(t, func(e *plain.Engine, d fused.Device) {
		d.(*emulator.Device).Rewrite = func(string, string) (string, error) { return "", errors.ErrUnsupported }
		backend := trial{}.backend(t, e, d)
		for _, stage := range m.Schedule().Outline {
			backend.Guess(fused.Work{Program: stage.Train.Program, Size: stage.Train.Size, Gradient: true},
				fused.Work{Program: stage.Validation.Program, Size: stage.Validation.Size})
		}
		sources = backend.Sources()
	})
	return sources
}
