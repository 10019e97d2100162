package control

import (
	"maps"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// An agent of a game cannot move a mean, so it would ignore a limit that all share. It therefore pays the limit's price
// on its own contribution, and the price rises until the limit holds.

// agentShare is the weight in the population's means at which one agent's contribution is measured. Any small one will do.
const agentShare = 1.0 / 256

// contributions returns how much each agent adds to the excess of each shared constraint, and nil for any other. To see what
// an agent adds to a common state, the returned program gives each agent a copy of that state, in which it has some weight.
func (m *model) contributions(open *graph.Program) (*graph.Program, []*graph.Node) {
	g, p, with := m.g, *open, feedback{}
	var shared []*graph.Node
	for i, c := range m.Constraints {
		if scope(c) != graph.Own {
			shared = append(shared, open.Constraints[i].Value)
		}
	}
	read := open.Upstream(true, shared...)
	stocks := slices.DeleteFunc(slices.Clone(open.States), func(s graph.State) bool { return !read[s.Var] || s.Var.Axes.Has(graph.Particle) })
	for _, s := range stocks {
		with[s.Var], shared = g.Variable("an agent's "+s.Var.Name, graph.Own), append(shared, s.Next)
	}
	for _, n := range graph.Find(graph.Mean, shared...) {
		with[n] = g.Add(n, g.Scale(g.Sub(n.Args[0], n), agentShare))
	}
	p.States = slices.Clone(p.States)
	for _, s := range stocks {
		p.States = append(p.States, graph.State{Var: with[s.Var], Init: s.Init, Next: g.Substitute(with, s.Next)[0]})
	}
	added := make([]*graph.Node, len(m.Constraints))
	for i, c := range m.Constraints {
		if h := open.Constraints[i].Value; scope(c) != graph.Own {
			added[i] = g.Scale(g.Sub(g.Substitute(with, h)[0], h), 1/agentShare)
		}
	}
	return &p, added
}

// apportioned returns a game's open program, in which a shared excess has its value but each agent's contribution's gradient.
func (m *model) apportioned(open *graph.Program) *graph.Program {
	if !m.game || len(m.Constraints) == 0 {
		return open
	}
	p, added := m.contributions(open)
	p.Constraints = slices.Clone(p.Constraints)
	for i, own := range added {
		if own != nil {
			p.Constraints[i].Value = m.g.Add(m.g.Detach(p.Constraints[i].Value), m.g.Sub(own, m.g.Detach(own)))
		}
	}
	return p
}

// checkContributions refuses a shared constraint that is not a formula of means, since no agent's part in it is known.
func (m *model) checkContributions() error {
	for _, c := range m.Constraints {
		for _, n := range graph.Order(c.Value) {
			if scope(c) != graph.Own && (n.Op == graph.Pair || n.Op == graph.Quantile) {
				return fault.Input.Errorf("%s: agents who compete pay for their own parts of constraint %s, and a quantile or a mean over "+
					"pairs has no such parts; write it with mean", n.Origin, c.Name)
			}
		}
	}
	return nil
}

// asCosts returns the model without constraints that an agent faces who takes their prices as given. It pays for its
// contribution to a shared constraint, and a penalty for breaking one of its own. prices.prices may be nil, for no prices.
func (m *model) asCosts(prices multipliers, limits map[string]settings.Limit) *model {
	if len(m.Constraints) == 0 {
		return m
	}
	g, free, control := m.g, *m, *m.Control
	p, added := m.contributions(m.open)
	p.Constraints = slices.Clone(p.Constraints)
	for i, own := range added {
		if own != nil {
			p.Constraints[i].Value = own
		}
	}
	free.open = m.charged(p, func(i int, c problem.Constraint, h *graph.Node) *graph.Node {
		price, stiffness := g.Const(0), firstStiffness*limits[c.Name].Price/limits[c.Name].Reach
		if prices.prices != nil {
			price = g.Detach(prices.prices[i])
		}
		if added[i] != nil {
			return g.Mul(price, h)
		}
		return g.Scale(g.Sub(g.Square(m.force(c, price, g.Const(stiffness), h)), g.Square(price)), 0.5/stiffness)
	})
	free.open.States, free.open.Constraints = slices.Concat(p.States, prices.states), nil
	free.Control, control.Constraints = &control, nil
	return &free
}

// weightsOf returns the weights that a model and a feedback read.
func (m *model) weightsOf(f feedback) []*graph.Weight {
	return graph.Weights(slices.AppendSeq(m.open.Roots(), maps.Values(f))...)
}
