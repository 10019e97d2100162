package problem

import (
	"maps"
	"slices"
	"strings"

	"github.com/torchmfc/torchmfc/torchmfc/internal/formula"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

func compareNames(a, b *graph.Node) int { return strings.Compare(a.Name, b.Name) }

func (l *loader) policy(states []*entry) {
	section, c := l.root.child("policy").only(policyKeys), l.Control
	if e := section.child("observe"); e.present() {
		c.Observe = l.listed(e)
	} else {
		c.Observe = l.defaultFeatures()
	}
	c.Draws = l.namesWhere(func(d *definition) bool { return d.observed == ifUsed })
	isCommon := func(f Feature) bool { return !f.Value.Axes.Has(graph.Particle) }
	if e := section.child("embed"); e.present() {
		c.Embed = l.listed(e)
		if i := slices.IndexFunc(c.Embed, isCommon); i >= 0 {
			e.at.Failf("%s is the same for all particles, so it has no distribution to embed; observe it instead", c.Embed[i].Name)
		}
	} else {
		c.Embed = slices.DeleteFunc(slices.Clone(c.Observe), isCommon)
	}

	traits := map[*graph.Node]Feature{}
	for _, s := range c.States {
		if s.Boundary == "wrap" {
			traits[s.Var] = Feature{Low: s.Low, Period: s.High - s.Low}
		}
	}
	for _, e := range states {
		x := l.get(e.name)
		for i, scale := range l.scale(e, x) {
			f := traits[x.Nodes[i]]
			f.Scale = scale
			traits[x.Nodes[i]] = f
		}
	}
	for _, features := range [][]Feature{c.Observe, c.Embed} {
		for i, f := range features {
			features[i] = traits[f.Value]
			features[i].Named, features[i].Levels = f.Named, l.levels[f.Value]
		}
	}
	if !section.child("observe").present() {
		c.Observe = append(c.Observe, l.exitFeatures()...)
	}
}

// namesWhere returns the components of the definitions that pass the test, sorted by name.
func (l *loader) namesWhere(test func(*definition) bool) (all []Named) {
	for _, name := range slices.Sorted(maps.Keys(l.definitions)) {
		if test(l.definitions[name]) {
			all = append(all, named(name, l.values[name])...)
		}
	}
	return all
}

// defaultFeatures are t unless the horizon is infinite, the states, series and regimes, and the draws at time 0 that are used outside init.
func (l *loader) defaultFeatures() (features []Feature) {
	used := l.usedNames()
	seen := l.namesWhere(func(d *definition) bool { return d.observed == always || d.observed == ifUsed && used[d] })
	if !l.Control.Endless {
		seen = append(named("t", l.get("t")), seen...)
	}
	for _, v := range seen {
		features = append(features, Feature{Named: v})
	}
	return features
}

func (l *loader) listed(e *entry) (features []Feature) {
	items, ok := e.value.([]*entry)
	if !ok {
		e.at.Failf(`expected a list of names or formulas, such as ["t", "x"]`)
	}
	if len(items) == 0 && e.name == "observe" {
		e.at.Failf(`the policy must observe something, if only ["t"]`)
	}
	seen := map[string]bool{}
	for _, item := range items {
		for _, component := range named(strings.TrimSpace(item.text()), l.checked(item, nil, context{"the policy", future | summaries})) {
			if seen[component.Name] {
				item.at.Failf("%s is listed twice", component.Name)
			}
			seen[component.Name] = true
			features = append(features, Feature{Named: component})
		}
	}
	return features
}

// Feedback reads assignments such as "u=-2*(x - mean(x))" into a formula for each control
// variable, on a fork g of the problem's graph. A control that is not assigned is 0.
func (p *Problem) Feedback(g *graph.Graph, assignments []string) (feedback map[*graph.Node]*graph.Node, err error) {
	defer formula.Catch(g, &err)
	defer func(limit int, origin string) {
		if g.Limit = limit; err == nil {
			g.Origin = origin
		}
	}(g.Limit, g.Origin)
	g.Limit = 2 * graph.MaxNodes
	if p.Control == nil {
		formula.Place{File: "--control"}.Failf("%s is a %s problem, which has no controls", p.Name, p.Kind)
	}
	env := &formula.Env{
		Graph: g, Weighting: p.Control.Weighting(g),
		Names: func() []string { return slices.Collect(maps.Keys(p.values)) },
		Lookup: func(name string, _ func() formula.Place) (formula.Value, bool) {
			v, ok := p.values[name]
			return v, ok
		},
	}
	var names []string
	feedback = map[*graph.Node]*graph.Node{}
	for _, a := range p.Control.Controls {
		names = append(names, a.Name)
		for _, u := range a.Vars {
			feedback[u] = g.Const(0)
		}
	}
	assigned := map[string]bool{}
	for _, assignment := range assignments {
		name, text, ok := strings.Cut(assignment, "=")
		name = strings.TrimSpace(name)
		at := formula.Place{File: "--control " + name}
		switch {
		case !ok:
			at.Failf("expected NAME=FORMULA, such as '%s=0'", names[0])
		case !slices.Contains(names, name):
			at.Failf("unknown control %q%s", name, formula.Hint(name, names))
		case assigned[name]:
			at.Failf("%s is given twice", name)
		}
		assigned[name] = true
		u, v := p.values[name], env.Eval(formula.Parse(text, at), nil)
		context{"a feedback", future | summaries}.checkSingle(at, v, p.Kind)
		p.Control.Controls[slices.Index(names, name)].Scope.check(at, name, v)
		for i, n := range fit(at, v, name, u.Shape) {
			feedback[u.Nodes[i]] = n
		}
	}
	return feedback, nil
}
