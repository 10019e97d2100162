package sweep

import (
	"errors"
	"path/filepath"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/run"
)

// outcome is how a point ended. Its error may be read once done is closed.
type outcome struct {
	done chan struct{}
	err  error
}

// chained returns the flag, if any, that starts a point from its neighbour, for which it waits. The outcomes are those of
// the whole grid. A neighbour comes earlier in it, so some worker has already taken it.
func (g *Grid) chained(p Point, outcomes []outcome, out string) ([]string, error) {
	from := ""
	// A run that has begun keeps its source, even if values have since been added to an axis.
	if m, err := run.Folder(filepath.Join(out, p.Name)).Manifest(); err == nil {
		from = m.Requested.From
	} else {
		for i := p.neighbour; i >= 0 && from == ""; i = g.Points[i].neighbour { // past those that failed
			<-outcomes[i].done
			if err := outcomes[i].err; err == nil {
				from = filepath.Join(out, g.Points[i].Name)
			} else if errors.Is(err, fault.TimeUp) {
				return nil, err
			}
		}
	}
	if from == "" {
		return nil, nil
	}
	return []string{"--from=" + from}, nil
}
