package main

import (
	"encoding/json"
	"math"
	"testing"
)

func of(values ...float64) sample { return sample{values, true} }

func TestVerdicts(t *testing.T) {
	// Each sample has the standard error 1/√3, and Student's 97.5% point for two degrees of freedom is 4.303.
	for _, c := range []struct {
		sample
		want string
	}{
		{of(1.5, 2.5, 3.5), held},
		{of(1.4, 2.4, 3.4), undecided},
		{of(-1.5, -2.5, -3.5), failed},
		{of(1.5, math.NaN(), 3.5), untested},
		{of(2.5, 3.5, 4.5).minus(sample{values: []float64{1, 1, 1}}), untested},
		{of(0, 0, 0), undecided},
	} {
		if got := c.above(0); got != c.want {
			t.Errorf("%v: got %q, want %q", c.values, got, c.want)
		}
	}
}

func TestSlopeOfAPowerLaw(t *testing.T) {
	got := slope([]int{4, 16, 64}, []sample{of(1, 8), of(0.5, 2), of(0.25, 0.5)}).values
	if math.Abs(got[0]+0.5) > 1e-12 || math.Abs(got[1]+1) > 1e-12 {
		t.Errorf("the slopes are %v, want -0.5 and -1", got)
	}
}

func TestAFixedScheduleHasConvergedOnlyIfItLevelledOff(t *testing.T) {
	for last, want := range map[float64]bool{1.9: false, 1.999: true, 2.5: true} {
		r := run{validations: []validation{{1, 9}, {2, 5}, {3, 3}, {4, 2.5}, {5, 2.1}, {6, 2}, {7, 2}, {8, last}}}
		r.Stopped, r.Gain = "completed", new(1.0)
		if r.converged() != want {
			t.Errorf("a last validation of %g counts as converged: %v", last, !want)
		}
	}
}

func TestAPolicyThatCannotReachTheOptimumHasConvergedOnceItGainsNothing(t *testing.T) {
	for gain, want := range map[string]bool{"0.001": true, "0.01": false} {
		var r run
		text := `{"stopped": "unsettled", "evidence": {"tolerance": 0.003, "gap": {"mean": 0.2}, "gain": {"mean": ` + gain + `, "stderr": 0.0005}}}`
		if err := json.Unmarshal([]byte(text), &r); err != nil || r.converged() != want {
			t.Errorf("a last gain of %s counts as converged: %v (%v)", gain, !want, err)
		}
	}
}
