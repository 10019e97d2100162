package control

import (
	"math"

	"github.com/torchmfc/torchmfc/torchmfc/internal/exact"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
)

// searchTogether is the pilot's line search in a game, whose agents minimise no common cost. All move along the line together
// until none gains by going further. move sets the feedback to a point of the line, and slope returns the held gradient along it.
func (p *pilot) searchTogether(sim *plain.Simulation, guess float64, move func(length float64), slope func() float64) {
	const doublings, halvings, spent = 12, 30, 0.05
	first := slope()
	// An agent still gains at a length if the cost is finite there, and more than a small share of the first slope is left.
	gains := func(length float64) bool {
		move(length)
		return slope() < spent*first && !math.IsInf(p.cost(sim), 1)
	}
	length := guess
	if gains(length) {
		for i := 0; i <= doublings && gains(4*length); i++ {
			length *= 4
		}
		if length > math.Ldexp(guess, 2*doublings) { // one such line does not rule out a stable equilibrium, so training will judge
			length = guess
		} else if gains(2 * length) {
			length *= 2
		}
	} else {
		for length /= 2; !gains(length); length /= 2 {
			if length < math.Ldexp(guess, -halvings) {
				length = 0
				break
			}
		}
	}
	move(length)
	p.gained -= length * (first + slope()) / 2
}

// distance returns the gap of zero control in a game, where its cost may equal the equilibrium's by chance. It is 0 for a planner.
func (p *pilot) distance(lq *exact.LQ) float64 {
	if !p.game {
		return 0
	}
	open := *p.open
	open.Costs = []graph.Term{{Name: "gap", Value: lq.Gap(p.g)}}
	sim := p.e.Bind(open.Substitute(p.g, p.bounded(nil)), p.size)
	defer sim.Free()
	sim.Draw(p.key)
	if gap := p.cost(sim); graph.Finite(gap) {
		return gap
	}
	return 0
}
