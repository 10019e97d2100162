package report

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

// alarms returns how often some run is called worse, among runs that share most of their noise and
// of which the last costs more by the given amount.
func alarms(runs int, excess float64) float64 {
	const trials, samples = 4000, 8
	r, count := rand.New(rand.NewPCG(1, 2)), 0.0
	for range trials {
		var g Group
		for range runs {
			g.Entries = append(g.Entries, Entry{Evaluation: &result.Evaluation{}})
		}
		for range samples {
			shared := 100 * r.NormFloat64()
			for i, e := range g.Entries {
				e.Samples = append(e.Samples, shared+r.NormFloat64()+excess*float64(i/(runs-1)))
				e.Cost = result.Estimated(e.Samples)
			}
		}
		if g.rank(); slices.ContainsFunc(g.Entries, func(e Entry) bool { return e.Verdict == Worse }) {
			count++
		}
	}
	return count / trials
}

func TestVerdictsKeepTheirErrorRate(t *testing.T) {
	// The rates have a standard error of 0.0035.
	if rate := alarms(2, 0); rate < 0.04 || rate > 0.06 {
		t.Errorf("two equal runs are told apart in %g of the trials, want 0.05", rate)
	}
	if rate := alarms(6, 0); rate > 0.06 {
		t.Errorf("six equal runs are told apart in %g of the trials, want 0.05 at most", rate)
	}
	if rate := alarms(2, 3); rate < 0.99 {
		t.Errorf("a difference of 6 standard errors is found in only %g of the trials", rate)
	}
}
