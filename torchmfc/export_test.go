package torchmfc_test

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc"
)

func openCopy(t *testing.T, name string) *torchmfc.Run {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(filepath.Join("testdata/runs", name))); err != nil {
		t.Fatal(err)
	}
	r, err := torchmfc.OpenRun(dir)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestTrajectoriesHoldWhatThePolicyDoes(t *testing.T) {
	r := openCopy(t, "control")
	paths, err := r.Trajectories(t.Context(), torchmfc.EvalOptions{Populations: 2, Particles: 3})
	if err != nil {
		t.Fatal(err)
	}
	x, u := paths.Arrays["x"], paths.Arrays["u"]
	if !slices.Equal(x.Shape, []int{r.Problem().Steps() + 1, 2, 3}) {
		t.Fatalf("x has the shape %v", x.Shape)
	}
	const at = (1*2 + 1) * 3 // step 1 of the second population
	want, err := r.Act(t.Context(), paths.Times[1], torchmfc.Columns{"x": {float64(x.Values[at]), float64(x.Values[at+1]), float64(x.Values[at+2])}})
	if err != nil {
		t.Fatal(err)
	}
	for i, control := range want["u"] {
		if math.Abs(float64(u.Values[at+i])-control) > 1e-5 {
			t.Errorf("the controls are %v, and Act gives %v", u.Values[at:at+3], want["u"])
		}
	}
}

func TestCompareAgreesWithEvaluate(t *testing.T) {
	runs := []*torchmfc.Run{openCopy(t, "direct"), openCopy(t, "direct")}
	c, err := torchmfc.Compare(t.Context(), runs, torchmfc.CompareOptions{})
	want, failure := runs[0].Evaluate(t.Context(), torchmfc.EvalOptions{})
	if err := errors.Join(err, failure); err != nil {
		t.Fatal(err)
	}
	if len(c.Runs) != 2 || c.Runs[1].Run != runs[1].Dir() || c.Runs[1].Cost != want.Cost || c.Runs[1].Verdict != "noise" {
		t.Errorf("the cost is %g, and the comparison %+v", want.Cost, c.Runs)
	}
}

func TestAReportIsOfTheRunAsItIsNow(t *testing.T) {
	dir := openCopy(t, "direct").Dir()
	result, aside := filepath.Join(dir, "result.json"), filepath.Join(dir, "aside")
	failure := os.Rename(result, aside)
	unfinished, err := torchmfc.OpenRun(dir)
	if err := errors.Join(failure, err, os.Rename(aside, result)); err != nil {
		t.Fatal(err)
	}
	failure = unfinished.Report(t.Context(), torchmfc.ReportOptions{})
	if page, err := os.ReadFile(unfinished.ReportPath()); errors.Join(failure, err) != nil || strings.Contains(string(page), "has not finished") {
		t.Errorf("a page that was begun before training ended says so still (errors: %v, %v)", failure, err)
	}
	changed, err := unfinished.With("start=[0, 0, 0, 0, 0, 1]")
	if err != nil {
		t.Fatal(err)
	}
	if err := changed.Report(t.Context(), torchmfc.ReportOptions{}); !errors.Is(err, torchmfc.ErrInput) {
		t.Errorf("reporting on a changed problem gave %v", err)
	}
}
