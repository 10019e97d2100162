package fused_test

import (
	"slices"
	"testing"

	"github.com/rs/zerolog"

	"github.com/torchmfc/torchmfc/torchmfc/internal/control"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fused"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/stopping"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/emulator"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
)

// Each list of trials runs in emulation and on a GPU.

// bundled is every bundled problem with its default settings.
func bundled(steps, populations int) (trials []trial) {
	for _, name := range problem.Bundled() {
		trials = append(trials, trial{problem: name, steps: steps, populations: populations})
	}
	return trials
}

// sizes takes the paper's networks from one particle to more than a small GPU has blocks for.
func sizes() (trials []trial) {
	for _, size := range [][2]int{{1, 1}, {3, 37}, {1, 5000}, {9, 37}} {
		trials = append(trials, trial{
			problem: "systemic-risk", sets: coarse, populations: size[0], settings: settings.Settings{Preset: settings.Paper, Particles: size[1]},
		})
	}
	return trials
}

func embeddings(name, preset string, populations, particles int) (trials []trial) {
	for _, embedding := range control.Embeddings() {
		trials = append(trials, trial{
			problem: name, sets: coarse, populations: populations,
			settings: settings.Settings{Preset: preset, Embedding: embedding, Particles: particles},
		})
	}
	return trials
}

// networks has widths on both sides of the products' 8 and 16, and every activation.
func networks() (trials []trial) {
	for _, s := range []settings.Settings{
		{Width: 1, Depth: 1, Activation: "tanh", Embedding: control.Empirical},
		{Width: 17, Depth: 2, Activation: "relu", Embedding: control.Histogram, Bins: 3, Overflow: new(true), Box: []float64{0, 3}},
		{Width: 150, Depth: 2, Activation: "tanh", Embedding: control.Moments, Moments: 3, Truncate: 2.5},
	} {
		s.Particles = 21
		trials = append(trials, trial{problem: "price-impact", sets: coarse, populations: 2, settings: s})
	}
	return trials
}

// interactions has pair sums in the drift, with and without the particle itself, and in the cost.
func interactions(particles int) []trial {
	return []trial{
		{problem: "testdata/swarm.toml", populations: 2, settings: settings.Settings{Embedding: control.Moments, Particles: particles}},
	}
}

// retraced has tapes that hold one step, and two of five.
func retraced() []trial {
	return []trial{
		{problem: "testdata/swarm.toml", populations: 2, tape: 1, settings: settings.Settings{Embedding: control.Moments, Particles: 37}},
		{problem: "die", populations: 3, tape: 1, settings: settings.Settings{Algorithm: stopping.Dynamic}},
		{problem: "systemic-risk", sets: []string{"time.steps=5"}, populations: 2, tape: 200_000, settings: settings.Settings{Embedding: control.HistogramCNN, Particles: 37}},
	}
}

func stoppings() []trial {
	return []trial{
		{problem: "drones", steps: 3, populations: 1},
		{problem: "congestion", populations: 2, settings: settings.Settings{Policy: stopping.Synchronous}},
		{problem: "uniform2d", sets: []string{"size=13"}, steps: 2, populations: 2},
		{problem: "congestion", populations: 4, stage: 3, settings: settings.Settings{Algorithm: stopping.Dynamic}},
		{problem: "uniform2d", steps: 2, populations: 2, settings: settings.Settings{Preset: settings.Paper, Width: 128, Depth: 1}},
	}
}

func TestEveryBundledProblem(t *testing.T) {
	agree(t, emulated(emulator.H100, 4, false), bundled(2, 2)...)
}

func TestSizes(t *testing.T) { agree(t, emulated(emulator.H100, 16, false), sizes()...) }

func TestEmbeddings(t *testing.T) {
	agree(t, emulated(emulator.T4, 2, true), embeddings("price-impact", settings.Tuned, 1, 600)...)
}

func TestExits(t *testing.T) {
	for _, embedding := range []string{control.Symmetric, control.HistogramCNN} {
		agree(t, emulated(emulator.T4, 0, true), trial{
			problem: "../control/testdata/leavers.toml", sets: []string{"time.substeps=1"}, populations: 2,
			settings: settings.Settings{Embedding: embedding, Particles: 37},
		})
	}
}

func TestSharedControlsAndStatistics(t *testing.T) {
	agree(t, emulated(emulator.T4, 0, true), trial{problem: "testdata/shared.toml", populations: 2, settings: settings.Settings{Particles: 37}})
}

func TestNetworks(t *testing.T) { agree(t, emulated(emulator.T4, 0, true), networks()...) }

func TestPairs(t *testing.T) {
	agree(t, emulated(emulator.T4, 0, true), append(interactions(1), interactions(300)...)...)
}

func TestActivationsThatDoNotFitAreComputedAgain(t *testing.T) {
	agree(t, emulated(emulator.T4, 0, true), retraced()...)
}

// games has held gradients through every embedding, through pair sums, and in stopping.
func games() []trial {
	trials := slices.Concat(embeddings("portfolio", settings.Tuned, 2, 37), interactions(37), []trial{
		{problem: "commons", steps: 3, populations: 2}, {problem: "congestion", populations: 2},
	})
	for i := range trials {
		trials[i].settings.Solution = settings.Equilibrium
	}
	return trials
}

func TestGames(t *testing.T) { agree(t, emulated(emulator.T4, 0, true), games()...) }

func TestConstraints(t *testing.T) {
	agree(t, emulated(emulator.T4, 0, true), trial{problem: "testdata/limits.toml", populations: 3, settings: settings.Settings{Particles: 21}})
}

func TestStopping(t *testing.T) { agree(t, emulated(emulator.T4, 0, true), stoppings()...) }

// everything is what a card is given in full.
func everything(t *testing.T, on machine) {
	t.Run("sizes", func(t *testing.T) { agree(t, on, sizes()...) })
	t.Run("networks", func(t *testing.T) { agree(t, on, networks()...) })
	t.Run("pairs", func(t *testing.T) { agree(t, on, append(interactions(1), interactions(1100)...)...) })
	t.Run("games", func(t *testing.T) { agree(t, on, games()...) })
	t.Run("retraced", func(t *testing.T) { agree(t, on, retraced()...) })
	t.Run("stopping", func(t *testing.T) {
		dynamic := trial{problem: "die", populations: 2, stage: 2, settings: settings.Settings{Preset: settings.Paper, Algorithm: stopping.Dynamic, Depth: 1}}
		agree(t, on, append(stoppings(), dynamic)...)
	})
	for _, preset := range []string{settings.Paper, settings.Tuned} {
		t.Run(preset, func(t *testing.T) {
			if testing.Short() {
				t.Skip("24 programs take minutes to compile")
			}
			agree(t, on, append(embeddings("systemic-risk", preset, 1, 1000), embeddings("crowd-motion", preset, 3, 37)...)...)
		})
	}
}

func TestAcceptAnEmulatedH100(t *testing.T) {
	testbed.Accept(t)
	everything(t, emulated(emulator.H100, 0, true))
}

func TestAcceptOneProcessorWithoutCooperativeLaunches(t *testing.T) {
	testbed.Accept(t)
	card := emulator.T4
	card.Cooperative = false
	everything(t, emulated(card, 1, true))
}

func TestGPUAgreesWithThePlainEngine(t *testing.T) { everything(t, realGPU(t)) }

func TestGPURunsEveryBundledProblem(t *testing.T) { agree(t, realGPU(t), bundled(0, 0)...) }

// aMillion has a small network, so that the plain engine can hold it in float64.
var aMillion = trial{problem: "systemic-risk", sets: []string{"time.steps=2"}, populations: 1, tape: 1, settings: settings.Settings{
	Embedding: control.Moments, Particles: 1_000_000, Width: 8, Depth: 1,
}}

func TestAcceptAMillionParticles(t *testing.T) {
	testbed.Accept(t)
	agree(t, emulated(emulator.T4, 4, false), aMillion)
}

func TestGPURunsAMillionParticles(t *testing.T) { agree(t, realGPU(t), aMillion) }

// TestAcceptTheCheckPasses makes the checks that train makes on an H100, for every bundled problem
// and for the papers' cases.
func TestAcceptTheCheckPasses(t *testing.T) {
	testbed.Accept(t)
	trials := append(bundled(0, 0), trial{problem: "drones", settings: settings.Settings{Preset: settings.Paper}})
	for _, name := range []string{"systemic-risk", "price-impact", "crowd-motion"} {
		trials = append(trials, embeddings(name, settings.Paper, 0, 0)...)
	}
	for _, c := range trials {
		c.sets = nil
		t.Run(c.String(), func(t *testing.T) {
			emulated(emulator.H100, 0, false)(t, func(e *plain.Engine, d fused.Device) {
				backend := fused.New(zerolog.New(t.Output()).WithContext(t.Context()), e, d, fused.Options{Strict: true, TapeBytes: c.tapeBytes})
				defer backend.Close()
				for _, stage := range c.method(t).Schedule().Outline {
					backend.Check(fused.Work{Program: stage.Train.Program, Size: stage.Train.Size, Gradient: true})
					if v := stage.Validation; v.Program != nil {
						backend.Check(fused.Work{Program: v.Program, Size: v.Size})
					}
				}
			})
		})
	}
}

func TestAcceptNVRTCCompilesEveryBundledProblem(t *testing.T) {
	testbed.Accept(t)
	compiles(t, emulator.H100, bundled(0, 0)...)
}
