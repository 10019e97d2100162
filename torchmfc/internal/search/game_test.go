package search

import (
	"errors"
	"slices"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

func TestTheScheduleOfAGame(t *testing.T) {
	moving, resting, undone := method.Score{Size: 1, Moved: 0.5}, method.Score{Size: 1, Moved: 1e-3}, method.Score{Size: 1, Undone: true}
	for name, c := range map[string]struct {
		rounds   []method.Score // of the start that is followed
		diverges bool
	}{
		"comes to rest":   {rounds: []method.Score{{Size: 1}, moving, resting}},
		"one round fails": {rounds: []method.Score{{Size: 1}, undone, resting}},
		"two rounds fail": {rounds: []method.Score{{Size: 1}, undone, undone}, diverges: true},
		"keeps growing":   {rounds: []method.Score{{Size: 30}, {Size: 90, Moved: 60}}, diverges: true},
	} {
		s := &Search{
			Stage: func(Round) method.Stage { return method.Stage{} }, Work: func(graph.Size) float64 { return 1e4 },
			Kinds: make([]map[*graph.Weight][]float32, 4), Gain: 1, First: graph.Size{Populations: 1, Particles: 1},
			Grow: func(batch graph.Size, _ float64) graph.Size { return batch },
		}
		s.Compete("high", 0.01, func(Round) method.Sample { return method.Sample{} })
		left := slices.Clone(c.rounds)
		v, err := s.Schedule().Run(false, func(stage method.Stage) (o method.Outcome, _ error) {
			if len(left) == 0 || stage.Keep != method.KeepLast || stage.Starts[0].ID != 2 {
				t.Fatalf("%s: with %d rounds left, the stage is %+v", name, len(left), stage)
			}
			for i, start := range stage.Starts { // the cost rises in every round, and the other starts have a lower one
				score := left[0]
				score.ID, score.Cost.Mean = start.ID, -float64(len(left)+i)
				o.Scores = append(o.Scores, score)
			}
			left = left[1:]
			return o, nil
		})
		if len(left) > 0 || errors.Is(err, fault.Diverged) != c.diverges || (v.Stopped == result.Converged) == c.diverges {
			t.Errorf("%s: with %d rounds left, got %+v and %v", name, len(left), v, err)
		}
	}
}
