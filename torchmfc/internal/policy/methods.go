package policy

import (
	"context"

	"github.com/torchmfc/torchmfc/torchmfc/internal/control"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/stopping"
)

// NewMethod returns the method of a problem's kind, for resolved settings.
func NewMethod(p *problem.Problem, resolved settings.Settings) (method.Method, error) {
	if p.Control != nil {
		return control.New(p, resolved)
	}
	return stopping.New(p, resolved)
}

// Resolve checks a problem and its settings, and fills in the defaults.
func Resolve(ctx context.Context, e *plain.Engine, p *problem.Problem, s settings.Settings) (settings.Settings, error) {
	if p.Control != nil {
		return control.Resolve(ctx, e, p, s)
	}
	return stopping.Resolve(ctx, e, p, s)
}
