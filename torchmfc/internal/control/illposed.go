package control

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

// checkLowerBound refuses a cost that keeps falling as a control grows. It tries large constants of either sign,
// and large multiples of the rough feedback.
func (p *probe) checkLowerBound(rough feedback) error {
	if p.game { // the planner's cost may fall without limit in a game that has an equilibrium
		return nil
	}
	idle := p.bounded(nil)
	for _, a := range p.Controls {
		if a.MaxNorm != nil || a.Min != nil && a.Max != nil {
			continue
		}
		directions := []func(v *graph.Node) *graph.Node{
			func(*graph.Node) *graph.Node { return p.g.Const(1e6) },
			func(*graph.Node) *graph.Node { return p.g.Const(-1e6) },
			func(v *graph.Node) *graph.Node { return p.g.Sub(rough[v], idle[v]) },
		}
		for _, direction := range directions {
			if p.keepsFalling(func(factor float64) feedback {
				f := maps.Clone(rough)
				for _, v := range a.Vars {
					f[v] = p.g.Add(idle[v], p.g.Scale(direction(v), factor))
				}
				return p.bounded(f)
			}) {
				return fault.Input.Errorf("%s: the cost has no lower bound: it falls without limit as control %s grows; "+
					"raise the cost of the control, or bound it with min and max", a.Vars[0].Origin, a.Name)
			}
		}
	}
	return nil
}

// keepsFalling reports whether the cost falls along a ray of feedbacks, each time by nearly as much as before or more.
// A cost that only approaches a limit does not.
func (p *probe) keepsFalling(along func(factor float64) feedback) bool {
	before, fall := p.costs(along(1)), 0.0
	if !graph.Finite(mean(before)) {
		return false
	}
	for factor := 1e3; factor <= 1e12; factor *= 1e3 {
		costs := p.costs(along(factor))
		d := result.Paired(before, costs)
		if !(surely(d) > 1e-6*math.Abs(mean(before)) && d.Mean >= 0.9*fall) {
			return false
		}
		before, fall = costs, d.Mean
	}
	return true
}

// checkClamps refuses a problem in which it pays to push a state against its clamp, as in selling from an empty battery.
// It takes out of the feedback the part that the clamp throws away. That leaves the state's path as it is, so at an honest
// wall, where pushing only costs, the cost does not rise.
func (p *probe) checkClamps(rough feedback) error {
	const share = 0.1 // of what the feedback gains
	g, idle := p.g, p.bounded(nil)
	var costs, idleCosts []float64
	for _, s := range p.States {
		pushing := p.pushing(s)
		if len(pushing) == 0 {
			continue
		}
		if costs == nil {
			costs, idleCosts = p.costs(rough), p.costs(idle)
		}
		resting, thrifty := maps.Clone(rough), maps.Clone(rough)
		for _, v := range pushing {
			resting[v] = idle[v]
		}
		free := g.Substitute(rough, s.Free)[0]
		lost, push := g.Sub(free, g.Substitute(rough, s.Next)[0]), g.Sub(free, g.Substitute(resting, s.Free)[0])
		leakOf := func(lost *graph.Node) result.Estimate {
			wasted := g.Apply(graph.Where, push, g.Clamp(g.Div(lost, push), g.Const(0), g.Const(1)), g.Const(0))
			for _, v := range pushing {
				thrifty[v] = g.Sub(rough[v], g.Mul(wasted, g.Sub(rough[v], idle[v])))
			}
			return result.Paired(p.costs(thrifty), costs)
		}
		if leak, gain := leakOf(lost), mean(idleCosts)-mean(costs); gain > 0 && surely(leak) > share*gain {
			atLow := leakOf(g.Apply(graph.Min, lost, g.Const(0))).Mean > leak.Mean/2
			return fault.Input.Errorf("%s: a policy gets something for nothing by pushing %s against its clamp: the clamp undoes the move, "+
				"but the cost keeps the gain (%.3g of %.3g in a trial); %s. If the gain is meant, write the state with next and clamp(...) in place of range",
				s.Var.Origin, s.Var.Name, leak.Mean, gain, p.boundsAdvice(s, pushing[0], atLow))
		}
	}
	return nil
}

// pushing returns the controls that move a clamped state directly. It leaves out one that also moves another state
// with a boundary, since that is how a particle slides along a wall, and one that is shared too widely to follow the state.
func (m *model) pushing(s problem.State) []*graph.Node {
	if s.Boundary != "clamp" {
		return nil
	}
	read := map[*graph.Node][]*graph.Node{}
	reads := func(s problem.State, v *graph.Node) bool {
		if read[s.Var] == nil {
			read[s.Var] = graph.Find(graph.Variable, s.Free)
		}
		return slices.Contains(read[s.Var], v)
	}
	return slices.DeleteFunc(m.vars(), func(v *graph.Node) bool {
		shared := !v.Axes.Has(graph.Particle) && s.Var.Axes.Has(graph.Particle) || slices.Contains(m.varsOf(problem.Constant), v)
		return !reads(s, v) || shared || slices.ContainsFunc(m.States, func(other problem.State) bool {
			return other.Var != s.Var && other.Boundary != "" && reads(other, v)
		})
	})
}

// boundsAdvice says how to bound a control so that it cannot push a state past the end of its range that leaks.
// It gives the formulas if the state moves at a constant drift plus a constant multiple of the control, noise aside.
func (m *model) boundsAdvice(s problem.State, control *graph.Node, atLow bool) string {
	a := m.Controls[slices.IndexFunc(m.Controls, func(a problem.Action) bool { return slices.Contains(a.Vars, control) })]
	advice := fmt.Sprintf("write the min and max of control %s in terms of %s, so that no step leaves the range", a.Name, s.Var.Name)
	velocity := func(x, u float64) float64 {
		with := feedback{s.Var: m.g.Const(x), control: m.g.Const(u)}
		for _, noise := range graph.Find(graph.Noise, s.Free) {
			if noise.Law == graph.Normal && noise.Axes.Has(graph.Time) {
				with[noise] = m.g.Const(0)
			}
		}
		if next := m.g.Substitute(with, s.Free)[0]; next.Op == graph.Const {
			return (next.Value - x) * float64(m.open.Steps) / m.Horizon
		}
		return math.NaN()
	}
	drift := velocity(0, 0)
	rate := velocity(0, 1) - drift
	if !(math.Abs(velocity(1, -2)-drift+2*rate) < 1e-9*math.Abs(rate)) || len(a.Vars) > 1 {
		return advice + `, as min = "-x/dt" does for d = "u*dt" and a range from 0`
	}
	advice += ":"
	for i, key := range []string{"min", "max"} {
		low, end := (i == 0) == (rate > 0), s.High
		if low {
			end = s.Low
		}
		if math.IsInf(end, 0) || drift != 0 && low != atLow { // a drift may fairly spill over the other end
			continue
		}
		bound := fmt.Sprintf("(%v - %s)/dt", end, s.Var.Name)
		if drift != 0 {
			bound = fmt.Sprintf("(%s %+.9g)", bound, -drift)
		}
		if math.Abs(rate-1) > 1e-9 {
			bound = fmt.Sprintf("%s/(%.9g)", bound, rate)
		}
		if old := [][]*graph.Node{a.Min, a.Max}[i]; old != nil && old[0].Op == graph.Const {
			bound = fmt.Sprintf("%s(%v, %s)", []string{"max", "min"}[i], old[0].Value, bound)
		}
		advice += fmt.Sprintf(" %s = %q", key, bound)
	}
	return advice
}
