package engine

import (
	"fmt"
	"math"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fused"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// Probe tries all that training needs of the fused engine: it compiles the kernels of a small
// problem, compares them with the plain engine, and replays them, forward and back, in a CUDA graph.
// The population spans several blocks, so the launches are cooperative.
func (e *Engine) Probe() error {
	sample := steered((*graph.Graph).Mean)
	if err := e.Verify(method.Stage{Train: sample}); err != nil {
		return err
	}
	s, list := e.Session, graph.Weights(sample.Program.Roots()...)
	return s.Try(func() {
		w, sim := e.NewWeights(list, key.Key{}), e.Bind(sample.Program, sample.Size)
		defer w.Free()
		defer sim.Free()
		norm := s.Zeros(e.Options)
		iterate := func() {
			leaves := plain.Weights{}
			for weight, t := range w {
				leaves[weight] = t.Leaf()
			}
			norm.CopyFrom(s.Grad([]torch.Tensor{sim.Run(leaves).Loss}, []torch.Tensor{leaves[list[0]]}, nil)[0].Norm())
		}
		sim.Draw(key.Key{})
		s.Scope(iterate)
		if !e.Options.Device.IsCUDA() || !s.Libtorch().Graphs {
			return
		}
		captured := s.Capture(iterate)
		defer captured.Free()
		for i := range 2 { // on new noise each time, so that a stale result shows
			sim.Draw(key.Key{Index: i + 1})
			captured.Replay()
			got := norm.Item()
			s.Scope(iterate)
			if want := norm.Item(); !(math.Abs(got-want) <= 1e-4*want) {
				s.Fail(fmt.Errorf("%w: the gradient's norm is %g in a CUDA graph, and %g outside it", fused.ErrMismatch, got, want))
			}
		}
	})
}

// steered is a population that a small network moves, given each particle's distance from a centre.
func steered(centre func(g *graph.Graph, x *graph.Node) *graph.Node) method.Sample {
	g := graph.New()
	x := g.Variable("x", graph.Own)
	u := g.Dense([]*graph.Net{graph.NewNet("control", graph.TanhAct, 1, 8, 1)}, g.Sub(x, centre(g, x)))
	return method.Sample{Size: graph.Size{Populations: 1, Particles: 300}, Program: &graph.Program{
		Steps:  3,
		States: []graph.State{{Var: x, Init: g.Noise("start", graph.Particle, graph.Normal), Next: g.Add(x, g.Scale(u, 0.1))}},
		Costs:  []graph.Term{{Value: g.Square(x), Final: true}},
	}}
}
