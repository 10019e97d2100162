package export_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/export/onnx"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

const cells = 5

// everyNode returns scalars that between them use each operation that a policy may hold.
func everyNode(g *graph.Graph, x, y, common *graph.Node) map[string]*graph.Node {
	perStep := func(name string, sizes ...int) (nets []*graph.Net) {
		for step := range 3 {
			nets = append(nets, graph.NewNet(fmt.Sprint(name, step), graph.SiLUAct, sizes...))
		}
		return nets
	}
	mixed := func(name string, features ...*graph.Node) *graph.Node {
		return g.Dense(perStep(name, graph.TotalWidth(features...), 4, 1), features...)
	}
	single := func(name string, w, b []int) []*graph.Net {
		layer := graph.Layer{W: &graph.Weight{Name: name + ".w", Shape: w}, Activation: graph.Linear}
		if b != nil {
			layer.B = &graph.Weight{Name: name + ".b", Shape: b}
		}
		return []*graph.Net{{Name: name, Layers: []graph.Layer{layer}}}
	}
	line, square := &graph.Net{Name: "line"}, &graph.Net{Name: "square"}
	line.Append(graph.TanhAct, 2, 1, 2)
	square.Append(graph.ReLUAct, 3, 1, 2, 2)
	square.Append(graph.SigmoidAct, 2, 3, 2, 2)
	a, b := g.Shift(x, 1.5), g.Shift(y, 1.5)
	gap := g.Sub(x, g.Other(x))
	sparse := graph.NewPairs([]int32{0, 2, 2, 3, 4, 6}, []int32{1, 4, 2, 0, 3, 1}, []float64{1, 2, 3, -1, 0.5, 1})

	nodes := map[string]*graph.Node{
		"tables":      g.Mul(g.Table(graph.Time, 1, []float64{1, 2, 4, 8}), g.Add(x, g.Table(graph.Particle, 1, []float64{1, 2, 3, 4, 5}))),
		"choose":      g.Choose(g.Apply(graph.Less, g.Const(0), x), g.Apply(graph.Log, x), common),
		"lookup":      g.Lookup([]float64{3, 5}, g.Apply(graph.Floor, x)),
		"mean":        g.Mean(g.Mul(x, y)),
		"largest":     g.Largest(g.Mul(x, y)),
		"angle":       g.Apply(graph.Atan2, g.Apply(graph.Floor, y), g.Neg(g.Apply(graph.Floor, x))),
		"far tail":    g.Apply(graph.Log, g.Apply(graph.Erfc, g.Shift(x, 3))),
		"small log1p": g.Scale(g.Apply(graph.Log1p, g.Scale(x, 1e-7)), 1e7),
		"pairs":       g.Pair(graph.AllPairs, g.Mul(gap, y), g.Apply(graph.Cos, gap))[1],
		"others":      g.Pair(graph.OtherPairs, g.Div(gap, g.Apply(graph.Abs, gap)))[0],
		"sparse":      g.Pair(sparse, g.Mul(g.Other(y), g.Add(x, common)))[0],
		"flatten":     g.Spread(g.Dense(perStep("flat", 2*cells+1, cells), g.Flatten(cells, x, y), common)),
		"histogram":   mixed("plain", g.Histogram(3, false, a, b), x),
		"overflow":    mixed("overflow", g.Histogram(3, true, a, b)),
		"line":        mixed("after-line", g.Conv(line, 3, g.Histogram(3, false, a))),
		"square":      mixed("after-square", g.Conv(square, 4, g.Histogram(4, false, a, b))),
		"norm": mixed("after-norm", g.GroupNorm(single("norm", []int{8}, []int{8}), 2,
			g.Add(g.Learned(single("embedding", []int{cells, 8}, nil)), x))),
	}
	positive := g.Shift(g.Square(x), 0.5)
	for op := range graph.OpCount {
		if op.Elementwise() && op != graph.Lookup {
			nodes[op.String()] = g.Apply(op, []*graph.Node{positive, y, x}[:op.Arity()]...)
		}
	}
	return nodes
}

func TestONNXRuntimeAgreesWithTheEngineOnEveryNode(t *testing.T) {
	g, r := graph.New(), rand.New(rand.NewPCG(1, 2))
	x, y, common := g.Variable("x", graph.Own), g.Variable("y", graph.Own), g.Variable("c", graph.Common)
	policy := onnx.Policy{
		Name:   "nodes",
		Inputs: problem.Vectors([]problem.Named{{Name: "x[0]", Value: x}, {Name: "x[1]", Value: y}, {Name: "c", Value: common}}),
		Clock:  onnx.Clock{Name: "t", Steps: 3, Dt: 0.1},
	}
	var roots []*graph.Node
	nodes := everyNode(g, x, y, common)
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		n := nodes[name]
		policy.Outputs, roots = append(policy.Outputs, problem.Vector{Name: name, Values: []*graph.Node{n}}), append(roots, n)
	}
	weights := map[string][]float32{}
	for _, w := range graph.Weights(roots...) {
		w.Init.Spread = 1
		weights[w.Name] = w.Draw(r)
	}
	model := filepath.Join(t.TempDir(), "nodes.onnx")
	check(t, os.WriteFile(model, must(onnx.Encode(policy, weights)), 0o600))

	var calls []call
	for step := range policy.Clock.Steps {
		states := []float64{1, 1.5} // a tie, for the comparisons
		for len(states) < 2*cells {
			states = append(states, float64(float32(1.3*r.NormFloat64())))
		}
		calls = append(calls, call{model, arrays{
			"t": {Values: []float64{0.1 * float64(step)}}, "x": {[]int{cells, 2}, states}, "c": {Values: []float64{0.25}},
		}})
	}
	results := runONNX(t, calls)

	check(t, torch.Run(func(s *torch.Session) error {
		e, w := &plain.Engine{Session: s}, plain.Weights{}
		for _, weight := range graph.Weights(roots...) {
			w[weight] = s.FromFloat32s(e.Options, weights[weight.Name], weight.Shape...)
		}
		for step, c := range calls {
			states := s.FromFloat64s(e.Options, c.Inputs["x"].Values, 1, 1, cells, 2)
			values := map[*graph.Node]torch.Tensor{x: states.Narrow(3, 0, 1), y: states.Narrow(3, 1, 1), common: s.Full(e.Options, 0.25, 1, 1, 1, 1)}
			for i, tensor := range e.Evaluate(step, values, w, roots...) {
				name, want, size := policy.Outputs[i].Name, tensor.Expand(1, 1, cells, 1).Float64s(), 1.0
				for _, v := range want {
					if !math.IsNaN(v) {
						size = max(size, math.Abs(v))
					}
				}
				if got := results[step][name].Values; !(distance(got, want) <= 1e-5*size) {
					t.Errorf("%s at step %d: ONNX Runtime gives %v, the engine %v", name, step, got, want)
				}
			}
		}
		return nil
	}))
}
