// Package job drives the training loop in a run folder: it starts a run, resumes it, and evaluates the outcome.
package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/torchmfc/torchmfc/torchmfc/internal/control"
	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/export/board"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
	"github.com/torchmfc/torchmfc/torchmfc/internal/run"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/stopping"
	"github.com/torchmfc/torchmfc/torchmfc/internal/train"
)

// Job is a request to train. The same job starts a run, resumes it, or finds it finished.
type Job struct {
	Problem *problem.Problem
	// Settings already include the problem's own defaults.
	Settings settings.Settings
	// Dir is the run folder. If it is empty, one under runs/ is chosen.
	Dir      string
	Hardware engine.Options

	// ValidateEvery, if positive, adds validations to the metrics, and CheckpointEvery replaces
	// saving by the clock. Both are in iterations, and neither changes a weight or the policy.
	ValidateEvery, CheckpointEvery int
	// MaxTime, if positive, ends the job with [fault.TimeUp] at the first iteration after it.
	MaxTime time.Duration

	// Force lets a new run rename the files that are in its way.
	Force bool
	// TensorBoard asks for its logs beside the metrics.
	TensorBoard bool
	// Progress, if set, is called for each iteration in order.
	Progress func(train.Progress)
}

// trainer is a job at work in its folder.
type trainer struct {
	Job
	deadline time.Time
	writer   *run.Writer
	manifest *run.Manifest
	state    *train.State
	plan     *Plan // of the segment in progress
	board    *board.Log
}

// attempt does the job on one engine, from the folder's last checkpoint.
func (t *trainer) attempt(ctx context.Context) (r *policy.Stored, err error) {
	if err := cmp.Or(t.Hardware.Check(), t.Settings.Check("")); err != nil {
		return nil, err
	}
	defer func() {
		if t.board != nil {
			err = cmp.Or(err, t.board.Close())
		}
		if t.writer != nil {
			err = cmp.Or(err, t.writer.Close())
		}
	}()
	// A finished run is answered without libtorch.
	if _, err := t.folder().Manifest(); !errors.Is(err, run.ErrNoRun) {
		// It needs neither its checkpoints nor a folder that can be written.
		err := t.claim(ctx, nil)
		if err != nil || t.scheduleDone() {
			if r := t.finished(ctx); r != nil {
				return r, nil
			}
		}
		if err != nil {
			return nil, err
		}
	}
	err = t.withEngine(ctx, func(e *engine.Engine) (err error) {
		if t.writer == nil {
			if err := t.create(ctx, e); err != nil {
				return err
			}
		}
		if err := t.train(ctx, e); err != nil {
			return err
		}
		r, err = t.conclude(ctx, e)
		return err
	})
	switch {
	case err == nil || t.writer == nil:
	case errors.Is(err, fault.Diverged):
		err = t.explainDivergence(err)
	case errors.Is(err, fault.TimeUp) || ctx.Err() != nil && errors.Is(err, context.Cause(ctx)):
		err = fmt.Errorf("%w; iteration %d is saved in %s, and the same command goes on from there", err, t.state.Iteration, t.writer.Folder)
	}
	return r, err
}

// create checks the problem and the settings, and only then makes the folder.
func (t *trainer) create(ctx context.Context, e *engine.Engine) error {
	plan, err := Prepare(ctx, e, t.Problem, t.Settings)
	if err == nil && t.Problem.Control != nil && t.Settings.From == "" {
		if plan.Settings, err = control.Rescale(ctx, e.Engine, train.InMemory, t.Problem, t.Settings, plan.Settings); err == nil {
			plan, err = planFor(e, t.Problem, plan.Settings)
		}
	}
	if err != nil {
		return err
	}
	m := policy.DescribeProblem(t.Problem)
	m.Requested, m.Settings = t.Settings, plan.Settings
	m.Versions = map[string]string{"torchmfc": Version(), "go": runtime.Version(), "libtorch": e.Session.Libtorch().Version}
	err = t.claim(ctx, m)
	if t.manifest == m {
		t.plan = plan
	}
	return err
}

// claim locks the folder and reads the run in it. If there is none, it starts the fresh one.
func (t *trainer) claim(ctx context.Context, fresh *run.Manifest) (err error) {
	if t.writer, err = t.folder().Lock(ctx, t.Force); err != nil {
		return err
	}
	t.state = &train.State{}
	if t.manifest, err = t.writer.Manifest(); errors.Is(err, run.ErrNoRun) && fresh != nil {
		t.manifest, err = fresh, t.writer.Create(fresh)
	}
	if err != nil {
		return err
	}
	if err := t.sameRun(t.writer.Folder, t.manifest); err != nil {
		return err
	}
	checkpoint, err := t.writer.LoadCheckpoint(ctx)
	if err != nil {
		return err
	}
	if checkpoint != nil {
		var format1 bool
		if t.state, format1, err = train.Decode(checkpoint.State, checkpoint.Groups); err != nil {
			return err
		}
		if s := t.manifest.Settings; format1 && s.Preset == settings.Tuned && s.Algorithm != stopping.Dynamic {
			t.state.Restart() // the stages that the tuned preset then had are gone
		}
	}
	if checkpoint == nil && t.Settings.From != "" {
		from, err := source(t.Problem, t.Settings)
		if err != nil {
			return err
		}
		t.state = train.From(from.Weights)
	}
	if t.manifest.Format == 1 { // its formulas keep the meaning that they were trained with
		if t.Problem, err = policy.StoredProblem(t.writer.Folder, t.manifest); err != nil {
			return err
		}
	}
	if t.state.Verdict.Stopped == result.Diverged {
		return t.explainDivergence(fault.Diverged.Errorf("%s", t.state.Cause))
	}
	return nil
}

// explainDivergence reads the text of the error, since a checkpoint keeps no more of it.
func (t *trainer) explainDivergence(err error) error {
	if t.manifest.Settings.Game() {
		return fmt.Errorf("%w; the policy in %s is no equilibrium", err, t.writer.Folder)
	}
	if strings.Contains(err.Error(), plain.PosAdvice) {
		return fmt.Errorf("%w; %s keeps the last good policy", err, t.writer.Folder)
	}
	return fmt.Errorf("%w; %s keeps the last good policy; train again in another folder with a lower --learning-rate", err, t.writer.Folder)
}

func (t *trainer) scheduleDone() bool { return t.state.Segment > len(t.manifest.Extensions) }

// finished returns the run if it has the result that the job asks for.
func (j Job) finished(ctx context.Context) *policy.Stored {
	r, err := policy.Open(string(j.folder()))
	if err != nil || r.Result == nil || j.sameRun(r.Folder, r.Manifest) != nil || j.Settings.Iterations > lastTotal(r.Folder, r.Manifest) ||
		j.moreBudget(r.Manifest) && (r.Result.Stopped == result.Unsettled || r.Result.Stopped == result.Infeasible) {
		return nil // a damaged policy or result is written again from the checkpoint
	}
	zerolog.Ctx(ctx).Info().Str("run", string(r.Folder)).Int("iterations", r.Result.Iterations).Msg("the run is already finished; a larger --iterations carries on")
	return r
}

// train runs what is left of the schedule.
func (t *trainer) train(ctx context.Context, e *engine.Engine) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if err := t.extend(); err != nil {
		return err
	}
	if err := t.replan(e); err != nil {
		return err
	}
	if err := t.start(ctx); err != nil {
		return err
	}
	for s := t.state; !t.scheduleDone(); {
		if err := t.replan(e); err != nil {
			return err
		}
		l := &train.Loop{
			State: s, Engine: e.Engine, Schedule: t.plan.Schedule, Weights: method.Weights(t.plan.Method), Seed: t.plan.Settings.SeedOrZero(),
			ValidateEvery: t.ValidateEvery, CheckpointEvery: t.CheckpointEvery, Save: t.save, Fork: e.Fork(ctx),
		}
		l.Record = func(p train.Progress) error {
			if t.MaxTime > 0 && time.Now().After(t.deadline) {
				stop(fault.TimeUp.Errorf("the time budget of %s is used", t.MaxTime))
			}
			if t.Progress != nil {
				t.Progress(p)
			}
			if t.board != nil {
				if err := chart(t.board, p.Metric); err != nil {
					return err
				}
			}
			return t.writer.Record(p.Metric)
		}
		if err := l.Run(ctx); err != nil {
			return err
		}
		s.EndSegment()
		t.plan = nil
		if err := t.save(s); err != nil {
			return err
		}
	}
	return nil
}

func (t *trainer) start(ctx context.Context) (err error) {
	if err := cmp.Or(t.writer.Reopen(), t.writer.OpenMetrics(t.state.Recorded())); err != nil {
		return err
	}
	if began := t.manifest.Versions["torchmfc"]; began != Version() {
		zerolog.Ctx(ctx).Warn().Msgf("the run began with torchmfc %s and goes on with %s, whose schedule may differ", began, Version())
	}
	dir, settings := string(t.writer.Folder), t.manifest.Settings
	if settings.Scales.Float64 {
		zerolog.Ctx(ctx).Info().Msg("float32 is too coarse for this problem, so the plain engine runs it in float64, which is slower")
	}
	event := zerolog.Ctx(ctx).Info().Str("problem", t.Problem.Name).Str("preset", settings.Preset).Str("run", dir)
	if t.state.Iteration > 0 {
		event.Int("iteration", t.state.Iteration).Msg("resuming")
	} else {
		event.Msg("training")
	}
	if t.TensorBoard {
		t.board, err = board.Open(t.writer.Path(run.BoardDir), t.state.Recorded()+1)
	}
	return err
}

// replan plans the segment in progress, unless that is done. A later one is the schedule of a new
// run of the added length, from the weights at hand.
func (t *trainer) replan(e *engine.Engine) (err error) {
	if t.plan != nil {
		return nil
	}
	settings := t.manifest.Settings
	if segment := t.state.Segment; segment > 0 && !t.scheduleDone() {
		settings.Iterations = t.manifest.Extensions[segment-1].Added
	}
	if settings.Iterations > 0 && !t.state.Ended {
		settings.Iterations = max(settings.Iterations-t.state.Carried, 1)
	}
	t.plan, err = planFor(e, t.Problem, settings)
	return err
}

func (t *trainer) save(s *train.State) error {
	text, groups, err := s.Encode()
	if err != nil {
		return err
	}
	if err := t.writer.SaveCheckpoint(s.Iteration, &run.Checkpoint{State: text, Groups: groups}); err != nil {
		return err
	}
	return t.writer.SavePolicy(s.Policy())
}

// conclude evaluates the best policy. The result is written last, and so marks the run as finished.
func (t *trainer) conclude(ctx context.Context, e *engine.Engine) (*policy.Stored, error) {
	s, log := t.state, zerolog.Ctx(ctx)
	event := log.Info().Int("iterations", s.Iteration)
	if !t.manifest.Settings.Game() { // whose verdict waits for the exploitability
		event.Str("stopped", string(s.Verdict.Stopped))
	}
	event.Msg("evaluating the best policy")
	if err := t.writer.SavePolicy(s.Policy()); err != nil {
		return nil, err
	}
	r, err := (&policy.Stored{Folder: t.writer.Folder, Manifest: t.manifest, Weights: s.Policy()}).In(t.Problem)
	if err != nil {
		return nil, err
	}
	evaluation, err := r.Evaluate(ctx, e, graph.Size{}, t.manifest.Settings.SeedOrZero())
	if err != nil {
		return nil, fmt.Errorf("evaluating the trained policy: %w", err)
	}
	verdict := s.Verdict.Given(evaluation.Constraints)
	if t.manifest.Settings.Game() {
		if verdict, err = judgeGame(ctx, e, r, evaluation, verdict); err != nil {
			return nil, err
		}
	}
	switch {
	case verdict.Stopped == result.Unsettled:
		log.Warn().Msg("training is " + result.Unsettled.Explanation() + "; " + verdict.Advice)
	case verdict.Stopped == result.Completed && verdict.Advice != "":
		log.Warn().Msg(verdict.Advice)
	}
	r.Result = &run.Result{
		Segments: s.Segment, Iterations: s.Iteration, BestIteration: s.BestIteration(), Verdict: verdict, Seconds: s.Seconds,
		Device: e.Device(), Engine: e.Name(), Evaluation: evaluation,
	}
	return r, t.writer.SaveResult(r.Result)
}

// Version returns the version of the torchmfc module in this program.
func Version() string {
	const module = "github.com/torchmfc/torchmfc"
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module && m.Version != "" && m.Version != "(devel)" {
				return m.Version
			}
		}
	}
	return sourceVersion
}

// sourceVersion stands in where Go saw no repository. An image's build sets it to a hash of the source.
var sourceVersion = "(devel)"
