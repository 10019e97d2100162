package control

import (
	"math"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// Symmetric sees mean(f(x)), where the network f gives learned features of each particle.
const Symmetric = "symmetric"

func init() { register(Symmetric, embedding{summary: (*learner).symmetric}) }

// symmetric averages learned features of each particle. The tuned form passes on the means too,
// and takes its features of the deviations from them, which leaves it the shape to learn.
func (l *learner) symmetric() []*graph.Node {
	g, e := l.g, l.encoder()
	if !l.preset.standardised {
		inputs := e.encode(l.Embed...)
		each := l.hidden("embed", len(inputs), l.preset.summaryWidth)
		after := &graph.Net{Name: l.prefix + "pooled", Layers: each.Layers[l.settings.Depth:]}
		each.Layers = each.Layers[:l.settings.Depth]
		return []*graph.Node{l.dense(after, g.Mean(l.dense(each, inputs...)))}
	}
	inputs := slices.Concat(e.deviations(l.Embed...), e.means(l.Embed...))
	each := &graph.Net{Name: l.prefix + "embed"}
	each.Append(graph.Activation(l.settings.Activation), max(l.preset.summaryWidth, l.settings.Width/2), len(inputs))
	each.Last().W.Init.Spread, each.Last().B.Init.Spread = 2/math.Sqrt(float64(len(l.Embed))), 1.5
	return slices.Concat(e.deviations(l.observedAndEmbedded()...), e.means(l.Embed...), []*graph.Node{g.Mean(l.dense(each, inputs...))})
}
