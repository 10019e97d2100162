package torchmfc

import (
	"time"

	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

// Run is a trained policy with its problem, as read from a run folder.
type Run struct {
	run *policy.Stored
	met experience
}

// OpenRun reads a run folder. If training there has not finished, the policy is the best so far.
func OpenRun(dir string) (*Run, error) {
	r, err := policy.Open(dir)
	if err != nil {
		return nil, err
	}
	return &Run{run: r}, nil
}

// With returns the same policy in a changed problem. Each change is NAME=VALUE, as for [LoadProblem].
func (r *Run) With(changes ...string) (*Run, error) {
	changed, err := r.run.With(changes)
	if err != nil {
		return nil, err
	}
	return &Run{run: changed}, nil
}

// Dir returns the run folder.
func (r *Run) Dir() string { return string(r.run.Folder) }

// Problem returns the problem that the policy acts in.
func (r *Run) Problem() *Problem { return &Problem{r.run.Problem} }

// Settings returns the settings that the run began with, every default filled in.
func (r *Run) Settings() Settings { return publicSettings(r.run.Manifest.Settings) }

// Evidence is what the last round of training measured, in the units of the cost: the Tolerance, the number
// of Starts, and the estimates Gap, Gain and Disagreement, each nil or with a Mean and a Stderr.
type Evidence = result.Evidence

// Result is the outcome of training.
type Result struct {
	// Evaluation is of the best policy, in the problem that it was trained in.
	Evaluation
	Iterations    int `json:"iterations"`
	BestIteration int `json:"best_iteration"`
	// Stopped is the verdict: "converged" or "unsettled"; "settled" for a warm start that gains nothing
	// more; "completed" for a schedule of fixed length, which makes no claim; or "infeasible".
	Stopped string `json:"stopped"`
	// Evidence is what the verdict rests on, and Advice what to try if it is "unsettled".
	Evidence *Evidence `json:"evidence,omitempty"`
	Advice   string    `json:"advice,omitempty"`
	// Elapsed is the training time of all the calls that took part.
	Elapsed time.Duration `json:"-"`
}

// Result returns the outcome of training, or nil if it has not finished.
func (r *Run) Result() *Result {
	stored := r.run.Result
	if stored == nil {
		return nil
	}
	return &Result{
		*publicEvaluation(stored.Evaluation, stored.Device, stored.Engine),
		stored.Iterations, stored.BestIteration, string(stored.Stopped), stored.Evidence.Clone(), stored.Advice, seconds(stored.Seconds),
	}
}
