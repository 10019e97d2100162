package control

import (
	"cmp"
	"math"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// A penalty with a huge weight makes a narrow, curved valley, along which any optimiser crawls. Training
// therefore begins with such weights lowered, and raises them to the file's over the first rounds.

const (
	// A square is stiff if a shift of the controls raises it stiffness times more than it does the rest of the
	// cost. It is relaxed until that ratio is relaxedStiffness.
	stiffness, relaxedStiffness = 50, 5
	// relaxedRounds have lowered weights.
	relaxedRounds = 2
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
// have had some training, so that it holds the penalties near 0.
func (p *pilot) relaxation(scales *settings.Scales) []float64 {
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
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(rises[j], rises[i]) })
	for count, i := range order {
		if !isPenalty(open.Costs[i].Value) || !(0 <= base[i] && base[i] < rises[i]/20) {
			break
		}
		rest := 0.0
		for _, j := range order[count+1:] {
			rest += rises[j]
		}
		if rest > 0 && rises[i] > stiffness*rest {
			factors := slices.Repeat([]float64{1}, len(base))
			for _, j := range order[:count+1] {
				factors[j] = relaxedStiffness * rest / rises[j]
			}
			return factors
		}
	}
	return nil
}

// relaxed returns the model with the weights of a round. It is m itself once they are the file's.
func (m *model) relaxed(factors []float64, round int) *model {
	parts := m.parts()
	if round >= relaxedRounds || len(factors) != len(parts) {
		return m
	}
	relaxed, open := *m, *m.open
	sums := map[bool]*graph.Node{false: m.g.Const(0), true: m.g.Const(0)}
	for i, part := range parts {
		sums[part.Final] = m.g.Add(sums[part.Final], m.g.Scale(part.Value, math.Pow(factors[i], 1-float64(round)/relaxedRounds)))
	}
	open.Costs = []graph.Term{{Name: "running", Value: sums[false]}, {Name: "terminal", Value: sums[true], Final: true}}
	relaxed.open = &open
	return &relaxed
}
