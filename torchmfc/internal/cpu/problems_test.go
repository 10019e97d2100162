package cpu_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/control"
	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/stopping"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// variants returns the settings that give a problem each of its networks.
func variants(p *problem.Problem) (all []settings.Settings) {
	for _, preset := range []string{settings.Tuned, settings.Paper} {
		if p.Control != nil {
			for _, embedding := range control.Embeddings() {
				if p.Control.Exit == nil || embedding != control.Empirical {
					all = append(all, settings.Settings{Preset: preset, Embedding: embedding, Particles: 37})
				}
			}
			continue
		}
		for _, algorithm := range []string{stopping.Direct, stopping.Dynamic} {
			for _, policy := range []string{stopping.Asynchronous, stopping.Synchronous} {
				s := settings.Settings{Preset: preset, Algorithm: algorithm, Policy: policy}
				if preset == settings.Paper {
					s.Width, s.Depth = 128, 1
				}
				all = append(all, s)
			}
		}
	}
	return all
}

func methodFor(t testing.TB, p *problem.Problem, s settings.Settings) (m method.Method) {
	resolve, build := control.Resolve, control.New
	if p.Control == nil {
		resolve, build = stopping.Resolve, stopping.New
	}
	testbed.Engine(t, torch.Float32, func(e *plain.Engine) {
		s, err := resolve(t.Context(), e, p, s)
		for i := range s.Box {
			s.Box[i] += 0.0137 // A start on a bin's very edge would fall to either side by rounding.
		}
		if err == nil {
			m, err = build(p, s)
		}
		if err != nil {
			t.Fatal(err)
		}
	})
	return m
}

func TestBundledProblemsAgreeWithThePlainOperators(t *testing.T) {
	for _, name := range problem.Bundled() {
		few := "time.steps=4"
		if testbed.Load(t, name).Endless() {
			few = "time.discount=4" // ten steps
		}
		p := testbed.Load(t, name, few)
		if p.Control != nil && p.Control.Refinable() {
			p = testbed.Load(t, name, few, "time.substeps=1") // the long steps are meant
		}
		if name == "commons" || name == "trade-crowding" {
			p = testbed.Load(t, name, "time.steps=4", "time.horizon=0.8") // longer steps leave their costs without a lower bound
		}
		for _, s := range variants(p) {
			t.Run(fmt.Sprint(name, "/", s.Preset, "/", s.Embedding, s.Algorithm, s.Policy), func(t *testing.T) {
				stages := methodFor(t, p, s).Schedule().Outline
				sample := stages[0].Train
				if sample.Size.Populations = 2; s.Preset == settings.Tuned {
					sample.Size.Populations = 33
				}
				// Only the paper's stopping network has nodes that the time loop leaves to libtorch.
				whole := len(graph.Find(graph.GroupNorm, sample.Program.Roots()...)) == 0
				cpu.Agrees(t, sample.Program, sample.Size, whole, false)
				if scored := stages[len(stages)-1].Validation.Program; whole && s.Preset == settings.Tuned {
					cpu.Agrees(t, scored, sample.Size, true, true)
				}
			})
		}
	}
}

func TestGamesAgreeWithThePlainOperators(t *testing.T) {
	for _, name := range []string{"portfolio", "trade-crowding", "flocking", "congestion"} {
		p := testbed.Load(t, name, "time.steps=4")
		if p.Control != nil {
			p = testbed.Load(t, name, "time.steps=4", "time.substeps=1")
		}
		for _, s := range variants(p) {
			if s.Solution = settings.Equilibrium; s.Preset == settings.Paper || s.Policy == stopping.Synchronous {
				continue
			}
			t.Run(fmt.Sprint(name, "/", s.Embedding, s.Algorithm), func(t *testing.T) {
				sample := methodFor(t, p, s).Schedule().Outline[0].Train
				sample.Size.Populations = 3
				cpu.Agrees(t, sample.Program, sample.Size, true, false)
			})
		}
	}
}

// BenchmarkLevels times noise, rollout and gradient on libtorch's operators, with native networks and
// pair sums among them, and with the native time loop.
func BenchmarkLevels(b *testing.B) {
	for _, c := range []struct {
		problem, preset string
		size            graph.Size
	}{
		{"systemic-risk", settings.Tuned, graph.Size{Populations: 16, Particles: 32}},
		{"systemic-risk", settings.Paper, graph.Size{Populations: 1, Particles: 1000}},
		{"drones", settings.Tuned, graph.Size{Populations: 128, Particles: 100}},
	} {
		p := methodFor(b, testbed.Load(b, c.problem), settings.Settings{Preset: c.preset}).Program()
		for i, level := range []string{"operators", "nodes", "loop"} {
			b.Run(fmt.Sprint(c.problem, "/", c.preset, "/", level), func(b *testing.B) {
				testbed.Engine(b, torch.Float32, func(e *plain.Engine) {
					e.Session.SetThreads(runtime.GOMAXPROCS(0))
					if i > 0 {
						e.Backend = cpu.New(e.Session, 16<<30)
						defer e.Backend.Close()
					}
					if i == 1 {
						e.Backend = cpu.NodesOnly{Backend: e.Backend}
					}
					list := graph.Weights(p.Roots()...)
					sim, weights := e.Bind(p, c.size), e.NewWeights(list, key.Key{})
					iterate := func() {
						sim.Draw(key.Key{})
						cpu.Gradients(sim.Run(weights).Loss, list, weights)
					}
					for e.Session.Scope(iterate); b.Loop(); {
						e.Session.Scope(iterate)
					}
				})
			})
		}
	}
}
