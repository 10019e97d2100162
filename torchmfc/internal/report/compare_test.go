package report_test

import (
	"errors"
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/report"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

func TestCompare(t *testing.T) {
	run := func(embedding string, particles, iterations int, sets ...string) *policy.Stored {
		return trained(t, "price-impact", settings.Settings{Embedding: embedding, Particles: particles, Iterations: iterations}, append(sets, "time.steps=5")...)
	}
	blind, seeing, other := run("none", 16, 60), run("moments", 32, 60), run("empirical", 8, 2, "c_x=1")
	compare := func(size graph.Size, runs ...*policy.Stored) ([]report.Group, error) {
		return report.Compare(t.Context(), runs, oneThread, size, 3)
	}

	groups, err := compare(graph.Size{Populations: 400}, blind, other, seeing, seeing)
	check(t, err)
	g := groups[0]
	if len(groups) != 2 || g.Particles != 32 || groups[1].Particles != 8 {
		t.Fatalf("the groups are %+v", groups)
	}
	best, same, worse := g.Entries[0], g.Entries[1], g.Entries[2]
	if best.Stored != seeing || best.Verdict != report.Best || same.Verdict != report.Noise || same.Difference != (result.Estimate{}) || worse.Verdict != report.Worse {
		t.Errorf("the table is %q", g.Table())
	}
	// The gaps to the exact optimum estimate the same difference by another route.
	d := worse.Difference
	if want := worse.Gap.Mean - best.Gap.Mean; math.Abs(d.Mean-want) > 4*math.Hypot(d.Stderr, worse.Gap.Stderr) {
		t.Errorf("the difference is %v, and that of the gaps %g", d, want)
	}
	if unpaired := math.Hypot(result.Estimated(best.Samples).Stderr, result.Estimated(worse.Samples).Stderr); d.Stderr > unpaired/2 {
		t.Errorf("the paired error is %g, and the unpaired one %g", d.Stderr, unpaired)
	}

	for want, try := range map[string]func() ([]report.Group, error){
		"same problem": func() ([]report.Group, error) { return compare(graph.Size{}, blind, other) },
		"at least 2":   func() ([]report.Group, error) { return compare(graph.Size{Populations: 1}, blind, seeing) },
		"its own 8":    func() ([]report.Group, error) { return compare(graph.Size{Particles: 9}, other, other) },
	} {
		if _, err := try(); !errors.Is(err, fault.Input) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %q", err, want)
		}
	}

	page := filepath.Join(t.TempDir(), "comparison.html")
	check(t, report.WriteComparison(t.Context(), groups, report.Destination{Path: page}))
	v := browse(t, page, map[string][]string{"curves-1": {"iteration", "seconds"}, "differences-1": {"cost above the best"}})
	if !strings.Contains(v.Text, "within noise") || !strings.Contains(v.Text, blind.Path()) {
		t.Errorf("the page says %q", v.Text)
	}
}
