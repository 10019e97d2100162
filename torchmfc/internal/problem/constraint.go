package problem

import (
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/formula"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// maxConstraints is the most scalar constraints that a problem may have.
const maxConstraints = 256

// Constraint is one scalar condition on a policy. Its Value is the excess over the limit, which must be at most 0.
// A Final one holds at the horizon, and any other at every step.
type Constraint struct {
	graph.Term
	// Equal says that the excess, which is the left side less the right, must be exactly 0.
	Equal bool
	// OfStates says that it reads no control and no draw of the step. It then holds for the states after each step.
	OfStates bool
	// Limit is the side that no policy can move, or 0 if there is none.
	Limit *graph.Node
}

// String gives the name, and says when and for whom the constraint must hold.
func (c Constraint) String() string {
	when, who := "at every step", "on average over all populations"
	if c.Final {
		when = "at the horizon"
	}
	if c.Value.Axes.Has(graph.Particle) {
		who = "for every particle"
	} else if c.Value.Axes.Has(graph.Population) {
		who = "in every population"
	}
	return c.Name + ", " + when + ", " + who
}

// constraints reads [constraint.running] and [constraint.terminal].
func (l *loader) constraints() {
	section := l.root.child("constraint").only(constraintKeys)
	running, terminal := terms(section.child("running")), terms(section.child("terminal"))
	for _, e := range running {
		l.constraint(e, termName(e, terminal, "running."), context{"a running constraint", runningCost.forbidden}, false)
	}
	for _, e := range terminal {
		l.constraint(e, termName(e, running, "terminal."), context{"a terminal constraint", stepwise}, true)
	}
}

func (l *loader) constraint(e *entry, name string, c context, final bool) {
	text, ok := e.value.(string)
	if !ok {
		e.at.Failf(`expected a comparison in quotes, such as "mean(u) <= 1"`)
	}
	var relations []formula.Relation
	l.within(&l.used, func() { relations = l.env.Relations(formula.Parse(text, e.at)) })
	l.g.Origin = e.at.String()
	for side, r := range relations {
		c.checkSingle(e.at, r.Low, l.Kind)
		c.checkSingle(e.at, r.High, l.Kind)
		stem := name
		if len(relations) > 1 {
			stem += []string{".lower", ".upper"}[side]
		}
		for i, low := range r.Low.Nodes {
			sides, limit := []*graph.Node{r.High.Nodes[i], low}, l.g.Const(0)
			if at := slices.IndexFunc(sides, func(n *graph.Node) bool { return len(graph.Find(graph.Variable, n)) == 0 }); at >= 0 {
				limit = sides[at]
			}
			excess, ofStates := l.g.Sub(low, sides[0]), (r.Low.Uses|r.High.Uses)&stepwise == 0
			if x := l.Control.Exit; x != nil && excess.Axes.Has(graph.Particle) { // it binds an agent only while that goes on
				if excess = l.g.Mul(excess, x.Survival); !ofStates {
					excess = l.g.Mul(excess, l.g.Sub(l.g.Const(1), x.Stop))
				}
			}
			l.Control.Constraints = append(l.Control.Constraints, Constraint{
				Term:  graph.Term{Name: formula.Component(stem, r.Low.Shape, i), Value: excess, Final: final},
				Equal: r.Equal, OfStates: ofStates, Limit: limit,
			})
		}
	}
	if len(l.Control.Constraints) > maxConstraints {
		e.at.Failf("a problem may have %d constraints, counting each component; limit a control with its min and max", maxConstraints)
	}
}

// excesses returns the constraints as a program holds them.
func (c *Control) excesses() (terms []graph.Term) {
	for _, constraint := range c.Constraints {
		terms = append(terms, constraint.Term)
	}
	return terms
}
