package control

import "github.com/torchmfc/torchmfc/torchmfc/internal/graph"

// Empirical sees f(x[1], ..., x[N]): a network of all the particles, in their order.
const Empirical = "empirical"

func init() { register(Empirical, embedding{summary: (*learner).empirical, fixedSize: true}) }

func (l *learner) empirical() []*graph.Node {
	inputs := l.encoder().encode(l.Embed...)
	if l.preset.standardised {
		for i, x := range inputs {
			inputs[i] = l.g.Scale(x, 1/float64(l.settings.Particles))
		}
	}
	return l.embed(l.g.Flatten(l.settings.Particles, inputs...))
}
