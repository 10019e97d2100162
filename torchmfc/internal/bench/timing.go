package bench

import (
	"context"
	"slices"
	"time"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/train"
)

// The peers under scripts/peers time themselves in the same way.
const (
	gpuRound     = 3 // iterations between two waits for the device; on the CPU a round is one
	fewestRounds = 3
)

// Time trains from the first weights for about so long, and returns the median time of an iteration:
// noise, rollout, gradient and Adam's update. The first round, which fills caches, does not count.
func Time(ctx context.Context, e *plain.Engine, stage method.Stage, duration time.Duration) (time.Duration, error) {
	w := firstWeights(e, stage)
	defer w.Free()
	stage.Iterations = 0 // the clock ends it
	stepper := train.NewStepper(ctx, e, stage, w)
	defer stepper.Free()
	k, length := key.Key{Purpose: key.Training}, time.Duration(1)
	if e.Options.Device.IsCUDA() {
		length = gpuRound
	}
	var rounds []time.Duration
	for timed := time.Duration(0); len(rounds) <= fewestRounds || timed < duration; {
		start := time.Now()
		for range length {
			if ctx.Err() != nil {
				return 0, context.Cause(ctx)
			}
			stepper.Step(k, stage.Rate)
			k.Index++
		}
		if slices.ContainsFunc(stepper.Wait(), train.Step.Skipped) {
			return 0, fault.Diverged.Errorf("the loss or its gradient is not finite by iteration %d, so there is no training to time", k.Index)
		}
		if rounds = append(rounds, time.Since(start)); len(rounds) > 1 {
			timed += rounds[len(rounds)-1]
		}
	}
	rounds = rounds[1:]
	slices.Sort(rounds)
	return (rounds[(len(rounds)-1)/2] + rounds[len(rounds)/2]) / (2 * length), nil
}

func firstWeights(e *plain.Engine, stage method.Stage) plain.Weights {
	return e.NewWeights(graph.Weights(stage.Train.Program.Roots()...), key.Key{Purpose: key.Weights})
}
