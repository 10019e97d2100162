package stopping

import (
	"fmt"
	"math"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

const (
	normGroups = 32
	sinusoids  = 64
)

// residual is the authors' network: one pass for each cell of each population.
func (b *builder) residual() {
	g, width := b.g, b.settings.Width
	features := b.features(1)
	h := g.Dense(b.linear("population", false, graph.TotalWidth(features...), width, width), features...)
	if b.settings.Policy == Asynchronous {
		h = g.Add(h, g.Learned(b.part("cell", func(name string) *graph.Net {
			rows := &graph.Weight{Name: name + ".weight", Shape: []int{b.Cells, width}, Init: graph.Init{Spread: math.Sqrt(3)}}
			return &graph.Net{Name: name, Layers: []graph.Layer{{W: rows, Activation: graph.Linear}}}
		})))
	}
	h = g.Dense(b.linear("input", false, width, width), b.normalised("input", h))
	for i := range b.settings.Depth {
		name := fmt.Sprintf("block%d", i)
		inner := g.Dense(b.linear(name, true, width, width, width, width), b.normalised(name, h))
		h = g.Scale(g.Add(h, inner), 1/math.Sqrt2)
	}
	if b.settings.Algorithm == Direct {
		h = g.Add(h, g.Dense(b.linear("time", false, sinusoids, width, width), b.sinusoid()))
	}
	output := b.linear("output", false, width, width, 1)
	for _, net := range output {
		net.Last().B.Init = graph.Init{Center: b.firstLogit()}
	}
	b.logit = g.Dense(output, b.normalised("output", h))
}

// linear adds linear layers that start as PyTorch's do. The last has the activation only if asked.
func (b *builder) linear(name string, activated bool, sizes ...int) []*graph.Net {
	activation := graph.Activation(b.settings.Activation)
	return b.part(name, func(name string) *graph.Net {
		net := graph.NewNet(name, activation, sizes...)
		for i, layer := range net.Layers {
			layer.W.Init.Spread = 1 / math.Sqrt(float64(sizes[i]))
			layer.B.Init = layer.W.Init
		}
		if activated {
			net.Last().Activation = activation
		}
		return net
	})
}

func (b *builder) normalised(name string, h *graph.Node) *graph.Node {
	return b.g.GroupNorm(b.part(name+".norm", func(name string) *graph.Net {
		scale := &graph.Weight{Name: name + ".weight", Shape: []int{h.Width}, Init: graph.Init{Center: 1}}
		shift := &graph.Weight{Name: name + ".bias", Shape: []int{h.Width}}
		return &graph.Net{Name: name, Layers: []graph.Layer{{W: scale, B: shift, Activation: graph.Linear}}}
	}), normGroups, h)
}

// sinusoid encodes the step by sines and cosines, at frequencies from 1 down to 1/10000.
func (m *model) sinusoid() *graph.Node {
	const half = sinusoids / 2
	values := make([]float64, (m.steps+1)*sinusoids)
	for step := range m.steps + 1 {
		for k := range half {
			row := values[step*sinusoids:]
			row[k], row[half+k] = math.Sincos(float64(step) * math.Pow(1e4, -float64(k)/(half-1)))
		}
	}
	return m.g.Table(graph.Time, sinusoids, values)
}
