package result

// Reason says why training ended.
type Reason string

// The reasons for ending.
const (
	Completed Reason = "completed" // the schedule has a fixed length, and all of it ran
	Converged Reason = "converged" // validation stopped improving
	Limit     Reason = "limit"     // validation was still improving at the most iterations allowed
	Diverged  Reason = "diverged"
)

// Explanation says the reason in words.
func (r Reason) Explanation() string {
	switch r {
	case Converged:
		return "validation stopped improving"
	case Limit:
		return "validation was still improving at the limit on iterations"
	case Diverged:
		return "training diverged"
	default:
		return "the schedule is complete"
	}
}
