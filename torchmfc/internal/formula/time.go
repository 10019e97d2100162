package formula

import (
	"maps"
	"math"
	"slices"

	"github.com/expr-lang/expr/ast"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// A formula of the time folds to a table with a row for each step, which tells nothing of the times in between. To find a
// condition that only holds there, such as t == 0.5 with 365 steps, a value also carries its formula in continuous time.

// timing is what is known of one component of a value between the steps.
type timing struct {
	// formula is the component as a formula of the clock, or nil if it reads more than the time and constants.
	formula *graph.Node
	// window is the product of the conditions on time that are factors of the component, as a formula of the clock.
	// windowAtSteps is its table. Both are nil if there is no such factor.
	window, windowAtSteps *graph.Node
}

// clock is the time in units of steps, as t reads it. stepNumber stands for n.
func (l *lowering) clock() *graph.Node      { return l.g.Variable("the clock", graph.Time) }
func (l *lowering) stepNumber() *graph.Node { return l.g.Variable("the step's number", graph.Time) }

// withClock gives the names t and n their formulas.
func (l *lowering) withClock(name string, v Value) Value {
	switch {
	case l.Format1 || v.Uses != Time || v.Nodes[0].Op != graph.Table:
	case name == "n":
		v.timings = []timing{{formula: l.stepNumber()}}
	case name == "t" && !l.Stopping:
		v.timings = []timing{{formula: l.g.Scale(l.clock(), v.Nodes[0].Values[1])}}
	}
	return v
}

func (v Value) timing(i int) timing {
	switch {
	case v.At(i).Op == graph.Const:
		return timing{formula: v.At(i)}
	case len(v.timings) != len(v.Nodes):
		return timing{}
	}
	return v.timings[min(i, len(v.timings)-1)]
}

// followTime returns the timings of a result that a rule built from the arguments.
func followTime(result Value, build rule, args []Value) []timing {
	if !slices.ContainsFunc(args, func(a Value) bool { return a.timings != nil }) {
		return nil
	}
	timings, x := make([]timing, len(result.Nodes)), make([]*graph.Node, len(args))
	for i := range timings {
		for j, a := range args {
			x[j] = a.timing(i).formula
		}
		if !slices.Contains(x, nil) {
			timings[i].formula = build(x...)
		}
	}
	return timings
}

// asCondition makes each component of a condition on time its own window, and checks it.
func (l *lowering) asCondition(node ast.Node, v Value) Value {
	for i, t := range v.timings {
		if t.formula != nil && v.Nodes[i].Op == graph.Table {
			v.timings[i].window, v.timings[i].windowAtSteps = t.formula, v.Nodes[i]
			v.Uses |= l.checkWindow(node, v.timings[i])
		}
	}
	return v
}

// asProduct gives a product the windows of its factors, so that 2*(t > a)*x*(t < b) is checked like a < t < b.
func (l *lowering) asProduct(node ast.Node, v Value, factors ...Value) Value {
	for i := range v.timings {
		product := &v.timings[i]
		if product.window != nil {
			continue // a condition on time alone, which is checked already
		}
		for _, factor := range factors {
			switch t := factor.timing(i); {
			case t.window == nil:
			case product.window == nil:
				product.window, product.windowAtSteps = t.window, t.windowAtSteps
			default:
				product.window, product.windowAtSteps = l.g.Mul(product.window, t.window), l.g.Mul(product.windowAtSteps, t.windowAtSteps)
				v.Uses |= l.checkWindow(node, *product)
			}
		}
	}
	return v
}

// checkWindow fails if a window holds between steps, but at no step and not at the horizon. If it does hold at the
// horizon, it returns AfterLastStep, since that is a mistake in some places only.
func (l *lowering) checkWindow(node ast.Node, t timing) Uses {
	rows := t.windowAtSteps.Values
	steps := len(rows) - 1
	if slices.Max(rows[:steps]) != 0 {
		return 0
	}
	// The step's number stays as it is until the next step. Only an equation for it, such as n == 2.5, means a time in between.
	between := l.g.Apply(graph.Floor, l.clock())
	if binary, ok := node.(*ast.BinaryNode); ok && binary.Operator == "==" {
		between = l.clock()
	}
	at := l.firstTrue(l.g.Substitute(map[*graph.Node]*graph.Node{l.stepNumber(): between}, t.window)[0], steps)
	switch {
	case at == 0:
		return 0
	case rows[steps] != 0:
		return AfterLastStep
	case !slices.Contains(graph.Order(t.window), l.clock()):
		l.at(node).Failf("this condition is never true: it holds at n = %.6g, and n is a whole number; round with floor, as in n == %d", at, int(at))
	}
	times, _ := l.Lookup("t", func() Place { return l.at(node) })
	dt := times.Nodes[0].Values[1]
	l.at(node).Failf("this condition is never true: it holds at t = %.6g, between the steps at %.6g and %.6g; for the step that "+
		"contains this time write t <= %.6[1]g < t + dt, or choose time.steps so that a step falls there", at*dt, math.Floor(at)*dt, math.Ceil(at)*dt)
	return 0
}

// firstTrue returns the first time between steps, in units of steps, at which it finds a formula of the clock true, or 0.
func (l *lowering) firstTrue(condition *graph.Node, steps int) float64 {
	// Closer to a step than this, a time is the step's own with an allowance for rounding, as in t > T - 1e-9.
	const panels, nearStep = 1024, 1e-4
	knots, _ := graph.NewCurve(condition).Knots(0, float64(steps), panels)
	l.spend(len(knots) * len(graph.Order(condition)) / 16)
	var times []float64
	for i, knot := range knots[1:] {
		times = append(times, (knots[i]+knot)/2, knot)
	}
	g := graph.New()
	g.Rounding = maps.Clone(l.g.Rounding)
	for i, holds := range g.Substitute(map[*graph.Node]*graph.Node{l.clock(): g.Table(graph.Time, 1, times)}, condition)[0].Values {
		if holds == 1 && math.Abs(times[i]-math.Round(times[i])) > nearStep {
			return times[i]
		}
	}
	return 0
}

// isShiftedTime reports whether an argument has the form t - delay, or n - steps.
func isShiftedTime(node ast.Node) bool {
	difference, ok := node.(*ast.BinaryNode)
	return ok && difference.Operator == "-" && (isIdentifier(difference.Left, "t") || isIdentifier(difference.Left, "n") || isShiftedTime(difference.Left))
}

// refuseDelay fails if a name that changes with time is given an earlier time, as in x(t - 1) or x[n - 1].
func (l *lowering) refuseDelay(node ast.Node, name string, argument ast.Node) {
	if !isShiftedTime(argument) || name == "t" || name == "n" {
		return
	}
	if v, _ := l.Lookup(name, func() Place { return l.at(node) }); v.Uses&(State|Control|Time) != 0 {
		l.at(node).Failf("formulas have no delays, and see %[1]s only at the present step; carry its past in a state: for k = 3 steps, "+
			`[state.past] with dim = 3, the history as init and next = "[%[1]s, past[0], past[1]]" makes past[k - 1] the value k steps ago`, name)
	}
}
