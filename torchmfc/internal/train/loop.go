// Package train is the training loop. It knows no method and no file: it follows a schedule of stages, and
// reports and saves through hooks.
package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

const (
	// After maxSkipped iterations in a row that are not finite, a start is stuck.
	maxSkipped = 10
	// queuedTime is about how much work the loop hands to a GPU, or to other threads, before it reads the outcomes.
	queuedTime = 100 * time.Millisecond
	// checkpointPeriod is the most training time that a killed process loses by default.
	checkpointPeriod = 10 * time.Second
)

// Progress describes one iteration of the start that was best when the stage began.
type Progress struct {
	result.Metric
	// Planned is the iteration at which the schedule's segment ends, or 0 while validation decides that.
	Planned int
}

// Loop runs one segment of the schedule. Its state can be saved between any two iterations, and no
// weight depends on when that happens.
type Loop struct {
	*State
	Engine   *plain.Engine
	Schedule method.Schedule
	Weights  []*graph.Weight
	Seed     int64
	// Fork, if set, calls f with a further engine like Engine, on so many threads. Starts then run side by side.
	Fork func(threads int, f func(*plain.Engine) error) error

	// ValidateEvery, if positive, adds validations to the metrics, and CheckpointEvery replaces
	// saving by the clock. Both are in iterations, and neither changes a weight or the policy.
	ValidateEvery, CheckpointEvery int
	// Record, if set, is given each iteration in order, and Save each state that training can go on from.
	Record func(Progress) error
	Save   func(*State) error

	// mostQueued is how many iterations may be queued before their outcomes are read, or 0 for the engine's default.
	mostQueued int

	stage  method.Stage
	crew   *crew
	queue  int       // how many iterations take about queuedTime
	began  time.Time // when Seconds was 0
	saved  time.Time
	saving time.Duration // how long the last checkpoint took
}

// Run trains to the segment's end. If ctx ends first or the run diverges, it saves and returns why.
func (l *Loop) Run(ctx context.Context) (err error) {
	if l.Ended {
		l.SegmentStart, l.Ended = l.Iteration, false
		l.Restart()
	}
	if l.Iteration == 0 && !l.Begun {
		if l.Starts == nil {
			l.Starts = []*start{l.newStart(method.Start{})}
		}
		if err := l.save(); err != nil {
			return err
		}
	}
	if err := l.Starts[0].weights.Match(l.Weights); err != nil {
		return fault.Input.Errorf("the checkpoint does not fit this problem: %w", err)
	}
	l.saved, l.Verdict = time.Now(), result.Verdict{}
	l.began = l.saved.Add(-time.Duration(l.Seconds * float64(time.Second)))
	index := -1
	verdict, err := l.Schedule.Run(l.Warm, func(stage method.Stage) (method.Outcome, error) {
		if index++; index == l.Stage {
			if err := l.runStage(ctx, stage); err != nil {
				return method.Outcome{}, err
			}
			l.Stage, l.Begun = l.Stage+1, false
		}
		return l.Outcomes[index], nil
	})
	if err == nil {
		l.Verdict = verdict
	} else if verdict.Stopped == result.Diverged { // the schedule itself has found that
		l.Verdict, l.Cause = verdict, err.Error()
		return cmp.Or(l.save(), err)
	}
	return err
}

// InMemory is a [method.Trainer].
func InMemory(ctx context.Context, e *plain.Engine, schedule method.Schedule, list []*graph.Weight, from graph.Arrays, seed int64) (graph.Arrays, error) {
	l := &Loop{State: &State{}, Engine: e, Schedule: schedule, Weights: list, Seed: seed}
	if from != nil {
		l.State = From(from)
	}
	if err := l.Run(ctx); err != nil {
		return nil, err
	}
	return l.Policy(), nil
}

func (l *Loop) newStart(s method.Start) *start {
	weights := graph.FirstValues(l.Weights, key.Key{Seed: l.Seed, Purpose: key.Weights, Index: s.ID})
	for w, shift := range s.Shift {
		for i, x := range shift {
			weights[w.Name].Values[i] += x
		}
	}
	return &start{ID: s.ID, weights: weights}
}

func (l *Loop) runStage(ctx context.Context, stage method.Stage) error {
	if stage.Starts == nil {
		stage.Starts = []method.Start{{ID: l.Starts[0].ID, Pace: 1}}
	}
	l.stage, l.queue = stage, 1
	if !l.Begun {
		l.begin(ctx)
	}
	return l.withCrew(ctx, func() error {
		err := l.iterate(ctx)
		switch {
		case errors.Is(err, fault.Diverged):
			l.Verdict, l.Cause = result.Verdict{Stopped: result.Diverged}, err.Error()
			return cmp.Or(l.save(), err) // with the weights that were last read back, which are finite
		case err != nil && ctx.Err() != nil && errors.Is(err, context.Cause(ctx)):
			return cmp.Or(l.checkpoint(), err)
		}
		return err
	})
}

// begin puts the stage's starts in place.
func (l *Loop) begin(ctx context.Context) {
	var starts []*start
	for _, wanted := range l.stage.Starts {
		at := slices.IndexFunc(l.Starts, func(s *start) bool { return s.ID == wanted.ID })
		if at < 0 || l.Iteration == 0 && !l.Warm {
			starts = append(starts, l.newStart(wanted))
		} else {
			starts = append(starts, l.Starts[at])
		}
	}
	for _, s := range starts {
		s.KeptCost, s.Skipped = nil, 0
		if l.stage.Undoable() && s.kept != nil {
			s.weights = s.kept
		}
		if l.stage.Optimiser == method.SOAP {
			s.memory = nil
		}
		for to, from := range l.stage.WarmStart {
			if !l.Warm {
				s.weights = s.weights.With(to.Name, s.weights[from.Name])
			}
		}
	}
	l.Starts, l.Start, l.Begun = starts, l.Iteration, true
	size := l.stage.Train.Size
	zerolog.Ctx(ctx).Debug().Str("stage", l.stage.Name).Int("iteration", l.Iteration).Int("starts", len(starts)).
		Int("populations", size.Populations).Int("particles", size.Particles).Msg("a stage begins")
}

// done is the number of the stage's iterations so far.
func (l *Loop) done() int { return l.Iteration - l.Start }

// ended reports whether the stage has run its length, or all its starts are stuck.
func (l *Loop) ended() bool {
	return l.done() >= l.stage.Iterations || !slices.ContainsFunc(l.Starts, func(s *start) bool { return s.Skipped < maxSkipped })
}

func (l *Loop) iterate(ctx context.Context) error {
	if l.Unrecorded != nil {
		if err := l.digest(ctx, l.Unrecorded.step()); err != nil || l.ended() {
			return err
		}
	}
	for !l.ended() {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if l.checkpointDue() {
			if err := l.checkpoint(); err != nil {
				return err
			}
		}
		count, err := l.advance()
		for i := 0; i < count && err == nil; i++ {
			l.Iteration++
			for _, r := range l.crew.runners {
				if r.Skipped++; !r.steps[i].Skipped() {
					r.Skipped = 0
				}
			}
			err = l.digest(ctx, l.crew.runners[0].steps[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// advance does one iteration or, on a GPU or with several threads to wait for, as many as come before the
// next that needs attention. It returns their number.
func (l *Loop) advance() (int, error) {
	count, room, most := 1, 0, 1
	for _, s := range l.Starts {
		room = max(room, maxSkipped-s.Skipped)
	}
	if l.Engine.Options.Device.IsCUDA() {
		most = MaxQueued
	} else if l.crew.forked() {
		most = maxSkipped
	}
	if l.stage.Optimiser == method.SOAP { // so that a stage whose starts get stuck ends at the same iteration on any machine
		l.queue = min(l.queue, room)
	}
	for count < l.queue && !l.validationDue(l.done()+count) && l.done()+count < l.stage.Iterations && !multiple(l.Iteration+count, l.CheckpointEvery) {
		count++
	}
	start := time.Now()
	err := l.crew.each(func(r *runner) error {
		for i := range count {
			k := key.Key{Seed: l.Seed, Purpose: key.Training, Index: l.Iteration + i + 1}
			r.stepper.sim.Given = map[*graph.Law]float64{graph.Progress: float64(l.done()+i+1) / float64(l.stage.Iterations), graph.Lean: r.spec.Lean}
			r.stepper.Step(k, r.spec.Pace*learningRate(l.stage, l.done()+i))
		}
		r.steps = r.stepper.Wait()
		return nil
	})
	l.queue = min(int(queuedTime*time.Duration(count)/(time.Since(start)+1))+1, cmp.Or(l.mostQueued, most))
	return count, err
}

// digest validates the latest iteration if that is due, and records it. After the stage's last, it judges the stage.
func (l *Loop) digest(ctx context.Context, step Step) (err error) {
	m := result.Metric{
		Iteration: l.Iteration, Stage: l.stage.Name, Loss: step.Loss + l.stage.Train.Offset, GradientNorm: step.GradientNorm,
		Rate: l.crew.runners[0].spec.Pace * learningRate(l.stage, l.done()-1), Validated: l.validationDue(l.done()),
	}
	l.Unrecorded = pack(step)
	switch {
	case l.ended():
		m.Validation, err = l.judge(ctx)
		m.Validated = l.stage.Validation.Program != nil
	case m.Validated:
		m.Validation, err = l.validate(ctx, l.scheduled(l.done()))
	}
	if err != nil && !errors.Is(err, fault.Diverged) {
		return err
	}
	l.Unrecorded, l.Seconds = nil, time.Since(l.began).Seconds()
	m.Seconds = l.Seconds
	if l.Record == nil {
		return err
	}
	p := Progress{Metric: m}
	if l.Schedule.Length > 0 {
		p.Planned = l.SegmentStart + l.Carried + l.Schedule.Length
	}
	return cmp.Or(l.Record(p), err)
}

func (l *Loop) validationDue(done int) bool {
	return l.stage.Validation.Program != nil && (l.scheduled(done) || multiple(done, l.ValidateEvery))
}

// scheduled reports whether a validation within a stage is the schedule's own. Only those choose the policy.
func (l *Loop) scheduled(done int) bool {
	return l.stage.Keep == method.KeepBest && multiple(done, min(max(l.stage.Iterations/20, 50), 500))
}

func (l *Loop) diverged(format string, args ...any) error {
	return fault.Diverged.Errorf("training diverged by iteration %d: %s", l.Iteration, fmt.Sprintf(format, args...))
}

// checkpointDue holds at the user's interval, and otherwise often enough to lose little while
// spending at most a twentieth of the time on writing.
func (l *Loop) checkpointDue() bool {
	if l.CheckpointEvery > 0 {
		return l.Iteration > 0 && multiple(l.Iteration, l.CheckpointEvery)
	}
	return l.Save != nil && time.Since(l.saved) > max(checkpointPeriod, 20*l.saving)
}

func (l *Loop) checkpoint() error {
	start := time.Now()
	if finite, err := l.crew.readBack(); err != nil || !finite {
		return err // the last checkpoint stays, and the coming iterations report the divergence
	}
	err := l.save()
	l.saved, l.saving = time.Now(), time.Since(start)
	return err
}

func (l *Loop) save() error {
	if l.Save == nil {
		return nil
	}
	return l.Save(l.State)
}

// learningRate returns the rate of a stage's iteration i, counted from 0.
func learningRate(stage method.Stage, i int) float64 {
	rate := stage.FinalRate + (stage.Rate-stage.FinalRate)*(1+math.Cos(math.Pi*float64(i)/float64(stage.Iterations)))/2
	if i < stage.Warmup {
		rate *= float64(i+1) / float64(stage.Warmup)
	}
	return rate
}

func multiple(n, of int) bool { return of > 0 && n%of == 0 }
