package result

import (
	"fmt"
	"slices"
	"strings"
)

// Reason says why training ended.
type Reason string

// The reasons for ending.
const (
	Completed Reason = "completed" // the schedule has a fixed length, and all of it ran
	Converged Reason = "converged" // see [Evidence]
	Settled   Reason = "settled"   // further training from a warm start gained nothing, and no other start was tried
	Unsettled Reason = "unsettled" // the budget ran out before the evidence allowed Converged
	Diverged  Reason = "diverged"
	// Infeasible says that a constraint is violated, and that a stiffer penalty no longer lowers the violation.
	Infeasible Reason = "infeasible"
)

// Explanation says the reason in words.
func (r Reason) Explanation() string {
	switch r {
	case Converged:
		return "converged"
	case Settled:
		return "further training gained nothing; a warm start tries no other start"
	case Completed:
		return "the schedule is complete"
	case Diverged:
		return "training diverged"
	case Infeasible:
		return "infeasible, since no policy was found that meets the constraints"
	default: // runs of format 1 say "limit"
		return "unsettled, so the policy may be far from the solution"
	}
}

// Verdict is how training ended, and on what grounds.
type Verdict struct {
	Stopped  Reason    `json:"stopped"`
	Evidence *Evidence `json:"evidence,omitempty"`
	// Unmet names the constraints that make a run infeasible. Others may have been broken in the attempt to meet them.
	Unmet []string `json:"unmet,omitempty"`
	// Advice says what to try when a run is unsettled.
	Advice string `json:"advice,omitempty"`
}

// Evidence is what the last round of training measured, in the units of the cost. Where the optimum is known,
// a run has converged if Gap is within Tolerance. Elsewhere Gain must be within Tolerance of 0, and
// Disagreement within twice that, each with two standard errors to spare.
type Evidence struct {
	Tolerance float64 `json:"tolerance"`
	// Starts is the number of independent starts that were tried.
	Starts int `json:"starts"`
	// Gap is the cost above the exact optimum.
	Gap *Estimate `json:"gap,omitempty"`
	// Gain is how far the last round, which was longer than all before it, lowered the best start's cost.
	Gain *Estimate `json:"gain,omitempty"`
	// Disagreement is the cost of the second best start less that of the best.
	Disagreement *Estimate `json:"disagreement,omitempty"`

	// A game has converged only if Exploitability is within Tolerance. Moved is how far the last round moved the policy,
	// as a share of its size. Others are the starts that came to rest at other policies.
	Exploitability *Estimate `json:"exploitability,omitempty"`
	Moved          float64   `json:"moved,omitempty"`
	Others         []Figure  `json:"other_equilibria,omitempty"`
}

// Clone returns a copy that shares no memory.
func (e *Evidence) Clone() *Evidence {
	if e == nil {
		return nil
	}
	c := *e
	c.Others = slices.Clone(e.Others)
	for _, estimate := range []**Estimate{&c.Gap, &c.Gain, &c.Disagreement, &c.Exploitability} {
		if *estimate != nil {
			*estimate = new(**estimate)
		}
	}
	return &c
}

func (e *Evidence) String() string {
	var parts []string
	add := func(format string, v *Estimate) {
		if v != nil {
			parts = append(parts, fmt.Sprintf(format, fmt.Sprintf("%.2g ± %.1g", v.Mean, v.Stderr)))
		}
	}
	add("the exploitability is %s", e.Exploitability)
	if e.Moved > 0 {
		parts = append(parts, fmt.Sprintf("the last round moved the policy by %.2g%%", 100*e.Moved))
	}
	if add("the gap is %s", e.Gap); e.Gap == nil {
		add("the last round gained %s", e.Gain)
		add(fmt.Sprintf("the best two of %d starts differ by %%s", e.Starts), e.Disagreement)
	}
	return strings.Join(append(parts, fmt.Sprintf("the tolerance is %.2g", e.Tolerance)), "; ")
}
