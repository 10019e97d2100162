package search

import (
	"fmt"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

func TestTheVerdictFollowsTheViolations(t *testing.T) {
	for _, c := range []struct {
		a, b  []float64 // each round's violations, in tolerances
		spent bool
		want  string
	}{
		{[]float64{9, 2, 0.5}, []float64{0, 0, 0}, false, "converged [] true"},
		{[]float64{9, 2, 0.9}, []float64{0, 0, 0}, false, "converged [] false"},
		{[]float64{90, 30, 10}, []float64{0, 0, 0}, false, "unsettled [] false"},
		{[]float64{90, 30, 10}, []float64{0, 0, 0}, true, "unsettled [] true"},
		{[]float64{90, 30, 25}, []float64{0, 0, 0}, true, "infeasible [a] true"},
		{[]float64{2, 2, 2}, []float64{0, 0, 0}, true, "unsettled [] true"},
		{[]float64{20, 20, 20}, []float64{1, 5, 30}, false, "infeasible [a] true"},
		{[]float64{20, 20, 20}, []float64{9, 9, 9}, false, "infeasible [a b] true"},
	} {
		r := &run{Search: &Search{}, last: method.Outcome{Scores: []method.Score{{}}}}
		for i, a := range c.a {
			r.last.Constraints = []result.Constraint{
				{Name: "a", Violation: a, Tolerance: 1, Holds: a <= 1}, {Name: "b", Violation: c.b[i], Tolerance: 1, Holds: c.b[i] <= 1},
			}
			r.checks = append(r.checks, r.last.Constraints)
		}
		v, final := r.constrain(result.Verdict{Stopped: result.Converged}, true, c.spent)
		if got := fmt.Sprint(v.Stopped, " ", v.Unmet, " ", final); got != c.want {
			t.Errorf("%v and %v give %s, want %s", c.a, c.b, got, c.want)
		}
	}
}
