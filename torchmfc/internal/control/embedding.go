package control

import (
	"maps"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// embedding is a way for the policy to see its population. Each is one file, which registers it.
type embedding struct {
	// summary returns the inputs through which the control network sees the population.
	summary func(*learner) []*graph.Node
	// complete, if set, fills in the embedding's own settings and checks them. The pilot has run by then.
	complete func(*model, *settings.Settings) error
	// fixedSize says that the policy accepts only the number of particles that it was trained with.
	fixedSize bool
	// leastParticles is the smallest population whose summary is worth training on.
	leastParticles int
}

// None is the embedding of a policy that is blind to its population.
const None = "none"

var embeddings = map[string]embedding{}

// register adds an embedding that reads the named settings.
func register(name string, e embedding, reads ...string) {
	embeddings[name] = e
	settings.OfferEmbedding(name, reads...)
}

func init() { register(None, embedding{summary: func(*learner) []*graph.Node { return nil }}) }

// embed passes a summary through the embedding network.
func (l *learner) embed(inputs ...*graph.Node) []*graph.Node {
	if l.preset.standardised {
		return l.shallow(inputs)
	}
	return []*graph.Node{l.dense(l.hidden("embed", graph.TotalWidth(inputs...), l.preset.summaryWidth), inputs...)}
}

// shallow is an embedding network with one hidden layer.
func (l *learner) shallow(inputs []*graph.Node) []*graph.Node {
	s := l.settings
	net := graph.NewNet(l.prefix+"embed", graph.Activation(s.Activation), graph.TotalWidth(inputs...), s.Width, l.preset.summaryWidth)
	return []*graph.Node{l.dense(net, inputs...)}
}

// Embeddings returns the names of all embeddings, sorted.
func Embeddings() []string { return slices.Sorted(maps.Keys(embeddings)) }
