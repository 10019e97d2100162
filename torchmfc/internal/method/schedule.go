package method

import (
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

// Schedule decides the stages of training, each from the outcomes of those before it.
type Schedule struct {
	// Run calls train for each stage in turn, and says why it ended. It must depend on nothing but its
	// arguments: a resumed run calls it again, and answers the finished stages from its records.
	// warm says that training goes on from weights that have been trained before.
	Run func(warm bool, train func(Stage) (Outcome, error)) (result.Verdict, error)
	// Outline has the stages that are known in advance, among them the one that needs the most memory.
	Outline []Stage
	// Length is the number of iterations in all, or 0 if the outcomes decide it.
	Length int
}

// Fixed returns the schedule that runs the stages in order.
func Fixed(stages ...Stage) Schedule {
	s := Schedule{Outline: stages, Run: func(_ bool, train func(Stage) (Outcome, error)) (result.Verdict, error) {
		for _, stage := range stages {
			if _, err := train(stage); err != nil {
				return result.Verdict{}, err
			}
		}
		return result.Verdict{Stopped: result.Completed}, nil
	}}
	for _, stage := range stages {
		s.Length += stage.Iterations
	}
	return s
}

// Sample is a program and the batch that it is run on.
type Sample struct {
	Program *graph.Program
	Size    graph.Size
	// Offset is a part of the cost that the program leaves out. It is added to losses and scores.
	Offset float64
}

// Stage is a stretch of training with one program, one batch size and one learning-rate curve.
type Stage struct {
	Name       string
	Iterations int
	Train      Sample
	// Starts are the independent sets of weights that train side by side, on the same noise. Any that is
	// left out is dropped. Nil stands for the best start so far, alone.
	Starts []Start

	// Validation is the stage's score, where lower is better. All starts meet the same noise, which training
	// never sees. A stage with no validation program offers no weights as the policy.
	Validation Sample
	// Check, if set, measures the constraints under the weights that the best start keeps.
	Check Check
	// Fingerprint, if it has a program, tells policies apart without their costs. On the same noise, the mean square of the
	// difference between two policies' samples must be that of the difference between their decisions.
	Fingerprint Sample
	// Keep says which of its weights a start offers as the policy.
	Keep Keep
	// Slack is how much worse than the kept weights the latest may score, and still replace them.
	Slack float64

	// Optimiser updates the weights. Beta1 and Beta2 are its decay rates, and WeightDecay is AdamW's.
	Optimiser                 Optimiser
	Beta1, Beta2, WeightDecay float64
	// The rate climbs from 0 over Warmup iterations, and goes from Rate to FinalRate along half a cosine.
	Rate, FinalRate float64
	Warmup          int
	// LossScale multiplies the cost before it is differentiated, so that gradients have an ordinary size
	// in any units. ClipNorm, if positive, then limits the norm of Adam's gradient.
	LossScale, ClipNorm float64
	// Probe asks for the [Outcome]'s measurement of the gradient's noise. It needs SOAP.
	Probe bool

	// Trainable are the weights that move, or nil for all.
	Trainable []*graph.Weight
	// WarmStart gives each key the values of another weight as the stage begins.
	WarmStart map[*graph.Weight]*graph.Weight
}

// Undoable reports whether a start can end the stage with the weights that it kept before. One with a fingerprint
// does so only if its values are no longer finite.
func (s Stage) Undoable() bool { return s.Keep == KeepImproved || s.Fingerprint.Program != nil }

// Optimiser is a rule for updating weights.
type Optimiser int

const (
	// Adam runs on the device. It keeps its memory from stage to stage while the trainable weights are the same.
	Adam Optimiser = iota
	// SOAP runs on the host, and begins each stage with no memory.
	SOAP
)

// Keep is a rule for choosing among the weights that a start passes through.
type Keep int

const (
	// KeepBest validates at intervals, and keeps the best. Training goes on from the latest.
	KeepBest Keep = iota
	// KeepImproved validates at the stage's end. If the stage did harm, the start returns to its earlier weights.
	KeepImproved
	// KeepLast takes the weights at the stage's end, whatever their score, and leaves the starts in their order.
	KeepLast
)

// Start is one set of weights in a stage.
type Start struct {
	// ID keys the first weights of a start that no earlier stage had, and Shift is added to them.
	ID    int
	Shift map[*graph.Weight][]float32
	// Pace multiplies the stage's learning rate.
	Pace float64
	// Lean is what its training program reads as [graph.Lean].
	Lean float64
}

// Outcome is what a stage measured.
type Outcome struct {
	// Scores has the starts with a finite score, best first.
	Scores []Score `json:"scores,omitempty"`
	// Constraints is the result of the stage's check.
	Constraints []result.Constraint `json:"constraints,omitempty"`
	// Noise is the share of the gradient's mean square that is sampling noise, and OwnNoise the share that
	// is due to the particles' own noise alone.
	Noise    float64 `json:"noise,omitempty"`
	OwnNoise float64 `json:"own_noise,omitempty"`
}

// Score is the validation of one start at the end of a stage. Its differences are paired, on the same noise.
type Score struct {
	ID   int             `json:"id"`
	Cost result.Estimate `json:"cost"` // of the weights that it keeps
	// Behind is the cost less the best start's.
	Behind result.Estimate `json:"behind"`
	// Gain is the cost of the weights that it kept before, less that of its latest. It is nil if either is missing.
	Gain *result.Estimate `json:"gain,omitempty"`

	// These are root mean squares of the stage's Fingerprint. Size is that of the latest weights, and Moved their distance
	// from those kept before, or 0. Apart is their distance from the nearest start that is listed earlier, or 0.
	Size  float64 `json:"size,omitempty"`
	Moved float64 `json:"moved,omitempty"`
	Apart float64 `json:"apart,omitempty"`
	// Undone says that such a stage ended in values that are not finite, so the start has returned to its earlier weights.
	Undone bool `json:"undone,omitempty"`
}
