package result

import "testing"

func TestTheExploitabilityDecidesAGamesVerdict(t *testing.T) {
	for x, want := range map[Estimate]Reason{{0.5, 0.1}: Converged, {-0.1, 0.1}: Converged, {1.5, 0}: Unsettled, {0, 2}: Unsettled} {
		v := Verdict{Stopped: Converged, Evidence: &Evidence{Tolerance: 1}}.Contested(Exploitability{Estimate: x}, "train on")
		if v.Stopped != want || (v.Advice == "") != (want == Converged) {
			t.Errorf("%v gives %+v, want %s", x, v, want)
		}
	}
}
