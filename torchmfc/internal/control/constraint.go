package control

import (
	"fmt"
	"math"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// Constraints are kept by an augmented Lagrangian. For an excess h with multiplier λ and stiffness ρ, the policy pays
// (μ² - λ²)/2ρ, where μ = λ + ρh, cut off at 0 for an inequality. The multipliers are trained beside the policy,
// by regression on μ. That is dual ascent, and at its fixed point they are the shadow prices.

const (
	// Stiffness is counted in a constraint's typical price for an excess of its whole reach. A round begins at
	// softStiffness, and ends at firstStiffness times stiffening for each earlier round that left the constraint unmet.
	softStiffness, firstStiffness, stiffening, mostStiffness = 5, 20, 4, 5000
	// priceGain is how many typical prices an output of 1 stands for, so that prices move fast enough.
	priceGain = 3
	// mostKnots bounds the times at which a price has a weight of its own. Between them it is interpolated.
	mostKnots = 128
)

// scope returns what a constraint's excess varies over besides time: particles, populations or neither.
func scope(c problem.Constraint) graph.Axes { return c.Value.Axes&^graph.Time | graph.Time }

// stepLength is the time that a constraint's price is paid for. Prices of running constraints are per unit of time.
func (m *model) stepLength(c problem.Constraint) float64 {
	if c.Final {
		return 1
	}
	return m.Horizon / float64(m.open.Steps)
}

// knots returns at how many times a constraint's price has a weight of its own.
func (m *model) knots(c problem.Constraint) int {
	if c.Final || m.Endless && scope(c) != graph.Time { // with no horizon the policy does not see the time, and nor may its prices
		return 1
	}
	return min(m.open.Steps, mostKnots)
}

// particlesForLimits returns the fewest particles whose means are steady enough for a constraint on each population.
func (m *model) particlesForLimits() int {
	if m.allAlike() || !slices.ContainsFunc(m.Constraints, func(c problem.Constraint) bool { return scope(c) == graph.Common }) {
		return 0
	}
	return 16
}

// after returns what a formula of the states will be once the program has taken its step.
func (m *model) after(p *graph.Program, n *graph.Node) *graph.Node {
	with := feedback{}
	for _, s := range p.States {
		with[s.Var] = s.Next
	}
	for _, table := range graph.All(n) {
		if table.Op == graph.Table && table.Axes == graph.Time {
			with[table] = m.g.Table(graph.Time, 1, append(slices.Clone(table.Values[1:]), table.Values[p.Steps]))
		}
	}
	return m.g.Substitute(with, n)[0]
}

// excess returns the excess of a program's constraint i, as a running or a final term reads it.
func (m *model) excess(p *graph.Program, i int) *graph.Node {
	if c := m.Constraints[i]; c.OfStates && !c.Final {
		return m.after(p, p.Constraints[i].Value)
	}
	return p.Constraints[i].Value
}

// force returns μ, the price that the policy feels.
func (m *model) force(c problem.Constraint, price, stiffness, excess *graph.Node) *graph.Node {
	force := m.g.Add(price, m.g.Mul(stiffness, excess))
	if c.Equal {
		return force
	}
	return m.g.Apply(graph.Max, force, m.g.Const(0))
}

// softest returns ρ as a round begins.
func softest(s settings.Limit) float64 { return softStiffness * s.Price / s.Reach }

// stiffest returns ρ as a round ends. strained counts the rounds that left each constraint unmet, and is nil in a trial.
func stiffest(c problem.Constraint, s settings.Limit, strained map[string]int) float64 {
	// A mean over the populations of a batch is noisy, and a stiff penalty would also charge for that noise.
	if strained == nil || scope(c) == graph.Time {
		return softest(s)
	}
	return min(firstStiffness*math.Pow(stiffening, float64(strained[c.Name])), mostStiffness) * s.Price / s.Reach
}

// charged returns a copy of a program with one more cost for each constraint.
func (m *model) charged(p *graph.Program, cost func(i int, c problem.Constraint, excess *graph.Node) *graph.Node) *graph.Program {
	q := *p
	q.Costs = slices.Clone(p.Costs)
	for i, c := range m.Constraints {
		q.Costs = append(q.Costs, graph.Term{Name: c.Name, Value: m.Discounted(m.g, m.g.Scale(cost(i, c, m.excess(p, i)), m.stepLength(c))), Final: c.Final})
	}
	return &q
}

// penalised returns the model of an open program with a soft quadratic penalty for each constraint, as the pilot needs it.
func (m *model) penalised(open *graph.Program, limits map[string]settings.Limit) *model {
	if len(m.Constraints) == 0 {
		return m
	}
	penalised, g := *m, m.g
	penalised.unpenalised = m
	penalised.open = m.charged(m.apportioned(open), func(_ int, c problem.Constraint, h *graph.Node) *graph.Node {
		return g.Scale(g.Square(m.force(c, g.Const(0), g.Const(1), h)), softest(limits[c.Name])/2)
	})
	return &penalised
}

// multipliers are the trained prices of a problem's constraints.
type multipliers struct {
	// prices has one for each constraint. That of a terminal constraint is the variable of one of the states.
	prices []*graph.Node
	// states add up a terminal price along the path. The last state alone would not tell how hard it was to get there.
	states []graph.State
}

// newMultipliers builds each price from a table over time and, if the price can depend on what has happened, a network.
func (l *learner) newMultipliers() (all multipliers) {
	g, steps := l.g, l.open.Steps
	all.prices = make([]*graph.Node, len(l.Constraints))
	for _, axes := range []graph.Axes{graph.Time, graph.Common, graph.Own} {
		for _, final := range []bool{false, true} {
			var group []int
			for i, c := range l.Constraints {
				if scope(c) == axes && c.Final == final {
					group = append(group, i)
				}
			}
			if group == nil {
				continue
			}
			name, knots := fmt.Sprintf("%sprice%d", l.prefix, group[0]), l.settings.Scales.Limits[l.Constraints[group[0]].Name].Knots
			outputs := []*graph.Node{l.fromZero(name+"-table", len(group), nil, l.hats(knots))}
			if inputs := l.priceInputs(axes); inputs != nil {
				outputs = append(outputs, l.fromZero(name, len(group), []int{32, 32}, inputs...))
			}
			for k, i := range group {
				c, sum := l.Constraints[i], g.Const(0)
				for _, output := range outputs {
					sum = g.Add(sum, g.Pick(output, k))
				}
				if all.prices[i] = g.Scale(sum, priceGain*l.settings.Scales.Limits[c.Name].Price); final {
					total := g.Variable("the price of "+c.Name, sum.Axes|graph.Common)
					all.states = append(all.states, graph.State{Var: total, Init: g.Const(0), Next: g.Add(total, g.Scale(all.prices[i], 1/float64(steps)))})
					all.prices[i] = total
				}
			}
		}
	}
	return all
}

// fromZero applies a new network whose outputs begin at 0.
func (l *learner) fromZero(name string, outputs int, hidden []int, inputs ...*graph.Node) *graph.Node {
	net := graph.NewNet(name, graph.SiLUAct, slices.Concat([]int{graph.TotalWidth(inputs...)}, hidden, []int{outputs})...)
	net.Last().W.Init.Spread = 0
	return l.dense(net, inputs...)
}

// hats returns the weights that interpolate linearly between knots, which are spread evenly over the steps.
func (m *model) hats(knots int) *graph.Node {
	steps := m.open.Steps
	values := make([]float64, (steps+1)*knots)
	for i := range values {
		at := float64(i/knots*(knots-1)) / float64(max(steps-1, 1))
		values[i] = max(0, 1-math.Abs(at-float64(i%knots)))
	}
	return m.g.Table(graph.Time, knots, values)
}

// priceInputs returns what the price of a constraint of some scope depends on, or nil if that is the time alone.
// The price is not the policy's to move, so no gradient passes back through them.
func (l *learner) priceInputs(axes graph.Axes) (inputs []*graph.Node) {
	byPopulation := len(l.commonNoises()) > 0 || l.Endless
	if axes == graph.Time || !byPopulation && (axes == graph.Common || l.allAlike()) {
		return nil
	}
	e := encoder{l.g, l.settings.Scales.Features}
	for _, f := range l.features() {
		if axes == graph.Own || !f.Value.Axes.Has(graph.Particle) {
			inputs = append(inputs, e.encode(f)...)
		}
		if f.Value.Axes.Has(graph.Particle) && byPopulation {
			inputs = append(inputs, e.means(f)...)
		}
	}
	for i, x := range inputs {
		if x.Dynamic() {
			inputs[i] = l.g.Detach(x)
		}
	}
	return inputs
}

// priced is [model.charged] for costs that read the multipliers.
func (l *learner) priced(p *graph.Program, cost func(c problem.Constraint, s settings.Limit, price, excess *graph.Node) *graph.Node) *graph.Program {
	if len(l.Constraints) == 0 {
		return p
	}
	q := l.charged(p, func(i int, c problem.Constraint, h *graph.Node) *graph.Node {
		return cost(c, l.settings.Scales.Limits[c.Name], l.multipliers.prices[i], h)
	})
	q.States = slices.Concat(p.States, l.multipliers.states)
	return q
}

// augmented returns what training differentiates. The added terms are 0 in value, so the loss is still the cost.
func (l *learner) augmented(p *graph.Program, strained map[string]int) *graph.Program {
	g := l.g
	pull := func(x, towards *graph.Node) *graph.Node { return g.Mul(g.Sub(x, g.Detach(x)), g.Detach(towards)) }
	return l.priced(p, func(c problem.Constraint, s settings.Limit, price, h *graph.Node) *graph.Node {
		last := stiffest(c, s, strained)
		first := max(softest(s), last/16)
		rise := g.Apply(graph.Exp, g.Scale(l.progress(), math.Log(last/first)))
		force := l.force(c, price, g.Scale(rise, first), h)
		return g.Add(pull(h, force), pull(price, g.Scale(g.Sub(price, force), s.Reach/s.Price)))
	})
}

// merit returns what validation scores: the cost, what each excess saves at its price, and the round's last penalty.
func (l *learner) merit(p *graph.Program, strained map[string]int) *graph.Program {
	g := l.g
	return l.priced(p, func(c problem.Constraint, s settings.Limit, price, h *graph.Node) *graph.Node {
		force := l.force(c, price, g.Const(stiffest(c, s, strained)/2), h)
		if scope(c) == graph.Time { // the excess is mostly the batch's noise, so its sign must count
			return g.Mul(force, h)
		}
		return g.Mul(force, l.force(c, g.Const(0), g.Const(1), h))
	})
}

// Lagrangian returns the program whose cost also has each excess times its price.
func (l *learner) Lagrangian() *graph.Program {
	return l.priced(l.program, func(_ problem.Constraint, _ settings.Limit, price, h *graph.Node) *graph.Node {
		return l.g.Mul(price, h)
	})
}

// Prices returns the price of each running constraint per unit of time, as a mean over the particles.
func (l *learner) Prices() (prices []problem.Named) {
	for i, c := range l.Constraints {
		if !c.Final {
			price := l.g.Mean(l.multipliers.prices[i])
			prices = append(prices, problem.Named{Name: c.Name, Value: l.force(c, price, l.g.Const(0), l.g.Const(0))})
		}
	}
	return prices
}
