package plain

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// Diagnose replays the batch one step at a time. If a state or a cost is not finite, it returns
// an error that names the step and the formula where that began.
func (sim *Simulation) Diagnose(w Weights) error {
	starts := map[*graph.Node]float64{}
	return sim.replay(w, func(f *frame, roots []*graph.Node) error {
		if err := f.firstExplosion(sim.vars, starts); err != nil {
			return err
		}
		return f.firstFault(roots)
	})
}

// ErrExplodes marks a diagnosis that blames a state's growth.
var ErrExplodes = errors.New("explodes")

// firstExplosion looks for a state that has grown so far from its start that its square will soon overflow.
// It fills in starts when it first sees the states.
func (f *frame) firstExplosion(states []*graph.Node, starts map[*graph.Node]float64) error {
	const growth = 1e12
	for _, state := range states {
		x, known := f.values[state]
		if !known {
			continue
		}
		size := floats.Norm(x.Float64s(), math.Inf(1))
		if starts[state] == 0 {
			starts[state] = max(size, 1)
		}
		if size > growth*starts[state] {
			return fault.Input.Errorf("%s: state %s %w, and reaches %.2g at step %d; if its equation is stable, "+
				"the time step is too long: raise steps or substeps in [time]", state.Origin, state.Name, ErrExplodes, size, f.step)
		}
	}
	return nil
}

// DiagnoseGradient explains a gradient that is not finite although every value is.
func (sim *Simulation) DiagnoseGradient(w Weights) error {
	if err := sim.replay(w, (*frame).firstInfiniteSlope); err != nil {
		return err
	}
	return fault.Input.Errorf("the cost is finite but its gradient is not: look for a root or a power of something " +
		"that reaches 0, as the distance does in a pair_mean, or for dynamics too unstable for the time step")
}

// replay shows inspect what each step computes, and stops at its first error.
func (sim *Simulation) replay(w Weights, inspect func(f *frame, roots []*graph.Node) error) (err error) {
	p := sim.plan
	var inits, finals []*graph.Node
	for _, s := range p.States {
		inits = append(inits, s.Init)
	}
	for _, term := range p.Costs {
		if term.Final {
			finals = append(finals, term.Value)
		}
	}
	sim.engine.Session.Scope(func() {
		r := sim.rollout(w)
		err = inspect(r.at(p.First, 1), inits)
		states := sim.start(r)
		for step := p.First; err == nil && step <= p.Steps; step++ {
			states = r.Session.Returning(func() []torch.Tensor {
				f := r.at(step, 1)
				f.set(sim.vars, states)
				if step == p.Steps {
					err = inspect(f, finals)
					return nil
				}
				err = inspect(f, slices.Concat(p.Running, sim.nexts))
				next := sim.next(f)
				for i, t := range next {
					if t.RequiresGrad() {
						next[i] = t.Leaf() // still marked as controlled, but without its history
					}
				}
				return next
			})
		}
	})
	return err
}

// firstInfiniteSlope looks for the root of a controlled quantity that is 0.
func (f *frame) firstInfiniteSlope(roots []*graph.Node) error {
	for _, n := range graph.Order(roots...) {
		if n.Op != graph.Sqrt && (n.Op != graph.Pow || n.Args[1].Value >= 1) || n.Args[0].Op == graph.Gate {
			continue
		}
		if x := f.value(n.Args[0]); x.RequiresGrad() && count(x.Equal(f.number(0)).To(f.Options)) > 0 {
			return fault.Input.Errorf("%s: the gradient of %s is infinite at step %d, where its argument is 0; "+
				"use norm, or add a small number to the argument", n.Origin, n.Op, f.step)
		}
	}
	return nil
}

func (f *frame) firstFault(roots []*graph.Node) error {
	for _, n := range roots {
		if bad := f.notFinite(n); count(bad) > 0 {
			n = f.cause(n, bad)
			return fault.Input.Errorf("%s: at step %d, %s", n.Origin, f.step, explain(n))
		}
	}
	return nil
}

// explain says how a node made a value that is not finite from finite ones.
func explain(n *graph.Node) string {
	switch {
	case n.Op == graph.Lookup:
		return "an index is out of range or not whole"
	case n.Op == graph.Where && n.Args[2].Op == graph.Const && math.IsNaN(n.Args[2].Value):
		return "an index is out of range, or a jump rate is negative or too high for one step"
	case n.Op == graph.Sqrt || n.Op == graph.Pow && n.Args[1].Op == graph.Const && n.Args[1].Value > 0 && n.Args[1].Value != math.Floor(n.Args[1].Value):
		name, what := "x", "a value"
		if x := underGates(n.Args[0]); x.Op == graph.Variable {
			name, what = x.Name, x.Name
		}
		return fmt.Sprintf("%s is negative under sqrt or a fractional power; %s, as in sqrt(pos(%s))", what, PosAdvice, name)
	case n.Op == graph.Pair:
		return "a mean over pairs is not finite; for a kernel that is infinite at distance 0, use others_mean"
	case n.Op == graph.Const && graph.Finite(n.Value), n.Op == graph.Table && graph.Finite(slices.Max(n.Values)-slices.Min(n.Values)):
		return "a constant is beyond the range of float32, which ends at 3.4e38; use larger units, or write inf for no limit"
	case n.Args == nil:
		return "a number is not finite"
	default:
		return "the result of " + n.Op.String() + " is not finite"
	}
}

// PosAdvice is part of the diagnosis of a negative value under a root, which no setting of training would mend.
const PosAdvice = "an Euler step can take a positive quantity below 0, so guard it with pos"

func underGates(n *graph.Node) *graph.Node {
	for n.Op == graph.Gate {
		n = n.Args[1]
	}
	return n
}

// cause follows the elements of n that bad marks back to the node that made them from finite inputs.
func (f *frame) cause(n *graph.Node, bad torch.Tensor) *graph.Node {
	for i, input := range n.Inputs() {
		marked := f.notFinite(input)
		if n.Op.Elementwise() {
			marked = marked.Mul(bad)
		}
		if n.Op == graph.Where && i == 1 {
			marked = f.truth(n.Args[0]).Where(marked, f.number(0))
		}
		if input.Origin != "" && count(marked) > 0 && (input.Op != graph.Const || n.Op != graph.Where) {
			return f.cause(input, marked)
		}
	}
	return n
}

// notFinite is 1 where a node's value is infinite or NaN, and 0 elsewhere.
func (f *frame) notFinite(n *graph.Node) torch.Tensor {
	return f.value(n).IsFinite().Where(f.number(0), f.number(1))
}

func count(marks torch.Tensor) float64 { return marks.SumAll().Item() }
