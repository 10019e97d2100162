package fused_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/control"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fused"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/stopping"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/emulator"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

const roomyTape = 1 << 30

// trial is a program and a batch on which the two engines are compared.
type trial struct {
	problem  string
	sets     []string
	settings settings.Settings // beyond the problem's own
	// steps cuts the program short, if it is positive.
	steps, populations int
	// stage counts from the end of the schedule.
	stage int
	tape  int64
}

// coarse makes a few steps span the horizon, so that what passes from step to step weighs as much as the rest.
var coarse = []string{"time.steps=3"}

func (c trial) String() string {
	s := c.settings
	return fmt.Sprintf("%s/%s/%s/%dx%d", c.problem, cmp.Or(s.Preset, settings.Tuned), cmp.Or(s.Embedding, s.Algorithm, "default"), c.populations, s.Particles)
}

// backend returns a back end that fails where it would leave work to the plain engine.
func (c trial) backend(t *testing.T, e *plain.Engine, d fused.Device) *fused.Backend {
	b := fused.New(t.Context(), e, d, fused.Options{Strict: true, TapeBytes: c.tapeBytes})
	t.Cleanup(b.Close)
	return b
}

func (c trial) tapeBytes(*graph.Program, graph.Size) int64 { return cmp.Or(c.tape, roomyTape) }

func (c trial) method(t *testing.T) method.Method {
	t.Helper()
	p := testbed.Load(t, c.problem, c.sets...)
	var s settings.Settings
	for _, source := range []any{p.TrainDefaults(cmp.Or(c.settings.Preset, settings.Tuned)), c.settings} {
		text, err := json.Marshal(source)
		if err = cmp.Or(err, json.Unmarshal(text, &s)); err != nil {
			t.Fatal(err)
		}
	}
	resolve := stopping.Resolve
	if p.Control != nil {
		resolve = control.Resolve
	}
	testbed.Engine(t, torch.Float32, func(e *plain.Engine) {
		var err error
		if s, err = resolve(t.Context(), e, p, s); err != nil {
			t.Fatal(err)
		}
	})
	m, err := policy.NewMethod(p, s)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// sample returns the trial's program and size. Zero sizes are those of the stage.
func (c trial) sample(t *testing.T) method.Sample {
	t.Helper()
	stages := c.method(t).Schedule().Outline
	sample := stages[len(stages)-1-c.stage].Train
	program := *sample.Program
	program.Steps = min(program.Steps, program.First+cmp.Or(c.steps, program.Steps))
	sample.Program, sample.Size.Populations = &program, cmp.Or(c.populations, sample.Size.Populations)
	return sample
}

// stirred gives the biases first values too, so that one in the wrong place shows.
func stirred(p *graph.Program) *graph.Program {
	for _, w := range graph.Weights(p.Roots()...) {
		w.Init.Spread = cmp.Or(w.Init.Spread, 0.3)
	}
	return p
}

// machine calls f with an engine and the device that goes with it.
type machine func(t *testing.T, f func(*plain.Engine, fused.Device))

func emulated(card torch.GPU, processors int, checked bool) machine {
	card.Processors = cmp.Or(processors, card.Processors)
	return func(t *testing.T, f func(*plain.Engine, fused.Device)) {
		testbed.Engine(t, torch.Float32, func(e *plain.Engine) { f(e, &emulator.Device{Session: e.Session, Card: card, Checked: checked}) })
	}
}

// realGPU skips the test if there is none.
func realGPU(t *testing.T) machine {
	testbed.Engine(t, torch.Float32, func(e *plain.Engine) {
		if err := e.Session.CheckGPU(torch.CUDA(0)); err != nil {
			t.Skip(err)
		}
	})
	return func(t *testing.T, f func(*plain.Engine, fused.Device)) {
		testbed.Engine(t, torch.Float32, func(e *plain.Engine) {
			e.Options.Device = torch.CUDA(0)
			e.Session.UseDevice(e.Options.Device)
			f(e, fused.CUDA(e.Session, e.Options.Device))
		})
	}
}

// agree compares the engines within the tolerances of the start-up check. A card without tensor
// cores works in float32, so there each weight's own gradient must agree, and far more closely.
func agree(t *testing.T, on machine, trials ...trial) {
	t.Helper()
	for _, c := range trials {
		t.Run(c.String(), func(t *testing.T) {
			on(t, func(e *plain.Engine, d fused.Device) {
				sample, exact := c.sample(t), d.GPU().Arch < 80
				if exact {
					stirred(sample.Program)
				}
				found, err := c.backend(t, e, d).Compare(sample.Program, sample.Size)
				code, _ := fused.Generate(sample.Program, d.GPU(), sample.Size)
				t.Logf("%+v, %s: %s", sample.Size, code.Layout, found)
				if err != nil {
					t.Error(err)
				}
				if exact && !(found.Worst < 2e-4 && found.Loss < 1e-5) {
					t.Errorf("the error is %s", found)
				}
			})
		})
	}
}
