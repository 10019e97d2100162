package policy

import (
	"context"

	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

// Exploitability measures what one agent can save by leaving the policy. The size is one that [Stored.Evaluate] accepts.
func (r *Stored) Exploitability(ctx context.Context, e *engine.Engine, train method.Trainer, size graph.Size, seed int64) (*result.Exploitability, error) {
	m, err := NewMethod(r.Problem, r.Manifest.Settings) // one of its own, as in Evaluate
	if err != nil {
		return nil, err
	}
	return m.Exploitability(ctx, e.Engine, train, r.Weights, size, seed)
}
