package problem

import (
	"math"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/formula"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

func (l *loader) states(tables []*entry) {
	var states []State
	places := map[*graph.Node]formula.Place{}
	for _, e := range tables {
		x := l.get(e.name)
		inits, moves := l.start(e, x), l.move(e, x)
		origin := l.g.Origin
		for i, s := range l.boundaries(e, x) {
			s.State, s.origin = graph.State{Var: x.Nodes[i], Init: inits[i]}, origin
			if e.child("d").present() {
				s.increment = moves[i]
			} else {
				s.Free = moves[i]
			}
			states, places[s.Var] = append(states, s), e.child("init").at
		}
	}
	slices.SortFunc(l.regimes, func(a, b State) int { return compareNames(a.Var, b.Var) })
	l.Control.States = append(states, l.regimes...)
	l.resolveStarts(places)
}

// components checks one formula of a state. No scalar draw of the given kinds may fill a vector.
func components(state, e *entry, x, v formula.Value, draws formula.Uses) []*graph.Node {
	nodes := fit(e.at, v, state.name, x.Shape)
	if len(nodes) > 1 && (v.Shared&draws != 0 || v.Shape == nil && v.Uses&draws != 0) {
		e.at.Failf("one scalar draw would fill all %[1]d components of %[2]s; draw a vector, as in brownian(%[1]d) or "+
			"normal(repeat(0, %[1]d), 1), or list the components to share it on purpose, as in [dW, dW]", len(nodes), state.name)
	}
	if !x.Axes().Has(graph.Particle) && v.Axes().Has(graph.Particle) {
		e.at.Failf("%s is common, so it can use only common values: means, common noise and other common states", state.name)
	}
	return nodes
}

func (l *loader) start(state *entry, x formula.Value) []*graph.Node {
	e := state.child("init")
	sampler := &formula.Sampler{Name: state.name + ".init", Axes: x.Axes() & graph.Particle}
	return components(state, e, x, l.checked(e, sampler, context{"a starting value", future | summaries}), formula.StartDraw)
}

// resolveStarts writes each starting value without other states and without the time.
func (l *loader) resolveStarts(places map[*graph.Node]formula.Place) {
	states := map[*graph.Node]*State{}
	for i, s := range l.Control.States {
		states[s.Var] = &l.Control.States[i]
	}
	known, open := map[*graph.Node]*graph.Node{}, map[*State]bool{}
	var resolve func(*State)
	resolve = func(s *State) {
		if known[s.Var] != nil {
			return
		}
		if open[s] {
			places[s.Var].Failf("the starting value of %s depends on itself", s.Var.Name)
		}
		open[s] = true
		for _, n := range graph.Order(s.Init) {
			switch n.Op {
			case graph.Variable:
				resolve(states[n])
			case graph.Table:
				known[n] = l.g.Const(n.Values[0])
			}
		}
		s.Init = l.g.Substitute(known, s.Init)[0]
		finite(places[s.Var], formula.Scalar(s.Init, 0))
		if x := s.Init.Value; s.Init.Op == graph.Const && s.Boundary != "" && s.Boundary != "wrap" && (x < s.Low || x > s.High) {
			places[s.Var].Failf("%s starts at %v, outside its range from %v to %v", s.Var.Name, x, s.Low, s.High)
		}
		s.Init = s.confine(l.g, s.Init)
		known[s.Var] = s.Init
	}
	for i := range l.Control.States {
		resolve(&l.Control.States[i])
	}
}

// move returns the value of d or of next for each component.
func (l *loader) move(state *entry, x formula.Value) []*graph.Node {
	d, next := state.child("d"), state.child("next")
	if d.present() == next.present() {
		state.key.Failf("a state needs exactly one of d (its increment) and next (its next value)")
	}
	dynamics := context{"the move of a state", summaries}
	if next.present() {
		return components(state, next, x, l.decisive(next, dynamics), formula.Brownian|formula.StepDraw)
	}
	v := l.decisive(d, dynamics)
	switch {
	case v.Degree == formula.Nonlinear:
		d.at.Failf("d must be linear in dt and the increments of the noises, which have their factor of sqrt(dt) or dt already; for another kind of step, give next")
	case v.Degree != formula.Linear && !v.IsZero():
		d.at.Failf("a part of d is not multiplied by dt or by the increment of a noise; is *dt missing? For a discrete map, give next")
	}
	return components(state, d, x, v, formula.Brownian)
}

// advance returns x + increment. It adds up the terms that are known before the time loop first,
// so that the loop adds them as one.
func advance(g *graph.Graph, x, increment *graph.Node) *graph.Node {
	var split func(n *graph.Node, depth int) (late, early *graph.Node)
	split = func(n *graph.Node, depth int) (late, early *graph.Node) {
		const maxDepth = 6 // a sum may share its terms, and is then exponential as a tree
		switch {
		case !n.Dynamic():
			return g.Const(0), n
		case n.Op != graph.Add && n.Op != graph.Sub || depth == maxDepth:
			return n, g.Const(0)
		}
		lateA, earlyA := split(n.Args[0], depth+1)
		lateB, earlyB := split(n.Args[1], depth+1)
		return g.Apply(n.Op, lateA, lateB), g.Apply(n.Op, earlyA, earlyB)
	}
	late, early := split(increment, 0)
	return g.Add(x, g.Add(late, early))
}

// boundaries returns a State with its boundary for each component of x.
func (l *loader) boundaries(state *entry, x formula.Value) []State {
	states := make([]State, len(x.Nodes))
	e, boundary := state.child("range"), state.child("boundary").word()
	if e.present() != (boundary != "") {
		state.key.Failf(`range and boundary go together, as in range = [0, 1] and boundary = "reflect"`)
	}
	if boundary == "" {
		return states
	}
	v := l.extended(e)
	if !slices.Equal(v.Shape, []int{2}) && !slices.Equal(v.Shape, []int{len(states), 2}) {
		e.at.Failf("a range is [low, high], or one such pair for each component of %s, not %s", state.name, formula.Describe(v.Shape))
	}
	ends := v.Numbers()
	for i := range states {
		low, high := ends[2*i%len(ends)], ends[(2*i+1)%len(ends)]
		if !(low < high) {
			e.at.Failf("each pair of a range is [low, high], and %v is not below %v", low, high)
		}
		if boundary == "wrap" && math.IsInf(high-low, 0) {
			e.at.Failf("a range that wraps must be finite")
		}
		states[i] = State{Boundary: boundary, Low: low, High: high}
	}
	return states
}

// confine applies the state's boundary to x.
func (s State) confine(g *graph.Graph, x *graph.Node) *graph.Node {
	width := s.High - s.Low
	hasLow, hasHigh := !math.IsInf(s.Low, 0), !math.IsInf(s.High, 0)
	// fold takes whole periods off x until it lies in [from, from + period).
	fold := func(from, period float64) *graph.Node {
		return g.Sub(x, g.Scale(g.Apply(graph.Floor, g.Scale(g.Shift(x, -from), 1/period)), period))
	}
	// A mirror written with Max or Min leaves a point inside exactly as it is.
	mirror := func(op graph.Op, x *graph.Node, wall float64) *graph.Node {
		return g.Apply(op, x, g.Sub(g.Const(2*wall), x))
	}
	switch {
	case s.Boundary == "":
		return x
	case s.Boundary == "wrap":
		return fold(s.Low, width)
	case s.Boundary == "reflect" && hasLow && hasHigh:
		return g.Apply(graph.Min, mirror(graph.Max, fold(s.Low-width, 2*width), s.Low), g.Const(s.High))
	}
	limit := func(op graph.Op, wall float64) *graph.Node {
		if s.Boundary == "reflect" {
			return mirror(op, x, wall)
		}
		return g.Apply(op, x, g.Const(wall))
	}
	if hasLow {
		x = limit(graph.Max, s.Low)
	}
	if hasHigh {
		x = limit(graph.Min, s.High)
	}
	return x
}
