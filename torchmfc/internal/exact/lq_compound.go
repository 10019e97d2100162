package exact

import (
	"math"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
)

// compound returns a sum of jumps with independent sizes as one draw, whose moments follow from Wald's identities.
func (e *expansion) compound(sum *graph.Node, c problem.Compound) polynomial {
	if !e.draws.describe(c.Count).pure || !e.draws.describe(c.Size).pure || c.Count.Axes != c.Size.Axes {
		return nil
	}
	count, countKnown := e.draws.claim(c.Count)
	size, sizeKnown := e.draws.claim(c.Size)
	if !countKnown || !sizeKnown {
		return nil
	}
	return e.introduce(source{
		node: sum, expectation: count.expectation * size.expectation,
		variance: count.expectation*size.variance + count.variance*size.expectation*size.expectation,
	})
}

// farOrigins returns the mean start of each state that starts far from 0. Such a state is measured
// from there, since the squares in its costs would otherwise cancel beyond the digits of float64.
func farOrigins(p *problem.Problem) map[*graph.Node]float64 {
	const far = 1e3
	e, origins := newExpansion(p.Graph.Fork(), 1), map[*graph.Node]float64{}
	for _, state := range p.Control.States {
		if origin := e.expand(state.Init).at(monomial{}, 0); math.Abs(origin) > far {
			origins[state.Var] = origin
		}
	}
	return origins
}

// lessOrigin returns the start or the next value of a state, measured from the state's origin.
func (e *expansion) lessOrigin(state, value *graph.Node) polynomial {
	p := e.expand(value)
	if p == nil || e.origins[state] == 0 {
		return p
	}
	return e.combine(1, p, -e.origins[state], polynomial{{}: e.g.Const(1)})
}
