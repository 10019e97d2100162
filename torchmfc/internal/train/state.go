package train

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

// State is all that the loop knows. Every number in it is finite. The zero value begins a run.
type State struct {
	Iteration int     `json:"iteration"` // how many are done
	Seconds   float64 `json:"seconds"`

	// Segment and Stage are the parts of the schedule in progress. Warm says that the segment began from trained weights.
	Segment int  `json:"segment"`
	Stage   int  `json:"stage"`
	Warm    bool `json:"warm,omitempty"`
	// Ended says that the rest of the state is still that of the segment before.
	Ended bool `json:"ended,omitempty"`
	// Outcomes holds those of the segment's finished stages that had a validation.
	Outcomes map[int]method.Outcome `json:"outcomes,omitempty"`
	// Begun says that the stage's starts are in place. Its iterations follow Start.
	Begun bool `json:"begun"`
	Start int  `json:"start"`
	// SegmentStart is the number of iterations before the segment, and Carried how many of the segment's
	// own were done under an earlier release's schedule.
	SegmentStart int `json:"segment_start"`
	Carried      int `json:"carried,omitempty"`
	// Unrecorded is the last iteration's loss and gradient norm, if the loop was stopped while validating it.
	Unrecorded *unrecorded `json:"unrecorded,omitempty"`

	// Starts has the best one first, as of the last stage that ended.
	Starts []*start `json:"starts"`

	Verdict result.Verdict `json:"verdict,omitzero"`
	// Cause says how the run diverged.
	Cause string `json:"cause,omitempty"`
}

// start is one independent set of weights, with its optimiser's memory.
type start struct {
	ID int `json:"id"`
	// KeptIteration is when the kept weights were the latest, and KeptCost their score in this stage, once it is known.
	KeptIteration int      `json:"kept_iteration"`
	KeptCost      *float64 `json:"kept_cost,omitempty"`
	// Skipped counts the iterations in a row that were not finite.
	Skipped int `json:"skipped"`

	// weights are the latest, and kept those that the start offers as the policy, or nil.
	weights, kept graph.Arrays
	memory        memory
}

// unrecorded holds a [Step] by its bits, since JSON has no NaN.
type unrecorded struct {
	Loss         uint64 `json:"loss"`
	GradientNorm uint64 `json:"gradient_norm"`
}

func pack(s Step) *unrecorded {
	return &unrecorded{math.Float64bits(s.Loss), math.Float64bits(s.GradientNorm)}
}

func (u *unrecorded) step() Step {
	return Step{math.Float64frombits(u.Loss), math.Float64frombits(u.GradientNorm)}
}

// From returns the state of a run that begins from trained weights.
func From(weights graph.Arrays) *State {
	return &State{Warm: true, Starts: []*start{{weights: weights, kept: weights}}}
}

// Recorded returns how many iterations have their row in the metrics.
func (s *State) Recorded() int {
	if s.Unrecorded != nil {
		return s.Iteration - 1
	}
	return s.Iteration
}

// Policy returns the best start's kept weights or, before any validation, its latest.
func (s *State) Policy() graph.Arrays {
	if best := s.Starts[0]; best.kept != nil {
		return best.kept
	}
	return s.Starts[0].weights
}

// BestIteration returns the iteration that gave the policy.
func (s *State) BestIteration() int { return s.Starts[0].KeptIteration }

// EndSegment marks the segment as done. Its outcomes stay until another begins, so that it can be reopened.
func (s *State) EndSegment() { s.Segment, s.Ended = s.Segment+1, true }

// Reopen goes back into the segment that has ended, for a schedule that now has more stages.
func (s *State) Reopen() { s.Segment, s.Ended = s.Segment-1, false }

// Restart has the segment's schedule begin again, from the best start alone.
func (s *State) Restart() {
	s.Stage, s.Begun, s.Outcomes, s.Warm = 0, false, nil, s.Warm || s.Iteration > 0
	s.Iteration, s.Unrecorded = s.Recorded(), nil
	s.Carried, s.Starts = s.Iteration-s.SegmentStart, s.Starts[:1]
	s.Starts[0].memory = nil
}

// memoryGroups are the sets of arrays in which the optimisers keep their memory.
var memoryGroups = []string{adamMean, adamSquare, adamSteps, soapMemory}

func (st *start) group(name string) string {
	if st.ID == 0 {
		return name
	}
	return fmt.Sprintf("start%d.%s", st.ID, name)
}

// Encode returns the state as JSON and as sets of arrays, whose names have no slash.
func (s *State) Encode() (json.RawMessage, map[string]graph.Arrays, error) {
	groups := map[string]graph.Arrays{}
	for _, st := range s.Starts {
		groups[st.group("weights")], groups[st.group("best")] = st.weights, st.kept
		for name, arrays := range st.memory {
			groups[st.group(name)] = arrays
		}
	}
	text, err := json.Marshal(s)
	return text, groups, err
}

// Decode reverses [State.Encode]. format1 says that the state was written when runs had a single start.
func Decode(text json.RawMessage, groups map[string]graph.Arrays) (s *State, format1 bool, err error) {
	var old struct {
		BestIteration int `json:"best_iteration"`
		Reason        result.Reason
	}
	if err := cmp.Or(json.Unmarshal(text, &s), json.Unmarshal(text, &old)); err != nil || s == nil {
		return nil, false, fault.Storage.Errorf("the checkpoint's state cannot be read: %w", err)
	}
	if format1 = len(s.Starts) == 0; format1 {
		s.Starts, s.Warm, s.Verdict.Stopped = []*start{{KeptIteration: old.BestIteration}}, s.Segment > 0, old.Reason
	}
	for _, st := range s.Starts {
		st.weights, st.kept = groups[st.group("weights")], groups[st.group("best")]
		for _, name := range memoryGroups {
			if arrays := groups[st.group(name)]; arrays != nil {
				if st.memory == nil {
					st.memory = memory{}
				}
				st.memory[name] = arrays
			}
		}
	}
	return s, format1, nil
}
