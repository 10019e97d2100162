package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/torchmfc/torchmfc/torchmfc/internal/exact"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

const (
	pilotRows, pilotParticles = 512, 16
	// separateSearches is the most components of one control that each get a line search of their own.
	separateSearches = 4
)

// reading says which inputs a round's linear feedback has.
type reading int

const (
	openLoop   reading = iota // those known in advance
	closedLoop                // the others
	everything
)

// More rounds would fit the pilot's small sample, as a strategy of doubling the stake does.
var pilotRounds = []reading{openLoop, everything, everything}

// pilot finds the sizes of a problem's quantities before any network exists. From zero control it
// takes a few steps of steepest descent among linear feedbacks, each with a line search. The first
// reads no state, since states that have not been steered yet may have a misleadingly small spread.
// No step depends on the problem's units.
type pilot struct {
	*model
	ctx     context.Context
	e       *plain.Engine
	size    graph.Size
	key     key.Key
	weights plain.Weights
	// sum is the feedback so far, before the bounds.
	sum feedback
	// gained is what an agent of a game has gained by the line searches so far.
	gained float64
}

// withPilot calls f with a pilot. It runs on the CPU, so that its result is the same on every device, and in float64 unless
// the problem is large.
func (m *model) withPilot(ctx context.Context, session *torch.Session, s settings.Settings, f func(*pilot)) error {
	particles := min(s.Particles, pilotParticles)
	if plain.Coupled(m.open) {
		particles = min(particles, coupledParticles)
	}
	e, free := m.trialEngine(ctx, session, torch.Float64)
	defer free()
	p := &pilot{
		model: m, ctx: ctx, e: e, weights: plain.Weights{}, sum: feedback{}, key: s.Key(key.Pilot),
		size: m.trialSize(graph.Size{Populations: pilotRows / particles, Particles: particles}, graph.Size{Populations: 8, Particles: 4}),
	}
	defer p.weights.Free()
	return session.Try(func() { f(p) })
}

// measureScales runs the pilot. Where the optimal feedback is known, it measures under that and searches for none.
func (m *model) measureScales(ctx context.Context, session *torch.Session, s settings.Settings, lq *exact.LQ) (scales *settings.Scales, err error) {
	defer func() {
		if errors.Is(err, errFloat32) {
			m.open.Float64 = true
			scales, err = m.measureScales(ctx, session, s, lq)
		}
	}()
	standardised := presets[s.Preset].standardised
	err = m.withPilot(ctx, session, s, func(p *pilot) {
		first := p.begin()
		if lq != nil && standardised {
			p.sum = lq.Feedback(m.g)
			scales = p.measure(m.open.Steps)
			m.vet(ctx, session, p.sum, p.weights, s.Particles, scales)
			scales.Cost = cmp.Or(max(math.Abs(first-lq.Optimal), p.distance(lq)), math.Abs(first), 1)
			scales.Cost = m.finiteGain(scales.Cost, lq.Optimal)
			for _, v := range m.vars() {
				scales.Controls[v.Name] = settings.Scale{Spread: cmp.Or(scales.Controls[v.Name].Spread, 1e-3)}
			}
			p.applyUsersScales(scales)
			return
		}
		first, scales = p.stabilise(first, p.measure(m.open.Steps))
		last := first
		rounds := pilotRounds
		if p.size.Populations*p.size.Particles <= pilotRows/4 { // a large problem, whose sample is smaller yet
			rounds = rounds[:2]
		}
		for _, reads := range rounds {
			last = p.descend(reads, scales)
			scales = p.measure(m.open.Steps)
		}
		m.vet(ctx, session, p.sum, p.weights, s.Particles, scales)
		scales.Stake = p.stake()
		scales.Cost = cmp.Or(max(first-last, p.gained, leastGain*scales.Stake), math.Abs(first), 1)
		scales.Cost = m.finiteGain(scales.Cost, last)
		p.raiseControlScales(scales, !standardised)
		p.applyUsersScales(scales)
	})
	return scales, err
}

// bind prepares the pilot's batch under a feedback. The caller frees it.
func (p *pilot) bind(f feedback, record ...*graph.Node) *plain.Simulation {
	f = p.bounded(f)
	program := p.under(f)
	if p.game {
		program = p.open.Held(p.g, f)
	}
	sim := p.e.Bind(program, p.size, p.g.Substitute(f, record...)...)
	sim.Draw(p.key)
	return sim
}

// cost returns the cost on the pilot's noise, or +Inf if that is not finite.
func (p *pilot) cost(sim *plain.Simulation) (cost float64) {
	if p.ctx.Err() != nil {
		p.e.Session.Fail(context.Cause(p.ctx))
	}
	p.e.Inference(func() { cost = sim.Run(p.weights).Loss.Item() })
	if !graph.Finite(cost) {
		return math.Inf(1)
	}
	return cost
}

// shifted returns the cost when the given controls are raised by a constant.
func (p *pilot) shifted(vars []*graph.Node, by float64) (feedback, float64) {
	f := maps.Clone(p.sum)
	for _, v := range vars {
		f[v] = p.g.Shift(f[v], by)
	}
	sim := p.bind(f)
	defer sim.Free()
	return f, p.cost(sim)
}

// begin starts from zero control or, where that has no finite cost, as under log(u), from the
// best constant. It returns the cost.
func (p *pilot) begin() float64 {
	for _, a := range p.Controls {
		for i, v := range a.Vars {
			p.sum[v] = p.rest(a, i)
		}
	}
	best, lowest := p.shifted(nil, 0)
	if math.IsInf(lowest, 1) {
		for exponent := -9; exponent <= 9; exponent++ {
			for _, sign := range []float64{1, -1} {
				if f, cost := p.shifted(p.vars(), sign*math.Pow10(exponent)); cost < lowest {
					best, lowest = f, cost
				}
			}
		}
	}
	if p.inFloat32() && !(math.Abs(lowest) < math.Sqrt(math.MaxFloat32)) { // the search would soon overflow
		p.open.Float64 = true
		return p.begin()
	}
	if math.IsInf(lowest, 1) {
		sim := p.bind(p.sum)
		defer sim.Free()
		p.e.Session.Fail(cmp.Or(sim.Diagnose(nil), fmt.Errorf("the pilot's cost is not finite")))
	}
	p.sum = best
	return lowest
}

// stabilise adds a feedback that holds states near their start, if they grow by orders of magnitude
// and it removes most of the cost. Their scales would otherwise be those of the explosion.
// It is given the cost and the scales so far, and returns the new ones.
func (p *pilot) stabilise(cost float64, whole *settings.Scales) (float64, *settings.Scales) {
	const growth, fall = 20, 30
	early := p.measure(1 + p.open.Steps/10)
	if cost <= 0 || !slices.ContainsFunc(p.Observe, func(f problem.Feature) bool {
		start, all := early.Features[f.Name], whole.Features[f.Name]
		return f.Value.Axes.Has(graph.Population) && all.Within+math.Abs(all.Center-start.Center) > growth*start.Spread
	}) {
		return cost, whole
	}
	before := maps.Clone(p.sum)
	if after := p.descend(closedLoop, early); 0 < after && after < cost/fall {
		return after, p.measure(p.open.Steps)
	}
	p.sum = before
	return cost, whole
}

// descend adds one linear feedback to the sum, and returns the new cost.
func (p *pilot) descend(reads reading, scales *settings.Scales) (cost float64) {
	e, s, vars := encoder{p.g, scales.Features}, p.e.Session, p.vars()
	inputs := slices.Concat([]*graph.Node{p.one()}, e.encode(p.Observe...), e.deviations(p.Embed...))
	patience := 1
	if reads == openLoop {
		patience = 4 // to look past a hill in the cost, such as an obstacle makes
	}
	if reads != everything {
		inputs = slices.DeleteFunc(inputs, func(x *graph.Node) bool { return x.Axes.Has(graph.Population) == (reads == openLoop) })
	}
	width := len(inputs)
	w := &graph.Weight{Name: fmt.Sprint("pilot", len(p.weights)), Shape: []int{len(vars), width}}
	linear := p.dense(&graph.Net{Name: w.Name, Layers: []graph.Layer{{W: w, Activation: graph.Linear}}}, inputs...)
	for i, v := range vars {
		p.sum[v] = p.g.Add(p.sum[v], p.linearPart(v, linear, i))
	}
	sim := p.bind(p.sum)
	defer sim.Free()

	gains := make([]float64, w.Size())
	set := func(values []float64) {
		p.weights[w].Free()
		s.Scope(func() { p.weights[w] = s.FromFloat64s(p.e.Options, values, w.Shape...).Leaf().Keep() })
	}
	set(gains)
	gradient := func() []float64 {
		slope := make([]float64, len(gains))
		s.Scope(func() {
			loss := sim.Run(p.weights).Loss
			if cost = loss.Item(); loss.RequiresGrad() {
				if grad := s.Grad([]torch.Tensor{loss}, []torch.Tensor{p.weights[w]}, nil)[0]; grad.Defined() {
					slope = grad.Float64s()
				}
			}
		})
		return slope
	}
	slope := gradient()
	var groups [][]*graph.Node
	for _, a := range p.Controls {
		groups = append(groups, searchGroups(a)...)
	}
	from := 0
	for _, group := range groups {
		to := from + len(group)*width
		if norm := floats.Norm(slope[from:to], 2); norm > 0 && graph.Finite(norm) && !p.stops(group[0]) { // nobody stops in the pilot, so that it meets every step
			move := func(length float64) {
				floats.ScaleTo(gains[from:to], -length/norm, slope[from:to])
				set(gains)
			}
			guess := cmp.Or(scales.Controls[group[0].Name].Spread/2, math.Abs(cost)/norm, 1)
			if p.game {
				p.searchTogether(sim, guess, move, func() float64 { return -floats.Dot(gradient()[from:to], slope[from:to]) / norm })
				cost = p.cost(sim)
			} else {
				var length float64
				length, cost = lineSearch(cost, guess, patience, func(length float64) float64 { move(length); return p.cost(sim) })
				move(length)
			}
		}
		from = to
	}
	return cost
}

// searchGroups returns the sets of an action's components that share a search.
func searchGroups(a problem.Action) [][]*graph.Node {
	if len(a.Vars) > separateSearches {
		return [][]*graph.Node{a.Vars}
	}
	return slices.Collect(slices.Chunk(a.Vars, 1))
}

// lineSearch returns a length within a factor of 2 of a minimum, and the cost there. It gives up
// after patience doublings in a row that gain nothing. Where the cost levels off, as it does at a bound,
// it takes the start of the level. start is the cost at 0.
func lineSearch(start, guess float64, patience int, cost func(length float64) float64) (length, lowest float64) {
	const shrinks, doublings, level = 12, 40, 0.02
	// A change counts against the gain so far, but also against the cost itself, since the start can be arbitrarily bad.
	slack := func(lowest float64) float64 { return level * min(start-lowest, 5*math.Abs(lowest)) }
	length, lowest = guess, cost(guess)
	for i := 0; lowest >= start; i++ {
		if i == shrinks {
			return 0, start
		}
		length /= 8
		lowest = cost(length)
	}
	first := length
	for i, misses := 1, 0; i <= doublings && misses < patience; i++ {
		longer := math.Ldexp(first, i)
		if next := cost(longer); next < lowest-slack(lowest) {
			length, lowest, misses = longer, next, 0
		} else {
			misses++
		}
	}
	if length != first {
		return length, lowest
	}
	for best := lowest; length > math.Ldexp(first, -doublings); {
		next := cost(length / 2)
		if next > best+slack(best) {
			break
		}
		length, lowest, best = length/2, next, min(best, next)
	}
	return length, lowest
}
