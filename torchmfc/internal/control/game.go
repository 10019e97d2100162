package control

import (
	"cmp"
	"math"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/search"
)

// A game has the planner's rollouts and policies. Only the gradient differs: see [graph.Program.Held].

// trained returns an open program under the policy, with the gradient that the solution calls for.
func (l *learner) trained(open *graph.Program) *graph.Program {
	switch {
	case !l.game:
		return open.Substitute(l.g, l.withLogit())
	case l.exact == nil:
		held := l.apportioned(open).Held(l.g, l.withLogit())
		held.Sampling.Mirrored = true
		return held
	}
	held := open.Held(l.g, nil)
	held.Costs = []graph.Term{{Name: "excess", Value: l.equilibrium.Excess(l.g)}}
	return held.Substitute(l.g, l.g.HeldEach(l.feedback))
}

// atRest is the move of a round that ends a game's training, as a share of the policy's size.
const atRest = 0.015

// fingerprint sums the controls, in their scales, with a random factor for each particle and step.
func (l *learner) fingerprint(r search.Round) method.Sample {
	const populations = 64
	particles := r.Batch.Particles
	g, open, sum := l.g, *l.open, l.g.Const(0)
	for _, v := range l.vars() {
		factor := g.Shift(g.Noise("fingerprint of "+v.Name, graph.Own, graph.Uniform), -0.5)
		sum = g.Add(sum, g.Mul(g.Scale(l.effect(v), 1/l.settings.Scales.Controls[v.Name].Spread), factor))
	}
	open.Costs = []graph.Term{{Name: "fingerprint", Value: g.Scale(sum, math.Sqrt(12*float64(particles)/float64(open.Steps*len(l.vars()))))}}
	open.Sampling = graph.Sampling{Stratified: true, StandsFor: l.settings.Particles}
	return method.Sample{Program: open.Substitute(g, l.feedback), Size: graph.Size{Populations: populations, Particles: particles}}
}

// checkGame refuses a problem that does not say what each agent wants, or in which no agent can change its own cost.
func (m *model) checkGame() error {
	if err := cmp.Or(m.checkOwnCosts(), m.checkContributions()); err != nil {
		return err
	}
	smooth := m.apportioned(cmp.Or(m.smoothed(slices.Repeat([]float64{1}, len(m.steered())), 0), m.open)).Held(m.g, nil)
	var costs []*graph.Node
	for _, term := range slices.Concat(smooth.Costs, smooth.Constraints) {
		costs = append(costs, term.Value)
	}
	reached := smooth.Upstream(true, costs...)
	for _, v := range m.vars() {
		if !v.Axes.Has(graph.Particle) {
			return fault.Input.Errorf("%s: control %s is common, so no agent of a game chooses it; "+
				"draw it as common noise at time 0, or make it a parameter", v.Origin, v.Name)
		}
		if !reached[v] {
			return fault.Input.Errorf("%s: no agent can change its own cost by control %s, which reaches the cost only through the population; "+
				"write what each agent pays, such as (x - mean(x))^2 for var(x), or u^2 for mean(u^2)", v.Origin, v.Name)
		}
	}
	return nil
}

// checkOwnCosts refuses a cost that is not the mean of the agents' own.
func (m *model) checkOwnCosts() error {
	if !plain.Coupled(m.open) {
		return nil
	}
	return fault.Input.Errorf("%s: agents who compete cannot have overall_mean or overall_var in their cost, which could mean an agent's own risk "+
		"or everybody's; write what each agent pays, such as a utility of its own outcome", graph.Find(graph.OverallMean, m.open.Roots()...)[0].Origin)
}

// Unmoved names the terms of the cost, or their parts, that depend on the population and are the same for all its agents.
func (l *learner) Unmoved() (names []string) {
	for _, term := range l.Costs {
		shared := func(n *graph.Node) bool { return n.Dynamic() && !n.Axes.Has(graph.Particle) }
		if shared(term.Value) {
			names = append(names, term.Name)
		} else if slices.ContainsFunc(summands(term.Value), shared) {
			names = append(names, "a part of "+term.Name)
		}
	}
	return names
}
