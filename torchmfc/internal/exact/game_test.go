package exact_test

import (
	"math"
	"strings"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/exact"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
)

// The expected values come from a recursion in (x, mean(x), u, mean(u)) with matrices that were written by hand for each
// game. Linear systems in whole paths of controls, and damped best replies, confirm it.
func TestEquilibria(t *testing.T) {
	const asVariance = "cost.running=u^2/2-q*u*gap+eps/2*var(x)"
	for spec, want := range map[string][3]float64{ // at 7, 256 and 1e12 particles
		"systemic-risk":                                     {0.7888645646770934, 0.9167469062165461, 0.9203419921223568},
		"systemic-risk " + asVariance:                       {1.0160477163323471, 1.1807585765971682, 1.1853890023865574},
		"systemic-risk time.steps=20 rho=0.6 " + asVariance: {0.6784819164564034, 0.788470195881952, 0.7915622358650084},
		"trade-crowding":                                    {39.86679341506206, 39.71761349317335, 39.71341968010929},
		"trade-crowding time.steps=10 alpha=0.9":            {48.43849852423691, 48.253092957928764, 48.247880753254755},
		"trade-crowding alpha=-0.05":                        {15.312114745797096, 15.328286299354552, 15.328740921341998},
		"commons":                                           {-1.0609009929720523, -1.0683368194623108, -1.06854585876118},
		"commons time.steps=12 toll=0.8":                    {-2.2502796223141033, -2.256790576708318, -2.2569736155868236},
		"commons time.steps=5":                              {-4.554036786963229, -4.283948958897858, -4.276356128391938}, // which has no optimum
	} {
		words := strings.Fields(spec)
		for i, particles := range []int{7, 256, 1e12} {
			game, err := exact.Equilibrium(testbed.Load(t, words[0], words[1:]...), particles)
			if err != nil || game == nil {
				t.Fatalf("%s: got %v, %v", spec, game, err)
			}
			if !(math.Abs(game.Optimal-want[i]) < 1e-9) {
				t.Errorf("%s with %d particles costs %v, want %v", spec, particles, game.Optimal, want[i])
			}
		}
	}
}

// oneMove has every agent move once, from 1, by its control.
func oneMove(running, terminal string) string {
	return "kind = 'control'\n[time]\nhorizon = 1\nsteps = 1\n[state.x]\ninit = 1\nnext = 'x + u'\n[control.u]\n" +
		"[cost]\nrunning = '" + running + "'\nterminal = '" + terminal + "'\n"
}

// The recursion starts from a horizon, and its answer would be wrong for a game that has none.
func TestAGameWithoutHorizonHasNoExactAnswer(t *testing.T) {
	endless := strings.NewReplacer("horizon = 1\nsteps = 1", "horizon = inf\ndt = 0.5\ndiscount = 0.5", "terminal = '0'\n", "").Replace(oneMove("u^2 + x^2 + x*mean(x)", "0"))
	p := testbed.Load(t, endless)
	if optimum, err := exact.Solve(p, 5); optimum == nil {
		t.Fatalf("the planner's problem is not linear-quadratic: %v", err)
	}
	if game, err := exact.Equilibrium(p, 5); game != nil || err != nil {
		t.Errorf("got %v, %v", game, err)
	}
}

func TestGamesOfOneMove(t *testing.T) {
	// An agent's first-order condition is u = (1 + u)/2, however the others' mean is written.
	for _, terminal := range []string{"-x*mean(x)/2", "-pair_mean(x*other.x)/2", "-others_mean(x*other.x)/2", "-x*mean(x)/2 + 100*mean(x)^2"} {
		p := testbed.Load(t, oneMove("u^2/2", terminal))
		game, err := exact.Equilibrium(p, 5)
		testbed.Must(t, err)
		g := p.Graph.Fork()
		u := game.Feedback(g)[p.Control.Controls[0].Vars[0]]
		if u = g.Substitute(map[*graph.Node]*graph.Node{p.Control.States[0].Var: g.Const(1)}, u)[0]; u.Op != graph.Const || math.Abs(u.Value-1) > 1e-12 {
			t.Errorf("%s: the control is %v, want 1", terminal, u)
		}
	}
	_, err := exact.Equilibrium(testbed.Load(t, oneMove("u^2/2", "-2*x*mean(x)")), 5)
	testbed.WantError(t, err, fault.Input, "no stable equilibrium")
	_, err = exact.Equilibrium(testbed.Load(t, oneMove("u^2/2 + 9*mean(u^2)", "-x^2")), 5)
	testbed.WantError(t, err, fault.Input, "an agent's own cost falls without limit")
	// Those who take a price as given, at no cost of their own, do not mind how much they buy.
	if game, err := exact.Equilibrium(testbed.Load(t, oneMove("u*mean(u)", "-x")), 5); game != nil || err != nil {
		t.Errorf("got %v, %v for a game with many equilibria", game, err)
	}
}
