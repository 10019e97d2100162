package torchmfc_test

import (
	"encoding/csv"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
)

func TestARunInWhichAgentsStop(t *testing.T) {
	p, err := torchmfc.LoadProblem("market-exit", "time.steps=4", "report.price=x")
	testbed.Must(t, err)
	run, err := torchmfc.Train(t.Context(), p, torchmfc.TrainOptions{Settings: torchmfc.Settings{Iterations: 60, Width: 8, Depth: 1}, Dir: t.TempDir()})
	testbed.Must(t, err)
	if in, out := run.Inputs(), run.Outputs(); !slices.Equal(in, []string{"x", "active"}) || !slices.Equal(out, []string{"stop"}) {
		t.Errorf("the policy gives %v from %v", out, in)
	}

	firms, typical := torchmfc.Columns{"x": {0.3, 1.8}, "active": {0.5}}, torchmfc.Population{Typical: true}
	actions, err := run.ActIn(t.Context(), 1, firms, typical)
	if testbed.Must(t, err); actions["stop"][0] < 0.5 || actions["stop"][1] > 0.1 {
		t.Errorf("a weak and a strong firm stop with the probabilities %v", actions["stop"])
	}
	actions, err = run.ActIn(t.Context(), 4, firms, typical)
	if testbed.Must(t, err); !slices.Equal(actions["stop"], []float64{1, 1}) {
		t.Errorf("at the horizon they stop with the probabilities %v", actions["stop"])
	}
	firms["active"][0] = 1.2
	_, err = run.ActIn(t.Context(), 1, firms, typical)
	testbed.WantError(t, err, torchmfc.ErrInput, "from 0 to 1")

	// The table's mean is weighted by the export, and the report's by the problem's own formula.
	path := filepath.Join(t.TempDir(), "table.csv")
	testbed.Must(t, run.Export(t.Context(), path, torchmfc.ExportOptions{EvalOptions: torchmfc.EvalOptions{Populations: 1}}))
	file, err := os.Open(path)
	testbed.Must(t, err)
	defer func() { _ = file.Close() }()
	rows, err := csv.NewReader(file).ReadAll()
	testbed.Must(t, err)
	last := func(column string) float64 {
		v, err := strconv.ParseFloat(rows[len(rows)-1][slices.Index(rows[0], column)], 64)
		testbed.Must(t, err)
		return v
	}
	if mean, want := last("x.mean"), last("report.price.mean"); math.Abs(mean-want) > 1e-5 || mean < 1 || last("active.mean") > 0.7 {
		t.Errorf("the share %v is left, with a mean output of %v in the table and %v in the report", last("active.mean"), mean, want)
	}
}
