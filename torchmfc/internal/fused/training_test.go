package fused_test

import (
	"errors"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/torchmfc/torchmfc/torchmfc/internal/control"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fused"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/emulator"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
	"github.com/torchmfc/torchmfc/torchmfc/internal/train"
)

// trainAndMeasure returns the losses of a few iterations, then the costs of some populations without gradients.
// On a GPU the later iterations are replays of a CUDA graph.
func trainAndMeasure(t *testing.T, e *plain.Engine, sample method.Sample) (costs []float64) {
	var log strings.Builder
	w := e.NewWeights(graph.Weights(sample.Program.Roots()...), key.Key{Purpose: key.Weights})
	defer w.Free()
	stepper := train.NewStepper(zerolog.New(&log).WithContext(t.Context()), e, method.Stage{Train: sample}, w)
	defer stepper.Free()
	var live []int
	for i := range 6 {
		stepper.Step(key.Key{Purpose: key.Training, Index: i}, 3e-3)
		live = append(live, e.Session.Live())
	}
	if log.Len() > 0 || slices.Max(live) > live[0] {
		t.Errorf("the live tensors went %v, and the log is %q", live, log.String())
	}
	for _, outcome := range stepper.Wait() {
		costs = append(costs, outcome.Loss)
	}
	samples, err := e.Measure(t.Context(), sample.Program, w, sample.Size, key.Key{Purpose: key.Validation})
	if err != nil {
		t.Fatal(err)
	}
	return append(costs, samples.Total()...)
}

func testTraining(t *testing.T, on machine) {
	for _, c := range slices.Concat(retraced(), interactions(300)) {
		on(t, func(e *plain.Engine, d fused.Device) {
			sample := c.sample(t)
			want := trainAndMeasure(t, e, sample)
			e.Backend = c.backend(t, e, d)
			got := trainAndMeasure(t, e, sample)
			if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) < 1e-3*math.Abs(b) }) {
				t.Errorf("%s: got the costs %v, want %v", c, got, want)
			}
			// cuDNN does not promise the same sums twice.
			if c.settings.Embedding != control.HistogramCNN {
				if again := trainAndMeasure(t, e, sample); !slices.Equal(got, again) {
					t.Errorf("%s: the same seed gave %v and then %v", c, got, again)
				}
			}
		})
	}
}

func TestTrainingFollowsThePlainEngine(t *testing.T) { testTraining(t, emulated(emulator.T4, 0, true)) }

func TestGPUTrainingFollowsThePlainEngine(t *testing.T) { testTraining(t, realGPU(t)) }

// testEvaluation runs the programs that an evaluation has besides the policy's own, such as that of the gap.
func testEvaluation(t *testing.T, on machine) {
	for _, c := range []trial{
		{problem: "systemic-risk", sets: coarse, settings: settings.Settings{Particles: 20}},
		{problem: "bank-crashes", sets: coarse, settings: settings.Settings{Particles: 20}},
		{problem: "congestion"},
	} {
		m := c.method(t)
		on(t, func(e *plain.Engine, d fused.Device) {
			w := e.NewWeights(graph.Weights(m.Program().Roots()...), key.Key{Purpose: key.Weights})
			size := graph.Size{Populations: 3, Particles: c.settings.Particles}
			want, err := m.Evaluate(t.Context(), e, w, size, 1)
			if err != nil {
				t.Fatal(err)
			}
			e.Backend = c.backend(t, e, d)
			got, err := m.Evaluate(t.Context(), e, w, size, 1)
			if err != nil || !(math.Abs(got.Cost.Mean-want.Cost.Mean) < 1e-3*math.Abs(want.Cost.Mean)) {
				t.Errorf("%s: got %+v and the error %v, want %+v", c, got, err, want)
			}
		})
	}
}

func TestEvaluationAgrees(t *testing.T) { testEvaluation(t, emulated(emulator.H100, 0, true)) }

func TestGPUEvaluationAgrees(t *testing.T) { testEvaluation(t, realGPU(t)) }

func TestWhatDoesNotFitIsLeftToThePlainEngine(t *testing.T) {
	sample := trial{problem: "price-impact", sets: coarse, populations: 1, settings: settings.Settings{
		Embedding: control.Histogram, Bins: 128, Particles: 10,
	}}.sample(t)
	emulated(emulator.T4, 0, false)(t, func(e *plain.Engine, d fused.Device) {
		var log strings.Builder
		e.Backend = fused.New(zerolog.New(&log).WithContext(t.Context()), e, d, fused.Options{TapeBytes: trial{}.tapeBytes})
		defer e.Backend.Close()
		trainAndMeasure(t, e, sample)
		if !strings.Contains(log.String(), "KiB of shared memory, on a GPU with 64 KiB") {
			t.Errorf("the log is %s", &log)
		}
	})
	if _, err := fused.Generate(sample.Program, emulator.H100, sample.Size); err != nil {
		t.Errorf("on a larger card: %v", err)
	}
}

// compiles gives NVRTC the kernels of each trial at its full size.
func compiles(t *testing.T, card torch.GPU, trials ...trial) {
	if _, err := torch.NVRTCVersion(); errors.Is(err, torch.ErrNoNVRTC) && os.Getenv("TORCHMFC_CI") == "" {
		t.Skip(err)
	}
	for _, c := range trials {
		sample := c.sample(t)
		code, err := fused.Generate(sample.Program, card, sample.Size)
		if err != nil {
			t.Fatal(c, err)
		}
		for name, source := range code.Sources {
			if image, err := fused.Compile(source, name, card.Arch); err != nil || !strings.Contains(string(image), ".text."+name) {
				t.Errorf("%s, %s for sm_%d: %v", c, name, card.Arch, err)
			}
		}
	}
}

func TestNVRTCCompilesTheKernels(t *testing.T) {
	compiles(t, emulator.T4, retraced()[2])
	compiles(t, emulator.A100, stoppings()[0])
	compiles(t, emulator.H100, interactions(20_000)...)
}

func TestAnotherSeedOrParameterNeedsNoNewKernel(t *testing.T) {
	var sources []map[string]string
	for seed, rate := range []string{"a=1.5", "a=0.7"} {
		sample := trial{problem: "systemic-risk", sets: []string{"time.steps=3", rate}, settings: settings.Settings{Seed: new(int64(seed)), Particles: 50}}.sample(t)
		code, err := fused.Generate(sample.Program, emulator.H100, sample.Size)
		if err != nil {
			t.Fatal(err)
		}
		sources = append(sources, code.Sources)
	}
	if !maps.Equal(sources[0], sources[1]) {
		t.Error("the sources differ")
	}
}
