package result

// Metric describes one iteration of training.
type Metric struct {
	Iteration int // from 1
	Stage     string
	// Loss is the cost of the iteration's batch before the update. If it or GradientNorm is not finite,
	// the update was skipped.
	Loss, GradientNorm float64
	Rate               float64
	// Validation is the cost on fixed noise after the update, if Validated.
	Validation float64
	Validated  bool
	Seconds    float64 // of training so far
}
