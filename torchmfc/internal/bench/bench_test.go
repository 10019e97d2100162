package bench

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/train"
)

// The peers are checked against the sample, so it must be what the timed stepper computes.
func TestSampleIsTheFirstTimedIteration(t *testing.T) {
	for name, want := range map[string]map[string][]int{
		"crowd-motion/histogram/50": {"weight/embed.0.weight": {100, 16}, "weight/control1.3.weight": {100, 100}, "noise/W[1]": {3, 1, 50, 1}},
		"drones/mlp/5":              {"weight/policy.0.weight": {128, 203}, "weight/policy.2.weight": {100, 128}, "noise/block_row": {3, 5, 1, 1}},
	} {
		c, err := Parse(name, Changes{Sets: []string{"time.steps=3"}})
		if err != nil {
			t.Fatal(err)
		}
		if err := engine.With(t.Context(), engine.Options{Device: "cpu", Threads: 1}, func(e *engine.Engine) error {
			stage, err := c.Stage(t.Context(), e)
			if err != nil {
				return err
			}
			sample, norm := Sample(e.Engine, stage), 0.0
			for array, shape := range want {
				if !slices.Equal(sample[array].Shape, shape) {
					t.Errorf("%s: %s has the shape %v, want %v", name, array, sample[array].Shape, shape)
				}
			}
			for array, a := range sample {
				for _, x := range a.Values {
					if strings.HasPrefix(array, "gradient/") {
						norm = math.Hypot(norm, float64(x))
					}
				}
			}
			stepper := train.NewStepper(t.Context(), e.Engine, stage, firstWeights(e.Engine, stage))
			defer stepper.Free()
			stepper.Step(key.Key{Purpose: key.Training}, stage.Rate)
			first, loss := stepper.Wait()[0], float64(sample["loss"].Values[0])/stage.LossScale
			if !(math.Abs(loss/first.Loss-1) < 1e-6 && math.Abs(norm/first.GradientNorm-1) < 1e-4) {
				t.Errorf("%s: the sample has loss %g and gradient %g, and the stepper %+v", name, loss, norm, first)
			}
			return nil
		}); err != nil {
			t.Fatal(err)
		}
	}
}
