package train

import (
	"encoding/json"
	"math"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

// State is all that the loop knows. Every number in it is finite.
type State struct {
	Position
	weights, best graph.Arrays
	moments       moments
}

// Position is the part of the state that a checkpoint stores as JSON.
type Position struct {
	Iteration int     `json:"iteration"` // how many are done
	Seconds   float64 `json:"seconds"`

	// Segment and Stage are the parts of the schedule in progress.
	Segment int `json:"segment"`
	Stage   int `json:"stage"`
	// Begun says that the stage's warm start and first validation are done. Its iterations follow Start.
	Begun bool `json:"begun"`
	Start int  `json:"start"`
	// SegmentStart is the number of iterations before the segment.
	SegmentStart int `json:"segment_start"`
	// Unrecorded is the last iteration's outcome, if the loop was stopped while validating it.
	Unrecorded *unrecorded `json:"unrecorded,omitempty"`

	// First and Lowest are the stage's first and lowest plateau checks, and Stale counts the checks
	// in a row that did not improve. Best is the policy's validation, and Last the latest finite one.
	First         *float64 `json:"first,omitempty"`
	Lowest        *float64 `json:"lowest,omitempty"`
	Stale         int      `json:"stale"`
	Best          *float64 `json:"best,omitempty"`
	BestIteration int      `json:"best_iteration"`
	Last          *float64 `json:"last,omitempty"`

	// Skipped counts the iterations in a row that were not finite.
	Skipped int           `json:"skipped"`
	Reason  result.Reason `json:"reason,omitempty"`
	// Cause says how the run diverged.
	Cause string `json:"cause,omitempty"`
}

// unrecorded holds an [Outcome] by its bits, since JSON has no NaN.
type unrecorded struct {
	Loss         uint64 `json:"loss"`
	GradientNorm uint64 `json:"gradient_norm"`
}

func pack(o Outcome) *unrecorded {
	return &unrecorded{math.Float64bits(o.Loss), math.Float64bits(o.GradientNorm)}
}

func (u *unrecorded) outcome() Outcome {
	return Outcome{math.Float64frombits(u.Loss), math.Float64frombits(u.GradientNorm)}
}

// Recorded returns how many iterations have their row in the metrics.
func (p *Position) Recorded() int {
	if p.Unrecorded != nil {
		return p.Iteration - 1
	}
	return p.Iteration
}

// Policy returns the best weights or, before any validation, the current ones.
func (s *State) Policy() graph.Arrays {
	if s.best != nil {
		return s.best
	}
	return s.weights
}

// NextSegment moves on from a segment that has ended.
func (s *State) NextSegment() {
	s.Segment, s.Stage, s.SegmentStart, s.moments = s.Segment+1, 0, s.Iteration, moments{}
}

// Encode returns the state as JSON and as sets of arrays, whose names have no slash.
func (s *State) Encode() (json.RawMessage, map[string]graph.Arrays, error) {
	text, err := json.Marshal(s.Position)
	return text, map[string]graph.Arrays{
		"weights": s.weights, "best": s.best,
		"adam.mean": s.moments.Mean, "adam.square": s.moments.Square, "adam.steps": s.moments.Steps,
	}, err
}

// Decode reverses [State.Encode].
func Decode(text json.RawMessage, g map[string]graph.Arrays) (*State, error) {
	s := &State{weights: g["weights"], best: g["best"], moments: moments{g["adam.mean"], g["adam.square"], g["adam.steps"]}}
	if err := json.Unmarshal(text, &s.Position); err != nil {
		return nil, fault.Storage.Errorf("the checkpoint's state cannot be read: %w", err)
	}
	return s, nil
}

// checkPlateau counts one check for or against the plateau.
func (p *Position) checkPlateau(plateau *method.Plateau, cost float64) {
	switch {
	case !graph.Finite(cost):
	case p.First == nil:
		p.First, p.Lowest = &cost, &cost
	default:
		lowest := min(cost, *p.Lowest)
		if p.Stale++; *p.Lowest-cost > plateau.Tolerance*(*p.First-lowest) {
			p.Stale = 0
		}
		p.Lowest = &lowest
	}
}

// stageLength returns the iterations of a stage that follows the given number in its segment.
func stageLength(stage method.Stage, before int) int {
	return max(stage.Iterations, int(math.Ceil(stage.Follow*float64(before))))
}

// learningRate returns the rate of a stage's iteration i, counted from 0.
func learningRate(stage method.Stage, i, length int) float64 {
	rate := stage.FinalRate + (stage.Rate-stage.FinalRate)*(1+math.Cos(math.Pi*float64(i)/float64(length)))/2
	if i < stage.Warmup {
		rate *= float64(i+1) / float64(stage.Warmup)
	}
	return rate
}
