package problem

import (
	"fmt"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/formula"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// Exit is the part of a control problem that lets its agents stop.
//
// No coin is tossed, since no gradient would pass through it. Each particle carries the probability that it is still active
// along its path, and its costs and its part in the population's means are weighted by that.
type Exit struct {
	// Stop is the last of the problem's controls: the probability that an active agent stops at this step.
	Stop *graph.Node
	// Survival and Active are the last two states: a particle's probability of being active, and the population's mean of that.
	// Both are taken before the step's decision.
	Survival, Active *graph.Node
	// Weighting makes a reduction run over the active agents. The problem's own formulas do so already.
	Weighting *graph.Weighting

	cost *graph.Node // what an agent pays on stopping
	term string      // the name of that term of the cost
}

// gone is the survival probability below which a particle counts as stopped. Every particle also keeps this much weight
// in the means, so that they stay finite when nobody is left.
const gone = 1e-12

// stopCostFeature names the policy's input that holds the cost of stopping now.
const stopCostFeature = "cost.stop"

// exits reports whether the file has a stopping cost.
func (l *loader) exits() bool { return l.root.child("cost").child("stop").present() }

// declareExit defines stop and active. It must follow the file's own names, which go first.
func (l *loader) declareExit() {
	if !l.exits() {
		return
	}
	defer func(origin string) { l.g.Origin = origin }(l.g.Origin)
	l.g.Origin = l.root.child("cost").child("stop").key.String()
	variable := func(name string, axes graph.Axes) *graph.Node {
		for l.definitions[name] != nil {
			name += "_"
		}
		return l.g.Variable(name, axes)
	}
	x := &Exit{Stop: variable("stop", graph.Own), Survival: variable("survival", graph.Own), Active: variable("active", graph.Common)}
	l.builtin(x.Stop.Name, func() formula.Value { return formula.Scalar(x.Stop, formula.Control) })
	l.builtin(x.Active.Name, func() formula.Value { return formula.Scalar(x.Active, formula.State) })
	x.Weighting = l.g.Weighting(l.g.Shift(x.Survival, gone))
	l.Control.Exit, l.Control.scheme.exit, l.env.Weighting = x, x, x.Weighting
}

// exit reads the stopping cost, and adds the control and the states that stopping needs. It must follow the other costs.
func (l *loader) exit() {
	c, x, g := l.Control, l.Control.Exit, l.g
	if x == nil {
		return
	}
	e := l.root.child("cost").child("stop")
	x.cost = g.Const(0)
	for _, part := range terms(e) {
		x.cost = g.Add(x.cost, l.cost(part, context{"a stopping cost", formula.Increments | formula.StepDraw}))
	}
	dueAtHorizon := !c.Endless && !slices.ContainsFunc(c.Costs, func(t graph.Term) bool { return t.Final })
	for _, a := range c.Controls {
		switch {
		case !a.readBy(x.cost):
		case a.Scope == Own:
			e.key.Failf("a stopping cost cannot use the control %s, since only the agents who go on choose one", a.Name)
		case a.Scope == Common && dueAtHorizon:
			e.key.Failf("the control %s has no value at the horizon, where the stopping cost is due too; give a terminal cost", a.Name)
		}
	}
	if dueAtHorizon {
		c.Costs = append(c.Costs, graph.Term{Name: c.freeTermName("terminal"), Value: x.costIf(g, 1), Final: true})
	}
	c.Controls = append(c.Controls, Action{Name: x.Stop.Name, Vars: []*graph.Node{x.Stop},
		Min: []*graph.Node{g.Const(0)}, Max: []*graph.Node{g.Const(1)}, Scale: []float64{1}})
	x.term = c.freeTermName("stop")
}

func (a Action) readBy(n *graph.Node) bool {
	return slices.ContainsFunc(graph.Find(graph.Variable, n), func(v *graph.Node) bool { return slices.Contains(a.Vars, v) })
}

func (c *Control) freeTermName(name string) string {
	for slices.ContainsFunc(c.Costs, func(t graph.Term) bool { return t.Name == name }) {
		name += "_"
	}
	return name
}

// costIf returns the stopping cost when all agents stop with the given probability.
func (x *Exit) costIf(g *graph.Graph, stop float64) *graph.Node {
	return g.Substitute(map[*graph.Node]*graph.Node{x.Stop: g.Const(stop)}, x.cost)[0]
}

// weigh turns the step of an agent who never stops into that of one who may. A nil Exit changes nothing.
func (x *Exit) weigh(g *graph.Graph, states []State, costs []graph.Term) ([]State, []graph.Term) {
	if x == nil {
		return states, costs
	}
	g.Origin = x.Stop.Origin
	zero, one := g.Const(0), g.Const(1)
	staying := g.Mul(x.Survival, g.Sub(one, x.Stop))
	// Floor stands for a comparison, which training would give a gradient.
	goesOn := g.Apply(graph.Floor, g.Scale(staying, 1/gone))
	staying = g.Apply(graph.Where, goesOn, staying, zero)
	// A particle that has stopped for certain stays where it is and pays nothing, so its formulas need not be finite from there on.
	for i, s := range states {
		if s.Var.Axes.Has(graph.Particle) && !s.Regime {
			states[i].Next = g.Apply(graph.Where, goesOn, s.Next, s.Var)
		}
	}
	paid := func(share, cost *graph.Node) *graph.Node {
		return g.Apply(graph.Where, share, g.Mul(cost, share), zero)
	}
	for i, term := range costs {
		if costs[i].Value = paid(staying, term.Value); term.Final {
			costs[i].Value = paid(x.Survival, term.Value)
		}
	}
	return append(states,
			State{State: graph.State{Var: x.Survival, Init: one, Next: staying}},
			State{State: graph.State{Var: x.Active, Init: one, Next: g.Mean(staying)}}),
		append(costs, graph.Term{Name: x.term, Value: g.Mul(x.cost, g.Mul(x.Survival, x.Stop))})
}

// exitFeatures returns what the policy sees by default because agents may stop: the active share, if the problem
// reads it, and the cost of stopping now, which the decision weighs against going on.
func (l *loader) exitFeatures() (features []Feature) {
	x := l.Control.Exit
	if x == nil {
		return nil
	}
	if l.usedNames()[l.definitions[x.Active.Name]] {
		features = append(features, Feature{Named: Named{x.Active.Name, x.Active}, Scale: 0.3})
	}
	// A cost that reads the population is left out, since the embedding alone decides what the policy sees of that.
	cost := x.costIf(l.g, 0)
	known := !slices.Contains(graph.Order(cost), x.Survival) && !slices.ContainsFunc(l.Control.Controls, func(a Action) bool { return a.readBy(cost) })
	if known && cost.Axes.Has(graph.Population) && cost.Op != graph.Variable {
		features = append(features, Feature{Named: Named{stopCostFeature, cost}})
		for i, distance := range kinks(l.g, cost) {
			features = append(features, Feature{Named: Named{fmt.Sprintf("%s.kink[%d]", stopCostFeature, i), distance}})
		}
	}
	return features
}

// kinks returns how far a formula is from its kinks: for each max or min in it, how far the next two candidates are behind the one
// that it takes. Waiting is worth most near a kink of the stopping cost. A formula with many kinks is smooth enough, and gives none.
func kinks(g *graph.Graph, value *graph.Node) (distances []*graph.Node) {
	const runnersUp, most = 2, 8
	nested := map[*graph.Node]bool{}
	for _, n := range slices.Backward(graph.Order(value)) {
		if n.Op != graph.Max && n.Op != graph.Min || nested[n] || !n.Axes.Has(graph.Population) {
			continue
		}
		opposite := map[graph.Op]graph.Op{graph.Max: graph.Min, graph.Min: graph.Max}[n.Op]
		var best []*graph.Node // the leading candidates in order, kept by insertion
		for _, candidate := range graph.Until(func(a *graph.Node) bool { return a.Op != n.Op }, n) {
			if candidate.Op == n.Op {
				nested[candidate] = true
				continue
			}
			for i, leader := range best {
				best[i], candidate = g.Apply(n.Op, leader, candidate), g.Apply(opposite, leader, candidate)
			}
			if len(best) <= runnersUp {
				best = append(best, candidate)
			}
		}
		for _, next := range best[1:] {
			distances = append(distances, g.Sub(best[0], next))
		}
		if len(distances) > most {
			return nil
		}
	}
	return distances
}

// populationMean returns the mean of a value over the particles or, if agents may stop, over the active ones.
func (l *loader) populationMean(n *graph.Node) *graph.Node {
	if w := l.env.Weighting; w != nil && n.Axes.Has(graph.Particle) {
		w.Keep(n)
		return w.Apply(l.g.Mean(n))[0]
	}
	return l.g.Mean(n)
}

// Weighting returns what makes reductions on a fork of the graph run over the active agents. It is nil if nobody may stop.
func (c *Control) Weighting(fork *graph.Graph) *graph.Weighting {
	if c.Exit == nil {
		return nil
	}
	return c.Exit.Weighting.On(fork)
}

// ForcedStop returns the name of the policy's output that is 1 at the horizon, where all agents of a control problem
// stop. It is empty if they may not stop, or if there is no horizon.
func (p *Problem) ForcedStop() string {
	if p.Control == nil || p.Control.Exit == nil || p.Control.Endless {
		return ""
	}
	return p.Control.Exit.Stop.Name
}

// AmongActive returns the nodes for a population that is given as its active agents alone, who all count alike.
func (x *Exit) AmongActive(nodes ...*graph.Node) []*graph.Node {
	g := graph.New()
	return g.Substitute(map[*graph.Node]*graph.Node{x.Weighting.Weight: g.Const(1)}, nodes...)
}
