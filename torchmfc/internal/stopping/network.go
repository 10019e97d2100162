package stopping

import (
	"fmt"
	"math"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// network is a policy before its sigmoid.
type network struct {
	logit *graph.Node
	// parts holds each part's nets: one for all steps, or in dynamic programming one for each.
	parts [][]*graph.Net
	// with returns the logit of the cheap network, the only part, under other nets.
	with func(nets []*graph.Net) *graph.Node
}

// weightsAt returns the weights of one step in dynamic programming.
func (n *network) weightsAt(step int) (weights []*graph.Weight) {
	for _, nets := range n.parts {
		weights = append(weights, nets[step].Weights()...)
	}
	return weights
}

// builder makes the nets of a network.
type builder struct {
	*model
	network
	settings settings.Settings
	prefix   string // of each weight's name
}

func (m *solver) newNetwork() network {
	b := &builder{model: m.model, settings: m.settings}
	if m.settings.Preset == settings.Paper {
		b.residual()
	} else {
		b.perceptron()
	}
	return b.network
}

// part adds a part to the network and returns its nets.
func (b *builder) part(name string, build func(name string) *graph.Net) []*graph.Net {
	var nets []*graph.Net
	name = b.prefix + name
	if b.settings.Algorithm == Direct {
		nets = append(nets, build(name))
	} else {
		for step := range b.steps {
			nets = append(nets, build(fmt.Sprintf("step%d.%s", step, name)))
		}
	}
	b.parts = append(b.parts, nets)
	return nets
}

// features returns what the policy knows of its population, with the masses scaled.
func (b *builder) features(scale float64) []*graph.Node {
	g := b.g
	features := []*graph.Node{g.Flatten(b.Cells, g.Scale(b.Active, scale), g.Scale(b.Stopped, scale))}
	for _, draw := range b.Observe {
		s := b.settings.Scales.Features[draw.Name]
		if s.Spread == 0 {
			s.Spread = 1
		}
		features = append(features, g.Scale(g.Shift(draw.Value, -s.Center), 1/s.Spread))
	}
	return features
}

// firstLogit makes an untrained policy stop seldom enough that mass, and so a gradient, reaches every step.
func (m *model) firstLogit() float64 { return -math.Log(float64(m.steps)) }

// perceptron is the cheap network: one pass for a population gives the logits of all its cells.
func (b *builder) perceptron() {
	inputs, outputs := b.features(10+2*math.Sqrt(float64(b.Cells))), b.Cells
	if b.settings.Algorithm == Direct {
		inputs = append(inputs, b.clock())
	}
	if b.settings.Policy == Synchronous {
		outputs = 1
	}
	sizes := slices.Concat([]int{graph.TotalWidth(inputs...)}, slices.Repeat([]int{b.settings.Width}, b.settings.Depth), []int{outputs})
	g := b.g
	b.with = func(nets []*graph.Net) *graph.Node {
		logits := g.Dense(nets, inputs...)
		if outputs == 1 {
			return logits
		}
		return g.Spread(logits)
	}
	b.logit = b.with(b.part("policy", func(name string) *graph.Net {
		net := graph.NewNet(name, graph.Activation(b.settings.Activation), sizes...)
		net.Last().W.Init.Spread /= 10
		net.Last().B.Init.Center = b.firstLogit()
		return net
	}))
}

// clockKnots is the most components of the clock.
const clockKnots = 128

// clock is the step as a one-hot vector, which gives each step a learned vector of its own in the
// first layer. On a long horizon, the steps between two knots share theirs.
func (m *model) clock() *graph.Node {
	knots := min(m.steps, clockKnots)
	values := make([]float64, (m.steps+1)*knots)
	for step := range m.steps {
		position := float64(step*(knots-1)) / float64(max(m.steps-1, 1))
		for k := range knots {
			values[step*knots+k] = max(0, 1-math.Abs(position-float64(k)))
		}
	}
	return m.g.Table(graph.Time, knots, values)
}
