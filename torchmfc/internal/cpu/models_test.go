package cpu

import (
	"fmt"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

const testSteps = 3

// model builds small programs on two own states, x and y, and a common one, z.
type model struct {
	*graph.Graph
	particles     int
	x, y, z, time *graph.Node
}

func newModel(particles int) model {
	g := graph.New()
	return model{
		g, particles, g.Variable("x", graph.Own), g.Variable("y", graph.Own), g.Variable("z", graph.Common),
		g.Table(graph.Time, 1, []float64{0, 0.3, 0.6, 1}),
	}
}

func newNet(name string, activation graph.Activation, sizes ...int) *graph.Net {
	net := graph.NewNet(name, activation, sizes...)
	for _, l := range net.Layers {
		l.B.Init.Spread = 0.3
	}
	return net
}

func (m model) network(name string, activation graph.Activation, outputs int, inputs ...*graph.Node) *graph.Node {
	return m.Dense([]*graph.Net{newNet(name, activation, graph.TotalWidth(inputs...), 19, 9, outputs)}, inputs...)
}

// program steers the states by a control that sees the features, and adds extra to both the drift and the cost.
func (m model) program(extra *graph.Node, features ...*graph.Node) *graph.Program {
	u := m.network("control", graph.SiLUAct, 2, append([]*graph.Node{m.time, m.x, m.z, m.y}, features...)...)
	push, pull := m.Pick(u, 0), m.Pick(u, 1)
	normal := func(name string, axes graph.Axes) *graph.Node { return m.Noise(name, axes, graph.Normal) }
	shock := m.Add(m.Scale(normal("own", graph.Own), 0.2), m.Scale(normal("common", graph.Common), 0.1))
	return &graph.Program{
		Steps: testSteps,
		States: []graph.State{
			{Var: m.x, Init: normal("x0", graph.Particle), Next: m.Add(m.x, m.Scale(m.Add(push, extra), 0.3), shock)},
			{Var: m.y, Init: normal("y0", graph.Particle), Next: m.Add(m.y, m.Mul(pull, m.Sub(m.Mean(m.x), m.z)))},
			{Var: m.z, Init: m.Const(0.5), Next: m.Sub(m.z, m.Scale(m.Mean(push), 0.1))},
		},
		Costs: []graph.Term{
			{Value: m.Add(m.Square(push), m.Mul(extra, m.y), m.Mul(m.z, m.Mean(pull)))},
			{Value: m.Add(m.Square(m.x), m.Square(m.y)), Final: true},
		},
	}
}

func (m model) embedded(summary *graph.Node) *graph.Program {
	return m.program(m.Const(0), m.network("embed", graph.SigmoidAct, 5, summary))
}

func (m model) cell(x *graph.Node) *graph.Node { return m.Shift(m.Scale(x, 2), 3) }

func (m model) gap(x *graph.Node) *graph.Node { return m.Sub(m.Other(x), x) }

// ramp is a table with a number for each particle.
func (m model) ramp() *graph.Node {
	values := make([]float64, m.particles)
	for i := range values {
		values[i] = float64(i%7)/7 - 0.4
	}
	return m.Table(graph.Particle, 1, values)
}

// neighbours links each particle to some near it, and the first to the last.
func (m model) neighbours() *graph.Pairs {
	start, partner, weight := []int32{0}, []int32{int32(m.particles - 1)}, []float64{0.25}
	for i := range m.particles {
		for _, j := range []int{i - 1, i, i + 3} {
			if j >= 0 && j < m.particles && (i+j)%5 != 0 {
				partner, weight = append(partner, int32(j)), append(weight, 0.1+0.1*float64(j%3))
			}
		}
		start = append(start, int32(len(partner)))
	}
	return graph.NewPairs(start, partner, weight)
}

var models = map[string]func(m model) *graph.Program{
	"moments":   func(m model) *graph.Program { return m.embedded(m.Mean(m.Square(m.x))) },
	"empirical": func(m model) *graph.Program { return m.embedded(m.Flatten(m.particles, m.x, m.z, m.ramp())) },
	"histogram": func(m model) *graph.Program { return m.embedded(m.Histogram(5, true, m.cell(m.x), m.cell(m.y))) },
	"symmetric": func(m model) *graph.Program {
		net := newNet("each", graph.TanhAct, 4, 7, 11)
		net.Last().Activation = graph.SiLUAct
		return m.embedded(m.Mean(m.Dense([]*graph.Net{net}, m.x, m.z, m.ramp(), m.Const(2))))
	},
	"convolutions": func(m model) *graph.Program {
		line, square := &graph.Net{Name: "line"}, &graph.Net{Name: "square"}
		line.Append(graph.SigmoidAct, 3, 1, 3)
		line.Append(graph.SiLUAct, 2, 3, 2)
		square.Append(graph.SiLUAct, 3, 1, 3, 3)
		square.Append(graph.TanhAct, 5, 3, 2, 2)
		grid := m.Mul(m.Histogram(6, false, m.cell(m.x), m.cell(m.y)), m.z)
		return m.program(m.Const(0), m.Conv(line, 7, m.Histogram(7, false, m.cell(m.x))), m.Conv(square, 6, grid))
	},
	"weights by step": func(m model) *graph.Program {
		var nets []*graph.Net
		for step := range testSteps {
			nets = append(nets, newNet(fmt.Sprint([]string{"frozen", "moving"}[step%2], step), graph.ReLUAct, m.particles+1, 8, m.particles))
		}
		return m.program(m.Spread(m.Apply(graph.Sigmoid, m.Dense(nets, m.Flatten(m.particles, m.x), m.time))))
	},
	"shared weights": func(m model) *graph.Program {
		nets := []*graph.Net{newNet("twice", graph.TanhAct, 2, 6, 1)}
		return m.program(m.Add(m.Dense(nets, m.x, m.y), m.Dense(nets, m.y, m.x), m.Dense(nets, m.z, m.time), m.Dense(nets, m.time, m.time)))
	},
	"terminal costs": func(m model) *graph.Program {
		p := m.program(m.Const(0))
		for _, cost := range []*graph.Node{m.x, m.z, m.Const(2), m.Mul(m.Add(m.time, m.ramp()), m.Sub(m.y, m.Mean(m.y))), m.Square(m.OverallMean(m.x))} {
			p.Costs = append(p.Costs, graph.Term{Value: cost, Final: true})
		}
		// This state has an infinite slope, and no cost reads it.
		unread := m.Variable("unread", m.x.Axes)
		stuck := m.Apply(graph.Sqrt, m.Sub(m.Apply(graph.Max, m.y, m.x), m.Apply(graph.Max, m.x, m.y)))
		p.States = append(p.States, graph.State{Var: unread, Init: m.Const(0), Next: stuck})
		return p
	},
	"costs across populations": func(m model) *graph.Program {
		p, schedule := m.program(m.Const(0)), m.network("schedule", graph.TanhAct, 1, m.time)
		p.Costs = append(p.Costs,
			graph.Term{Value: m.Square(m.Sub(m.Mul(m.x, schedule), m.OverallMean(m.y)))},
			graph.Term{Value: m.Square(schedule)}, graph.Term{Value: m.Square(m.Noise("own", graph.Own, graph.Normal))})
		return p
	},
	"functions": func(m model) *graph.Program {
		positive := m.Shift(m.Square(m.y), 0.5)
		terms := []*graph.Node{
			m.Apply(graph.Pow, positive, m.Const(-0.7)), m.Apply(graph.Pow, m.Apply(graph.Sin, m.x), m.Const(7)),
			m.Apply(graph.Pow, positive, m.Const(-3)), m.Apply(graph.Pow, positive, m.z), m.Div(m.x, positive),
			m.Apply(graph.Log, positive), m.Apply(graph.Sqrt, positive), m.Clamp(m.x, m.Const(-1), m.y),
			m.Choose(m.Apply(graph.Less, m.Const(0.1), m.x), m.Apply(graph.Log, m.x), m.z), m.Root(m.Sub(m.x, m.x)),
			m.Lookup([]float64{1, -1}, m.Apply(graph.LessEqual, m.x, m.y)), m.Mul(m.Scale(m.x, 1e-9), m.Scale(m.y, 1e9)),
		}
		for _, op := range []graph.Op{graph.Neg, graph.Exp, graph.Cos, graph.Tanh, graph.Abs, graph.Sigmoid, graph.Softplus, graph.Floor} {
			terms = append(terms, m.Apply(op, m.Scale(m.x, 0.7)))
		}
		return m.program(m.Apply(graph.Tanh, m.Scale(m.Add(terms...), 0.2)))
	},
	"even pairs": func(m model) *graph.Program {
		near := m.Apply(graph.Exp, m.Scale(m.Add(m.Square(m.gap(m.x)), m.Square(m.gap(m.y))), -2))
		p := m.program(m.Pair(graph.AllPairs, near)[0])
		p.Costs[0].Value = m.Add(p.Costs[0].Value, m.Pair(graph.AllPairs, m.Mul(m.time, m.Apply(graph.Cos, m.gap(m.y))))[0])
		return p
	},
	"odd pairs": func(m model) *graph.Program {
		near := m.Div(m.z, m.Shift(m.Square(m.gap(m.x)), 1))
		// The last is 0/0 for a particle and itself.
		sign := m.Div(m.gap(m.x), m.Apply(graph.Abs, m.gap(m.x)))
		sums := m.Pair(graph.OtherPairs, m.Mul(near, m.gap(m.y)), m.Apply(graph.Sin, m.gap(m.x)), m.Mul(sign, m.Square(m.gap(m.x))))
		return m.program(m.Add(sums...))
	},
	"held partners": func(m model) *graph.Program {
		near := m.Div(m.z, m.Shift(m.Add(m.Square(m.gap(m.x)), m.Square(m.gap(m.ramp()))), 1))
		both := m.Pair(graph.AllPairs, m.Mul(near, m.gap(m.y)), m.Apply(graph.Cos, m.Mul(m.x, m.Other(m.x))), m.Mul(near, m.Add(m.y, m.Other(m.y))))
		halfHeld := m.Apply(graph.Cos, m.Add(m.gap(m.x), m.Held(m.gap(m.y))[0]))
		return m.program(m.Add(append(m.Held(append(both, m.Pair(graph.OtherPairs, m.Apply(graph.Sin, m.gap(m.y)))...)...), m.Pair(graph.AllPairs, halfHeld)...)...))
	},
	"uneven pairs": func(m model) *graph.Program {
		sums := m.Pair(graph.AllPairs, m.Apply(graph.Tanh, m.Sub(m.x, m.Other(m.y))), m.Mul(m.ramp(), m.Other(m.x)), m.z)
		return m.program(m.Add(sums...))
	},
	"sparse pairs": func(m model) *graph.Program {
		pairs := m.neighbours()
		return m.program(m.Add(m.Pair(pairs, m.Other(m.x))[0], m.Pair(pairs.Transposed, m.Mul(m.z, m.Apply(graph.Sin, m.gap(m.y))))[0]))
	},
}
