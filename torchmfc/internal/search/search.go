// Package search is the default schedule of training. Several unlike starts train side by side in rounds,
// each round with more work than all before it, until the evidence says that more would gain nothing.
package search

import (
	"cmp"
	"fmt"
	"math"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

const (
	// firstLength is the iterations of the first round, and screenLength those that decide which starts enter it.
	firstLength, screenLength = 160, 80
	// growth is the factor by which a round's work exceeds the last one's.
	growth = 2.5
	// Each round lowers a start's learning rate by cooling, or by retreat if the round did it harm.
	cooling, retreat = 0.75, 0.25
	// A gradient is noisy if sampling accounts for this share of its mean square. The rest is mostly the
	// optimiser's own oscillation, which the falling rate ends.
	noisy = 0.25
	// warmLength is the iterations of the first round from trained weights.
	warmLength = 32
	// warmPace lowers the rate of a start from trained weights, so that it keeps what they know.
	warmPace = 0.2
	// defaultBudget is the work that one start may do, in the units of [Search.Work]: about 40 s on one core.
	defaultBudget = 4e8
)

// Round is what a method is told of a round.
type Round struct {
	Index int // from 0, which the screening shares; -1 for a trial
	Batch graph.Size
	Work  float64 // of one start
	Scale float64 // the size of the cost so far
	// Strained counts, for each constraint, the earlier rounds that ended with it unmet.
	Strained map[string]int
	// Screening says that the stage only chooses among starts.
	Screening bool
}

// Search describes a method's training to the schedule.
type Search struct {
	// Stage returns the programs of a round. The schedule fills in the rest.
	Stage func(Round) method.Stage
	// Work is that of one iteration of one start, counted in steps of one particle through a default network.
	Work func(batch graph.Size) float64
	// First is the first batch. Grow returns the one that follows a round whose gradient was mostly noise, given
	// the share of that noise that was the particles' own. Its result is the same batch once that cannot grow.
	First graph.Size
	Grow  func(batch graph.Size, own float64) graph.Size
	// FirstLength, if positive, replaces the usual iterations of the first round, where their total is not fixed.
	FirstLength int
	// Kinds are the unlike ways to begin, as shifts of the first weights. The first is the usual one.
	Kinds []map[*graph.Weight][]float32
	// Leaning says that a screening's program reads [graph.Lean]. The lowered and the raised kind then also begin leaning their way.
	Leaning bool

	Rate float64
	// Gain is roughly how much any policy can lower the cost. It only ever tightens a tolerance.
	Gain float64
	// Floor is a cost that is as good as 0, below which tolerances stop shrinking.
	Floor float64
	// Optimum is the exact optimum, or nil. Limit, if it is not empty, says why the policy may be unable to reach it.
	Optimum *float64
	Limit   string
	// Aim is the gap to that optimum, as a share of the cost, at which training ends.
	Aim float64
	// Iterations, if positive, fixes the length. Otherwise Budget multiplies the default limit on the work.
	Iterations int
	Budget     float64

	game *game // see [Search.Compete]
}

// Schedule returns the search as a schedule.
func (s *Search) Schedule() method.Schedule {
	return method.Schedule{Outline: s.outline(), Length: s.Iterations, Run: func(warm bool, train func(method.Stage) (method.Outcome, error)) (result.Verdict, error) {
		r := &run{Search: s, train: train, batch: s.First, scale: s.Gain, tried: 1, warm: warm}
		if warm {
			r.batch = s.Grow(s.First, 0.5)
		}
		if s.game != nil && s.Optimum == nil {
			return r.compete()
		}
		if s.Iterations > 0 {
			err := r.fixed()
			return r.completed(), err
		}
		return r.open()
	}}
}

// outline returns the stages that may need the most memory: the first, which has the most starts, and a late one
// whose batch has grown after every round.
func (s *Search) outline() []method.Stage {
	first, late, left := 1, 1, s.Iterations
	switch {
	case s.game != nil && s.Optimum == nil:
		first, late = len(s.Kinds), len(s.Kinds)
	case s.screens():
		first, left = len(s.Kinds), left-left/screenShare
	}
	largest := s.First
	if s.Iterations > 0 {
		for range roundsIn(left) - 1 {
			largest = s.Grow(largest, 1)
		}
	} else {
		late = max(late, min(2, len(s.Kinds)))
		for work := float64(s.firstLength()) * s.Work(largest); work < s.budget(); work *= growth {
			largest = s.Grow(largest, 1)
		}
	}
	stage := func(name string, batch graph.Size, starts int) method.Stage {
		return (&run{Search: s, starts: s.kinds(starts), scale: s.Gain}).stage(name, batch, firstLength)
	}
	return []method.Stage{stage("round 1", s.First, first), stage("a late round", largest, late)}
}

// screens reports whether a cold start begins with a screening.
func (s *Search) screens() bool {
	return s.Optimum == nil && (s.Iterations == 0 || s.Iterations >= 4*screenLength)
}

// Trial returns a short stage for one start, which is meant to get near the optimum and not to reach it.
// If it is bold, the start is of the last kind.
func (s *Search) Trial(length int, bold bool) method.Stage {
	stage := (&run{Search: s, scale: s.Gain, round: -1}).stage("trial", s.First, length)
	if bold {
		stage.Starts = s.kinds(len(s.Kinds))[len(s.Kinds)-1:]
	}
	stage.Probe, stage.Validation = false, method.Sample{}
	return stage
}

func (s *Search) budget() float64 {
	// However large an iteration is, there is room for the three rounds that a verdict needs.
	return cmp.Or(s.Budget, 1) * max(defaultBudget, 12*float64(s.firstLength())*s.Work(s.First))
}

func (s *Search) firstLength() int { return cmp.Or(s.FirstLength, firstLength) }

// kinds returns a start of each of the first kinds.
func (s *Search) kinds(count int) (starts []method.Start) {
	for id, shift := range s.Kinds[:count] {
		starts = append(starts, method.Start{ID: id, Shift: shift, Pace: 1})
	}
	return starts
}

// run is a search in progress.
type run struct {
	*Search
	train func(method.Stage) (method.Outcome, error)

	warm   bool
	round  int
	batch  graph.Size
	starts []method.Start // best first; nil before the first round of a warm start
	tried  int            // starts in all
	spent  float64
	scale  float64 // the size of the cost, by which tolerances go
	last   method.Outcome
	checks [][]result.Constraint // of each round
}

func (r *run) stage(name string, batch graph.Size, length int) method.Stage {
	stage := r.Stage(Round{r.round, batch, float64(length) * r.Work(batch), r.scale, r.strained(), name == screening})
	if name == screening {
		stage.Check = nil
	} else if stage.Check != nil { // a score does not show that the prices of constraints have improved
		stage.Slack = tolerance / 10 * r.scale
	}
	stage.Name, stage.Iterations, stage.Starts, stage.Keep = name, length, r.starts, method.KeepImproved
	stage.Optimiser, stage.Beta1, stage.Beta2, stage.Probe = method.SOAP, 0.9, 0.95, true
	stage.Rate, stage.FinalRate, stage.Warmup, stage.LossScale = r.Rate, r.Rate/1000, min(length/10, 20), 1/r.scale
	if r.game != nil {
		stage.Beta1 = gameMomentum
	}
	if r.warm {
		stage.Rate *= warmPace
	}
	return stage
}

// play trains the starts for a stage, and keeps the best of them.
func (r *run) play(name string, length, keep int) (err error) {
	if r.last, err = r.train(r.stage(name, r.batch, length)); err != nil {
		return err
	}
	r.spent += float64(length) * r.Work(r.batch) * math.Ceil(float64(max(len(r.starts), 1))/2)
	r.scale = max(min(math.Abs(r.last.Scores[0].Cost.Mean), 4*r.Gain), 1e-9*r.Gain, r.Floor)
	var starts []method.Start
	for _, score := range r.last.Scores[:min(keep, len(r.last.Scores))] {
		start := method.Start{ID: score.ID, Pace: 1}
		for _, s := range r.starts {
			if s.ID == score.ID {
				start = s
			}
		}
		if gain := score.Gain; name != screening && gain != nil && gain.Mean+2*gain.Stderr < -tolerance*r.scale {
			start.Pace *= retreat
		} else if name != screening {
			start.Pace *= cooling
		}
		starts = append(starts, start)
	}
	r.starts = starts
	return nil
}

const screening = "screen"

// screen trains a start of every kind briefly, and keeps the best.
func (r *run) screen(length, keep int) error {
	r.starts, r.tried = r.kinds(len(r.Kinds)), len(r.Kinds)
	if r.Leaning {
		r.add(1, -1)
		r.add(2, 1)
	}
	return r.play(screening, length, keep)
}

// next trains one round.
func (r *run) next(length, keep int) error {
	err := r.play(fmt.Sprint("round ", r.round+1), length, keep)
	r.round, r.checks = r.round+1, append(r.checks, r.last.Constraints)
	return err
}

// grown returns the batch of the next round. It is larger if the last one's gradient was mostly noise.
func (r *run) grown() graph.Size {
	if r.last.Noise < noisy {
		return r.batch
	}
	return r.Grow(r.batch, r.last.OwnNoise/r.last.Noise)
}

// A given number of iterations goes to the screening, which gets one in screenShare, and to at most fixedRounds rounds.
const screenShare, fixedRounds = 8, 4

func roundsIn(iterations int) int { return min(max(iterations/firstLength-1, 1), fixedRounds) }

// fixed shares the given iterations among rounds, each half as long again as the last.
func (r *run) fixed() error {
	left := r.Iterations
	if !r.warm && r.screens() {
		if err := r.screen(left/screenShare, 2); err != nil {
			return err
		}
		left -= left / screenShare
	}
	for rounds := roundsIn(left); rounds > 0; rounds-- {
		length := share(left, rounds)
		if err := r.next(length, 1); err != nil {
			return err
		}
		left, r.batch = left-length, r.grown()
	}
	return nil
}

// share returns the first of so many rounds' share of the iterations.
func share(iterations, rounds int) int {
	return int(math.Round(float64(iterations) * 0.5 / (math.Pow(1.5, float64(rounds)) - 1)))
}

// open trains until there is a verdict.
func (r *run) open() (result.Verdict, error) {
	if !r.warm && r.screens() {
		if err := r.screen(screenLength, 2); err != nil {
			return result.Verdict{}, err
		}
	}
	length := r.firstLength()
	if r.warm {
		if length, r.batch = warmLength, r.First; r.Optimum == nil { // small populations would undo what the weights have learned of large ones
			r.batch = r.Grow(r.Grow(r.First, 1), 1)
		}
	}
	for {
		if err := r.next(length, 2); err != nil {
			return result.Verdict{}, err
		}
		work := growth * float64(length) * r.Work(r.batch)
		verdict, final := r.verdict()
		if verdict, final = r.constrain(verdict, final, r.spent+work > r.budget()); final {
			return verdict, nil
		}
		batch := r.grown()
		if err := r.recruit(); err != nil {
			return result.Verdict{}, err
		}
		r.batch = batch
		length = int(work / r.Work(r.batch))
	}
}

// recruit brings in new starts where the verdict will need them.
func (r *run) recruit() error {
	scores := r.last.Scores
	switch {
	case r.Optimum != nil:
		if r.stalled() && r.tried < len(r.Kinds) && r.Limit == "" { // short of the optimum, so perhaps at a local one
			for kind := 1; kind < len(r.Kinds); kind++ {
				r.add(kind, 0)
			}
		}
	case r.warm:
	case len(scores) < 2 || r.trapped(scores[1]):
		return r.explore()
	}
	return nil
}

// newcomers is how many starts are screened for the place of one that is trapped.
const newcomers = 7

// explore screens new starts on the first batch, while the best one rests. There are local optima, so one of them
// may beat it. They are of its kind and of the random one by turns, since the others have had their chance.
func (r *run) explore() error {
	best := r.starts[0]
	r.starts, r.batch = []method.Start{{ID: best.ID}}, r.First
	for i := range newcomers {
		r.add([]int{best.ID % len(r.Kinds), len(r.Kinds) - 1}[i%2], best.Lean)
	}
	err := r.play(screening, firstLength, 2)
	for i, s := range r.starts {
		if s.ID == best.ID {
			r.starts[i] = best
		}
	}
	return err
}

func (r *run) add(kind int, lean float64) {
	id := kind + len(r.Kinds)*r.tried
	r.starts = append(r.starts[:len(r.starts):len(r.starts)], method.Start{ID: id, Shift: r.Kinds[kind], Pace: 1, Lean: lean})
	r.tried++
}
