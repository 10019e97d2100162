package method

import (
	"context"
	"fmt"
	"maps"

	"github.com/rs/zerolog"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

// Trainer runs a schedule in memory, and returns the policy's weights. It begins from the given ones, or afresh if
// those are nil. A method that must train is handed one, so that reading a policy needs no training loop.
type Trainer func(ctx context.Context, e *plain.Engine, schedule Schedule, list []*graph.Weight, from graph.Arrays, seed int64) (graph.Arrays, error)

// Reply trains one agent's reply to a policy with the given weights, and returns what it saves on the noise of k.
// The cost of loss is the reply's less the policy's. The weights that only the reply has begin at their first values.
func (train Trainer) Reply(ctx context.Context, e *plain.Engine, schedule Schedule, policy graph.Arrays, loss Sample, k key.Key) (*result.Exploitability, error) {
	list := graph.Weights(loss.Program.Roots()...)
	first := graph.FirstValues(list, k)
	maps.Copy(first, policy)
	trained, err := train(zerolog.Ctx(ctx).With().Bool("reply", true).Logger().WithContext(ctx), e, schedule, list, first, int64(k.Bits("training")))
	if err != nil {
		return nil, fmt.Errorf("training a reply to the policy: %w", err)
	}
	w := e.Upload(list, trained)
	defer w.Free()
	samples, err := e.Measure(ctx, loss.Program, w, loss.Size, k)
	if err != nil {
		return nil, err
	}
	saving := result.Estimated(samples.Total())
	if saving.Mean = 0 - saving.Mean; !saving.Finite() {
		return nil, fault.Diverged.Errorf("the cost of the reply to the policy is not finite on fresh noise")
	}
	return &result.Exploitability{Estimate: saving}, nil
}
