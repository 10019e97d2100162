// Package exact solves the problems whose optimum can be derived from their formulas: control
// problems that are linear-quadratic, and stopping problems that do not read the distribution.
package exact

import (
	"cmp"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
)

// maxSubsteps bounds the expansion of a step, whose work grows with the cube of its substeps.
const maxSubsteps = 32

// LQ is the solution of a linear-quadratic control problem on its time grid.
//
// Averaged over N particles, such a problem splits exactly into two ordinary ones: of a particle's
// deviation from its population's mean, and of that mean.
type LQ struct {
	// Optimal is the least expected cost that any feedback has.
	Optimal float64

	controls []*graph.Node
	weight   *graph.Node // of each step's gap, or nil
	parts    []*regulator
}

// Solve returns the solution for populations of the given size, or nil unless the problem is
// linear-quadratic with additive noise, no bounds, no constant control and full observation. It refuses such a problem
// if its cost has no lower bound.
func Solve(p *problem.Problem, particles int) (*LQ, error) {
	c := p.Control
	if !solvable(c) {
		return nil, nil
	}
	s := readSystem(p, particles)
	if s == nil {
		return nil, nil
	}
	lq := &LQ{controls: s.controls}
	if c.Endless {
		lq.weight = c.Weight
	}
	for _, share := range []part{mean, deviation} {
		if share == deviation && particles == 1 {
			break
		}
		r := s.regulator(share)
		solve := r.solve
		if c.Endless {
			solve = func() (float64, *unbounded) { return r.solveStationary(p.StepDiscount()) }
		}
		cost, unbounded := solve()
		if unbounded != nil {
			u, what := s.controls[unbounded.control], map[part]string{mean: "the population's mean of", deviation: "the spread of"}[share]
			return nil, fault.Input.Errorf("%s: the problem is ill-posed: at step %d the cost falls without limit as %s control %s grows; "+
				"raise the cost of the control, or bound it", u.Origin, unbounded.step, what, u.Name)
		}
		lq.Optimal, lq.parts = lq.Optimal+cost, append(lq.parts, r)
	}
	if !graph.Finite(lq.Optimal) {
		return nil, nil
	}
	return lq, nil
}

// solvable reports whether a problem is free of what no polynomial shows, such as bounds.
func solvable(c *problem.Control) bool {
	return c.Substeps <= maxSubsteps && len(c.Constraints) == 0 && !slices.ContainsFunc(c.Controls, func(a problem.Action) bool {
		return a.Min != nil || a.Max != nil || a.MaxNorm != nil || a.Scope == problem.Constant
	})
}

// Feedback returns the optimal value of each control variable, on a fork of the problem's graph.
func (lq *LQ) Feedback(g *graph.Graph) map[*graph.Node]*graph.Node {
	feedback := map[*graph.Node]*graph.Node{}
	for j, u := range lq.controls {
		feedback[u] = g.Const(0)
		for _, r := range lq.parts {
			if r.part == deviation && !u.Axes.Has(graph.Particle) {
				continue
			}
			for i, x := range r.states {
				feedback[u] = g.Sub(feedback[u], g.Mul(r.part.of(g, x.value(g)), overTime(g, r.gains, j, i)))
			}
		}
	}
	return feedback
}

// Gap returns a running cost whose expected total, under any feedback, is that feedback's cost
// less the optimum. It is never negative and is 0 under the optimal feedback, so it has far less
// noise than the cost itself.
func (lq *LQ) Gap(g *graph.Graph) *graph.Node {
	best, gap := lq.Feedback(g), g.Const(0)
	for _, r := range lq.parts {
		var errors []*graph.Node
		for j, u := range lq.controls {
			errors = append(errors, r.part.of(g, g.Sub(u, best[u])))
			row := g.Mul(errors[j], overTime(g, r.curvatures, j, j))
			for i := range j {
				row = g.Add(row, g.Mul(errors[i], g.Scale(overTime(g, r.curvatures, j, i), 2)))
			}
			gap = g.Add(gap, g.Mul(row, errors[j]))
		}
	}
	return g.Mul(gap, cmp.Or(lq.weight, g.Const(1)))
}

// overTime returns one element of each step's matrix.
func overTime(g *graph.Graph, matrices []*mat.Dense, row, column int) *graph.Node {
	values := make([]float64, len(matrices)+1)
	for step := range values {
		values[step] = matrices[min(step, len(matrices)-1)].At(row, column)
	}
	if slices.Min(values) == slices.Max(values) {
		return g.Const(values[0])
	}
	return g.Table(graph.Time, 1, values)
}
