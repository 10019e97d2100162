package problem

import (
	"cmp"
	"math"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/formula"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

func (l *loader) control() {
	c := &Control{scheme: &scheme{levels: l.levels}}
	l.Control = c
	l.root.child("time").required().only(timeKeys)
	l.declareClock()
	l.declareNoises()
	l.declareData()
	states := l.declareVariables("state", formula.State, stateKeys)
	controls := l.declareVariables("control", formula.Control, controlKeys)
	l.declareExit()

	l.readTime()
	l.computeAll()
	for _, e := range controls {
		c.Controls = append(c.Controls, l.action(e))
	}
	l.states(states)
	l.costs()
	l.exit()
	l.constraints()
	l.buildStep()
	l.refuseControlledDraws()
	l.policy(states)
	c.Kernels = l.env.Kernels
}

// declareVariables defines the names of the [state.NAME] or [control.NAME] tables, and returns those.
func (l *loader) declareVariables(section string, uses formula.Uses, keys []Key) []*entry {
	all := l.root.child(section)
	if len(all.children()) == 0 && (uses == formula.State || !l.exits()) {
		all.key.Failf("a control problem needs at least one [%s.NAME] table", section)
	}
	for _, e := range all.children() {
		if e.value != nil {
			e.key.Failf("each %s is a table of its own, such as [%[1]s.x]", section)
		}
		axes, uses := graph.Own, uses
		switch scopeOf(e.only(keys)) {
		case Common:
			axes = graph.Common
		case Constant:
			axes, uses = graph.Common, formula.Constant
		}
		d := l.define(e.name, e.key, func() formula.Value {
			var shape []int
			if dim := e.child("dim"); dim.present() {
				shape = []int{l.whole(dim, 1, formula.MaxDim)}
			}
			return formula.Build(shape, uses, func(i int) *graph.Node {
				return l.g.Variable(formula.Component(e.name, shape, i), axes)
			})
		})
		if uses == formula.State {
			d.observed = always
		}
	}
	return all.children()
}

// decisive evaluates a formula that decides the dynamics or the cost.
func (l *loader) decisive(e *entry, c context) (v formula.Value) {
	l.within(&l.used, func() { v = l.checked(e, nil, c) })
	return v
}

func (l *loader) action(e *entry) Action {
	u := l.get(e.name)
	a := Action{Name: e.name, Scope: scopeOf(e), Vars: u.Nodes, Scale: l.scale(e, u)}
	limit := func(b *entry) formula.Value {
		return a.Scope.check(b.at, e.name, l.decisive(b, context{"a bound", stepwise | summaries}))
	}
	bound := func(b *entry, none float64) []*graph.Node {
		if !b.present() {
			return nil
		}
		isBound := func(n *graph.Node) bool { return !n.Is(none) }
		if written := l.eval(b, nil).Nodes; !slices.ContainsFunc(written, isBound) {
			return nil
		} else if slices.Contains(written, l.g.Const(none)) {
			b.at.Failf("a bound is finite for all components or for none; make the free components a control of their own")
		}
		return fit(b.at, limit(b), e.name, u.Shape)
	}
	a.Min, a.Max = bound(e.child("min"), math.Inf(-1)), bound(e.child("max"), math.Inf(1))
	for i, low := range a.Min {
		if a.Max != nil && low.Op == graph.Const && a.Max[i].Op == graph.Const && low.Value > a.Max[i].Value {
			e.child("min").at.Failf("min is %v, which is above max, %v", low.Value, a.Max[i].Value)
		}
	}
	if b := e.child("max_norm"); b.present() {
		if a.MaxNorm = scalar(b.at, limit(b)); a.MaxNorm.Op == graph.Const && a.MaxNorm.Value < 0 {
			b.at.Failf("a norm cannot be at most %v", a.MaxNorm.Value)
		}
		if least := leastNorm(a); a.MaxNorm.Op == graph.Const && least > a.MaxNorm.Value {
			b.at.Failf("min and max allow no norm below %.6g, and max_norm is %v", least, a.MaxNorm.Value)
		}
	}
	return a
}

// leastNorm returns the distance from zero to the box of an action's constant bounds.
func leastNorm(a Action) (norm float64) {
	for i := range a.Vars {
		if a.Min != nil && a.Min[i].Op == graph.Const {
			norm = math.Hypot(norm, max(a.Min[i].Value, 0))
		}
		if a.Max != nil && a.Max[i].Op == graph.Const {
			norm = math.Hypot(norm, min(a.Max[i].Value, 0))
		}
	}
	return norm
}

// scale returns the scale of each component of a state or a control, or nil.
func (l *loader) scale(table *entry, variable formula.Value) []float64 {
	e := table.child("scale")
	if !e.present() {
		return nil
	}
	scales := formula.Value{Nodes: fit(e.at, l.constant(e), table.name, variable.Shape)}.Numbers()
	if least := slices.Min(scales); least <= 0 {
		e.at.Failf("a scale must be positive, not %v", least)
	}
	return scales
}

// terms returns the entries of a cost that is one formula or a table of named ones.
func terms(e *entry) []*entry {
	if e.value != nil {
		return []*entry{e}
	}
	return e.children()
}

// termName returns an entry's name, with a prefix if one of the others has it too.
func termName(e *entry, others []*entry, prefix string) string {
	if slices.ContainsFunc(others, func(o *entry) bool { return o.name == e.name }) {
		return prefix + e.name
	}
	return e.name
}

var runningCost = context{"a running cost", formula.Increments}

func (l *loader) cost(e *entry, c context) *graph.Node {
	v := l.decisive(e, c)
	if len(v.Nodes) != 1 {
		e.at.Failf("a cost is a scalar, not %s; use sum, sumsq or dot", formula.Describe(v.Shape))
	}
	if v.Degree == formula.Linear && c == runningCost {
		e.at.Failf(`a running cost is multiplied by dt already; leave dt out or, for a second factor, use a parameter h = "dt"`)
	}
	return v.Nodes[0]
}

func (l *loader) costs() {
	section := l.root.child("cost").only(costKeys)
	running, terminal := terms(section.child("running")), terms(section.child("terminal"))
	if len(running)+len(terminal) == 0 && !l.exits() {
		section.key.Failf("a control problem needs a running or a terminal cost")
	}
	for _, e := range running {
		value := l.cost(e, runningCost)
		term := graph.Term{Name: termName(e, terminal, "running."), Value: l.g.Mul(value, l.get("dt").Nodes[0])}
		l.Control.Costs = append(l.Control.Costs, term)
	}
	for _, e := range terminal {
		value := l.cost(e, context{"a terminal cost", stepwise})
		l.Control.Costs = append(l.Control.Costs, graph.Term{Name: termName(e, running, "terminal."), Value: value, Final: true})
	}
}

// refuseControlledDraws fails if a control can reach a parameter of a discrete draw. Training
// would not see that effect, and would end at a wrong policy.
func (l *loader) refuseControlledDraws() {
	next := map[*graph.Node]*graph.Node{}
	for _, s := range l.Control.States {
		next[s.Var] = cmp.Or(s.Free, s.Next) // Next also reads whether the agent stops
	}
	cleared := map[*graph.Node]bool{}
	for _, parameter := range l.env.Undifferentiable {
		for roots := parameter.Value.Nodes; len(roots) > 0; {
			reached := graph.Until(func(n *graph.Node) bool { return cleared[n] }, roots...)
			roots = nil
			for _, n := range reached {
				if n.Op == graph.Variable && !cleared[n] {
					if next[n] == nil {
						parameter.At.Failf("%s depends on the control %s, and no gradient passes through a discrete draw", parameter.What, n.Name)
					}
					roots = append(roots, next[n])
				}
				cleared[n] = true
			}
		}
	}
}
