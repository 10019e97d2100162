package torchmfc

import (
	"context"
	"fmt"
	"time"

	"github.com/rs/zerolog"

	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/job"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/output"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/report"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
	"github.com/torchmfc/torchmfc/torchmfc/internal/run"
	"github.com/torchmfc/torchmfc/torchmfc/internal/train"
)

// TrainOptions configure [Train]. Only Settings affect the policy; the rest may change when a run is resumed.
type TrainOptions struct {
	Settings
	Hardware

	// Dir is the run folder. The default is runs/NAME, or runs/NAME-HASH if another run has that.
	Dir string
	// ValidateEvery adds a validation to the metrics every so many iterations. Only the schedule's
	// own validations choose the best policy.
	ValidateEvery int
	// CheckpointEvery is the iterations between checkpoints. Zero means about every 10 seconds.
	CheckpointEvery int
	// MaxTime, if positive, makes Train save and return [ErrTimeUp] after the iteration in which it runs out.
	MaxTime time.Duration

	// NoReport leaves out report.html.
	NoReport bool
	// Force lets a new run rename files that are in its way, and the report replace files that torchmfc did not write.
	Force bool
	// TensorBoard writes the metrics as TensorBoard logs too, in the folder "tensorboard" of the run.
	TensorBoard bool
	// Progress, if set, is called for each iteration, in order and on the goroutine that called Train.
	Progress func(Progress)
}

// Progress describes one iteration.
type Progress struct {
	Iteration int // from 1
	// Planned is the iteration at which training will end, or 0 while validation has yet to decide that.
	Planned int
	Stage   string
	// Loss is the cost of the iteration's batch. If it is not finite, the update was skipped.
	Loss         float64
	LearningRate float64
	// Validation is the cost on fixed noise, at the iterations that are Validated.
	Validation float64
	Validated  bool
	// Elapsed is the training time so far, earlier calls included.
	Elapsed time.Duration
}

// Train trains a policy, keeps the best one, and evaluates it. The same call starts a run, resumes
// it exactly, or returns at once if it is finished; a larger Iterations carries on. A folder that
// holds a different run, or that another call is writing, is refused.
//
// If a constraint cannot be met, Train returns the run together with [ErrInfeasible].
// When ctx ends, Train saves a checkpoint and returns an error that wraps the cause.
func Train(ctx context.Context, p *Problem, o TrainOptions) (*Run, error) {
	r, err := p.complete(ctx, request{o.Settings, o.Hardware, o.ValidateEvery, o.CheckpointEvery, duration(o.MaxTime), o.NoReport, o.TensorBoard})
	if err != nil {
		return nil, err
	}
	j := job.Job{
		Problem: p.problem, Settings: r.Settings, Dir: o.Dir, Force: o.Force, Hardware: r.engine(),
		ValidateEvery: r.ValidateEvery, CheckpointEvery: r.CheckpointEvery, MaxTime: time.Duration(r.MaxTime), TensorBoard: r.TensorBoard,
	}
	j.Progress = func(m train.Progress) {
		if o.Progress != nil {
			o.Progress(Progress{m.Iteration, m.Planned, m.Stage, m.Loss, m.Rate, m.Validation, m.Validated, seconds(m.Seconds)})
		}
	}
	trained, err := job.Train(ctx, j)
	if err != nil {
		return nil, err
	}
	if !r.NoReport {
		if err := writeReport(ctx, trained, r.Hardware, o.Force); err != nil {
			return nil, err
		}
	}
	if trained.Result.Stopped == result.Infeasible {
		err = fmt.Errorf("%w: %s", ErrInfeasible, trained.Result.Advice)
	}
	return &Run{run: trained}, err
}

// writeReport writes a run's page unless it has one. Only the end of ctx is an error, since the
// run is whole without its page.
func writeReport(ctx context.Context, r *policy.Stored, hardware Hardware, force bool) error {
	path, log := r.Path(run.ReportFile), zerolog.Ctx(ctx)
	if output.Report.Matches(path) {
		return nil
	}
	err := report.Write(log.Level(max(log.GetLevel(), zerolog.WarnLevel)).WithContext(ctx), r, engine.Options(hardware), report.Destination{Path: path, Force: force})
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("%w; training has finished in %s, and the same command writes its report", context.Cause(ctx), r.Folder)
	} else if err != nil {
		log.Warn().Err(err).Msg("the report could not be written")
	}
	return nil
}

// Plan is what [Train] would do.
type Plan struct {
	// Settings has every default filled in.
	Settings Settings `json:"settings"`
	// Inputs and Outputs are the policy's, as for a [Run].
	Inputs  []string `json:"inputs"`
	Outputs []string `json:"outputs"`
	// Observes is all that the policy's network sees of an agent, the time and data included, and Embeds
	// what it sees the distribution of. Both are as the problem file writes them, and absent in stopping.
	Observes []string `json:"observes,omitempty"`
	Embeds   []string `json:"embeds,omitempty"`
	// PopulationInputs are the inputs that it reads of the other members too, in its network or its bounds.
	PopulationInputs []string `json:"population_inputs"`
	// Constraints names each constraint with its scope, such as "feeder, at every step, in every population".
	Constraints []string `json:"constraints,omitempty"`
	// Unmoved names the terms of a game's cost that no single agent can move. They have no effect on its equilibrium.
	Unmoved []string `json:"unmoved,omitempty"`
	// Weights is the number of trainable values.
	Weights int `json:"weights"`
	// Memory estimates the bytes that training needs on the device.
	Memory int64  `json:"memory"`
	Device string `json:"device"`
	Engine string `json:"engine"`
	// Float64 says that float32 is too coarse for the problem, so the plain engine runs it in float64.
	Float64 bool `json:"float64,omitempty"`
}

// Check makes the checks with which [Train] begins, and writes nothing: the settings, a short
// rollout for values that are not finite, each control's gradient, the length of the step, and the memory.
func (p *Problem) Check(ctx context.Context, settings Settings, hardware Hardware) (result *Plan, err error) {
	r, err := p.complete(ctx, request{Settings: settings, Hardware: hardware})
	if err != nil {
		return nil, err
	}
	err = engine.With(ctx, r.engine(), func(e *engine.Engine) error {
		plan, err := job.Prepare(ctx, e, p.problem, r.Settings)
		if err != nil {
			return err
		}
		if err := e.Verify(plan.Outline...); err != nil {
			return err
		}
		result = &Plan{Settings: publicSettings(plan.Settings), Memory: int64(plan.Memory), Device: e.Device(), Engine: e.Name()}
		if result.Float64 = plan.Settings.Scales.Float64; result.Float64 {
			result.Engine = engine.Plain
		}
		policy := plan.Method.Policy()
		result.Inputs, result.Outputs = inputNames(p.problem, policy), names(policy.Outputs)
		result.describeReads(p.problem, plan.Method)
		if c := p.problem.Control; c != nil {
			for _, constraint := range c.Constraints {
				result.Constraints = append(result.Constraints, constraint.String())
			}
		}
		result.Unmoved = plan.Unmoved()
		result.Weights = graph.TotalSize(method.Weights(plan.Method))
		return nil
	})
	return result, err
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
