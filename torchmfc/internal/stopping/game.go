package stopping

import (
	"context"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

func (m *solver) Unmoved() []string { return nil }

func (m *solver) Exploitability(ctx context.Context, e *plain.Engine, w graph.Arrays, size graph.Size, seed int64) (*result.Exploitability, error) {
	return nil, nil
}
