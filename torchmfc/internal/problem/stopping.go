package problem

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/torchmfc/torchmfc/torchmfc/internal/formula"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

const (
	maxCells = 1_000_000
	// maxCoordinate keeps coordinates exact in float32.
	maxCoordinate = 1 << 24
)

func (l *loader) stopping() {
	s := &Stopping{Active: l.g.Variable("mass_active", graph.Own), Stopped: l.g.Variable("mass_stopped", graph.Own)}
	l.Stopping = s
	time := l.root.child("time").required().only(keysFor(KindStopping, timeKeys))
	steps := l.declareTime(func() float64 { return float64(l.whole(time.child("steps"), 1, MaxSteps)) })
	for _, mass := range []Named{{"mass", l.g.Add(s.Active, s.Stopped)}, {s.Active.Name, s.Active}, {s.Stopped.Name, s.Stopped}} {
		l.builtin(mass.Name, func() formula.Value { return formula.Scalar(mass.Value, formula.State) })
	}
	l.declareNoises()
	l.declareData()
	l.space()
	l.Steps = steps()
	l.checkHorizon(float64(l.Steps))
	l.computeAll()

	l.initialLaw()
	move, isProbability := l.weightOrProb("move")
	var v formula.Value
	l.within(&l.used, func() { v = l.eval(move, nil) })
	context{"a move", summaries}.check(move.at, v)
	s.Move, s.MoveIsProbability = scalar(move.at, v), isProbability
	l.stoppingCosts()
	used := l.usedNames()
	s.Observe = l.namesWhere(func(d *definition) bool { return d.observed == ifUsed && used[d] })
	for _, e := range l.root.child("data").children() {
		if e.child("picture").present() {
			s.Pictures = append(s.Pictures, Named{e.name, l.get(e.name).Nodes[0]})
		}
	}
}

// space reads the coordinates in the order of the file.
func (l *loader) space() {
	s, section := l.Stopping, l.root.child("space")
	entries := section.children()
	if len(entries) == 0 {
		section.key.Failf(`a stopping problem needs a [space] with a coordinate, such as x = "1..6"`)
	}
	slices.SortStableFunc(entries, func(a, b *entry) int {
		return cmp.Or(cmp.Compare(a.key.Line, b.key.Line), cmp.Compare(a.key.Column, b.key.Column))
	})
	for i, e := range entries {
		l.define(e.name, e.key, func() formula.Value {
			if s.Cells == 0 {
				e.key.Failf("the ends of a coordinate cannot depend on a coordinate")
			}
			return formula.Scalar(s.Space[i].Value, 0)
		})
	}
	cells := 1
	for _, e := range entries {
		text, _ := e.value.(string)
		low, high := l.env.Interval(text, e.at)
		c := Coordinate{Named: Named{Name: e.name}, Low: whole(e.at, low, -maxCoordinate, maxCoordinate)}
		c.High = whole(e.at, high, c.Low, maxCoordinate)
		if cells *= c.High - c.Low + 1; cells > maxCells {
			e.at.Failf("the space has more than %d states", maxCells)
		}
		s.Space = append(s.Space, c)
	}
	stride := cells
	for i, c := range s.Space {
		length := c.High - c.Low + 1
		stride /= length
		values := make([]float64, cells)
		for cell := range values {
			values[cell] = float64(c.Low + cell/stride%length)
		}
		s.Space[i].Value = l.g.Table(graph.Particle, 1, values)
	}
	s.Cells, l.env.Cells = cells, cells
}

func (l *loader) weightOrProb(name string) (e *entry, isProbability bool) {
	section := l.root.child(name).only(lawKeys)
	weight, prob := section.child("weight"), section.child("prob")
	if weight.present() == prob.present() {
		section.key.Failf("[%s] needs exactly one of weight (which is normalised) and prob (which sums to 1)", name)
	}
	if prob.present() {
		return prob, true
	}
	return weight, false
}

func (l *loader) initialLaw() {
	s := l.Stopping
	e, isProbability := l.weightOrProb("init")
	v := l.checked(e, nil, context{"the initial law", atStart | formula.StartDraw})
	if s.Start = v.Numbers(); len(s.Start) != s.Cells {
		if len(v.Nodes) != 1 {
			e.at.Failf("the initial law is a formula, or a list with one number for each of the %d states, not %s", s.Cells, formula.Describe(v.Shape))
		}
		switch n := v.Nodes[0]; n.Op {
		case graph.Const:
			s.Start = slices.Repeat(s.Start, s.Cells)
		case graph.Table:
			s.Start = slices.Clone(n.Values)
		default:
			e.at.Failf("the initial law must be a formula of the coordinates, pictures and parameters")
		}
	}
	sum := 0.0
	for cell, p := range s.Start {
		if sum += p; !(p >= 0) || math.IsInf(p, 0) {
			e.at.Failf("the value at %s is %v; it must be a number of at least 0, and an index must be in range", s.CellName(cell), p)
		}
	}
	if sum == 0 || math.IsInf(sum, 0) || isProbability && math.Abs(sum-1) > 1e-6 {
		e.at.Failf("the values sum to %.7g; prob must sum to 1, and weight to a positive number", sum)
	}
	for cell := range s.Start {
		s.Start[cell] /= sum
	}
}

// CellName describes a cell by its coordinates, such as "row = 2, col = 0".
func (s *Stopping) CellName(cell int) string {
	parts := make([]string, len(s.Space))
	for i, c := range s.Space {
		parts[i] = fmt.Sprintf("%s = %v", c.Name, c.Value.Values[cell])
	}
	return strings.Join(parts, ", ")
}

func (l *loader) stoppingCosts() {
	section := l.root.child("cost").only(costKeys)
	sum := func(key string, c context) (total *graph.Node) {
		for _, e := range terms(section.child(key)) {
			term := l.cost(e, c)
			if key == "terminal" && term.Axes.Has(graph.Particle) {
				e.at.Failf("a terminal cost is one number for the population; sum over the states with total(...)")
			}
			if total != nil {
				term = l.g.Add(total, term)
			}
			total = term
		}
		return total
	}
	s := l.Stopping
	s.Stop = sum("stop", context{"a stopping cost, which is paid before the step's noise,", future | summaries})
	s.Running = sum("running", context{"a running cost", summaries})
	s.Terminal = sum("terminal", context{"a terminal cost", future | summaries})
	if s.Stop == nil && s.Running == nil && s.Terminal == nil {
		section.key.Failf("a stopping problem needs a stop, running or terminal cost")
	}
}
