package torchmfc_test

import (
	"encoding/csv"
	"errors"
	"math"
	"os"
	"strconv"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/torchmfc/torchmfc/torchmfc"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
)

func relativeError(got, want []float64) float64 {
	return floats.Distance(got, want, 2) / floats.Norm(want, 2)
}

// batteryProgramme solves testdata/constraints/battery.toml as a quadratic programme, for a fleet of evenly spread first charges.
// It uses Hildreth's method, which maximises the dual along one multiplier at a time. It returns the cost and the feeder's duals.
func batteryProgramme(t *testing.T) (cost float64, duals []float64) {
	const types, hours, wear, limit = 30, 48, 0.02, 1.5
	text, err := os.ReadFile("testdata/hard/battery.csv")
	testbed.Must(t, err)
	records, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
	testbed.Must(t, err)
	column := func(hour, i int) float64 {
		x, err := strconv.ParseFloat(records[1+hour][i], 64)
		testbed.Must(t, err)
		return x
	}
	// Each row keeps a sum of count controls, stride apart, from low to high. Its dual is positive at high, and negative at low.
	type row struct {
		first, count, stride int
		low, high, dual      float64
	}
	var rows []row
	u := make([]float64, types*hours)
	for h := range hours {
		rows = append(rows, row{h, types, hours, math.Inf(-1), types * (limit - column(h, 2)), 0})
	}
	for k := range types {
		start := 1 + 6*(float64(k)+0.5)/types
		for h := range hours {
			u[k*hours+h] = -column(h, 1) / wear
			rows = append(rows, row{k*hours + h, 1, 1, -3, 3, 0}, row{k * hours, h + 1, 1, -start, 10 - start, 0})
		}
		rows[len(rows)-1].low = 6 - start
	}
	for largest := 1.0; largest > 1e-9; {
		largest = 0
		for i := range rows {
			r, n := &rows[i], float64(rows[i].count)
			free := r.dual * n / wear // the sum without this row's dual
			for j := range r.count {
				free += u[r.first+j*r.stride]
			}
			change := (free-min(max(free, r.low), r.high))*wear/n - r.dual
			for j := range r.count {
				u[r.first+j*r.stride] -= change / wear
			}
			r.dual, largest = r.dual+change, max(largest, math.Abs(change))
		}
	}
	for i, x := range u {
		cost += (column(i%hours, 1)*x + wear/2*x*x) / types
	}
	for _, r := range rows[:hours] {
		duals = append(duals, r.dual)
	}
	return cost, duals
}

func trainBattery(t *testing.T, name string, changes ...string) (*torchmfc.Run, error) {
	t.Helper()
	testbed.Accept(t)
	p, err := torchmfc.LoadProblem("testdata/constraints/"+name+".toml", changes...)
	testbed.Must(t, err)
	r, err := torchmfc.Train(t.Context(), p, torchmfc.TrainOptions{Dir: t.TempDir(), NoReport: true})
	if r == nil {
		t.Fatal(err)
	}
	v := r.Result()
	t.Logf("%s after %d iterations and %.0f s: cost %.5f ± %.1g; %v", v.Stopped, v.Iterations, v.Elapsed.Seconds(), v.Cost, v.Stderr, v.Constraints)
	return r, err
}

func TestAcceptTheBatteryAndItsHourlyPrices(t *testing.T) {
	r, err := trainBattery(t, "battery")
	testbed.Must(t, err)
	optimum, duals := batteryProgramme(t)
	wantNear(t, "the programme's cost", optimum, -4.2814, 5e-4)
	v := r.Result()
	wantNear(t, "cost", v.Cost, optimum, 0.003*-optimum)
	wantNear(t, "the feeder's violation", v.Constraints[0].Violation, 0, 0.005*1.5)
	paths, err := r.Trajectories(t.Context(), torchmfc.EvalOptions{})
	testbed.Must(t, err)
	var prices []float64
	for _, price := range paths.Arrays["price.feeder"].Values {
		prices = append(prices, float64(price))
	}
	wantNear(t, "the hourly prices' relative error", relativeError(prices, duals), 0, 0.05)
	wantNear(t, "the feeder's price", *v.Constraints[0].Price, floats.Sum(duals), 0.05*floats.Sum(duals))
	if v.Stopped != "converged" {
		t.Error(v.Advice)
	}
}

func TestAcceptTheBatteryUnderANoisyLoad(t *testing.T) {
	r, err := trainBattery(t, "noisy-battery")
	testbed.Must(t, err)
	feeder := r.Result().Constraints[0]
	wantNear(t, "the feeder's tolerance", feeder.Tolerance, 0.005*1.5, 1e-9)
	wantNear(t, "the share of steps beyond it", feeder.Share, 0, 0.01)
}

// A battery holds 10 at most.
func TestAcceptAnImpossibleChargeIsNamed(t *testing.T) {
	r, err := trainBattery(t, "battery", "constraint.terminal.charged=e >= 11")
	if !errors.Is(err, torchmfc.ErrInfeasible) || !strings.Contains(err.Error(), "charged") || strings.Contains(err.Error(), "feeder") {
		t.Fatalf("got the error %v", err)
	}
	wantNear(t, "the violation", r.Result().Constraints[1].Violation, 1, 0.05)
}
