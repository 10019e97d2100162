package control

import (
	"cmp"
	"math"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// A penalty with a huge weight makes a narrow, curved valley, along which any optimiser crawls. Training
// therefore begins each round with such weights lowered, and raises them to the file's as the learning rate falls.

const (
	// A square is stiff if a shift of the controls raises it stiffness times more than it does the rest of the
	// cost. It is relaxed until that ratio is relaxedStiffness.
	stiffness, relaxedStiffness = 50, 5
)

// parts returns the summands of all cost terms, each with its constant factor.
func (m *model) parts() (parts []graph.Term) {
	for _, term := range m.Costs {
		var split func(n *graph.Node, factor float64)
		split = func(n *graph.Node, factor float64) {
			switch {
			case len(parts) > 64: // a cost of so many parts has no single stiff one
				parts = append(parts, graph.Term{Value: m.g.Scale(n, factor), Final: term.Final})
			case n.Op == graph.Add:
				split(n.Args[0], factor)
				split(n.Args[1], factor)
			case n.Op == graph.Sub:
				split(n.Args[0], factor)
				split(n.Args[1], -factor)
			case n.Op == graph.Mul && n.Args[1].Op == graph.Const:
				split(n.Args[0], factor*n.Args[1].Value)
			default:
				parts = append(parts, graph.Term{Value: m.g.Scale(n, factor), Final: term.Final})
			}
		}
		split(term.Value, 1)
	}
	return parts
}

// isPenalty reports whether a part is a square, a positive part or an absolute value, times any factor.
func isPenalty(n *graph.Node) bool {
	switch n.Op {
	case graph.Mul:
		return n.Args[0] == n.Args[1] || isPenalty(n.Args[0]) || isPenalty(n.Args[1])
	case graph.Mean:
		return isPenalty(n.Args[0])
	case graph.Max:
		return n.Args[1].Is(0)
	default:
		return n.Op == graph.Abs
	}
}

// relaxation returns a factor for each of the cost's parts, or nil if none is stiff. The pilot's feedback must
// have had some training, so that it holds the penalties near 0. Parts that were relaxed before stay so.
func (p *pilot) relaxation(scales *settings.Scales, before []float64) []float64 {
	open := *p.open
	open.Costs = p.parts()
	values := func(shift float64) (means []float64) {
		f := feedback{}
		for v, x := range p.sum {
			f[v] = p.g.Shift(x, shift*scales.Controls[v.Name].Spread)
		}
		sim := p.e.Bind(open.Substitute(p.g, p.bounded(f)), p.size)
		defer sim.Free()
		sim.Draw(p.key)
		p.e.Inference(func() {
			for _, term := range sim.Run(p.weights).Terms {
				means = append(means, term.Mean().Item())
			}
		})
		return means
	}
	base, up, down := values(0), values(1), values(-1)
	rises, order := make([]float64, len(base)), make([]int, len(base))
	for i := range base {
		rises[i], order[i] = max(math.Abs(up[i]-base[i]), math.Abs(down[i]-base[i])), i
	}
	relax := func(stiff func(part int) bool) []float64 {
		factors, rest := make([]float64, len(base)), 0.0
		for i, rise := range rises {
			if !stiff(i) {
				rest += rise
			}
		}
		for i, rise := range rises {
			if factors[i] = 1; stiff(i) && rest > 0 && graph.Finite(rest+rise) {
				factors[i] = min(1, relaxedStiffness*rest/rise)
			}
		}
		return factors
	}
	if before != nil {
		return relax(func(part int) bool { return before[part] < 1 })
	}
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(rises[j], rises[i]) })
	for rank, i := range order {
		if !isPenalty(open.Costs[i].Value) || !(0 <= base[i] && base[i] < rises[i]/20) {
			break
		}
		if factors := relax(func(part int) bool { return slices.Index(order, part) <= rank }); factors[i] < float64(relaxedStiffness)/stiffness {
			return factors
		}
	}
	return nil
}

// relaxed returns the model as a round trains it. Later rounds have lower learning rates, and begin less relaxed.
// A trial, whose round is negative, stays relaxed throughout.
func (m *model) relaxed(factors []float64, round int) *model {
	g, parts := m.g, m.parts()
	if len(factors) != len(parts) {
		return m
	}
	left := g.Const(1)
	if round >= 0 {
		left = m.rampLeft()
	}
	relaxed, open := *m, *m.open
	sums := map[bool]*graph.Node{false: g.Const(0), true: g.Const(0)}
	for i, part := range parts {
		weight := g.Apply(graph.Exp, g.Scale(left, math.Log(min(1, math.Ldexp(factors[i], max(round, 0))))))
		sums[part.Final] = g.Add(sums[part.Final], g.Mul(part.Value, weight))
	}
	open.Costs = []graph.Term{{Name: "running", Value: sums[false]}, {Name: "terminal", Value: sums[true], Final: true}}
	relaxed.open = &open
	return &relaxed
}
