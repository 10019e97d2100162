package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/rs/zerolog"
	"github.com/schollz/progressbar/v3"

	"github.com/torchmfc/torchmfc/torchmfc"
)

const (
	logPeriod    = 5 * time.Second
	redrawPeriod = 100 * time.Millisecond
)

// progress shows training as a bar on a terminal, and as log lines elsewhere.
type progress struct {
	app   *app
	drawn bool // whether it is a bar
	bar   *progressbar.ProgressBar

	planned    int
	validation *float64
	shown      time.Time
}

func (a *app) newProgress() *progress {
	return &progress{app: a, drawn: a.onTerminal() && a.logFormat == "text" && !a.quiet}
}

// attach returns a context whose log lines wipe the bar first.
func (p *progress) attach(ctx context.Context) context.Context {
	return p.app.log.Hook(zerolog.HookFunc(func(*zerolog.Event, zerolog.Level, string) { p.clear() })).WithContext(ctx)
}

func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear() // a terminal that has gone does not stop training
	}
}

func (p *progress) update(m torchmfc.Progress) {
	if m.Validated {
		p.validation = &m.Validation
	}
	switch since := time.Since(p.shown); {
	case p.drawn && since >= redrawPeriod:
		p.draw(m)
	case !p.drawn && (since >= logPeriod || m.Iteration == m.Planned || p.app.verbose && (m.Validated || since >= logPeriod/10)):
		p.log(m)
	default:
		return
	}
	p.shown = time.Now()
}

func (p *progress) log(m torchmfc.Progress) {
	event := p.app.log.Info().Int("iteration", m.Iteration).Str("stage", m.Stage).Float32("loss", float32(m.Loss))
	if m.Planned > 0 {
		event.Int("planned", m.Planned)
	}
	if p.validation != nil {
		event.Float32("validation", float32(*p.validation))
	}
	event.Msg("progress")
}

func (p *progress) draw(m torchmfc.Progress) {
	if p.bar == nil || m.Planned != p.planned {
		p.clear()
		length := m.Planned
		if length == 0 {
			length = -1 // a spinner
		}
		p.planned, p.bar = m.Planned, progressbar.NewOptions(length,
			progressbar.OptionSetWriter(p.app.errOut), progressbar.OptionSetWidth(16), progressbar.OptionShowCount(),
			progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false),
			progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionClearOnFinish())
	}
	figure := fmt.Sprintf("loss %.5g", m.Loss)
	if p.validation != nil {
		figure = fmt.Sprintf("validation %.6g", *p.validation)
	}
	p.bar.Describe(fmt.Sprintf("%s %s, %s", m.Elapsed.Round(time.Second), m.Stage, figure))
	_ = p.bar.Set(m.Iteration) // as in clear
}
