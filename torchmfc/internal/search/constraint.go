package search

import (
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

const (
	// margin is the share of its tolerance within which a violation must be, so that it holds on other noise too.
	margin = 0.75
	// A round counts twice if it leaves a violation of over far tolerances.
	far = 8
)

// strained returns how many rounds have ended with each constraint unmet, by name. It is nil in a trial.
func (r *run) strained() map[string]int {
	if r.round < 0 {
		return nil
	}
	counts := map[string]int{}
	for _, round := range r.checks {
		for _, c := range round {
			if c.Violation > far*c.Tolerance {
				counts[c.Name] += 2
			} else if c.Violation > margin*c.Tolerance {
				counts[c.Name]++
			}
		}
	}
	return counts
}

// stuck names the constraints that are far from holding, although each of so many last rounds raised their penalties.
// Such a round left more than the given share of the violation. A violation that grew may be due to the penalty
// of another constraint, so it is named only if there is no steady one.
func (r *run) stuck(rounds int, share float64) []string {
	if len(r.checks) <= rounds {
		return nil
	}
	var steady, growing []string
	last := r.checks[len(r.checks)-rounds-1:]
	for i, c := range last[rounds] {
		stuck, grew := c.Violation > 3*c.Tolerance, false
		for k := range rounds {
			before, after := last[k][i].Violation, last[k+1][i].Violation
			stuck, grew = stuck && after > share*before, grew || share*after > before
		}
		if stuck && grew {
			growing = append(growing, c.Name)
		} else if stuck {
			steady = append(steady, c.Name)
		}
	}
	if steady == nil {
		return growing
	}
	return steady
}

// constrain revises a verdict that went by the cost alone. spent says that the budget allows no further round.
func (r *run) constrain(v result.Verdict, final, spent bool) (result.Verdict, bool) {
	if v.Unmet = r.stuck(2, 0.85); v.Unmet == nil && spent {
		v.Unmet = r.stuck(1, 0.6)
	}
	if v.Unmet != nil {
		v.Stopped = result.Infeasible
		return v.Given(r.last.Constraints), true
	}
	// Prices settle more slowly than the cost, so training goes on while it gains even a little.
	if gain := r.last.Scores[0].Gain; r.last.Constraints != nil && r.game == nil && gain != nil {
		final = final && gain.Mean-2*gain.Stderr < tolerance/10*r.scale
	}
	for _, c := range r.last.Constraints {
		final = final && c.Violation <= margin*c.Tolerance
	}
	return v.Given(r.last.Constraints), final || spent
}

// completed is the verdict on a schedule of fixed length.
func (r *run) completed() result.Verdict {
	if unmet := r.stuck(2, 0.85); unmet != nil {
		return result.Verdict{Stopped: result.Infeasible, Unmet: unmet}
	}
	return result.Verdict{Stopped: result.Completed}
}
