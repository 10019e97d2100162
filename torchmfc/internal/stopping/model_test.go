package stopping

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

func loadModel(t *testing.T, name string, sets ...string) *model {
	t.Helper()
	m, err := newModel(testbed.Load(t, name, sets...), false)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func withEngine(t *testing.T, f func(e *plain.Engine)) {
	t.Helper()
	if err := engine.With(t.Context(), engine.Options{Device: "cpu"}, func(e *engine.Engine) error {
		f(e.Engine)
		return nil
	}); err != nil {
		t.Fatal(err)
	}
}

// paths returns the moving and the stopped mass at every step and at the horizon, as [step, population, cell].
func paths(e *plain.Engine, m *model, p *graph.Program, populations int, seed int64) (masses [2][]float64) {
	sim := e.Bind(p, m.size(populations), m.Active, m.Stopped)
	defer sim.Free()
	sim.Draw(key.Key{Seed: seed})
	e.Inference(func() {
		result := sim.Run(nil)
		for i := range masses {
			masses[i] = append(result.Recorded[i].Float64s(), result.Last[i].Float64s()...)
		}
	})
	return masses
}

func TestMassStaysOneAndIsNeverNegative(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	withEngine(t, func(e *plain.Engine) {
		double := &plain.Engine{Session: e.Session, Options: torch.Options{DType: torch.Float64}}
		for trial := range 60 {
			move := strings.Join([]string{
				pick("adjacent", "(adjacent + (to.row == row and to.col == col))", "(to.row > row)", "1"),
				pick("(not blocked)", "(to.row != block_row)", "(col != block_col)", "(to.col <= block_col)"),
				pick("1", "to.mass", "exp(-30*to.mass_stopped)", "pos(0.1 - mass)", "(1 + sin(n + to.col*row))", "abs(mass - to.mass_active)"),
			}, "*")
			m := loadModel(t, "testdata/grid.toml", fmt.Sprint("size=", 2+r.IntN(5)), "move.weight="+move)
			start := []population{m.mixedStart(), m.flatStart(), m.flatExtended()}[r.IntN(3)]
			policy := []*graph.Node{m.randomPolicy(), m.below(m.uniform("all or none", graph.Time|graph.Particle), 0.2), m.g.Const(0)}[r.IntN(3)]
			// Each step may lose a few roundings.
			for e, rounding := range map[*plain.Engine]float64{e: 0x1p-23, double: 0x1p-52} {
				masses := paths(e, m, m.program(0, start, policy), 8, int64(trial))
				if least := min(floats.Min(masses[0]), floats.Min(masses[1])); least < 0 {
					t.Errorf("%s: a mass is %g", move, least)
				}
				floats.Add(masses[0], masses[1])
				for law := range slices.Chunk(masses[0], m.Cells) {
					if total := floats.Sum(law); !(math.Abs(total-1) < 4*rounding*float64(m.steps)) {
						t.Fatalf("%s: the mass is %v", move, total)
					}
				}
			}
		}
	})
}

func TestABoxedInCellKeepsItsMass(t *testing.T) {
	// The corner's only way out is its right-hand neighbour, which the obstacle takes one step in four.
	m := loadModel(t, "testdata/grid.toml", "size=2", "time.steps=1", "init.weight=row + col == 0", "move.weight=adjacent and to.row == row and not blocked")
	withEngine(t, func(e *plain.Engine) {
		const populations = 2000
		stayed := 0.0
		for law := range slices.Chunk(paths(e, m, m.program(0, m.fresh(m.ownLaw()), m.g.Const(0)), populations, 1)[0][4*populations:], 4) {
			if stayed += law[0] / populations; !slices.Equal(law, []float64{1, 0, 0, 0}) && !slices.Equal(law, []float64{0, 1, 0, 0}) {
				t.Fatalf("the mass went to %v", law)
			}
		}
		if math.Abs(stayed-0.25) > 0.04 {
			t.Errorf("the corner was boxed in with frequency %v, want 0.25", stayed)
		}
	})
}

func TestBadProblemsAndSettingsAreRefused(t *testing.T) {
	withEngine(t, func(e *plain.Engine) {
		for _, c := range []struct {
			want, name, set string
			settings        settings.Settings
		}{
			{want: "move.prob: the probabilities of the moves from x = 4 sum to 0, not 1", name: "uniform", set: "move.prob=to.x == x + 1"},
			{want: "the probabilities of the moves from x = 3 sum to 1.", name: "congestion", set: "move.prob=(1 + (x == 3)*mass)/6"},
			{want: "from x = 1 sum to 1.5 at step 2", name: "congestion", set: "move.prob=where(n == 2, 1/4, 1/6)"},
			{want: "has a negative weight", name: "congestion", set: "stickiness=20"},
			{want: "cost.stop", name: "die", set: "cost.stop=log(mass - 0.5)"},
			{want: "cost.terminal", name: "drones", set: "cost.terminal=block_row"},
			{want: "at most 1000 steps", name: "die", set: "time.steps=1001", settings: settings.Settings{Algorithm: Dynamic}},
			{want: "direct, dynamic", name: "die", settings: settings.Settings{Algorithm: "greedy"}},
			{want: "asynchronous, synchronous", name: "die", settings: settings.Settings{Policy: "both"}},
			{want: "embedding applies to control problems", name: "die", settings: settings.Settings{Embedding: "moments"}},
			{want: "eval --particles", name: "die", settings: settings.Settings{Particles: 100}},
			{want: "multiple of 32", name: "die", settings: settings.Settings{Preset: settings.Paper, Width: 100}},
		} {
			src, err := problem.Read(c.name)
			if err != nil {
				t.Fatal(err)
			}
			p, err := problem.Load(src, slices.DeleteFunc([]string{c.set}, func(set string) bool { return set == "" }))
			if err == nil {
				_, err = Resolve(t.Context(), e, p, c.settings)
			}
			if !errors.Is(err, fault.Input) || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s %s: got %v, want %q", c.name, c.set, err, c.want)
			}
		}
	})
}

func TestThePapersNetworkHasItsSize(t *testing.T) {
	m := loadModel(t, "drones")
	for algorithm, want := range map[string]int{Direct: 1_347_585, Dynamic: 50 * 1_265_153} {
		s, err := newSolver(m.source, m.withDefaults(settings.Settings{Preset: settings.Paper, Algorithm: algorithm, Scales: &settings.Scales{Cost: 1}}))
		if err != nil {
			t.Fatal(err)
		}
		got := 0
		for _, w := range graph.Weights(s.probability) {
			got += w.Size()
		}
		if got != want {
			t.Errorf("%s: %d parameters, want %d", algorithm, got, want)
		}
	}
}

// FlatOverlap returns a policy's mean overlap with its picture, from flat Dirichlet starts.
func FlatOverlap(t *testing.T, e *plain.Engine, policy method.Method, w plain.Weights) float64 {
	t.Helper()
	m := policy.(*solver)
	p := m.program(0, m.flatStart(), m.probability)
	p.Costs = m.outcomes
	samples, err := e.Measure(t.Context(), p, w, m.size(1000), key.Key{Purpose: key.Evaluation})
	if err != nil {
		t.Fatal(err)
	}
	return result.Estimated(samples[0]).Mean
}
