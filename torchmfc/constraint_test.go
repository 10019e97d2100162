package torchmfc_test

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
)

// mover has the state x, moved at the speed u for one unit of time. The rest of a problem follows it.
const mover = `kind = "control"
time.horizon = 1
time.steps = 4
control.u = {}
state.x.d = "u*dt"
`

var quick = torchmfc.EvalOptions{Populations: 64, Hardware: torchmfc.Hardware{Threads: 1}}

func trainMover(t *testing.T, rest string, s torchmfc.Settings) (*torchmfc.Run, error) {
	t.Helper()
	p, err := torchmfc.ParseProblem(mover+rest, nil)
	testbed.Must(t, err)
	s.Particles = 200
	return torchmfc.Train(t.Context(), p, torchmfc.TrainOptions{Settings: s, Dir: t.TempDir(), NoReport: true, Hardware: quick.Hardware})
}

func wantNear(t *testing.T, what string, got, want, within float64) {
	t.Helper()
	if t.Logf("%s: %.5g, want %.5g", what, got, want); !(math.Abs(got-want) <= within) {
		t.Errorf("%s is not within %.2g", what, within)
	}
}

// wantSolution checks the cost to 1% and its sampling error, and that each constraint holds at its price, to 3%.
func wantSolution(t *testing.T, v torchmfc.Evaluation, cost float64, prices ...float64) {
	t.Helper()
	wantNear(t, "cost", v.Cost, cost, 0.01*math.Abs(cost)+2*v.Stderr)
	if len(v.Constraints) != len(prices) {
		t.Fatalf("the constraints are %v", v.Constraints)
	}
	for i, c := range v.Constraints {
		if wantNear(t, "price of "+c.Name, *c.Price, prices[i], 0.03*prices[i]); !c.Holds {
			t.Errorf("%s %s", c.Name, c)
		}
	}
}

func TestConstraintsHaveTheirClosedFormCostsAndPrices(t *testing.T) {
	const spread = "state.x.init = 'normal(0, 1)'\ncost.running = 'u^2/2'\n"
	discounted := (1 - math.Exp(-2)) / (1 - math.Exp(-0.5)) / 4
	for name, c := range map[string]struct {
		rest   string
		cost   float64
		prices []float64
	}{
		// All move by b = 1, at the cost b²/2. The second constraint is slack.
		"a mean": {spread + "constraint.terminal = {arrival = 'mean(x) == 1', far = 'mean(x) <= 3'}", 0.5, []float64{1, 0}},
		// The same, with the constraint and the cost in other units.
		"units": {"state.x.init = 'normal(0, 1)'\ncost.running = 'u^2/200'\nconstraint.terminal = '1000*mean(x) >= 1000'", 0.005, []float64{1e-5}},
		// Each moves by pos(-x), which is also its price. The means of that and of its square are 1/sqrt(2 pi) and 1/2.
		"each particle": {spread + "constraint.terminal = 'x >= 0'", 0.25, []float64{1 / math.Sqrt(2*math.Pi)}},
		// The speed is b = 0.5, at the cost b²/2 - b. If the last state were free, the last step would be faster.
		"a path": {"state.x.init = 0\ncost.running = 'u^2/2 - u'\nconstraint.running = '-1 <= x <= 0.5'", -0.375, []float64{0, 0.5}},
		// Discounted at the rate 2, the speed limit b = 0.5 costs b²/2 - b, and has the price 1 - b, for the discounted time.
		"a discount": {"time.discount = 2\nstate.x.init = 0\ncost.running = 'u^2/2 - u'\nconstraint.running = 'u <= 0.5'", -0.375 * discounted, []float64{0.5 * discounted}},
		// All move by 1, whatever the common start.
		"all populations": {"common_noise.z = 'normal(0, 1)'\nstate.x.init = 'z'\ncost.running = 'u^2/2'\nconstraint.terminal = 'overall_mean(x) >= 1'", 0.5, []float64{1}},
	} {
		t.Run(name, func(t *testing.T) {
			r, err := trainMover(t, c.rest, torchmfc.Settings{Iterations: 700})
			testbed.Must(t, err)
			wantSolution(t, r.Result().Evaluation, c.cost, c.prices...)
		})
	}
}

// All want the speed z + t, so the price of a speed limit of 1 is pos(z + t - 1).
func TestAPriceFollowsTheCommonNoise(t *testing.T) {
	r, err := trainMover(t, `common_noise.z = "uniform(0, 2)"
state.x.init = 0
cost.running = "(u - z - t)^2/2"
constraint.running.speed = "mean(u) <= 1"
report.exact = "pos(z + t - 1)"`, torchmfc.Settings{Iterations: 700})
	testbed.Must(t, err)
	paths, err := r.Trajectories(t.Context(), quick)
	testbed.Must(t, err)
	var got, want []float64
	for i, price := range paths.Arrays["price.speed"].Values {
		got, want = append(got, float64(price)), append(want, float64(paths.Arrays["report.exact"].Values[i]))
	}
	wantNear(t, "the prices' relative error", relativeError(got, want), 0, 0.05)

	table := filepath.Join(t.TempDir(), "table.csv")
	testbed.Must(t, r.Export(t.Context(), table, torchmfc.ExportOptions{EvalOptions: quick}))
	testbed.Must(t, r.Report(t.Context(), torchmfc.ReportOptions{Hardware: quick.Hardware}))
	for path, text := range map[string]string{table: "price.speed.q90", r.ReportPath(): "Shadow prices over time"} {
		if content, _ := os.ReadFile(path); !strings.Contains(string(content), text) {
			t.Errorf("%s lacks %q", path, text)
		}
	}

	// Under a tighter limit, this policy still costs less than an untrained one, which keeps the limit.
	greedy, err := r.With("constraint.running.speed=mean(u) <= 0.5")
	testbed.Must(t, err)
	idle, err := trainMover(t, `common_noise.z = "uniform(0, 2)"
state.x.init = 0
cost.running = "(u - z - t)^2/2"
constraint.running.speed = "mean(u) <= 0.5"`, torchmfc.Settings{Iterations: 1})
	testbed.Must(t, err)
	ranking, err := torchmfc.Compare(t.Context(), []*torchmfc.Run{greedy, idle}, torchmfc.CompareOptions{EvalOptions: quick})
	testbed.Must(t, err)
	if first, last := ranking.Runs[0], ranking.Runs[1]; first.Verdict != "best" || last.Verdict != "violates" || last.Cost >= first.Cost {
		t.Errorf("the ranking is\n%s", ranking)
	}
}

// An agent of type a takes u = a - m/2 - price, where m = mean(u). So m = (2 - price)/1.5 in equilibrium, and (2 - price)/2
// for a planner. The cap holds m at 0.5 in the first of the four steps, and the stock leaves 0.7 for each other.
func TestAPriceClearsALimitThatCompetingAgentsShare(t *testing.T) {
	r, err := trainMover(t, `noise.a = "uniform(1, 3)"
state.x.init = 0
state.used = {common = true, init = 0, d = "mean(u)*dt"}
cost.running = "u^2/2 - a*u + u*mean(u)/2"
constraint.running.cap = "mean(u) <= 0.5 + 2*t"
constraint.terminal.stock = "used <= 0.65"`, torchmfc.Settings{Solution: "equilibrium"})
	testbed.Must(t, err)
	paid := func(m float64) float64 { return m*m - 2*m - 1.0/6 } // a has the variance 1/3
	v := r.Result()
	wantSolution(t, v.Evaluation, (paid(0.5)+3*paid(0.7))/4, 1.5*(0.7-0.5)/4, 2-1.5*0.7)
	if v.Stopped != "converged" {
		t.Errorf("%s: %s", v.Stopped, v.Advice)
	}
}

func TestAnImpossibleConstraintIsNamed(t *testing.T) {
	r, err := trainMover(t, `noise.W = "brownian()"
state.y = {init = 0, d = "u*dt + 0.3*dW"}
state.x.init = 0
cost.running = "u^2/2"
constraint.terminal = {exact = "y == 1", easy = "mean(x) <= 5"}`, torchmfc.Settings{})
	if !errors.Is(err, torchmfc.ErrInfeasible) || !strings.Contains(err.Error(), "exact") || strings.Contains(err.Error(), "easy") {
		t.Fatalf("got the error %v", err)
	}
	// The noise of the last step is normal with the deviation 0.15, and 99% of it is within 2.576 of those.
	if v := r.Result(); v.Stopped != "infeasible" || !v.Constraints[0].Holds || math.Abs(v.Constraints[1].Violation-0.15*2.576) > 0.03 {
		t.Errorf("%s: %v", v.Stopped, v.Constraints)
	}
}

func TestATypedFeedbackHasViolationsAndNoPrices(t *testing.T) {
	p, err := torchmfc.ParseProblem(mover+`state.x.init = "uniform(0, 1)"
cost.running = "u^2"
constraint.running = {early = "u <= 1 + t", late = "[x, -x] <= 3 - t"}`, nil)
	testbed.Must(t, err)
	v, err := p.Simulate(t.Context(), []string{"u=1.5"}, quick)
	testbed.Must(t, err)
	// At the horizon x - 2 is uniform on (-0.5, 0.5), and it is below the limit before. So 1% of all steps is 4% of the last.
	var got []string
	for _, c := range v.Constraints {
		got = append(got, fmt.Sprintf("%s %.2f %.2f %v %v", c.Name, c.Violation, c.Worst, c.Holds, c.Price))
	}
	if want := "[early 0.50 0.50 false <nil> late[0] 0.46 0.50 false <nil> late[1] 0.00 0.00 true <nil>]"; fmt.Sprint(got) != want || v.Cost != 2.25 {
		t.Errorf("got %v at the cost %v, want %s", got, v.Cost, want)
	}
}

func TestAWrongConstraintIsRefused(t *testing.T) {
	for line, text := range map[string]string{
		"constraint.running = 'x - 1'":             "compares two sides",
		"constraint.running = 'x != 1'":            "compares two sides",
		"constraint.running = 'x < 1 and u < 2'":   "give each of several its own name",
		"constraint.running.a = 3":                 "comparison in quotes",
		"constraint.terminal = 'u <= 1'":           "a terminal constraint cannot use a control",
		"constraint.running = '[x, x] <= [1,2,3]'": "cannot combine",
		"constraint.final = 'x <= 1'":              "final",
		"constraint.running.clock = 't <= 0.5'":    "cannot move constraint clock",
	} {
		p, err := torchmfc.ParseProblem(mover+"state.x.init = 0\ncost.running = 'u^2'\n"+line, nil)
		if err == nil {
			_, err = p.Check(t.Context(), torchmfc.Settings{}, quick.Hardware)
		}
		testbed.WantError(t, err, torchmfc.ErrInput, text)
	}
	_, err := torchmfc.ParseProblem("kind = 'stopping'\nconstraint.running = 'x < 1'", nil)
	testbed.WantError(t, err, torchmfc.ErrInput, "constraints are for control problems")
}
