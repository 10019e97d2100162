package graph_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu"
	"github.com/torchmfc/torchmfc/torchmfc/internal/export/onnx"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fused"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/emulator"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

var size = graph.Size{Populations: 2, Particles: 9}

// exempt lists what a back end lacks on purpose. A fast loop that meets one of these leaves the loop to the plain engine.
var exempt = map[string][]graph.Op{
	"native": {graph.OverallMean, graph.OverallLargest, graph.Quantile, graph.Tail, graph.OverallTail, graph.Matched, graph.GroupNorm, graph.Learned},
	"fused":  {graph.OverallMean, graph.OverallLargest, graph.Largest, graph.Quantile, graph.Tail, graph.OverallTail, graph.Matched},
	"onnx":   {graph.OverallMean, graph.OverallLargest, graph.Quantile, graph.Tail, graph.OverallTail, graph.Matched, graph.Noise},
}

// samples returns, for each operation that a back end must have, a scalar that uses it and depends on the state x.
func samples(t *testing.T, g *graph.Graph, x *graph.Node, backend string) (nodes []*graph.Node) {
	dense := func(name string, outputs int, inputs ...*graph.Node) *graph.Node {
		return g.Dense([]*graph.Net{graph.NewNet(name, graph.TanhAct, graph.TotalWidth(inputs...), 4, outputs)}, inputs...)
	}
	vector := func(name string, shape ...int) *graph.Weight {
		return &graph.Weight{Name: name, Shape: shape, Init: graph.Init{Spread: 1}}
	}
	layer := func(w, b *graph.Weight) []*graph.Net {
		return []*graph.Net{{Layers: []graph.Layer{{W: w, B: b, Activation: graph.Linear}}}}
	}
	u := dense("u", 3, x)
	positive, y, z := g.Shift(g.Square(g.Pick(u, 0)), 0.5), g.Pick(u, 1), g.Pick(u, 2)
	line := &graph.Net{Name: "line"}
	line.Append(graph.TanhAct, 2, 1, 2)
	histogram, pair := g.Histogram(3, false, g.Shift(x, 1.5)), g.Pair(graph.AllPairs, g.Apply(graph.Cos, g.Mul(y, g.Other(z))))[0]
	spread := g.Spread(dense("flat", size.Particles, g.Flatten(size.Particles, x)))
	all := map[graph.Op]*graph.Node{
		graph.Const: positive, graph.Variable: x, graph.Dense: y, graph.Pick: z, graph.Other: pair, graph.Pair: pair,
		graph.Flatten: spread, graph.Spread: spread,
		graph.Table:          g.Mul(y, g.Table(graph.Time, 1, []float64{1, 2, 3})),
		graph.Noise:          g.Mul(y, g.Noise("noise", graph.Own, graph.Normal)),
		graph.Lookup:         g.Lookup([]float64{3, 5}, g.Apply(graph.Less, y, z)),
		graph.Where:          g.Apply(graph.Where, g.Apply(graph.Less, y, z), positive, y),
		graph.Mean:           g.Mean(y),
		graph.OverallMean:    g.OverallMean(y),
		graph.Largest:        g.Largest(y),
		graph.OverallLargest: g.OverallLargest(y),
		graph.Quantile:       g.Quantile(y, 0.3),
		graph.Tail:           g.Tail(y, 0.7),
		graph.OverallTail:    g.OverallTail(y, 0.7),
		graph.Matched:        g.Matched(y, z),
		graph.Histogram:      dense("histogram", 1, histogram),
		graph.Conv:           dense("conv", 1, g.Conv(line, 3, histogram)),
		graph.GroupNorm:      dense("norm", 1, g.GroupNorm(layer(vector("scale", 8), vector("shift", 8)), 2, dense("wide", 8, x))),
		graph.Learned:        dense("learned", 1, g.Learned(layer(vector("rows", size.Particles, 4), nil))),
	}
	for op := range graph.OpCount {
		if all[op] == nil && op.Elementwise() {
			all[op] = g.Apply(op, []*graph.Node{positive, y}[:op.Arity()]...)
		}
		if all[op] == nil || op != graph.Other && len(graph.Find(op, all[op])) == 0 {
			t.Fatalf("no sample uses %s", op)
		}
		if !slices.Contains(exempt[backend], op) {
			nodes = append(nodes, all[op])
		}
	}
	return nodes
}

// outcome runs two steps that move the state by all samples. It returns the last state, and then each weight's gradient.
func outcome(t *testing.T, e *plain.Engine, backend string) (numbers []float64) {
	g := graph.New()
	x := g.Variable("x", graph.Own)
	next := x
	for i, n := range samples(t, g, x, backend) {
		next = g.Add(next, g.Scale(n, 0.1+0.002*float64(i)))
	}
	start := g.Noise("start", graph.Particle, graph.Normal)
	p := &graph.Program{Steps: 2, States: []graph.State{{Var: x, Init: start, Next: g.Apply(graph.Sin, next)}}, Costs: []graph.Term{{Value: x, Final: true}}}
	if e.Backend != nil && e.Backend.Loop(p.Partition(), size) == nil {
		t.Fatal("the time loop was left to the plain engine")
	}
	weights, sim := e.NewWeights(graph.Weights(p.Roots()...), key.Key{}), e.Bind(p, size)
	sim.Draw(key.Key{})
	result := sim.Run(weights)
	numbers = result.Last[0].Float64s()
	var leaves []torch.Tensor
	for _, w := range graph.Weights(p.Roots()...) {
		leaves = append(leaves, weights[w])
	}
	for _, gradient := range e.Session.Grad([]torch.Tensor{result.Loss}, leaves, nil) {
		numbers = append(numbers, gradient.Float64s()...)
	}
	return numbers
}

func TestFastLoopsHaveEveryOperation(t *testing.T) {
	for name, backend := range map[string]func(e *plain.Engine) plain.Backend{
		"native": func(e *plain.Engine) plain.Backend { return cpu.New(e.Session, 1<<30) },
		"fused": func(e *plain.Engine) plain.Backend {
			options := fused.Options{Strict: true, TapeBytes: func(*graph.Program, graph.Size) int64 { return 1 << 30 }}
			return fused.New(t.Context(), e, &emulator.Device{Session: e.Session, Card: emulator.T4}, options)
		},
	} {
		t.Run(name, func(t *testing.T) {
			testbed.Engine(t, torch.Float32, func(e *plain.Engine) {
				want := outcome(t, e, name)
				e.Backend = backend(e)
				defer e.Close()
				for i, got := range outcome(t, e, name) {
					if !(math.Abs(got-want[i]) < 2e-5) {
						t.Fatalf("number %d is %v, and %v on the plain engine", i, got, want[i])
					}
				}
			})
		})
	}
}

func TestThePlainEngineHasEveryOperation(t *testing.T) {
	testbed.Engine(t, torch.Float64, func(e *plain.Engine) {
		if numbers := outcome(t, e, "plain"); slices.ContainsFunc(numbers, math.IsNaN) {
			t.Errorf("the states and gradients are %v", numbers)
		}
	})
}

// The package export compares the values that ONNX Runtime computes.
func TestONNXHasEveryOperation(t *testing.T) {
	g := graph.New()
	x := g.Variable("x", graph.Own)
	nodes, weights := samples(t, g, x, "onnx"), map[string][]float32{}
	for _, w := range graph.Weights(nodes...) {
		weights[w.Name] = w.Draw(rand.New(rand.NewPCG(1, 2)))
	}
	policy := onnx.Policy{
		Inputs: []problem.Vector{{Name: "x", Values: []*graph.Node{x}}}, Outputs: []problem.Vector{{Name: "u", Values: nodes, Indexed: true}},
		Clock: onnx.Clock{Name: "t", Steps: 2, Dt: 1},
	}
	if _, err := onnx.Encode(policy, weights); err != nil {
		t.Error(err)
	}
}
