package search

import (
	"cmp"
	"fmt"
	"math"

	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

// tolerance is the gain that counts as none, and the gap that counts as closed, as a share of the cost.
const tolerance = 3e-3

// verdict judges the round that has just ended. final says that no further round is wanted.
func (r *run) verdict() (v result.Verdict, final bool) {
	best, limit := r.last.Scores[0], tolerance*r.scale
	e := &result.Evidence{Tolerance: limit, Starts: r.tried, Gain: best.Gain}
	if len(r.last.Scores) > 1 {
		e.Disagreement = &r.last.Scores[1].Behind
	}
	v = result.Verdict{Stopped: result.Unsettled, Evidence: e}
	// The first round follows too little training for its gain to mean anything.
	quiet, agreed := r.round > 1 && within(e.Gain, limit), within(e.Disagreement, 2*limit)
	more := fmt.Sprintf("run the same command with --budget %.3g to train on", 4*cmp.Or(r.Budget, 1))
	if r.Optimum != nil {
		e.Gap = &result.Estimate{Mean: best.Cost.Mean - *r.Optimum, Stderr: best.Cost.Stderr}
		if within(e.Gap, limit) {
			v.Stopped = result.Converged
			return v, e.Gap.Mean < r.Aim*r.scale || r.stalled()
		}
		if r.Limit != "" && quiet {
			v.Advice = "training gains nothing more, and " + r.Limit
			return v, true
		}
		v.Advice = "the gap to the optimum is still open: " + more
		return v, false
	}
	switch {
	case quiet && agreed:
		v.Stopped = result.Converged
		return v, true
	case quiet && r.warm:
		v.Stopped = result.Settled
		return v, true
	case e.Gain == nil || r.round == 1 || e.Gain.Mean-2*e.Gain.Stderr > 0 && !quiet:
		v.Advice = "the cost was still falling: " + more
	case e.Disagreement == nil || e.Disagreement.Mean-2*e.Disagreement.Stderr > 2*limit:
		v.Advice = "the starts end at different costs, so there may be local optima: " + more + ", or compare runs with other values of --seed"
	case e.Gain.Mean+2*e.Gain.Stderr < 0 && !quiet:
		v.Advice = "the last round raised the cost, and was undone: " + more + " at a lower rate, or bound the controls"
	default:
		v.Advice = "the cost is too noisy to tell whether it has settled: " + more + " with larger batches"
	}
	return v, false
}

// within reports whether an estimate is known to lie within a distance of 0.
func within(e *result.Estimate, distance float64) bool {
	return e != nil && math.Abs(e.Mean)+2*e.Stderr <= distance
}

// stalled reports whether the last round closed less than a fifth of the gap to the known optimum.
func (r *run) stalled() bool {
	best := r.last.Scores[0]
	return r.round > 1 && best.Gain != nil && best.Gain.Mean < (best.Cost.Mean-*r.Optimum)/4
}

// trapped reports whether a start is clearly behind the best, and gains too slowly to catch up.
func (r *run) trapped(s method.Score) bool {
	return s.Gain != nil && s.Behind.Mean-2*s.Behind.Stderr > max(2*tolerance*r.scale, 3*math.Abs(s.Gain.Mean))
}
