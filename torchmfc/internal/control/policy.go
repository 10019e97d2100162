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
	inputs := slices.Concat(l.encoder().encode(l.Observe...), l.embedding.summary(l))
	inputs = append(inputs, l.countdown()...)
	if len(inputs) == 0 {
		inputs = []*graph.Node{l.g.Table(graph.Time, 1, slices.Repeat([]float64{1}, l.open.Steps+1))}
	}
	vars := l.vars()
	outputs, scales := feedback{}, map[*graph.Node]float64{}
	if l.preset.netPerControl {
		for i, v := range vars {
			outputs[v] = l.dense(l.hidden(fmt.Sprint("control", i), graph.TotalWidth(inputs...), 1), inputs...)
		}
	} else {
		net := l.hidden("control", graph.TotalWidth(inputs...), len(vars))
		net.Last().W.Init.Spread /= 10 // start near zero control
		l.output = net.Last()
		// Units that begin with unlike thresholds, and not nearly linear, pick up a sharp feedback sooner.
		net.Layers[0].B.Init.Spread = 1
		for _, layer := range net.Layers[:l.settings.Depth] {
			layer.W.Init.Spread *= 1.4
		}
		all := l.dense(net, inputs...)
		for i, v := range vars {
			outputs[v] = l.g.Pick(all, i)
		}
	}
	for _, v := range vars {
		scales[v] = l.settings.Scales.Controls[v.Name].Spread
	}
	l.outputs = outputs
	f := l.softlyBounded(outputs, scales)
	if l.Exit != nil {
		l.decideToStop(f)
	}
	return f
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
