package control

import (
	"maps"
	"math"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// steepness multiplies the network's output for the logit of stopping. The best rule is often a threshold, which
// weights of an ordinary size could otherwise not come near.
const steepness = 8

// stops reports whether a control variable is the probability of stopping.
func (m *model) stops(v *graph.Node) bool { return m.Exit != nil && v == m.Exit.Stop }

// stopProbability turns a network's output into the probability of stopping. At an output of 0, about a third of the
// agents reach the horizon. From a larger probability none would meet the later steps, and those would get no gradient.
func (l *learner) stopProbability(output *graph.Node) *graph.Node {
	if l.preset.standardised {
		output = l.g.Scale(output, steepness)
	}
	return l.g.Apply(graph.Sigmoid, l.g.Shift(output, -math.Log(float64(l.open.Steps))))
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
			for i := len(shift) - len(shift)/w.Shape[0]; i < len(shift); i++ { // the last output's row
				shift[i] /= steepness
			}
		}
	}
	return kinds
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

// interacts reports whether the moves, bounds or costs of an agent who may stop depend on the other agents.
func (m *model) interacts() bool {
	var roots []*graph.Node
	for _, s := range m.open.States {
		if s.Var != m.Exit.Active {
			roots = append(roots, s.Next)
		}
	}
	for _, term := range m.open.Costs {
		roots = append(roots, term.Value)
	}
	roots = slices.AppendSeq(roots, maps.Values(m.bounded(nil)))
	return slices.ContainsFunc(graph.Order(roots...), func(n *graph.Node) bool { return n == m.Exit.Active || n == m.Exit.Weighting.Weight })
}
