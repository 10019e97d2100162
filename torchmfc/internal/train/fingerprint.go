package train

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
)

// takeFingerprints samples the stage's fingerprint, if it has one, under every start's latest and kept weights.
func (l *Loop) takeFingerprints(ctx context.Context) error {
	f := l.stage.Fingerprint
	if f.Program == nil {
		return nil
	}
	return l.crew.each(func(r *runner) (err error) {
		take := func(w plain.Weights) ([]float64, error) {
			samples, err := r.engine.Measure(ctx, f.Program, w, f.Size, key.Key{Seed: l.Seed, Purpose: key.Probe, Index: -1 << 20})
			return samples.Total(), err
		}
		if r.print, err = take(r.live); err != nil || r.kept == nil {
			return err
		}
		kept := r.engine.Upload(l.Weights, r.kept)
		defer kept.Free()
		r.before, err = take(kept)
		return err
	})
}

// compareFingerprints adds the distances between the starts' fingerprints to their scores.
func compareFingerprints(runners []*runner, scores []method.Score) {
	distance := func(a, b []float64) float64 {
		if d := floats.Distance(a, b, 2) / math.Sqrt(float64(len(a))); graph.Finite(d) {
			return d
		}
		return math.MaxFloat32 // a checkpoint holds only finite numbers
	}
	for i, r := range runners {
		if r.print == nil {
			return
		}
		if scores[i].Undone = r.undone; r.undone {
			r.print = r.before
		}
		if scores[i].Size = distance(r.print, make([]float64, len(r.print))); r.before != nil {
			scores[i].Moved = distance(r.print, r.before)
		}
		for j, earlier := range runners[:i] {
			if d := distance(r.print, earlier.print); j == 0 || d < scores[i].Apart {
				scores[i].Apart = d
			}
		}
	}
}
