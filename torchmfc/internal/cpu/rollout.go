package cpu

import (
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/dense"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// rollout is one set of weights in use: packed once, with their gradients summed over all steps.
type rollout struct {
	*backend
	weights plain.Weights
	record  bool
	from    int             // the first step that is recorded
	trained []*graph.Weight // those that get a gradient
	used    []*network      // in the order of first use
}

// newRollout starts a rollout of some of the weights. It records if autograd does.
func (b *backend) newRollout(weights plain.Weights, used []*graph.Weight) *rollout {
	r := &rollout{backend: b, weights: weights, record: b.session.GradEnabled()}
	if r.record {
		r.trained = slices.DeleteFunc(slices.Clone(used), func(w *graph.Weight) bool { return !weights[w].RequiresGrad() })
	}
	return r
}

func (r *rollout) records(step int) bool { return r.record && step >= r.from }

// load packs the rollout's weights into the networks. Unless they already hold them, it must be
// called on the session's goroutine.
func (r *rollout) load(networks ...*network) {
	var layers []layer
	for _, n := range networks {
		if n.rollout == r {
			continue
		}
		n.rollout, n.train = r, false
		layers = n.appendLayers(layers, func(w *graph.Weight) []float32 {
			n.train = n.train || r.record && r.weights[w].RequiresGrad()
			return r.weights[w].Contiguous().Data()
		})
		if n.train && !slices.Contains(r.used, n) {
			r.used = append(r.used, n)
		}
	}
	r.each(layers, (*dense.Network).Load)
}

// use is load for one network, which seldom needs it.
func (r *rollout) use(n *network) {
	if n.rollout != r {
		r.load(n)
	}
}

// layer is one layer of a network, with memory for its weights or for their gradient.
type layer struct {
	network *dense.Network
	index   int
	dense.Parameters
}

// appendLayers gives zeros to a bias that the network lacks.
func (n *network) appendLayers(layers []layer, memory func(*graph.Weight) []float32) []layer {
	for i, l := range n.layers {
		p := dense.Parameters{Weight: memory(l.W)}
		if l.B != nil {
			p.Bias = memory(l.B)
		} else {
			p.Bias = make([]float32, l.W.Shape[0])
		}
		layers = append(layers, layer{n.Network, i, p})
	}
	return layers
}

func (r *rollout) each(layers []layer, do func(*dense.Network, int, dense.Parameters)) {
	if len(layers) > 0 {
		r.team.Run(len(layers), func(i, _ int) { do(layers[i].network, layers[i].index, layers[i].Parameters) })
	}
}

// tensors returns the trained weights.
func (r *rollout) tensors() []torch.Tensor {
	tensors := make([]torch.Tensor, len(r.trained))
	for i, w := range r.trained {
		tensors[i] = r.weights[w]
	}
	return tensors
}

// gradients returns the trained weights' gradients, once every step has gone backward.
func (r *rollout) gradients() []torch.Tensor {
	parts := map[*graph.Weight][]torch.Tensor{}
	var layers []layer
	for _, n := range r.used {
		layers = n.appendLayers(layers, func(w *graph.Weight) []float32 {
			part := r.session.Empty(torch.Options{}, w.Shape...)
			parts[w] = append(parts[w], part)
			return part.Data()
		})
	}
	r.each(layers, (*dense.Network).Collect)
	gradients := make([]torch.Tensor, len(r.trained))
	for i, w := range r.trained {
		for _, part := range parts[w] {
			if gradients[i].Defined() {
				part = part.Add(gradients[i])
			}
			gradients[i] = part
		}
	}
	return gradients
}
