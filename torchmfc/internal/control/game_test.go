package control_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc"
	"github.com/torchmfc/torchmfc/torchmfc/internal/control"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
	"github.com/torchmfc/torchmfc/torchmfc/internal/train"
)

var game = settings.Settings{Solution: settings.Equilibrium}

// played trains as a user would. spec is a problem followed by its changes.
func played(t *testing.T, spec string, s settings.Settings) (*torchmfc.Run, error) {
	t.Helper()
	words := strings.Fields(spec)
	p, err := torchmfc.LoadProblem(words[0], words[1:]...)
	testbed.Must(t, err)
	return torchmfc.Train(t.Context(), p, torchmfc.TrainOptions{Settings: s, Dir: t.TempDir(), NoReport: true})
}

// following has every agent move once from 1. One that faces the last mean m pays u^2/2 - (1 + u)*m/2, and so replies u = m/2.
// The equilibrium is u = 1, at a cost of -1.5, and the planner's cost has no lower bound.
func following(bounds string) string {
	return "kind = 'control'\n[time]\nhorizon = 1\nsteps = 1\n[state.x]\ninit = 'normal(1, 0.01)'\nnext = 'x + u'\n[control.u]\n" + bounds +
		"\n[cost]\nrunning = 'u^2/2'\nterminal = '-x*mean(x)/2'\n"
}

func TestExploitabilityOfTypedPolicies(t *testing.T) {
	for _, c := range []struct {
		bounds, policy string
		want           float64
	}{{"", "u=0", 0.125}, {"", "u=3", 0.5}, {"", "u=1", 0}, {"min = 0\nmax = 0.2", "u=0", 0.08}, {"max = 0.2", "u=9", 0}} {
		testbed.Engine(t, torch.Float32, func(e *plain.Engine) {
			x, err := control.Exploitability(t.Context(), e, train.InMemory, testbed.Load(t, following(c.bounds)), []string{c.policy}, graph.Size{Populations: 16, Particles: 16}, 0)
			testbed.Must(t, err)
			within(t, fmt.Sprintf("%q with %q", c.policy, c.bounds), x.Mean, 0.99*c.want-1e-4, 1.01*c.want+1e-4)
		})
	}
}

func TestAGameNeedsNoOptimum(t *testing.T) {
	for _, bounds := range []string{"", "min = -1000"} { // with and without the exact solver
		path := filepath.Join(t.TempDir(), "following.toml")
		testbed.Must(t, os.WriteFile(path, []byte(following(bounds)), 0o600))
		run, err := played(t, path, settings.Settings{Particles: 32}.Or(game))
		testbed.Must(t, err)
		r := run.Result()
		within(t, "the cost", r.Cost, -1.505, -1.495)
		within(t, "the exploitability", *r.Exploitability, -1e-4, 1e-4)
		if r.Stopped != "converged" || r.Optimal != nil || (r.Equilibrium != nil) != (bounds == "") || r.Evidence.Others != nil {
			t.Errorf("with %q the result is %+v", bounds, r)
		}
	}
}

func TestStartsThatEndInDifferentEquilibriaAreReported(t *testing.T) {
	run, err := played(t, "testdata/sides.toml", settings.Settings{Start: "low", Particles: 200}.Or(game))
	testbed.Must(t, err)
	r := run.Result()
	within(t, "the cost of the equilibrium that was asked for, which is the higher", r.Cost, -0.2856-0.005, -0.2856+0.005)
	if others := r.Evidence.Others; r.Stopped != "converged" || len(others) != 1 || !strings.Contains(r.Advice, "--start neutral") {
		t.Fatalf("the run is %s, with the other equilibria %v and the advice %q", r.Stopped, others, r.Advice)
	}
	within(t, "the other's", r.Evidence.Others[0].Mean, -0.6982-0.01, -0.6982+0.01)
}

func TestAGameThatDivergesIsNotSolved(t *testing.T) {
	_, err := played(t, "testdata/imitation.toml", game)
	testbed.WantError(t, err, fault.Input, "no stable equilibrium")
	_, err = played(t, "testdata/imitation.toml cost.running=sumsq(u)/2+tanh(x[0])/100", game) // beyond the exact solver
	testbed.WantError(t, err, fault.Diverged, "no equilibrium")
}

func TestCheckNamesWhatNoAgentCanMove(t *testing.T) {
	check := func(name string, changes ...string) (*torchmfc.Plan, error) {
		p, err := torchmfc.LoadProblem(name, changes...)
		testbed.Must(t, err)
		return p.Check(t.Context(), game, torchmfc.Hardware{})
	}
	plan, err := check("commons", "cost.running=u^2 - x*R + var(x)", "cost.terminal=mean(x)")
	if testbed.Must(t, err); !slices.Equal(plan.Unmoved, []string{"a part of running", "terminal"}) {
		t.Errorf("got %q", plan.Unmoved)
	}
	_, err = check("commons", "cost.running=mean(u^2) - R")
	testbed.WantError(t, err, fault.Input, "no agent can change its own cost by control u")
	_, err = check("commons", "cost.terminal=overall_var(x)")
	testbed.WantError(t, err, fault.Input, "overall_var")
}

func TestThePriceOfAnarchy(t *testing.T) {
	var runs []*torchmfc.Run
	for _, solution := range []string{settings.Equilibrium, settings.Planner} {
		run, err := played(t, "commons time.steps=12 toll=0.3", settings.Settings{Solution: solution, Particles: 16, Iterations: 200})
		testbed.Must(t, err)
		runs = append(runs, run)
	}
	page := filepath.Join(t.TempDir(), "anarchy.html")
	c, err := torchmfc.Compare(t.Context(), runs, torchmfc.CompareOptions{Page: page, EvalOptions: torchmfc.EvalOptions{Populations: 64}})
	testbed.Must(t, err)
	equilibrium, optimum := *runs[0].Result().Equilibrium, *runs[1].Result().Optimal
	if planner, e := c.Runs[0], c.Runs[1]; planner.Verdict != "best" || planner.PriceOfAnarchy != nil || e.Verdict != "equilibrium" ||
		math.Abs(e.Difference/(equilibrium-optimum)-1) > 0.02 || math.Abs(*e.PriceOfAnarchy*equilibrium/optimum-1) > 0.02 {
		t.Errorf("the exact costs are %v and %v, and the comparison is\n%s", equilibrium, optimum, c)
	}
	text, err := os.ReadFile(page)
	if testbed.Must(t, err); !strings.Contains(string(text), "price of anarchy is") || !strings.Contains(string(text), "The populations") {
		t.Error("the page lacks the price of anarchy or the populations")
	}
}
