package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/rs/zerolog"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

const (
	// settled is the share of its size by which a cost may still move when its substeps are halved.
	settled = 0.02
	// maxRefinedWork bounds the operations of one refined rollout, over all its steps, in the search for enough substeps.
	maxRefinedWork = 1 << 21
)

// refinement measures how far a feedback's cost moves on shorter Euler steps, on a small part of an evaluation's batch.
// It returns nil if no state is written with d.
func (m *model) refinement(ctx context.Context, e *plain.Engine, f feedback, w plain.Weights, size graph.Size, k key.Key) (*result.Refinement, error) {
	if !m.Refinable() {
		return nil, nil
	}
	own, split := max(m.Substeps, 1), 4
	if own > 8 {
		split = 2
	}
	if e.Options.Device.IsCUDA() {
		e = e.Bare() // compiling two more kernels would take longer than these small batches
	}
	var costs [2][]float64
	for i, every := range []int{split, 1} {
		program := m.source.Refined(m.g, own*split, every).Substitute(m.g, f)
		program.Float64 = m.open.Float64
		samples, err := e.Measure(ctx, program, w, size, k)
		if err != nil {
			return nil, err
		}
		costs[i] = samples.Total()
	}
	r := &result.Refinement{Substeps: own * split, Estimate: result.Paired(costs[1], costs[0])}
	if !graph.Finite(r.Mean) || !graph.Finite(r.Stderr) {
		zerolog.Ctx(ctx).Warn().Msgf("the cost is not finite with time.substeps = %d, so this result depends on the length of the step", r.Substeps)
		return nil, nil
	}
	return r, nil
}

// refinementSize returns the part of an evaluation's batch on which its refinement is measured.
func (m *model) refinementSize(size graph.Size, fixedParticles bool) graph.Size {
	if !fixedParticles {
		size.Particles = max(size.Particles/16, min(size.Particles, 16))
	}
	if !plain.Coupled(m.open) {
		size.Populations = max(size.Populations/8, 16)
	}
	return size
}

// level is a feedback's outcome on one Euler scheme, for each population.
type level struct {
	costs []float64
	// sizes are the costs without their signs, so that a cost near 0, or of both signs, is not judged by a ratio.
	sizes []float64
	// negative is, for each state, the share of particles and steps at which it is below 0.
	negative []float64
}

// level simulates a feedback with so many substeps, of which each run of every is taken as one.
func (p *probe) level(f feedback, substeps, every int) (l level) {
	g, program := p.g, p.source.Refined(p.g, substeps, every)
	terms, steps := len(program.Costs), float64(program.Steps)
	for _, term := range program.Costs {
		size := g.Apply(graph.Abs, term.Value)
		program.Costs = append(program.Costs, graph.Term{Value: size, Final: term.Final})
		if term.Final { // one that all but vanishes is judged by what it would have been earlier
			earlier := g.Apply(graph.Where, g.Apply(graph.Less, size, g.Const(math.MaxFloat32)), size, g.Const(0))
			program.Costs = append(program.Costs, graph.Term{Value: g.Scale(earlier, 1e-3/steps)})
		}
	}
	sizes := len(program.Costs)
	for _, s := range program.States {
		program.Costs = append(program.Costs, graph.Term{Value: g.Scale(g.Apply(graph.Less, s.Next, g.Const(0)), 1/steps)})
	}
	samples := p.run(program, f)
	for _, shares := range samples[sizes:] {
		l.negative = append(l.negative, mean(shares))
	}
	l.costs, l.sizes = samples[:terms].Total(), samples[terms:sizes].Total()
	return l
}

// move returns the distance between two levels' costs and its error, as shares of the larger size.
// For a positive cost, a half is a factor of two. It is 1 if a cost is not finite.
func move(a, b level) result.Estimate {
	size, d := max(mean(a.sizes), mean(b.sizes)), result.Paired(a.costs, b.costs)
	switch {
	case size == 0:
		return result.Estimate{}
	case !graph.Finite(size) || !graph.Finite(d.Stderr):
		return result.Estimate{Mean: 1}
	}
	return result.Estimate{Mean: math.Abs(d.Mean) / size, Stderr: d.Stderr / size}
}

// doubles reports whether the cost moves by a factor of two: beyond doubt, or in most populations.
// The second test serves where a few paths explode far beyond the others.
func doubles(a, b level) bool {
	var up, down int
	for i := range a.costs {
		switch d, half := a.costs[i]-b.costs[i], max(a.sizes[i], b.sizes[i])/2; {
		case half > 0 && d >= half:
			up++
		case half > 0 && -d >= half:
			down++
		}
	}
	d := move(a, b)
	return d.Mean-d.Stderr >= 0.5 && surely(d) > 0 || d.Mean >= 0.5 && 4*max(up, down) >= 3*len(a.costs)
}

// enoughSubsteps returns a number of substeps at which a feedback's cost has settled, or else the most that it tried.
func (p *probe) enoughSubsteps(f feedback) (substeps int, ok bool) {
	work := p.open.Steps * len(graph.Order(p.open.Roots()...))
	for substeps = 2; ; substeps *= 2 {
		d := move(p.level(f, substeps, 2), p.level(f, substeps, 1))
		if last := substeps == problem.MaxSubsteps || 2*substeps*work > maxRefinedWork; last || d.Mean+d.Stderr <= settled {
			return substeps, d.Mean <= 10*settled
		}
	}
}

// checkStep refuses steps that are too long for the equations, as judged under zero control. That alone may mislead, as where
// it lets a state grow that any sensible policy holds. So unless a state overshoots, the cost
// must also move by a factor of two under the rough feedback.
func (p *probe) checkStep(rough feedback, scales *settings.Scales) error {
	if p.Endless && p.Refinable() && p.Substeps == 0 && p.runsAway(rough) {
		return p.checkStepUnder(rough, nil)
	}
	if err := p.checkStepUnder(p.bounded(nil), rough); err != nil || !p.Refinable() || p.Substeps > 0 {
		return err
	}
	// A state that starts at rest shows its instability only once a control moves it. If a slight control is enough for that, the
	// pilot could use only slight ones, and the cost is compared under a much larger one.
	constant := func(factor float64) feedback {
		f := feedback{}
		for _, v := range p.vars() {
			f[v] = p.g.Const(factor * cmp.Or(scales.Controls[v.Name].Spread, 1))
		}
		return p.bounded(f)
	}
	if p.zigzag(constant(1e-2)) == nil {
		return nil
	}
	return p.checkStepUnder(constant(1e2), nil)
}

// checkStepUnder is checkStep with f in place of zero control. The rough feedback may be nil.
func (p *probe) checkStepUnder(f, rough feedback) error {
	if !p.Refinable() || p.Substeps > 0 || p.source.Source.Format1 {
		return nil
	}
	coarse, finer := p.level(f, 2, 2), p.level(f, 2, 1)
	if slices.ContainsFunc(coarse.costs, math.IsNaN) && !p.explodes(f) {
		return nil // a formula is at fault, and the rollout that follows names it
	}
	// A cost that moves by a factor of two in the limit moves by about a quarter when its steps are halved.
	steady := func(a, b level) bool { d := move(a, b); return d.Mean+2*d.Stderr < 0.1 }
	if p.lostSign(coarse, finer, 0.7) == nil &&
		(steady(coarse, finer) || rough != nil && p.zigzag(f) == nil && steady(p.level(rough, 2, 2), p.level(rough, 2, 1))) {
		return nil
	}
	wide := *p
	wide.size.Populations *= 4
	substeps, ok := wide.enoughSubsteps(f)
	if !ok && rough != nil {
		f, rough = rough, nil
		substeps, ok = wide.enoughSubsteps(f)
	}
	coarse, fine := wide.level(f, substeps, substeps), wide.level(f, substeps, 1)
	remedy := fmt.Sprintf("set substeps = %d in [time], or steps = %d", substeps, substeps*p.open.Steps)
	switch {
	case !ok:
		remedy = fmt.Sprintf("it has not settled even then, so raise steps in [time] far above %d, or check that the equations have a finite solution", substeps*p.open.Steps)
	case substeps*p.open.Steps > problem.MaxSteps:
		remedy = fmt.Sprintf("set substeps = %d in [time]", substeps)
	}
	refuse := func(origin, cause string) error {
		refined := "overflows"
		if cost := mean(fine.costs); graph.Finite(cost) {
			refined = fmt.Sprintf("becomes %.4g", cost)
		}
		return fault.Input.Errorf("%s: the time step is too long: %sa trial cost of %.4g %s when each step is divided into %d; %s. "+
			"If the steps are meant as they are, set substeps = 1", origin, cause, mean(coarse.costs), refined, substeps, remedy)
	}
	if s := p.lostSign(coarse, fine, 0.1); s != nil && ok && !doubles(coarse, fine) && surely(move(coarse, fine)) > settled {
		return refuse(s.Var.Origin, fmt.Sprintf("it takes state %s below 0, which its equation does not, and ", s.Var.Name))
	}
	if !doubles(coarse, fine) || slices.ContainsFunc(fine.costs, math.IsNaN) && ok {
		return nil
	}
	if s := p.zigzag(f); s != nil {
		return refuse(s.Var.Origin, fmt.Sprintf("state %s overshoots at every step, and ", s.Var.Name))
	}
	if rough != nil {
		steered, best := wide.level(rough, substeps, substeps), wide.level(rough, substeps, 1)
		if !(mean(best.costs) <= mean(fine.costs)) {
			best = fine
		}
		if !doubles(steered, best) {
			return nil
		}
	}
	return refuse(p.source.Source.Name, "")
}

// lostSign returns a state that is often negative on the coarse steps, and less than the given share as often on the fine ones.
func (p *probe) lostSign(coarse, fine level, share float64) *problem.State {
	const often = 0.03
	for i, s := range p.States {
		if coarse.negative[i] > often && fine.negative[i] < share*coarse.negative[i] && (graph.Bounds{}).At(s.Init, 0).Low != 0 {
			return &p.States[i]
		}
	}
	return nil
}

// zigzag returns a state that turns back at nearly every one of the file's own steps, as Euler's scheme does past its limit of stability.
func (p *probe) zigzag(f feedback) (state *problem.State) {
	program, most := p.under(f), 0.75
	program.Float64 = !p.narrow
	p.rollout(program, stateVars(program), func(r plain.Result) {
		for i, recorded := range r.Recorded {
			x := slices.Concat(recorded.Float64s(), r.Last[i].Float64s())
			row := len(x) / (program.Steps + 1)
			var turns, moves float64
			for j := 2 * row; j < len(x); j++ {
				product := (x[j] - x[j-row]) * (x[j-row] - x[j-2*row])
				if product < 0 {
					turns++
				}
				if math.Abs(product) > 0 {
					moves++
				}
			}
			if turns/moves > most && p.States[i].Refinable() {
				state, most = &p.States[i], turns/moves
			}
		}
	})
	return state
}

// explodes reports whether a state's explosion is why a feedback's cost is not finite.
func (p *probe) explodes(f feedback) bool {
	sim := p.e.Bind(p.under(f), p.size)
	defer sim.Free()
	sim.Draw(p.key)
	return errors.Is(sim.Diagnose(p.weights), plain.ErrExplodes)
}
