package search

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// A lower cost is no better equilibrium, so a game's schedule never chooses or stops by cost. It follows one start
// until its policy comes to rest. The other starts serve only to find out whether there are other equilibria.

const (
	// gameMomentum is low, because the gradients of a game can rotate around its equilibrium.
	gameMomentum = 0.5
	// A game's rate begins lower than a planner's and falls faster from round to round, since no validation undoes a round that strays.
	gamePace, gameCooling = 0.5, 0.6
	// gameTolerance is the exploitability that counts as none, as a share of the cost.
	gameTolerance = 1e-3

	// Two policies are the same if they are less than alike apart, as a share of their size. That counts as at least leastSize.
	alike, leastSize = 0.2, 0.3
	// A policy has run away if a round doubles it beyond large, or leaves it beyond huge. The pilot's scales make 1 usual.
	large, huge = 20, 1e3
	// scoutRounds is how long another start may take to join the first or to come to rest.
	scoutRounds = 3
)

// game is what a search needs to know of a game.
type game struct {
	start       int
	atRest      float64
	fingerprint func(Round) method.Sample
}

// Compete says that the stages' gradients are those of competing agents. The policy comes from the named kind of start, and is at rest
// once a round moves its fingerprint by less than the share atRest. If Optimum is set, it is the cost of the only equilibrium,
// and the stages score their distance from that. The search is then the usual one.
func (s *Search) Compete(start string, atRest float64, fingerprint func(Round) method.Sample) {
	s.game = &game{max(slices.Index(settings.Starts, start), 0), atRest, fingerprint}
}

// compete trains a game until its policy is at rest, or for the given iterations. The verdict still lacks the exploitability.
func (r *run) compete() (result.Verdict, error) {
	left, size, undone := r.Iterations, 0.0, false
	rounds := roundsIn(left)
	if !r.warm {
		kinds, at := r.kinds(len(r.Kinds)), r.game.start
		for i := range kinds {
			kinds[i].Pace = gamePace
		}
		if r.starts = slices.Concat(kinds[at:at+1], kinds[:at], kinds[at+1:]); left > 0 {
			r.starts = r.starts[:1]
		}
	}
	e := &result.Evidence{Starts: max(len(r.starts), 1)}
	for length := firstLength; ; rounds-- {
		if r.Iterations > 0 {
			length = share(left, rounds)
		}
		if err := r.contend(length, e); err != nil {
			return result.Verdict{}, err
		}
		first := r.last.Scores[0]
		if first.Size > huge || size > 0 && first.Size > max(large, 2*size) {
			return result.Verdict{Stopped: result.Diverged}, fault.Diverged.Errorf("the game diverged: the controls grew to %.2g times their scale, "+
				"as they do when agents imitate each other too strongly to have a stable equilibrium; weaken the interaction, or bound the controls", first.Size)
		}
		if first.Undone && (undone || r.Iterations > 0) { // once may be bad luck, and the next round has a lower rate
			return result.Verdict{Stopped: result.Diverged}, fault.Diverged.Errorf("the game diverged: its cost or its gradient stopped being finite; " +
				"bound the controls, or train in another folder with a lower --learning-rate")
		}
		undone = first.Undone
		size, left = first.Size, left-length
		work := growth * float64(length) * r.Work(r.batch)
		rested := e.Moved > 0 && e.Moved < r.game.atRest/math.Sqrt(max(cmp.Or(r.Budget, 1), 1)) && len(r.starts) == 1
		r.batch = r.grown()
		switch {
		case r.Iterations > 0 && left == 0:
			return r.completed(), nil
		case r.Iterations == 0 && r.round > 0:
			verdict := result.Verdict{Stopped: result.Converged, Evidence: e}
			if verdict, final := r.constrain(verdict, rested && r.round > 1, r.spent+work > r.budget()); final {
				return verdict, nil
			}
		}
		length = int(work / r.Work(r.batch))
	}
}

// contend trains one round of a game, and notes what it shows. Another start is dropped once it has joined
// an earlier one, or has come to rest elsewhere.
func (r *run) contend(length int, e *result.Evidence) (err error) {
	stage := r.stage(fmt.Sprint("round ", r.round+1), r.batch, length)
	stage.Keep, stage.Fingerprint = method.KeepLast, r.game.fingerprint(Round{Index: r.round, Batch: r.batch})
	if r.last, err = r.train(stage); err != nil {
		return err
	}
	r.round, r.checks = r.round+1, append(r.checks, r.last.Constraints)
	r.spent += float64(length) * r.Work(r.batch) * math.Ceil(float64(max(len(r.starts), 1))/2)
	first := r.last.Scores[0]
	size := max(first.Size, leastSize)
	r.scale = max(min(math.Abs(first.Cost.Mean), 4*r.Gain), r.Gain/20)
	e.Tolerance, e.Moved, r.starts = gameTolerance*r.scale, first.Moved/size, nil
	for i, s := range r.last.Scores {
		switch {
		case i > 0 && s.Apart < alike*size:
		case i > 0 && r.round > 1 && max(s.Moved, first.Moved) < s.Apart/10:
			e.Others = append(e.Others, result.Figure{Name: settings.Starts[s.ID], Estimate: s.Cost})
		case i == 0 || r.round < scoutRounds:
			r.starts = append(r.starts, method.Start{ID: s.ID, Pace: gamePace * math.Pow(gameCooling, float64(r.round))})
		}
	}
	return nil
}

// Reply returns the schedule that trains one agent's reply to a policy, from weights that change nothing. That is an ordinary
// problem of control, and a round that does harm is undone. Only the given weights move.
func (s *Search) Reply() method.Schedule {
	return method.Schedule{Run: func(_ bool, train func(method.Stage) (method.Outcome, error)) (result.Verdict, error) {
		r := &run{Search: s, train: train, batch: s.First, scale: s.Gain, starts: s.kinds(1)}
		for length, pace := firstLength, 1.0; ; pace /= 2 {
			stage := r.stage("reply", r.batch, length)
			stage.Rate *= pace
			outcome, err := train(stage)
			if err != nil {
				return result.Verdict{}, err
			}
			r.last, r.round = outcome, r.round+1
			// The score is minus the saving. Go on while a round adds a hundredth to it that its noise does not explain.
			best := outcome.Scores[0]
			if r.round > 1 && (best.Gain == nil || best.Gain.Mean < max(2*best.Gain.Stderr, -best.Cost.Mean/100, gameTolerance*s.Gain/20)) || r.round == fixedRounds {
				return result.Verdict{Stopped: result.Completed}, nil
			}
			r.batch = r.grown()
		}
	}}
}
