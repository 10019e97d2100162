package cpu

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/simd"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// setup is one way to run a program.
type setup struct {
	kernels  *simd.Kernels // nil for the plain engine alone
	dtype    torch.DType
	loop     bool
	threads  int
	kept     int
	inferred bool // without gradients
}

var reference = setup{dtype: torch.Float64}

// outcome runs a program twice on one engine, and returns the second run's last states, terms,
// two recorded series and gradients. The weights of a network named "frozen" get no gradient.
func (c setup) outcome(t *testing.T, p *graph.Program, size graph.Size) (numbers [][]float64) {
	err := torch.Run(func(s *torch.Session) error {
		s.SetThreads(max(1, c.threads))
		single, e := &plain.Engine{Session: s}, &plain.Engine{Session: s}
		if e.Options.DType = c.dtype; c.kernels != nil {
			b := newBackend(s, c.kernels, c.kept)
			defer b.Close()
			if e.Backend = (nodesOnly{b}); c.loop {
				e.Backend = wholeLoop{b, t}
			}
		}
		moved := p.States[0].Next
		sim, noise := e.Bind(p, size, moved, graph.New().Quantile(moved, 0.3)), single.Bind(p, size)
		for run := range 2 {
			k := key.Key{Index: run}
			weights := e.NewWeights(graph.Weights(p.Roots()...), k)
			var list []*graph.Weight
			for _, w := range graph.Weights(p.Roots()...) {
				if strings.HasPrefix(w.Name, "frozen") {
					weights[w] = weights[w].Detach()
				} else {
					list = append(list, w)
				}
			}
			noise.Draw(k)
			for _, n := range graph.Find(graph.Noise, p.Roots()...) {
				sim.Noise(n).Load(noise.Noise(n).Float32s())
			}
			scope := s.Scope
			if c.inferred {
				scope = e.Inference
			}
			scope(func() {
				result := sim.Run(weights)
				numbers = nil
				for _, tensor := range slices.Concat(result.Last, result.Terms, result.Recorded) {
					numbers = append(numbers, tensor.Float64s())
				}
				if !c.inferred {
					numbers = append(numbers, gradients(result.Loss, list, weights)...)
				}
			})
		}
		return nil
	})
	if err != nil {
		t.Errorf("%+v: %v", c, err)
	}
	return numbers
}

// gradients returns an array for each layer: its weight's gradient, and then its bias's.
func gradients(loss torch.Tensor, list []*graph.Weight, weights plain.Weights) (layers [][]float64) {
	var leaves []torch.Tensor
	for _, w := range list {
		leaves = append(leaves, weights[w])
	}
	for i, gradient := range loss.Session().Grad([]torch.Tensor{loss}, leaves, nil) {
		values := make([]float64, list[i].Size())
		if gradient.Defined() {
			values = gradient.Float64s()
		}
		if !strings.HasSuffix(list[i].Name, ".bias") {
			layers = append(layers, nil)
		}
		layers[len(layers)-1] = append(layers[len(layers)-1], values...)
	}
	return layers
}

// check compares the setup's outcome with another, array by array in the L2 norm.
// An error below floor passes too: it is what rounding leaves of a sum that cancels.
func (c setup) check(t *testing.T, p *graph.Program, size graph.Size, want [][]float64, tolerance, floor float64) {
	t.Helper()
	for i, got := range c.outcome(t, p, size) {
		if off, norm := floats.Distance(got, want[i], 2), floats.Norm(want[i], 2); !(off <= tolerance*norm+floor) {
			t.Errorf("%+v: array %d is off by %.2g of %.2g", c, i, off, norm)
		}
	}
}

func TestAgreesWithThePlainEngine(t *testing.T) {
	for name, build := range models {
		for _, size := range []graph.Size{{Populations: 1, Particles: 1}, {Populations: 5, Particles: 2}, {Populations: 3, Particles: 21}, {Populations: 17, Particles: 37}, {Populations: 1, Particles: 302}} {
			t.Run(fmt.Sprint(name, size), func(t *testing.T) {
				p := build(newModel(size.Particles))
				want := reference.outcome(t, p, size)
				setups := []setup{{kernels: simd.Best()}, {kernels: simd.Best(), loop: true, inferred: true}}
				for _, kernels := range simd.Available() {
					if size.Particles < 30 || kernels == simd.Best() {
						setups = append(setups, setup{kernels: kernels, loop: true, threads: 2, kept: 1 << 20})
					}
				}
				for _, c := range setups {
					c.check(t, p, size, want, 2e-5, 2e-9)
				}
			})
		}
	}
}

func TestSameBitsOnAnyThreadsAndInConcurrentSessions(t *testing.T) {
	for name, size := range map[string]graph.Size{
		"symmetric": {Populations: 9, Particles: 1001}, "moments": {Populations: 8, Particles: 700}, "even pairs": {Populations: 1, Particles: 600},
		"uneven pairs": {Populations: 40, Particles: 101}, "sparse pairs": {Populations: 300, Particles: 50},
	} {
		p := models[name](newModel(size.Particles))
		outcomes := make([][][]float64, 3)
		var sessions sync.WaitGroup
		for i := range outcomes {
			sessions.Go(func() {
				outcomes[i] = setup{kernels: simd.Best(), loop: true, threads: 2, kept: i << 24}.outcome(t, p, size)
			})
		}
		sessions.Wait()
		alone := setup{kernels: simd.Best(), loop: true, threads: 1}.outcome(t, p, size)
		if !reflect.DeepEqual(outcomes[0], outcomes[1]) || !reflect.DeepEqual(outcomes[0], outcomes[2]) {
			t.Errorf("%s: concurrent sessions differ", name)
		}
		if !reflect.DeepEqual(alone, outcomes[0]) {
			t.Errorf("%s: the states, the costs or the gradient depend on the threads", name)
		}
	}
}

func TestPairsFarFromTheOrigin(t *testing.T) {
	size := graph.Size{Populations: 2, Particles: 99}
	shifted := func(by float64) *graph.Program {
		m := newModel(size.Particles)
		// Multiples of 1/64 are exact at 1000, so both clouds have the very same distances.
		x := m.Shift(m.Scale(m.Apply(graph.Floor, m.Scale(m.Noise("start", graph.Particle, graph.Normal), 64)), 1.0/64), by)
		density := m.Pair(graph.AllPairs, m.Apply(graph.Exp, m.Scale(m.Square(m.Sub(m.x, m.Other(m.x))), -5)))[0]
		u := m.network("control", graph.SiLUAct, 1, density)
		return &graph.Program{Steps: 1, States: []graph.State{{Var: m.x, Init: x, Next: m.x}}, Costs: []graph.Term{{Value: m.Mul(u, density)}}}
	}
	c := setup{kernels: simd.Best(), loop: true}
	want := reference.outcome(t, shifted(0), size)
	for _, positions := range [][]float64{want[0], want[2], want[3]} {
		floats.AddConst(1000, positions)
	}
	c.check(t, shifted(1000), size, want, 2e-6, 0)
}

// nodesOnly leaves the time loop to libtorch.
type nodesOnly struct{ plain.Backend }

func (nodesOnly) Loop(*graph.Partition, graph.Size) plain.Loop { return nil }

// wholeLoop fails a test if the time loop is left to libtorch.
type wholeLoop struct {
	*backend
	t *testing.T
}

func (b wholeLoop) Loop(plan *graph.Partition, size graph.Size) plain.Loop {
	loop := b.backend.Loop(plan, size)
	if loop == nil {
		b.t.Error("the time loop was left to the plain engine")
	}
	return loop
}
