package plain

import (
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// Weights holds a tensor for each weight. Those that require a gradient are being trained.
type Weights map[*graph.Weight]torch.Tensor

// Upload copies the arrays of the listed weights to the engine's device. They live until they are
// freed or the session ends.
func (e *Engine) Upload(list []*graph.Weight, arrays graph.Arrays) Weights {
	weights := Weights{}
	e.Session.Scope(func() {
		for _, w := range list {
			weights[w] = e.Session.FromFloat32s(e.Options, arrays[w.Name].Values, w.Shape...).Keep()
		}
	})
	return weights
}

// Download copies the weights to the host.
func (w Weights) Download() graph.Arrays {
	arrays := graph.Arrays{}
	for weight, t := range w {
		arrays[weight.Name] = graph.Array{Shape: weight.Shape, Values: t.Float32s()}
	}
	return arrays
}

// NewWeights returns trainable weights with their first values. They live until they are freed
// or the session ends.
func (e *Engine) NewWeights(list []*graph.Weight, k key.Key) Weights {
	weights := Weights{}
	e.Session.Scope(func() {
		for _, w := range list {
			weights[w] = e.Session.FromFloat32s(e.Options, w.Draw(k.Rand(w.Name)), w.Shape...).Leaf().Keep()
		}
	})
	return weights
}

// Free gives up the weights' tensors.
func (w Weights) Free() {
	for _, t := range w {
		t.Free()
	}
}
