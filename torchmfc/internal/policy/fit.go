package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
)

// misfit says why a policy for one problem would mean something else in a changed one, even if its
// weights have the right shapes. It returns nil if the policy's inputs and outputs keep their meaning.
func misfit(trained, changed *problem.Problem) error {
	was, now := contract(trained), contract(changed)
	for i := range min(len(was), len(now)) {
		if was[i] != now[i] {
			return fmt.Errorf("it was trained %s %s, and this has %s; train a policy for the changed problem", was[i].what, was[i].value, now[i].value)
		}
	}
	return nil
}

// clause is one thing that a policy relies on.
type clause struct{ what, value string }

func contract(p *problem.Problem) []clause {
	list := func(names []string) string { return "[" + strings.Join(names, ", ") + "]" }
	if s := p.Stopping; s != nil {
		var space, draws []string
		for _, c := range s.Space {
			space = append(space, fmt.Sprintf("%s = %d..%d", c.Name, c.Low, c.High))
		}
		for _, draw := range s.Observe {
			draws = append(draws, draw.Name)
		}
		return []clause{{"on the space", list(space)}, {"for a horizon of", fmt.Sprint(p.Steps, " steps")}, {"to observe", list(draws)}}
	}
	c := p.Control
	var controls []string
	for _, a := range c.Controls {
		for _, v := range a.Vars {
			controls = append(controls, v.Name)
		}
	}
	clauses := []clause{{"to observe", list(describe(c.Observe))}, {"to embed", list(describe(c.Embed))}, {"for the controls", list(controls)}}
	// A feedback on the state alone is the same rule for any horizon. One that knows the time has learnt when the end comes.
	if slices.ContainsFunc(slices.Concat(c.Observe, c.Embed), readsTime) {
		clauses = append(clauses, clause{"for a horizon of", fmt.Sprintf("%.10g", c.Horizon)})
	}
	return clauses
}

// describe names the features, with what decides how each is encoded.
func describe(features []problem.Feature) (names []string) {
	for _, f := range features {
		switch {
		case f.Period > 0:
			f.Name += fmt.Sprintf(" of period %.6g", f.Period)
		case f.Levels > 0:
			f.Name += fmt.Sprintf(" of %d regimes", f.Levels)
		}
		names = append(names, f.Name)
	}
	return names
}

// readsTime reports whether a feature depends on t or on a data series.
func readsTime(f problem.Feature) bool {
	return slices.ContainsFunc(graph.Find(graph.Table, f.Value), func(n *graph.Node) bool { return n.Axes.Has(graph.Time) })
}
