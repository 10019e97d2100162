package plain

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

func withEngine(t *testing.T, f func(e *Engine)) {
	t.Helper()
	if err := torch.Run(func(s *torch.Session) error {
		s.SetThreads(1)
		f(&Engine{Session: s, Options: torch.Options{Device: torch.CPU, DType: torch.Float64}})
		return nil
	}); err != nil {
		t.Fatal(err)
	}
}

// at computes a node on one population whose variable x has the given values.
func at(e *Engine, n, x *graph.Node, values ...float64) []float64 {
	given := map[*graph.Node]torch.Tensor{x: e.Session.FromFloat64s(e.Options, values, 1, 1, len(values), 1)}
	return e.Evaluate(0, given, nil, n)[0].Float64s()
}

func TestPopulationNodes(t *testing.T) {
	g := graph.New()
	x := g.Variable("x", graph.Own)
	ring := graph.NewPairs([]int32{0, 1, 3, 3, 4}, []int32{1, 0, 2, 3}, []float64{2, 1, 10, -1})
	values := []float64{0.5, 1.5, -3, 1}
	for name, c := range map[string]struct {
		node *graph.Node
		want []float64
	}{
		"mean":      {g.Mean(x), []float64{0}},
		"quantile":  {g.Quantile(x, 0.5), []float64{0.75}},
		"histogram": {g.Histogram(2, false, x), []float64{0.5, 0.5}},
		"overflow":  {g.Histogram(2, true, x), []float64{0.25, 0.5, 0.25}},
		"grid":      {g.Histogram(2, false, x, g.Shift(g.Neg(x), 2)), []float64{0, 0.5, 0.25, 0.25}},
		"flatten":   {g.Flatten(4, x, g.Neg(x)), []float64{0.5, -0.5, 1.5, -1.5, -3, 3, 1, -1}},
		"move":      {g.Pair(ring, g.Other(x))[0], []float64{3, -29.5, 0, -1}},
		"edges":     {g.Pair(ring, g.Mul(x, g.Other(x)))[0], []float64{1.5, -44.25, 0, -1}},
	} {
		withEngine(t, func(e *Engine) {
			if got := at(e, c.node, x, values...); !floats.EqualApprox(got, c.want, 1e-12) {
				t.Errorf("%s = %v, want %v", name, got, c.want)
			}
		})
	}
}

// The kernel 1/|x - y| is infinite on the diagonal, and 500 particles need two tiles.
func TestTiledPairsAndTheirGradientMatchADoubleLoop(t *testing.T) {
	const n = 500
	g := graph.New()
	x := g.Variable("x", graph.Own)
	node := g.Pair(graph.OtherPairs, g.Div(g.Const(1), g.Apply(graph.Abs, g.Sub(x, g.Other(x)))))[0]
	r := rand.New(rand.NewPCG(1, 2))
	values, want, wantGrad := make([]float64, n), make([]float64, n), make([]float64, n)
	for i, place := range r.Perm(n) {
		values[i] = float64(place) + r.Float64()/2
	}
	for i, a := range values {
		for j, b := range values {
			if i != j {
				want[i] += 1 / math.Abs(a-b) / (n - 1)
				wantGrad[i] -= 2 / ((a - b) * math.Abs(a-b)) / (n - 1)
			}
		}
	}
	withEngine(t, func(e *Engine) {
		leaf := e.Session.FromFloat64s(e.Options, values, 1, 1, n, 1).Leaf()
		got := e.Evaluate(0, map[*graph.Node]torch.Tensor{x: leaf}, nil, node)[0]
		grad := e.Session.Grad([]torch.Tensor{got.SumAll()}, []torch.Tensor{leaf}, nil)[0]
		if !floats.EqualApprox(got.Float64s(), want, 1e-12) || !floats.EqualApprox(grad.Float64s(), wantGrad, 1e-12) {
			t.Error("the tiles differ from the double loop")
		}
	})
}

// walk is a random walk that pays t x² at each step and its population's mean at the end.
func walk(steps int) (*graph.Program, *graph.Node) {
	g := graph.New()
	x, noise := g.Variable("x", graph.Own), g.Noise("W", graph.Own, graph.Normal)
	times := g.Table(graph.Time, 1, floats.Span(make([]float64, steps+1), 0, float64(steps)))
	return &graph.Program{
		Steps:  steps,
		States: []graph.State{{Var: x, Init: g.Const(1), Next: g.Add(x, noise)}},
		Costs:  []graph.Term{{Value: g.Mul(times, g.Square(x))}, {Value: g.Mul(times, g.Mean(x)), Final: true}},
	}, noise
}

// The batch is large enough for the costs to be taken in several blocks of steps.
func TestRolloutMatchesALoopInGo(t *testing.T) {
	p, noise := walk(9)
	p.First = 2
	size := graph.Size{Populations: 2, Particles: 100_000}
	withEngine(t, func(e *Engine) {
		sim := e.Bind(p, size)
		sim.Draw(key.Key{Seed: 1})
		result, shocks := sim.Run(nil), sim.Noise(noise).Float64s()
		for m := range size.Populations {
			x, running := slices.Repeat([]float64{1}, size.Particles), 0.0
			for step := p.First; step < p.Steps; step++ {
				running += float64(step) * floats.Dot(x, x) / float64(len(x))
				floats.Add(x, shocks[(step*size.Populations+m)*len(x):][:len(x)])
			}
			got := []float64{result.Terms[0].Float64s()[m], result.Terms[1].Float64s()[m]}
			if want := []float64{running, 9 * stat.Mean(x, nil)}; !floats.EqualApprox(got, want, 1e-10) {
				t.Errorf("population %d pays %v, want %v", m, got, want)
			}
		}
	})
}

func TestMeasureDrawsFreshNoiseForEachBatchAndLeaksNothing(t *testing.T) {
	p, _ := walk(2)
	withEngine(t, func(e *Engine) {
		measure := func(seed int64) []float64 {
			samples, err := e.Measure(context.Background(), p, nil, graph.Size{Populations: 37, Particles: 1000}, key.Key{Seed: seed})
			if err != nil {
				t.Fatal(err)
			}
			return samples.Total()
		}
		first := measure(1)
		live := e.Session.Live()
		if !slices.Equal(first, measure(1)) || slices.Equal(first, measure(2)) {
			t.Error("the seed alone must decide the noise")
		}
		if e.Session.Live() != live {
			t.Errorf("%d tensors leaked", e.Session.Live()-live)
		}
		if mean := stat.Mean(first, nil); math.Abs(mean-4) > 0.1 {
			t.Errorf("cost %g, want E x_1² + 2 E x_2 = 4", mean)
		}
		slices.Sort(first)
		if distinct := len(slices.Compact(first)); distinct != 37 {
			t.Errorf("%d distinct samples, want 37", distinct)
		}
	})
}
