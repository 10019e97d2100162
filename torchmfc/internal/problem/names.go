package problem

import (
	"maps"
	"slices"
	"strings"

	"github.com/torchmfc/torchmfc/torchmfc/internal/formula"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// definition is what a name stands for. It is computed at its first use, so a file has no order.
type definition struct {
	name    string
	at      formula.Place // the zero place for a name of the format's own
	compute func() formula.Value
	open    bool
	// refusal is set for a name that has no value, and says what to write instead.
	refusal string

	reads     []*definition
	passesUse bool // using it counts as using what it reads
	observed  visibility
}

// visibility says when the policy sees a name by default.
type visibility int

const (
	hidden visibility = iota
	always
	ifUsed // outside init
)

var reserved = []string{"pi", "π", "inf", "other", "to"}

// meanings describes the names that are the format's own.
var meanings = map[string]string{
	"pi": "the number 3.14159...", "π": "the number 3.14159...", "inf": "infinity",
	"other": "the partner in a pair", "to": "the destination of a move",
	"t": "the time", "dt": "the length of a step", "T": "the horizon", "n": "the number of the step",
	"mass": "the share at a state", "mass_active": "the active share at a state", "mass_stopped": "the stopped share at a state",
}

func refuseTaken(at formula.Place, name string) {
	at.Failf("%q is %s in formulas; choose another name", name, meanings[name])
}

func (l *loader) define(name string, at formula.Place, compute func() formula.Value) *definition {
	switch {
	case slices.Contains(reserved, name):
		refuseTaken(at, name)
	case !formula.IsName(name):
		at.Failf("a formula cannot refer to %q; use letters, digits and _, and no word such as in, or, if", name)
	}
	return l.register(&definition{name: name, at: at, compute: compute})
}

func (l *loader) builtin(name string, compute func() formula.Value) *definition {
	return l.register(&definition{name: name, compute: compute})
}

func (l *loader) register(d *definition) *definition {
	if old := l.definitions[d.name]; old != nil {
		if d.at.File == "" || old.at.Line > d.at.Line {
			d, old = old, d
		}
		if old.at.File == "" {
			refuseTaken(d.at, d.name)
		}
		d.at.Failf("%q is already defined at %s", d.name, old.at)
	}
	l.definitions[d.name] = d
	return d
}

func (l *loader) lookup(name string, at func() formula.Place) (formula.Value, bool) {
	d := l.definitions[name]
	if table, column, dotted := strings.Cut(name, "."); d == nil && dotted && l.rows[table] != nil {
		d = l.defineColumn(l.rows[table], column, at)
	}
	if d == nil {
		if advice := l.advice(name); advice != "" {
			at().Failf("unknown name %q; %s", name, advice)
		}
		return formula.Value{}, false
	}
	if d.refusal != "" {
		at().Failf("%s", d.refusal)
	}
	if d.open {
		var cycle []string
		for _, o := range l.open[slices.Index(l.open, d):] {
			cycle = append(cycle, o.name)
		}
		at().Failf("%s is defined through itself: %s -> %[1]s", name, strings.Join(cycle, " -> "))
	}
	if len(l.open) > 0 {
		reader := l.open[len(l.open)-1]
		reader.reads = append(reader.reads, d)
	}
	v, ok := l.values[d.name]
	if !ok {
		l.within(d, func() { v = d.compute() })
		l.values[d.name] = v
	}
	return v, true
}

// advice explains an unknown name for which the nearest known one would be a wrong guess.
func (l *loader) advice(name string) string {
	rest, isIncrement := strings.CutPrefix(name, "d")
	declared := func(section string) bool { return isIncrement && l.root.child(section).child(rest).present() }
	for _, table := range slices.Sorted(maps.Keys(l.rows)) {
		if slices.Contains(l.rows[table].table.Header, name) {
			return "the column is written " + table + "." + name
		}
	}
	stem, subscript, _ := strings.Cut(name, "_")
	switch {
	case l.definitions[stem] != nil && slices.Contains([]string{"t", "T", "i", "j"}, subscript):
		return "write " + stem + " for the particle's own value at the formula's time, and other." + stem + " for a partner's"
	case name == "N":
		return "formulas do not see the number of particles, and a mean already divides by it"
	case name == "e":
		return "a power of e is written exp(x)"
	case l.Kind == KindStopping && (name == "t" || name == "dt"):
		return "the time of a stopping problem is the number of the step, n"
	case declared("state"):
		return "to use the increment of a state in another, name it in [let] and use that name in both"
	case declared("noise") || declared("common_noise"):
		return "only brownian() and poisson(rate) have an increment"
	case l.Kind == KindControl && (name == "dW" || name == "dB"):
		return "declare " + rest + ` = "brownian()" in [noise] or [common_noise]`
	}
	return ""
}

// within records the names that read looks up as read by d.
func (l *loader) within(d *definition, read func()) {
	d.open, l.open = true, append(l.open, d)
	read()
	d.open, l.open = false, l.open[:len(l.open)-1]
}

func (l *loader) get(name string) formula.Value {
	v, _ := l.lookup(name, func() formula.Place {
		if len(l.open) > 0 && l.open[len(l.open)-1].at.File != "" {
			return l.open[len(l.open)-1].at
		}
		return l.root.child("time").key
	})
	return v
}

// computeAll evaluates every definition, so that a mistake in an unused one is found too.
func (l *loader) computeAll() {
	for _, name := range slices.Sorted(maps.Keys(l.definitions)) {
		if l.definitions[name].refusal == "" {
			l.get(name)
		}
	}
}

// usedNames returns the definitions that the dynamics, bounds and costs read.
func (l *loader) usedNames() map[*definition]bool {
	used := map[*definition]bool{}
	for queue := slices.Clone(l.used.reads); len(queue) > 0; queue = queue[1:] {
		if d := queue[0]; !used[d] {
			if used[d] = true; d.passesUse {
				queue = append(queue, d.reads...)
			}
		}
	}
	return used
}

// context is a place for a formula, with what it may not use.
type context struct {
	what      string
	forbidden formula.Uses
}

const (
	summaries = formula.Overall | formula.Ranks
	// future is what is not yet known when the controls are computed.
	future = formula.Constant | stepwise
	// stepwise is the part of that which a step makes, so that the horizon lacks it too.
	stepwise = formula.Control | formula.Increments | formula.StepDraw
)

var reportSeries = context{"a report", formula.Overall}

var useNames = []struct {
	uses formula.Uses
	name string
}{
	{formula.Control, "a control"},
	{formula.Constant, "a control"},
	{formula.Increments, "the increment of a noise"},
	{formula.StepDraw, "an each_step draw"},
	{formula.Overall, "overall_mean, overall_var or overall_cvar, which are for costs"},
	{formula.Ranks, "quantile, cvar or wasserstein2, which are for costs, constraints and [report]"},
	{formula.State, "a state"},
	{formula.Time, "the time or a series"},
	{formula.StartDraw, "a random draw"},
}

func (c context) check(at formula.Place, v formula.Value) {
	for _, use := range useNames {
		if v.Uses&c.forbidden&use.uses != 0 {
			at.Failf("%s cannot use %s", c.what, use.name)
		}
	}
	if v.Uses&formula.ActiveQuantile != 0 && c != reportSeries {
		at.Failf("%s cannot use quantile in a problem with cost.stop, where it is for [report]", c.what)
	}
	// What may use a control is computed at the steps only, and not at the horizon. A report has no effect.
	if v.Uses&formula.AfterLastStep != 0 && c.forbidden&formula.Control == 0 && c != reportSeries {
		at.Failf("a condition on time is never true in %s: it holds only after the last step, which starts at T - dt; "+
			"write t >= T - dt for that step, or take more steps", c.what)
	}
	finite(at, v)
}

// checkSingle is check for a value that belongs to one particle or cell.
func (c context) checkSingle(at formula.Place, v formula.Value, kind Kind) {
	c.check(at, v)
	switch {
	case !v.Axes().Has(graph.Partner):
	case kind == KindStopping:
		at.Failf("%s cannot use to.NAME, which is for [move]", c.what)
	default:
		at.Failf("%s can use other.NAME only inside pair_mean or others_mean", c.what)
	}
}

func (l *loader) checked(e *entry, sampler *formula.Sampler, c context) formula.Value {
	v := l.eval(e, sampler)
	c.checkSingle(e.at, v, l.Kind)
	l.g.Origin = e.at.String()
	return v
}

// fit returns the components of v for something of the given shape. A scalar is repeated.
func fit(at formula.Place, v formula.Value, name string, shape []int) []*graph.Node {
	if v.Shape != nil && !slices.Equal(v.Shape, shape) && (shape != nil || len(v.Nodes) != 1) {
		at.Failf("%s is %s, but this is %s; dim sets the length of a vector", name, formula.Describe(shape), formula.Describe(v.Shape))
	}
	return formula.Build(shape, 0, v.At).Nodes
}
