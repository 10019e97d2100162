package problem

import (
	"maps"
	"math"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/torchmfc/torchmfc/torchmfc/internal/formula"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// Format is the version of the file format that this package reads.
const Format = 1

// MaxSteps is the most that time.steps may be.
const MaxSteps = 100_000

// loader holds a problem while it is read.
type loader struct {
	*Problem
	g      *graph.Graph
	env    *formula.Env
	root   *entry
	source Source

	definitions map[string]*definition
	open        []*definition // being computed, outermost first
	used        definition    // stands for the formulas that decide the dynamics and the cost
	rows        map[string]*rowsData
	regimes     []State
	levels      map[*graph.Node]int           // the number of values of each regime
	contents    map[string][]float64          // the data that was read, for the identity
	overStep    func(*graph.Node) *graph.Node // see [scheme.step]; nil in a stopping problem
}

// Load reads a problem and checks it. Each of sets is NAME=VALUE, as for the --set flag.
func Load(src Source, sets []string) (*Problem, error) { return load(src, sets, nil) }

// load applies the sets that the source was saved with, and then further ones.
func load(src Source, saved, further []string) (p *Problem, err error) {
	root, err := parseDocument(src.Name, src.Text)
	if err != nil {
		return nil, err
	}
	l := newLoader(src, slices.Concat(saved, further), root)
	defer formula.Catch(l.g, &err)
	for i, assignment := range l.Sets {
		root.apply(assignment).further = i >= len(saved)
	}
	l.header()
	l.declareParams()
	l.declareLets()
	if l.Kind == KindControl {
		l.control()
	} else {
		l.stopping()
	}
	l.params()
	l.identity = l.hash() // before a report reads further columns
	l.report()
	l.trainDefaults()
	return l.Problem, nil
}

// With returns the problem after further NAME=VALUE assignments. A data file that they name is read anew.
func (p *Problem) With(sets ...string) (*Problem, error) {
	if len(sets) == 0 {
		return p, nil
	}
	return load(p.Source, p.Sets, sets)
}

func newLoader(src Source, sets []string, root *entry) *loader {
	g := graph.New()
	g.Limit, g.Origin = graph.MaxNodes, src.Name
	l := &loader{
		Problem: &Problem{Graph: g, Source: src, Sets: sets, Derived: &sync.Map{}, values: map[string]formula.Value{}},
		g:       g, root: root, source: src,
		definitions: map[string]*definition{}, rows: map[string]*rowsData{},
		levels: map[*graph.Node]int{}, contents: map[string][]float64{},
	}
	l.Source.Files = map[string][]byte{}
	l.env = &formula.Env{Graph: g, Format1: src.Format1, Lookup: l.lookup, Names: func() []string { return slices.Collect(maps.Keys(l.definitions)) }}
	l.env.Unobserved = func(read func()) { l.within(&definition{}, read) }
	return l
}

func (l *loader) header() {
	if format := l.root.child("format"); format.present() && format.value != float64(Format) {
		format.at.Failf("this version of torchmfc reads format %d only", Format)
	}
	l.root.only(fileKeys)
	kind := l.root.child("kind")
	if !kind.present() {
		kind.key.Failf(`this key is missing; start the file with kind = "control" or kind = "stopping"`)
	}
	l.Kind = Kind(kind.word())
	l.env.Stopping = l.Kind == KindStopping
	for _, k := range fileKeys {
		switch e := l.root.child(k.Name); {
		case !e.present() || k.isFor(l.Kind):
		case k.Name == "constraint":
			e.key.Failf("constraints are for control problems; in a finite stopping problem, write a penalty in [cost]")
		default:
			e.key.Failf("a %s problem has no [%s]", l.Kind, k.Name)
		}
	}
	if l.Name = l.root.child("name").text(); l.Name == "" {
		l.Name = strings.TrimSuffix(path.Base(slashed(l.source.Name)), ".toml")
	}
	l.Description = l.root.child("description").text()
}

func (l *loader) declareParams() {
	for _, e := range l.root.child("params").children() {
		if e.name != "T" {
			l.define(e.name, e.key, func() formula.Value { return l.constant(e) })
		}
	}
}

func (l *loader) declareLets() {
	for _, e := range l.root.child("let").children() {
		l.define(e.name, e.key, func() formula.Value { return l.eval(e, nil) }).passesUse = true
	}
}

// declareTime defines T and n, and returns what reads the number of steps. T may also be a
// parameter, as long as the horizon equals it.
func (l *loader) declareTime(horizon func() float64) (steps func() int) {
	steps = func() int { return l.whole(l.root.child("time").child("steps").required(), 1, MaxSteps) }
	if param := l.root.child("params").child("T"); param.present() {
		l.builtin("T", func() formula.Value { return l.constant(param) })
	} else {
		l.builtin("T", func() formula.Value { return formula.Scalar(l.g.Const(horizon()), 0) })
	}
	l.builtin("n", func() formula.Value { return l.alongTime(steps(), func(n int) float64 { return float64(n) }) })
	return steps
}

func (l *loader) checkHorizon(horizon float64) {
	if T := l.get("T"); len(T.Nodes) != 1 || !T.Nodes[0].Is(horizon) {
		l.root.child("params").child("T").key.Failf("T is the horizon, which is %v; give this parameter another name, or use it in [time]", horizon)
	}
}

func (l *loader) alongTime(steps int, at func(n int) float64) formula.Value {
	values := make([]float64, steps+1)
	for n := range values {
		values[n] = at(n)
	}
	return formula.Scalar(l.g.Table(graph.Time, 1, values), formula.Time)
}

func (l *loader) params() {
	for _, e := range l.root.child("params").children() {
		v := l.get(e.name)
		param := Param{Name: e.name, Value: v.Numbers()}
		switch len(v.Shape) {
		case 0:
			param.Value = v.Nodes[0].Value
		case 2:
			param.Value = slices.Collect(slices.Chunk(v.Numbers(), v.Shape[1]))
		}
		l.Params = append(l.Params, param)
	}
}

func (l *loader) report() {
	for _, e := range l.root.child("report").children() {
		v := l.checked(e, nil, reportSeries)
		if l.Stopping != nil && v.Axes().Has(graph.Particle) {
			e.at.Failf("a report is one number for the population; sum over the states with total(mass*...)")
		}
		for _, component := range named(e.name, v) {
			if l.overStep != nil {
				component.Value = l.overStep(component.Value)
			}
			l.Report = append(l.Report, Named{component.Name, l.populationMean(component.Value)})
		}
	}
}

func named(name string, v formula.Value) []Named {
	all := make([]Named, len(v.Nodes))
	for i, n := range v.Nodes {
		all[i] = Named{formula.Component(name, v.Shape, i), n}
	}
	return all
}

// eval returns the value of a number, a formula, or a list of those.
func (l *loader) eval(e *entry, sampler *formula.Sampler) formula.Value {
	switch v := e.required().value.(type) {
	case float64:
		return formula.Scalar(l.g.Const(v), 0)
	case bool:
		return formula.Boolean(l.g, v)
	case string:
		return l.env.Eval(formula.Parse(v, e.at), sampler)
	case []*entry:
		items := make([]formula.Value, len(v))
		for i, item := range v {
			if sampler == nil {
				items[i] = l.eval(item, nil)
			} else {
				items[i] = l.eval(item, &formula.Sampler{Name: formula.Component(sampler.Name+"/", []int{len(v)}, i), Axes: sampler.Axes})
			}
		}
		return formula.Stack(e.at, items)
	}
	e.at.Failf("expected a number, a list, or a formula in quotes")
	return formula.Value{}
}

// extended returns the value of an entry that must be known in advance, and may be infinite.
func (l *loader) extended(e *entry) formula.Value {
	v := l.eval(e, nil)
	if v.Uses != 0 || v.Numbers() == nil {
		e.at.Failf("this must be a constant: a number, or a formula of parameters")
	}
	return v.Plain()
}

func (l *loader) constant(e *entry) formula.Value {
	v := l.extended(e)
	finite(e.at, v)
	return v
}

func finite(at formula.Place, v formula.Value) {
	for _, n := range v.Nodes {
		if n.Op == graph.Const && !graph.Finite(n.Value) {
			at.Failf("the value is %v, not a finite number", n.Value)
		}
	}
}

func scalar(at formula.Place, v formula.Value) *graph.Node {
	if len(v.Nodes) != 1 {
		at.Failf("expected a scalar, not %s", formula.Describe(v.Shape))
	}
	return v.Nodes[0]
}

func (l *loader) positive(e *entry) float64 {
	x := scalar(e.at, l.constant(e)).Value
	if x <= 0 {
		e.at.Failf("expected a positive number, not %v", x)
	}
	return x
}

func (l *loader) whole(e *entry, least, most int) int { return whole(e.at, l.constant(e), least, most) }

// whole forgives the rounding in a count such as horizon/0.01.
func whole(at formula.Place, v formula.Value, least, most int) int {
	n := scalar(at, v)
	if n.Op != graph.Const {
		at.Failf("expected a constant whole number from %d to %d", least, most)
	}
	x := math.Round(n.Value)
	if !(math.Abs(x-n.Value) <= 1e-9 && float64(least) <= x && x <= float64(most)) {
		at.Failf("expected a whole number from %d to %d, not %v", least, most, n.Value)
	}
	return int(x)
}
