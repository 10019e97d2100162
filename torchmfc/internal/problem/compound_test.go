package problem_test

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
)

// Over 10 steps with a mean of 2 jumps each, independent sizes give the variance 10*2, and a shared one 10*(2 + 2²).
func TestOnlyAStoredRunOfFormat1SharesJumpSizes(t *testing.T) {
	text := `kind = "control"
time = { horizon = 1, steps = 10 }
noise = { P = "poisson(20)", xi = "each_step(normal(0, 1))" }
state.x = { init = 0, d = "u*dt + xi*dP" }
control.u = {}
cost.terminal = "x^2"`
	for format1, want := range map[bool]float64{false: 20, true: 60} {
		p, err := problem.Load(problem.Source{Name: "jumps.toml", Text: []byte(text), Format1: format1}, nil)
		if err != nil {
			t.Fatal(err)
		}
		if got := stat.Variance(simulate(t, p, crowd, true)["x"], nil); math.Abs(got-want) > 0.05*want {
			t.Errorf("format 1 is %v: the variance is %v, want %v", format1, got, want)
		}
	}
}
