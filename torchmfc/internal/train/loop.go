// Package train is the training loop. It knows no method and no file: it follows a schedule of stages, and
// reports and saves through hooks.
package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/rs/zerolog"
	"gonum.org/v1/gonum/stat"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

const (
	// maxSkipped iterations in a row that are not finite end a run.
	maxSkipped = 10
	// A run whose last validation is above its best by blowUp times the cost's scale has diverged too.
	blowUp = 1000
	// queuedTime is about how much work the loop queues on a GPU before it reads the outcomes.
	queuedTime = 200 * time.Millisecond
	// checkpointPeriod is the most training time that a killed process loses by default.
	checkpointPeriod = 10 * time.Second
)

// Progress describes one iteration.
type Progress struct {
	result.Metric
	// Planned is the iteration at which the schedule's segment ends, or 0 while validation decides that.
	Planned int
}

// Loop runs one segment of the schedule. Its state can be saved between any two iterations, and no
// weight depends on when that happens.
type Loop struct {
	*State
	Engine  *plain.Engine
	Stages  []method.Stage
	Weights []*graph.Weight
	Seed    int64

	// ValidateEvery, if positive, adds validations to the metrics, and CheckpointEvery replaces
	// saving by the clock. Both are in iterations, and neither changes a weight or the policy.
	ValidateEvery, CheckpointEvery int
	// Record is given each iteration in order, and Save each state that training can go on from.
	Record func(Progress) error
	Save   func(*State) error

	// mostQueued is how many iterations may be queued before their outcomes are read.
	mostQueued int

	live    plain.Weights // the state's weights are behind these, except in a checkpoint
	stepper *Stepper      // likewise for the moments
	queue   int           // how many iterations take about queuedTime
	began   time.Time     // when Seconds was 0
	saved   time.Time
	saving  time.Duration // how long the last checkpoint took
}

// Run trains to the segment's end. If ctx ends first or the run diverges, it saves and returns why.
func (l *Loop) Run(ctx context.Context) error {
	if l.mostQueued == 0 && l.Engine.Options.Device.IsCUDA() {
		l.mostQueued = MaxQueued
	}
	if l.Stage == 0 && !l.Begun {
		l.Reason = ""
	}
	if l.weights == nil {
		l.weights = graph.FirstValues(l.Weights, key.Key{Seed: l.Seed, Purpose: key.Weights})
		if err := l.Save(l.State); err != nil {
			return err
		}
	} else if err := l.weights.Match(l.Weights); err != nil {
		return fault.Input.Errorf("the checkpoint does not fit this problem: %w", err)
	}
	l.live = l.Engine.Upload(l.Weights, l.weights)
	defer l.live.Free()
	l.saved = time.Now()
	l.began = l.saved.Add(-time.Duration(l.Seconds * float64(time.Second)))
	for l.Stage < len(l.Stages) {
		if err := l.runStage(ctx); err != nil {
			return err
		}
		l.Stage, l.Begun = l.Stage+1, false
	}
	l.weights = l.live.Download()
	l.Reason = cmp.Or(l.Reason, result.Completed)
	return nil
}

func (l *Loop) runStage(ctx context.Context) error {
	stage := l.Stages[l.Stage]
	l.stepper = NewStepper(ctx, l.Engine, stage, l.live)
	defer l.stepper.Free()
	l.queue = 1
	l.stepper.loadMoments(l.moments)
	err := l.begin(ctx, stage)
	if err == nil {
		err = l.iterate(ctx, stage)
	}
	switch {
	case err == nil:
		l.moments = l.stepper.saveMoments()
	case errors.Is(err, fault.Diverged):
		l.Reason, l.Cause = result.Diverged, err.Error()
		fallthrough
	case ctx.Err() != nil && errors.Is(err, context.Cause(ctx)):
		return cmp.Or(l.checkpoint(), err)
	}
	return err
}

// begin does the warm start and the first validation. If it is stopped, it can be done again.
func (l *Loop) begin(ctx context.Context, stage method.Stage) error {
	if l.Begun {
		return nil
	}
	for to, from := range stage.WarmStart {
		if l.Segment == 0 {
			l.live[to].CopyFrom(l.live[from])
		}
	}
	l.Start, l.Skipped = l.Iteration, 0
	l.First, l.Lowest, l.Last, l.Stale = nil, nil, nil, 0
	if stage.Validation.Program != nil {
		if l.best != nil && (l.Stage == 0 || stage.Validation != l.Stages[l.Stage-1].Validation) {
			if err := l.rescoreBest(ctx, stage); err != nil {
				return err
			}
		}
		cost, err := l.validate(ctx, stage)
		if err != nil {
			return err
		}
		if stage.FromBest && l.Best != nil && !(cost <= *l.Best) {
			cost = l.returnToBest()
		}
		if graph.Finite(cost) {
			l.First, l.Lowest = &cost, &cost
		}
	}
	l.Begun = true
	zerolog.Ctx(ctx).Debug().Str("stage", stage.Name).Int("iteration", l.Iteration).
		Int("populations", stage.Train.Size.Populations).Int("particles", stage.Train.Size.Particles).Msg("a stage begins")
	return nil
}

// returnToBest goes on from the best weights with a fresh Adam, and returns their cost.
func (l *Loop) returnToBest() float64 {
	for w, t := range l.live {
		t.Load(l.best[w.Name].Values)
	}
	l.stepper.forget()
	l.Last = l.Best
	return *l.Best
}

func (l *Loop) iterate(ctx context.Context, stage method.Stage) error {
	length := stageLength(stage, l.Start-l.SegmentStart)
	if l.Unrecorded != nil {
		if err := l.digest(ctx, stage, length, l.Unrecorded.outcome()); err != nil {
			return err
		}
	}
	for l.Iteration-l.Start < length && !l.onPlateau(stage) && l.Skipped < maxSkipped {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if l.checkpointDue() {
			if err := l.checkpoint(); err != nil {
				return err
			}
		}
		for _, outcome := range l.advance(stage, length) {
			l.Iteration++
			if l.Skipped++; !outcome.Skipped() {
				l.Skipped = 0
			}
			if err := l.digest(ctx, stage, length, outcome); err != nil {
				return err
			}
		}
	}
	if stage.Plateau != nil {
		if l.Reason = result.Limit; l.onPlateau(stage) {
			l.Reason = result.Converged
		}
	}
	return l.divergence(stage, length)
}

func (l *Loop) onPlateau(stage method.Stage) bool {
	return stage.Plateau != nil && l.Stale >= max(1, stage.Plateau.Patience)
}

// advance does one iteration on the CPU. On a GPU it queues several, up to the next that needs attention.
func (l *Loop) advance(stage method.Stage, length int) []Outcome {
	start := time.Now()
	for iteration := l.Iteration + 1; ; iteration++ {
		done := iteration - l.Start
		l.stepper.Step(key.Key{Seed: l.Seed, Purpose: key.Training, Index: iteration}, learningRate(stage, done-1, length))
		queued := iteration - l.Iteration
		if queued == l.queue || done == length || l.validationDue(stage, done, length) || multiple(iteration, l.CheckpointEvery) {
			outcomes := l.stepper.Wait()
			l.queue = min(int(queuedTime*time.Duration(queued)/(time.Since(start)+1))+1, max(1, l.mostQueued))
			return outcomes
		}
	}
}

// digest validates the latest iteration if that is due, and records it.
func (l *Loop) digest(ctx context.Context, stage method.Stage, length int, outcome Outcome) (err error) {
	done := l.Iteration - l.Start
	m := result.Metric{
		Iteration: l.Iteration, Stage: stage.Name, Loss: outcome.Loss, GradientNorm: outcome.GradientNorm,
		Rate: learningRate(stage, done-1, length), Validated: l.validationDue(stage, done, length),
	}
	if m.Validated {
		l.Unrecorded = pack(outcome)
		if scheduled(stage, done, length) {
			m.Validation, err = l.validate(ctx, stage)
		} else {
			m.Validation, err = l.score(ctx, stage, l.live) // only for the metrics
		}
		if err != nil {
			return err
		}
		if stage.Plateau != nil && multiple(done, stage.Plateau.Every) {
			l.checkPlateau(stage.Plateau, m.Validation)
		}
	}
	l.Unrecorded, l.Seconds = nil, time.Since(l.began).Seconds()
	m.Seconds = l.Seconds
	return l.Record(Progress{m, l.planned()})
}

func (l *Loop) planned() int {
	end := l.Start
	for _, stage := range l.Stages[l.Stage:] {
		if stage.Plateau != nil {
			return 0
		}
		end += stageLength(stage, end-l.SegmentStart)
	}
	return end
}

func (l *Loop) validationDue(stage method.Stage, done, length int) bool {
	return stage.Validation.Program != nil && (scheduled(stage, done, length) || multiple(done, l.ValidateEvery))
}

// scheduled reports whether a validation is the schedule's own. Only those choose the best policy.
func scheduled(stage method.Stage, done, length int) bool {
	every := min(max(length/20, 50), 500)
	if stage.Plateau != nil {
		every = stage.Plateau.Every
	}
	return done == length || multiple(done, every)
}

// validate scores the current weights, and keeps them if they are the best so far.
func (l *Loop) validate(ctx context.Context, stage method.Stage) (float64, error) {
	cost, err := l.score(ctx, stage, l.live)
	if err != nil || !graph.Finite(cost) {
		return cost, err
	}
	if l.Last = &cost; l.Best == nil || cost < *l.Best {
		if weights := l.live.Download(); weights.Finite() {
			l.best, l.Best, l.BestIteration = weights, &cost, l.Iteration
		}
	}
	return cost, nil
}

func (l *Loop) rescoreBest(ctx context.Context, stage method.Stage) error {
	best := l.Engine.Upload(l.Weights, l.best)
	defer best.Free()
	cost, err := l.score(ctx, stage, best)
	if err != nil {
		return err
	}
	if l.Best = nil; graph.Finite(cost) {
		l.Best = &cost
	}
	return nil
}

func (l *Loop) score(ctx context.Context, stage method.Stage, w plain.Weights) (float64, error) {
	v := stage.Validation
	samples, err := l.Engine.Measure(ctx, v.Program, w, v.Size, key.Key{Seed: l.Seed, Purpose: key.Validation})
	if err != nil {
		return 0, err
	}
	return stat.Mean(samples.Total(), nil), nil
}

// divergence returns a [fault.Diverged] error if the stage ended in ruin.
func (l *Loop) divergence(stage method.Stage, length int) error {
	var cause string
	switch {
	case l.Skipped >= min(maxSkipped, length/2+1):
		cause = fmt.Sprintf("the cost or its gradient was not finite %d times in a row", l.Skipped)
		if err := l.stepper.sim.Diagnose(l.live); err != nil {
			cause += " (" + err.Error() + ")"
		}
	case !l.live.Download().Finite():
		cause = "the weights are not finite"
	case stage.Validation.Program == nil || l.Stage < len(l.Stages)-1:
		return nil
	case l.Best == nil:
		cause = "no validation cost was finite"
	case l.Last != nil && *l.Last-*l.Best > blowUp*max(math.Abs(*l.Best), 1/cmp.Or(stage.LossScale, 1)):
		cause = fmt.Sprintf("the validation cost rose from %.4g to %.4g", *l.Best, *l.Last)
	default:
		return nil
	}
	return fault.Diverged.Errorf("training diverged by iteration %d: %s", l.Iteration, cause)
}

// checkpointDue holds at the user's interval, and otherwise often enough to lose little while
// spending at most a twentieth of the time on writing.
func (l *Loop) checkpointDue() bool {
	if l.CheckpointEvery > 0 {
		return l.Iteration > 0 && multiple(l.Iteration, l.CheckpointEvery)
	}
	return time.Since(l.saved) > max(checkpointPeriod, 20*l.saving)
}

func (l *Loop) checkpoint() error {
	start := time.Now()
	if l.Reason != result.Diverged { // a diverged run keeps the weights of the checkpoint before
		weights, m := l.live.Download(), l.stepper.saveMoments()
		if !weights.Finite() || !m.Mean.Finite() || !m.Square.Finite() {
			return nil // the last checkpoint stays, and the coming iterations report the divergence
		}
		l.weights, l.moments = weights, m
	}
	err := l.Save(l.State)
	l.saved, l.saving = time.Now(), time.Since(start)
	return err
}

func multiple(n, of int) bool { return of > 0 && n%of == 0 }
