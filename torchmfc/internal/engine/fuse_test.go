package engine

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fused"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/emulator"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// emulated calls f with an engine whose kernels run on an emulated H100.
func emulated(t *testing.T, ctx context.Context, d emulator.Device, strict bool, f func(*Engine)) {
	testbed.Engine(t, torch.Float32, func(base *plain.Engine) {
		d.Session, d.Card = base.Session, emulator.H100
		e := &Engine{Engine: base}
		e.kernels = e.newFused(WithKernels(ctx, func(*torch.Session, torch.Device) fused.Device { return &d }), strict)
		e.Backend = e.kernels
		defer e.Backend.Close()
		f(e)
	})
}

// No call tells the engine of the program in advance.
func TestKernelsAreUsedOnlyIfTheyAgree(t *testing.T) {
	mean := steered((*graph.Graph).Mean)
	median := steered(func(g *graph.Graph, x *graph.Node) *graph.Node { return g.Quantile(x, 0.5) })
	miscompile := func(source, _ string) (string, error) {
		return strings.Replace(source, "if (blocks == 1) totals[k] = sum;", "if (sum += 100.f; blocks == 1) totals[k] = sum;", 1), nil
	}
	for _, c := range []struct {
		sample method.Sample
		device emulator.Device
		says   string
		kind   fault.Kind // with --engine fused, or 0 for no failure
	}{
		{mean, emulator.Device{}, "using the fused engine", 0},
		{median, emulator.Device{}, "does not cover quantile inside the time loop", fault.Input},
		{mean, emulator.Device{Rewrite: miscompile}, "disagrees with the plain one", fault.Internal},
		{mean, emulator.Device{Rewrite: func(string, string) (string, error) { return "", torch.ErrNoNVRTC }}, "NVRTC was not found", fault.Device},
		{mean, emulator.Device{Launching: func(string, torch.Grid) error { return errors.New("no launch") }}, "no launch", fault.Device},
	} {
		for _, strict := range []bool{false, true} {
			var log strings.Builder
			emulated(t, zerolog.New(&log).WithContext(t.Context()), c.device, strict, func(e *Engine) {
				w := e.NewWeights(graph.Weights(c.sample.Program.Roots()...), key.Key{Seed: 7})
				got, err := e.Measure(t.Context(), c.sample.Program, w, c.sample.Size, key.Key{})
				if strict && c.kind != 0 {
					if err == nil || fault.Of(err) != c.kind || !strings.Contains(err.Error(), c.says) {
						t.Errorf("%s: got %v", c.says, err)
					}
					return
				}
				testbed.Must(t, err)
				want, err := (&plain.Engine{Session: e.Session}).Measure(t.Context(), c.sample.Program, w, c.sample.Size, key.Key{})
				testbed.Must(t, err)
				if !(math.Abs(got[0][0]/want[0][0]-1) < 1e-3) || (e.Name() == Fused) != (c.kind == 0) || !strings.Contains(log.String(), c.says) {
					t.Errorf("%s: got %v on the %s engine, want %v; the log is %s", c.says, got, e.Name(), want, &log)
				}
			})
		}
	}
}

func TestTheProbeLaunchesCooperatively(t *testing.T) {
	refuse := func(name string, grid torch.Grid) error {
		if name == "adjoint" && grid.Cooperative {
			return errors.New("no cooperative launch")
		}
		return nil
	}
	emulated(t, t.Context(), emulator.Device{}, true, func(e *Engine) { testbed.Must(t, e.Probe()) })
	emulated(t, t.Context(), emulator.Device{Launching: refuse}, true, func(e *Engine) {
		testbed.WantError(t, e.Probe(), fault.Device, "no cooperative launch")
	})
}
