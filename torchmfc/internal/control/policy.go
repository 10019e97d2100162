package control

import (
	"fmt"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
)

// network builds the policy: the observed inputs and the population summary, through the control
// network, into the bounds.
func (l *learner) network() feedback {
	inputs := slices.Concat(l.encoder().encode(l.Observe...), l.embedding.summary(l), l.countdown())
	outputs, scales := feedback{}, map[*graph.Node]float64{}
	for scope, name := range networkNames {
		if vars := l.varsOf(problem.Scope(scope)); len(vars) > 0 {
			for i, output := range l.head(name, l.visible(problem.Scope(scope), slices.Concat(inputs, l.covariances(problem.Scope(scope)))), len(vars)) {
				outputs[vars[i]], scales[vars[i]] = output, l.settings.Scales.Controls[vars[i].Name].Spread
			}
		}
	}
	l.outputs = outputs
	f := l.softlyBounded(outputs, scales)
	if l.Exit != nil {
		l.decideToStop(f)
	}
	return f
}

// head returns so many outputs of a new network or, under the paper's preset, of a network each.
func (l *learner) head(name string, inputs []*graph.Node, count int) (outputs []*graph.Node) {
	width := graph.TotalWidth(inputs...)
	if l.preset.netPerControl {
		for i := range count {
			outputs = append(outputs, l.dense(l.hidden(fmt.Sprint(name, i), width, 1), inputs...))
		}
		return outputs
	}
	net := l.hidden(name, width, count)
	net.Last().W.Init.Spread /= 10 // start near zero control
	// Units that begin with unlike thresholds, and not nearly linear, pick up a sharp feedback sooner.
	net.Layers[0].B.Init.Spread = 1
	for _, layer := range net.Layers[:l.settings.Depth] {
		layer.W.Init.Spread *= 1.4
	}
	l.heads = append(l.heads, net.Last())
	for i := range count {
		outputs = append(outputs, l.g.Pick(l.dense(net, inputs...), i))
	}
	return outputs
}

func (l *learner) encoder() encoder {
	if !l.preset.standardised {
		return encoder{g: l.g}
	}
	return encoder{l.g, l.settings.Scales.Features}
}

// hidden returns a network with the settings' hidden layers.
func (l *learner) hidden(name string, inputs, outputs int) *graph.Net {
	s := l.settings
	sizes := slices.Concat([]int{inputs}, slices.Repeat([]int{s.Width}, s.Depth), []int{outputs})
	return graph.NewNet(l.prefix+name, graph.Activation(s.Activation), sizes...)
}

func (m *model) dense(net *graph.Net, inputs ...*graph.Node) *graph.Node {
	return m.g.Dense([]*graph.Net{net}, inputs...)
}

// observedAndEmbedded returns the features that a particle sees both of itself and of its population.
func (m *model) observedAndEmbedded() []problem.Feature {
	return slices.DeleteFunc(slices.Clone(m.Embed), func(f problem.Feature) bool {
		return !slices.ContainsFunc(m.Observe, func(o problem.Feature) bool { return o.Value == f.Value })
	})
}
