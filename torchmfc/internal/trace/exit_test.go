package trace

import (
	"slices"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
)

func TestActiveResamplesBySurvival(t *testing.T) {
	g := graph.New()
	path := func(name string, values ...float64) Path {
		return Path{problem.Named{Name: name, Value: g.Variable(name, graph.Own)}, len(values) / 4, 1, 4, values}
	}
	survival := path("survival", 1, 1, 1, 1, 0, 0.9, 0, 0.3, 0, 0, 0, 0)
	all := &Trace{
		Size: graph.Size{Populations: 1, Particles: 4}, Times: []float64{0, 1, 2}, Survival: &survival,
		States: []Path{path("x", 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12), survival}, Draws: []Path{path("type", 1, 2, 3, 4)},
	}
	active := all.Active()
	if len(active.States) != 1 || !slices.Equal(active.States[0].Values, []float64{1, 2, 3, 4, 6, 6, 6, 8, 9, 10, 11, 12}) {
		t.Errorf("the states are %v", active.States)
	}
	if got := active.Draws[0].At(1, 0); !slices.Equal(got, []float64{2, 2, 2, 4}) {
		t.Errorf("the draws at step 1 are %v", got)
	}
}
