package fused_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fused"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/emulator"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// mutation returns a rewrite of the kernels with a name, or of all kernels.
func mutation(kernel, right, wrong string) func(source, name string) (string, error) {
	return func(source, name string) (string, error) {
		if kernel != "" && name != kernel {
			return source, nil
		}
		return strings.Replace(source, right, wrong, 1), nil
	}
}

func TestTheChecksOfADefaultRunFindFaults(t *testing.T) {
	c := trial{problem: "systemic-risk"}
	stages := c.method(t).Schedule().Outline
	for name, rewrite := range map[string]func(string, string) (string, error){
		"none":                        nil,
		"the sum sent between blocks": mutation("", "send(set + k * blocks + rank, sum)", "send(set + k * blocks + rank, 1e9f)"),
		"the shuffle":                 mutation("", "if (mask < sharers) sum += other;", "if (mask < sharers / 2) sum += other;"),
		"zeroed adjoint sums":         mutation("adjoint", "if (blocks == 1) totals[k] = sum;", "if (k > 0) sum = 0.f;\nif (blocks == 1) totals[k] = sum;"),
	} {
		emulated(emulator.H100, 0, false)(t, func(e *plain.Engine, d fused.Device) {
			d.(*emulator.Device).Rewrite = rewrite
			backend := c.backend(t, e, d)
			err := e.Session.Try(func() {
				for _, stage := range slices.Backward(stages) {
					backend.Check(fused.Work{Program: stage.Train.Program, Size: stage.Train.Size, Gradient: true})
					backend.Check(fused.Work{Program: stage.Validation.Program, Size: stage.Validation.Size})
				}
			})
			if t.Logf("%s: %v", name, err); rewrite == nil && err != nil || rewrite != nil && !errors.Is(err, fused.ErrMismatch) {
				t.Errorf("%s: got %v", name, err)
			}
		})
	}
}

// The two sizes share their source, and only the larger one has blocks that exchange sums.
func TestEachLaunchShapeHasItsOwnCheck(t *testing.T) {
	c := trial{problem: "systemic-risk", sets: coarse}
	p := c.sample(t).Program
	emulated(emulator.H100, 0, false)(t, func(e *plain.Engine, d fused.Device) {
		launches := 0
		d.(*emulator.Device).Rewrite = mutation("", "send(set + k * blocks + rank, sum)", "send(set + k * blocks + rank, 1e9f)")
		d.(*emulator.Device).Launching = func(name string, _ torch.Grid) error {
			if name == "forward" {
				launches++
			}
			return nil
		}
		e.Backend = c.backend(t, e, d)
		w := e.NewWeights(graph.Weights(p.Roots()...), key.Key{})
		for range 2 {
			if _, err := e.Measure(t.Context(), p, w, graph.Size{Populations: 2, Particles: 32}, key.Key{}); err != nil {
				t.Fatal(err)
			}
		}
		if launches != 3 {
			t.Errorf("two rollouts and one check made %d launches", launches)
		}
		if _, err := e.Measure(t.Context(), p, w, graph.Size{Populations: 2, Particles: 200}, key.Key{}); !errors.Is(err, fused.ErrMismatch) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAPairSumInACostIsChecked(t *testing.T) {
	c := trial{problem: "crowd-motion", sets: coarse, populations: 2, settings: settings.Settings{Embedding: "moments", Particles: 20}}
	sample := c.sample(t)
	for _, kernel := range []string{"forward", "adjoint"} {
		emulated(emulator.H100, 0, false)(t, func(e *plain.Engine, d fused.Device) {
			d.(*emulator.Device).Rewrite = func(source, name string) (string, error) {
				if !strings.Contains(source, "sums[0] += batch[0];") {
					return source, nil
				}
				return mutation(kernel, "sums[0] += batch[0];", "sums[0] -= batch[0];")(source, name)
			}
			e.Backend = c.backend(t, e, d)
			err := e.Session.Try(func() { trainAndMeasure(t, e, sample) })
			if !errors.Is(err, fused.ErrMismatch) || !strings.Contains(err.Error(), "a pair sum") {
				t.Errorf("%s: got %v", kernel, err)
			}
		})
	}
}
