package control

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/rs/zerolog"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

// A problem with no horizon is simulated over a finite stretch, whose last weights stand for all later time.
// Nothing in it depends on the time, so the same step also serves for a stretch of any other length.

const (
	// lookahead is the time, in units of 1/discount, that must follow a step for its gradient to be right.
	lookahead = 4
	// truncation is the share of the cost that a measurement may leave out. It doubles its stretch at most mostDoublings times.
	truncation, mostDoublings = 3e-4, 3
	// drift is the share of its size by which a series may still move in a simulation that counts as long.
	drift = 0.003
)

// lengthened returns a program of the problem with other weights for its costs, and as many steps as those have.
func (m *model) lengthened(p *graph.Program, weights []float64) *graph.Program {
	g, steps := m.g, len(weights)-1
	weight := g.Table(graph.Time, 1, weights)
	q := p.WithRoots(g.Rewrite(func(n *graph.Node, _ []*graph.Node) *graph.Node {
		switch {
		case n == m.Weight:
			return weight
		case n.Op == graph.Table && n.Axes == graph.Time: // it keeps its last row
			return g.Table(graph.Time, n.Width, slices.Concat(n.Values, slices.Repeat(n.Values[len(n.Values)-n.Width:], steps-p.Steps)))
		}
		return nil
	}, p.Roots()...))
	for i, term := range p.Costs {
		if term.Value.Op == graph.Table { // a constant cost, which was folded into its weight
			q.Costs[i].Value = g.Scale(weight, term.Value.Values[0])
		}
	}
	q.Steps = steps
	return q
}

// measure is [plain.Engine.Measure], over a stretch that is long enough if there is no horizon.
// It reports whether the sum of the discounted costs has converged.
func (m *model) measure(ctx context.Context, e *plain.Engine, p *graph.Program, w plain.Weights, size graph.Size, k key.Key) (samples plain.Samples, converged bool, err error) {
	if !m.Endless {
		samples, err = e.Measure(ctx, p, w, size, k)
		return samples, true, err
	}
	for steps := p.Steps; steps <= min(p.Steps<<mostDoublings, problem.MaxSteps); steps *= 2 {
		// The error is taken to be at most what the last quarter of the stretch changes.
		weights, change := m.source.Weights(steps), m.source.Weights(steps)
		for n, weight := range m.source.Weights(steps * 3 / 4)[:steps*3/4] {
			change[n] -= weight
		}
		long := m.lengthened(p, weights)
		long.Costs = append(long.Costs, m.lengthened(p, change).Costs[:len(m.Costs)]...)
		all, err := e.Measure(ctx, long, w, size, k)
		if err != nil {
			return nil, false, err
		}
		changed, scale := result.Estimated(all[len(p.Costs):].Total()), 0.0
		for _, term := range all[:len(m.Costs)] {
			scale += math.Abs(mean(term))
		}
		if graph.Finite(scale) || samples == nil {
			samples = all[:len(p.Costs)]
		}
		if converged = math.Abs(changed.Mean)-min(2*changed.Stderr, 0.01*scale) <= truncation*scale; converged || !graph.Finite(scale) {
			break
		}
	}
	return samples, converged, nil
}

// longRun returns the mean of each report series over the second half of a long simulation. A series that still
// moves there is tried again on a longer one, and is then left out with a warning.
func (m *model) longRun(ctx context.Context, e *plain.Engine, f feedback, w plain.Weights, size graph.Size, k key.Key) (figures []result.Figure, err error) {
	if !m.Endless || len(m.source.Report) == 0 {
		return nil, nil
	}
	g, open := m.g, *m.open
	open.Costs, open.Sampling = nil, graph.Sampling{}
	for _, series := range m.source.Report {
		open.Costs = append(open.Costs, graph.Term{Value: g.Mul(series.Value, m.Weight)})
	}
	program := open.Substitute(g, f)
	var moving []string
	for _, stretches := range []int{3, 12} {
		steps := max(min(stretches*open.Steps, problem.MaxSteps), open.Steps)
		over := func(quarter int) *graph.Program {
			from, to, weights := quarter*steps/4, (quarter+1)*steps/4, make([]float64, steps+1)
			copy(weights[from:], slices.Repeat([]float64{1 / float64(to-from)}, to-from))
			return m.lengthened(program, weights)
		}
		long := over(0)
		long.Costs = slices.Concat(long.Costs, over(2).Costs, over(3).Costs)
		// Each try takes half the work of the cost's measurement, if that leaves enough populations.
		samples, err := e.Measure(ctx, long, w, graph.Size{Populations: max(size.Populations/stretches/2, 8), Particles: size.Particles}, k)
		if err != nil {
			return nil, err
		}
		figures, moving = nil, nil
		for i, series := range m.source.Report {
			early, third, last := samples[i], samples[len(open.Costs)+i], samples[2*len(open.Costs)+i]
			level, moved := result.Estimated(plain.Samples{third, last}.Total()), result.Paired(last, third)
			level.Mean, level.Stderr = level.Mean/2, level.Stderr/2
			// A series that falls to 0 is judged by its early size.
			if math.Abs(moved.Mean)-4*moved.Stderr <= drift*max(math.Abs(level.Mean), math.Abs(mean(early))/10) && graph.Finite(level.Stderr) {
				figures = append(figures, result.Figure{Name: series.Name, Estimate: level})
			} else {
				moving = append(moving, series.Name)
			}
		}
		if moving == nil {
			return figures, nil
		}
	}
	zerolog.Ctx(ctx).Warn().Strs("series", moving).Msg("no long-run mean is given for a series that does not settle; if it is only slow, raise time.stretch")
	return figures, nil
}

// seesAll reports whether the policy can act on the whole state. Its optimum is then the same from every start.
func (l *learner) seesAll() bool {
	for _, s := range l.States {
		if !slices.ContainsFunc(l.Observe, func(f problem.Feature) bool { return f.Value == s.Var }) {
			return false
		}
	}
	blind := l.settings.Embedding == None && len(l.Embed) > 0 && !l.allAlike()
	return !blind && l.varsOf(problem.Constant) == nil && !plain.Coupled(l.open)
}

// farSteps returns the number of first steps, from which the end of the stretch is too far to matter.
func (m *model) farSteps() int {
	return max(m.open.Steps-int(math.Ceil(lookahead/-math.Log(m.source.StepDiscount()))), m.open.Steps/2)
}

// stationary returns a program with the same costs, whose gradient is that for a problem with no horizon.
func (l *learner) stationary(p *graph.Program) *graph.Program {
	if !l.Endless {
		return p
	}
	if l.exact == nil { // the gap to an exact optimum is right at every step
		p = l.unaware(p)
	}
	if l.seesAll() {
		p = l.evenlyWeighted(p)
	}
	return p
}

// unaware lets the policy learn nothing from the steps near the end of the stretch. A state that keeps growing or shrinking
// tells the time, and the policy would learn to spend everything there.
//
// The gradient must still pass through the feedback to the earlier steps. So it is scaled down where it enters a network,
// which hides it from the weights, and up again where it leaves.
func (l *learner) unaware(p *graph.Program) *graph.Program {
	const faint = 0x1p-20
	g, far := l.g, l.farSteps()
	down := g.Table(graph.Time, 1, slices.Concat(slices.Repeat([]float64{1}, far), slices.Repeat([]float64{faint}, p.Steps-far+1)))
	states, outputs := feedback{}, feedback{}
	for _, s := range p.States {
		if !l.isRegime(s.Var) {
			states[s.Var] = l.withGradientOf(s.Var, g.Div(s.Var, down))
		}
	}
	for _, n := range graph.Order(p.Roots()...) {
		net := n
		if n.Op == graph.Pick {
			net = n.Args[0]
		}
		if n.Width == 1 && net.Op == graph.Dense && slices.ContainsFunc(networkNames[:problem.Constant], func(name string) bool {
			return strings.HasPrefix(net.Nets[0].Name, l.prefix+name)
		}) {
			output := g.Substitute(states, n)[0]
			outputs[n] = l.withGradientOf(output, g.Mul(output, down))
		}
	}
	return p.Substitute(g, outputs)
}

// evenlyWeighted makes late steps count as much as early ones in the gradient.
//
// Under the discount alone, training would hardly see the steady state. But the best stationary policy is also the best
// from any later state on. So the first steps all get one weight, and the discount damps the gradient that passes from
// one to the next. Each of them then has the gradient of the discounted cost that begins there.
func (l *learner) evenlyWeighted(p *graph.Program) *graph.Program {
	g, factor, even := l.g, l.source.StepDiscount(), l.farSteps()
	weights := slices.Concat(slices.Repeat([]float64{1}, even), l.source.Weights(p.Steps-even))
	for n := range weights { // the sum stays that of the discount's weights
		weights[n] /= 1 + float64(even)*(1-factor)
	}
	damping := g.Table(graph.Time, 1, slices.Concat(slices.Repeat([]float64{factor}, even), slices.Repeat([]float64{1}, p.Steps-even+1)))
	q := l.lengthened(p, weights)
	for i, term := range p.Costs {
		q.Costs[i].Value = l.withGradientOf(term.Value, q.Costs[i].Value)
	}
	for i, s := range q.States {
		if !l.isRegime(s.Var) {
			q.States[i].Next = l.withGradientOf(s.Next, g.Mul(s.Next, damping))
		}
	}
	return q
}

// With no horizon, a state that is left alone may grow without limit, and the cost of zero control with it.

// runaway is the factor by which a cost or a state exceeds that under a sensible feedback, once it has run away.
const runaway = 100

// finiteGain limits the gain over zero control to a multiple of the cost that a feedback reaches.
func (m *model) finiteGain(gain, cost float64) float64 {
	if !m.Endless || cost == 0 {
		return gain
	}
	return min(gain, runaway*math.Abs(cost))
}

// runsAway reports whether the equations themselves, and not too long a step, make zero control far worse than a feedback.
func (p *probe) runsAway(f feedback) bool {
	idle := p.bounded(nil)
	return !(math.Abs(mean(p.costs(idle))) < runaway*math.Abs(mean(p.costs(f)))) && p.zigzag(idle) == nil
}

// confined stops the states far out of their usual range, until the first round has made the policy stable. They would overflow otherwise.
func (l *learner) confined(p *graph.Program, round int) *graph.Program {
	if !l.Endless || round > 0 {
		return p
	}
	g, q := l.g, p.WithRoots(p.Roots())
	for i, s := range q.States {
		if scale, ok := l.settings.Scales.Features[s.Var.Name]; ok && !l.isRegime(s.Var) {
			reach := runaway * (scale.Spread + math.Abs(scale.Center))
			q.States[i].Next = g.Clamp(s.Next, g.Const(-reach), g.Const(reach))
		}
	}
	return q
}

func (m *model) isRegime(v *graph.Node) bool {
	return slices.ContainsFunc(m.States, func(s problem.State) bool { return s.Var == v && s.Regime })
}
