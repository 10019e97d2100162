package train

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/rs/zerolog"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

// A stage that ends above its best validation by blowUp times the cost's scale has diverged.
const blowUp = 1000

// score returns the validation samples of some weights. Each stage has noise of its own, so that a
// policy which was chosen on one stage's is measured without bias on the next's.
func (l *Loop) score(ctx context.Context, e *plain.Engine, w plain.Weights) ([]float64, error) {
	v := l.stage.Validation
	samples, err := e.Measure(ctx, v.Program, w, v.Size, l.validationKey())
	total := samples.Total()
	floats.AddConst(v.Offset, total)
	return total, err
}

func (l *Loop) validationKey() key.Key {
	return key.Key{Seed: l.Seed, Purpose: key.Validation, Index: l.Stage << 20}
}

// measure scores every start's latest weights and, where that is wanted, its kept ones.
func (l *Loop) measure(ctx context.Context, alsoKept func(*runner) bool) error {
	return l.crew.each(func(r *runner) (err error) {
		r.latest, r.beforeNow = r.live.Download(), nil
		if r.now, err = l.score(ctx, r.engine, r.live); err != nil || r.kept == nil || !alsoKept(r) {
			return err
		}
		kept := r.engine.Upload(l.Weights, r.kept)
		defer kept.Free()
		r.beforeNow, err = l.score(ctx, r.engine, kept)
		return err
	})
}

// choose keeps a measured start's latest weights if the stage's rule prefers them, and reports whether it did.
func (l *Loop) choose(r *runner) bool {
	if r.beforeNow != nil && graph.Finite(floats.Sum(r.beforeNow)) {
		r.KeptCost = new(stat.Mean(r.beforeNow, nil))
	}
	cost := stat.Mean(r.now, nil)
	if !graph.Finite(cost) || !r.latest.Finite() || l.stage.Keep != method.KeepLast && r.KeptCost != nil && cost >= *r.KeptCost+l.stage.Slack {
		return false
	}
	r.kept, r.KeptCost, r.KeptIteration = r.latest, &cost, l.Iteration
	return true
}

// validate returns the first start's score within a stage. If it counts, each start may keep its weights.
func (l *Loop) validate(ctx context.Context, counts bool) (float64, error) {
	if err := l.measure(ctx, func(r *runner) bool { return counts && r.KeptCost == nil }); err != nil {
		return 0, err
	}
	for _, r := range l.crew.runners {
		if counts {
			l.choose(r)
		}
	}
	return stat.Mean(l.crew.runners[0].now, nil), nil
}

// judge ends a stage: it chooses each start's weights, ranks the starts and stores the outcome. It returns
// the best start's latest score, or a [fault.Diverged] error if the stage ended in ruin.
func (l *Loop) judge(ctx context.Context) (cost float64, err error) {
	if l.stage.Validation.Program != nil {
		if err := l.measure(ctx, func(*runner) bool { return true }); err != nil {
			return 0, err
		}
	}
	if err := l.stuck(); err != nil {
		return math.NaN(), err
	}
	if finite, err := l.crew.readBack(); err != nil {
		return 0, err
	} else if !finite {
		return math.NaN(), l.diverged("the weights are not finite")
	}
	if l.stage.Validation.Program == nil {
		return 0, nil
	}
	if err := l.takeFingerprints(ctx); err != nil {
		return 0, err
	}
	outcome, ranked := l.rank()
	compareFingerprints(ranked, outcome.Scores)
	if ranked == nil {
		return math.NaN(), l.diagnosed("no validation cost was finite", func(r *runner) error {
			v, sample := l.stage.Validation, slices.IndexFunc(r.now, func(x float64) bool { return !graph.Finite(x) })
			return r.engine.DiagnoseMeasure(v.Program, r.live, v.Size, l.validationKey(), sample)
		})
	}
	best := ranked[0]
	cost = stat.Mean(best.now, nil)
	if l.stage.Keep == method.KeepBest && cost-*best.KeptCost > blowUp*max(math.Abs(*best.KeptCost), 1/cmp.Or(l.stage.LossScale, 1)) {
		return cost, l.diverged("the validation cost rose from %.4g to %.4g", *best.KeptCost, cost)
	}
	if l.stage.Check != nil {
		if err := l.crew.each(func(r *runner) (err error) {
			if r == best {
				kept := r.engine.Upload(l.Weights, r.kept)
				defer kept.Free()
				outcome.Constraints, err = l.stage.Check(ctx, r.engine, kept, l.validationKey())
			}
			return err
		}); err != nil {
			return 0, err
		}
	}
	l.Starts = nil
	for _, r := range ranked {
		l.Starts = append(l.Starts, r.start)
	}
	if l.Outcomes == nil {
		l.Outcomes = map[int]method.Outcome{}
	}
	l.Outcomes[l.Stage] = outcome
	zerolog.Ctx(ctx).Debug().Str("stage", l.stage.Name).Interface("outcome", outcome).Msg("a stage ends")
	return cost, nil
}

// stuck returns an error if no start can go on. One that has earlier weights to return to can,
// unless it got stuck on those very weights.
func (l *Loop) stuck() error {
	for _, r := range l.crew.runners {
		if r.Skipped < min(maxSkipped, l.stage.Iterations/2+1) || l.stage.Undoable() && r.kept != nil && l.done() > 2*maxSkipped {
			return nil
		}
	}
	symptom := fmt.Sprintf("the cost or its gradient was not finite %d times in a row", l.crew.runners[0].Skipped)
	return l.diagnosed(symptom, func(r *runner) error { return r.stepper.sim.Diagnose(r.live) })
}

// diagnosed returns a [fault.Diverged] error for a symptom, with the cause that diagnose finds in the first start.
func (l *Loop) diagnosed(symptom string, diagnose func(*runner) error) error {
	first, cause := l.crew.runners[0], ""
	if err := l.crew.each(func(r *runner) error {
		if r == first {
			if err := diagnose(r); err != nil {
				cause = " (" + err.Error() + ")"
			}
		}
		return nil
	}); err != nil {
		return err
	}
	return l.diverged("%s%s", symptom, cause)
}

// rank returns the measured starts that have a finite score, best first.
func (l *Loop) rank() (outcome method.Outcome, ranked []*runner) {
	samples, gains := map[*runner][]float64{}, map[*runner]*result.Estimate{}
	for _, r := range l.crew.runners {
		ruined := l.stage.Keep == method.KeepLast && r.Skipped >= maxSkipped
		if r.undone = ruined || !l.choose(r); !r.undone {
			samples[r] = r.now
		} else if l.stage.Keep == method.KeepBest || l.stage.Undoable() {
			samples[r] = r.beforeNow
		}
		if r.beforeNow != nil {
			if gain := result.Paired(r.beforeNow, r.now); gain.Finite() {
				gains[r] = &gain
			}
		}
		if samples[r] != nil && result.Estimated(samples[r]).Finite() {
			ranked = append(ranked, r)
		}
	}
	if l.stage.Keep != method.KeepLast {
		slices.SortStableFunc(ranked, func(a, b *runner) int { return cmp.Compare(*a.KeptCost, *b.KeptCost) })
	}
	for _, r := range ranked {
		outcome.Scores = append(outcome.Scores, method.Score{
			ID: r.ID, Cost: result.Estimated(samples[r]), Behind: result.Paired(samples[r], samples[ranked[0]]), Gain: gains[r],
		})
	}
	if ranked != nil {
		outcome.Noise, outcome.OwnNoise = noiseShares(ranked[0].memory)
	}
	return outcome, ranked
}
