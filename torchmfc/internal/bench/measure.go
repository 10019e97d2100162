package bench

import (
	"context"
	"fmt"
	"io"
	"math"
	"regexp"
	"time"

	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/output"
	"github.com/torchmfc/torchmfc/torchmfc/internal/run"
)

// Row is the result for one case.
type Row struct {
	Case         string  `json:"case"`
	Milliseconds float64 `json:"ms"`
	Populations  int     `json:"populations"`
	Particles    int     `json:"particles"`
	Steps        int     `json:"steps"`
	Device       string  `json:"device"`
	Engine       string  `json:"engine"`
	Threads      int     `json:"threads"`
	// PeakBytes is the most resident memory that the process has had so far.
	PeakBytes int64 `json:"peak_bytes"`
}

// Measure times a case for about that long. If sample is not empty, it first writes the case's [Sample] to that file.
func (c *Case) Measure(ctx context.Context, hardware Hardware, duration time.Duration, sample string, force bool) (row Row, err error) {
	err = engine.With(ctx, hardware, func(e *engine.Engine) (err error) {
		row, err = c.measure(ctx, e, duration, output.File{Path: sample, Kind: sampleKind, Force: force})
		return err
	})
	return row, err
}

const samplePurpose = "benchmark sample"

var sampleKind = output.Kind{Name: "a " + samplePurpose, Mark: regexp.MustCompile(`"torchmfc":"` + samplePurpose + `"`)}

// Hardware says where to time a case.
type Hardware = engine.Options

func (c *Case) measure(ctx context.Context, e *engine.Engine, duration time.Duration, sample output.File) (Row, error) {
	stage, err := c.Stage(ctx, e)
	if err != nil {
		return Row{}, err
	}
	if sample.Path != "" {
		if err := sample.Write(ctx, func(w io.Writer) error {
			return run.Encode(w, withScales(Sample(e.Engine, stage), c.scales), run.Labels{Purpose: samplePurpose})
		}); err != nil {
			return Row{}, fmt.Errorf("--sample: %w", err)
		}
	}
	median, err := Time(ctx, e.Engine, stage, duration)
	return Row{
		Case: c.Name, Milliseconds: math.Round(median.Seconds()*1e6) / 1e3,
		Populations: stage.Train.Size.Populations, Particles: stage.Train.Size.Particles, Steps: stage.Train.Program.Steps,
		Device: e.Device(), Engine: e.Name(), Threads: e.Session.Threads(), PeakBytes: PeakBytes(),
	}, err
}
