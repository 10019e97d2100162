package engine

import (
	"errors"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fused"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/emulator"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// steered is a population that a small network draws towards a centre.
func steered(centre func(g *graph.Graph, x *graph.Node) *graph.Node) method.Sample {
	g := graph.New()
	x := g.Variable("x", graph.Own)
	u := g.Dense([]*graph.Net{graph.NewNet("control", graph.TanhAct, 1, 8, 1)}, g.Sub(x, centre(g, x)))
	return method.Sample{Size: graph.Size{Populations: 2, Particles: 20}, Program: &graph.Program{
		Steps:  3,
		States: []graph.State{{Var: x, Init: g.Noise("start", graph.Particle, graph.Normal), Next: g.Add(x, u)}},
		Costs:  []graph.Term{{Value: g.Square(x), Final: true}},
	}}
}

// miscompiling is a device whose kernels take the wrong slope for tanh.
type miscompiling struct{ fused.Device }

func (d miscompiling) Load(source, name string) (fused.Kernel, error) {
	if name == "adjoint" {
		source = strings.Replace(source, "1.f - h * h", "1.f - h", 1)
	}
	return d.Device.Load(source, name)
}

func TestTheFusedEngineIsTakenOnlyIfItAgrees(t *testing.T) {
	mean := steered((*graph.Graph).Mean)
	median := steered(func(g *graph.Graph, x *graph.Node) *graph.Node { return g.Quantile(x, 0.5) })
	for _, c := range []struct {
		name    string
		samples []method.Sample
		faulty  bool
		says    string
		kind    fault.Kind // with --engine fused, or 0 for no failure
	}{
		{"covered", []method.Sample{mean}, false, "using the fused engine", 0},
		{"one stage is not covered", []method.Sample{mean, median}, false, "does not cover quantile inside the time loop", fault.Input},
		{"a wrong gradient", []method.Sample{mean}, true, "disagrees with the plain one", fault.Internal},
	} {
		for _, requested := range []string{Auto, Fused} {
			testbed.Engine(t, torch.Float32, func(base *plain.Engine) {
				var device fused.Device = &emulator.Device{Session: base.Session, Card: emulator.H100}
				if c.faulty {
					device = miscompiling{device}
				}
				var log strings.Builder
				e := &Engine{Engine: base, requested: requested, kernels: &kernels{fused.New(base, device, 1<<30), 1 << 30, 1 << 31}}
				err := e.fuse(zerolog.New(&log).WithContext(t.Context()), c.samples)
				if (e.Name() == Fused) != (c.kind == 0) {
					t.Errorf("%s, %s: the engine is %s", c.name, requested, e.Name())
				}
				if requested == Fused && c.kind != 0 {
					if err == nil || fault.Of(err) != c.kind || !strings.Contains(err.Error(), c.says) || errors.Is(err, fused.ErrMismatch) != c.faulty {
						t.Errorf("%s, %s: got the error %v", c.name, requested, err)
					}
				} else if err != nil || !strings.Contains(log.String(), c.says) {
					t.Errorf("%s, %s: got the error %v and the log %s", c.name, requested, err, log.String())
				}
			})
		}
	}
}
