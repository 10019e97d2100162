package control

import (
	"maps"
	"math"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// steepness multiplies the network's output for the logit of stopping. The best rule is often a threshold, which
// weights of an ordinary size could otherwise not come near.
const steepness = 8

// stops reports whether a control variable is the probability of stopping.
func (m *model) stops(v *graph.Node) bool { return m.Exit != nil && v == m.Exit.Stop }

// decideToStop turns the network's output into the probability of stopping. At an output of 0, about a third of the
// agents reach the horizon. From a larger probability none would meet the later steps, and those would get no gradient.
func (l *learner) decideToStop(f feedback) {
	logit := l.outputs[l.Exit.Stop]
	if l.preset.standardised {
		logit = l.g.Scale(logit, steepness)
	}
	f[l.Exit.Stop] = l.g.Apply(graph.Sigmoid, l.g.Shift(logit, -math.Log(float64(l.open.Steps))))
}

// logit stands in an open program for the log-odds of stopping.
func (m *model) logit() *graph.Node { return m.g.Variable("the logit of stopping", graph.Own) }

// withLogit returns the policy's feedback, with a formula for [model.logit] too if agents may stop.
func (l *learner) withLogit() feedback {
	f := maps.Clone(l.feedback)
	if l.Exit != nil {
		f[l.logit()] = f[l.Exit.Stop].Args[0]
	}
	return f
}

// evaluationWork is that of a default evaluation. What a stopping rule gains is mostly small beside the noise of the cost.
func (m *model) evaluationWork() float64 {
	if m.Exit != nil {
		return 4 * evaluationWork
	}
	return evaluationWork
}

// undecided adds a logarithmic barrier to an open program, which keeps the probability of stopping away from 0 and 1.
// A saturated sigmoid passes no gradient, so a policy that first learns "never stop" would not find the exceptions.
// The barrier falls to nothing within each round, starts lower in each, and changes only the gradient.
func (l *learner) undecided(p *graph.Program, round int) *graph.Program {
	if l.Exit == nil {
		return p
	}
	const firstHeight, decay = 0.02, 0.4 // of the stake, and from round to round
	g, logit := l.g, l.logit()
	left := l.rampLeft()
	height := firstHeight * math.Pow(decay, float64(max(round, 0))) * l.settings.Scales.Stake / float64(p.Steps)
	barrier := g.Add(g.Apply(graph.Softplus, logit), g.Apply(graph.Softplus, g.Neg(logit)))
	weight := g.Mul(g.Detach(l.Exit.Survival), g.Scale(g.Square(left), height))
	q := *p
	q.Costs = append(slices.Clone(p.Costs), graph.Term{Name: "barrier", Value: l.Discounted(g, g.Mul(weight, g.Sub(barrier, g.Detach(barrier))))})
	return &q
}

// leastGain is the share of the stake that a stopping rule is taken to gain, until a trial shows more.
const leastGain = 0.05

// stake returns roughly how much the time of stopping changes one agent's cost, or 0 if nobody may stop.
// It compares the pilot's feedback, under which nobody stops, with stopping at the start and halfway.
func (p *pilot) stake() (stake float64) {
	if p.Exit == nil {
		return 0
	}
	probe := p.newProbe(p.ctx, p.e.Session, p.weights, p.size.Particles)
	defer probe.e.Close()
	f := p.bounded(p.sum)
	never := probe.costs(f)
	for _, step := range []int{0, p.open.Steps / 2} {
		when := make([]float64, p.open.Steps+1)
		when[step] = 1
		f[p.Exit.Stop] = p.g.Table(graph.Time, 1, when)
		change := result.Paired(probe.costs(f), never)
		if size := math.Hypot(change.Mean, change.Stderr*math.Sqrt(float64(probe.size.Populations*probe.size.Particles))); graph.Finite(size) {
			stake = max(stake, size)
		}
	}
	return stake
}

// overActive makes a policy's summary of its population run over the agents who have not stopped.
func (m *model) overActive(f feedback) feedback {
	if w := m.Weighting(m.g); w != nil {
		for _, v := range m.vars() {
			f[v] = w.Apply(f[v])[0]
		}
	}
	return f
}

// temper undoes the steepness in the shifts of unlike starts, so that none of them begins with a saturated decision.
func (l *learner) temper(kinds []map[*graph.Weight][]float32) []map[*graph.Weight][]float32 {
	if l.Exit == nil {
		return kinds
	}
	for _, kind := range kinds {
		for w, shift := range kind {
			if own := l.heads[0]; w != own.W && w != own.B {
				continue
			}
			for i := len(shift) - len(shift)/w.Shape[0]; i < len(shift); i++ { // the last output's row
				shift[i] /= steepness
			}
		}
	}
	return kinds
}

// effect returns what tells two policies apart in a control. A control of an agent who has stopped has no effect. Nor does it matter
// which of two agents at a threshold stops, so the decision counts by the share that it leaves active.
func (m *model) effect(v *graph.Node) *graph.Node {
	switch {
	case m.Exit == nil:
		return v
	case m.stops(v):
		return m.Exit.Active
	}
	return m.g.Mul(v, m.Exit.Survival)
}

// exitDefaults changes the default settings of a problem in which agents may stop.
func (m *model) exitDefaults(d settings.Settings) settings.Settings {
	if m.Exit == nil {
		return d
	}
	if len(m.vars()) == 1 { // one decision needs far fewer features than there are inputs
		d.Width = min(d.Width, 32)
	}
	if d.Embedding == "" && !m.interacts() && len(m.observedAndEmbedded()) == len(m.Embed) {
		d.Embedding = None
	}
	return d
}

// interacts reports whether an agent who may stop depends on the others, through a formula or a common control.
func (m *model) interacts() bool {
	others := *m.open
	others.States = slices.DeleteFunc(slices.Clone(others.States), func(s graph.State) bool { return s.Var == m.Exit.Active })
	read := graph.Order(slices.AppendSeq(others.Roots(), maps.Values(m.bounded(nil)))...)
	return slices.Contains(read, m.Exit.Active) || slices.Contains(read, m.Exit.Weighting.Weight) || m.varsOf(problem.Common) != nil
}
