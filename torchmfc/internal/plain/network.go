package plain

import (
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

var activations = map[graph.Activation]func(torch.Tensor) torch.Tensor{
	graph.Linear:     func(x torch.Tensor) torch.Tensor { return x },
	graph.SigmoidAct: torch.Tensor.Sigmoid,
	graph.SiLUAct:    torch.Tensor.SiLU,
	graph.TanhAct:    torch.Tensor.Tanh,
	graph.ReLUAct:    torch.Tensor.ReLU,
}

// layers passes h through a node's network, each layer by apply.
func (f *frame) layers(n *graph.Node, h torch.Tensor, apply func(h, w, b torch.Tensor) torch.Tensor) torch.Tensor {
	for _, layer := range n.Net(f.step).Layers {
		h = activations[layer.Activation](apply(h, f.weights[layer.W], f.weights[layer.B]))
	}
	return h.Reshape(f.shape(n.Axes, n.Width)...)
}

func (f *frame) dense(n *graph.Node) torch.Tensor {
	return f.layers(n, f.joined(n.Args, n.Axes).Reshape(-1, graph.TotalWidth(n.Args...)), torch.Tensor.Linear)
}

func (f *frame) conv(n *graph.Node) torch.Tensor {
	rank := len(n.Nets[0].Last().W.Shape) - 2
	shape := append([]int{-1, 1}, slices.Repeat([]int{n.Index}, rank)...)
	return f.layers(n, f.expanded(n.Args[0], n.Axes).Reshape(shape...), torch.Tensor.Conv)
}

func (f *frame) groupNorm(n *graph.Node) torch.Tensor {
	return f.layers(n, f.expanded(n.Args[0], n.Axes).Reshape(-1, n.Width), func(h, w, b torch.Tensor) torch.Tensor {
		return h.GroupNorm(n.Index, w, b)
	})
}

func (f *frame) learned(n *graph.Node) torch.Tensor {
	return f.weights[n.Net(f.step).Last().W].View(1, 1, -1, n.Width)
}

func (f *frame) flatten(n *graph.Node) torch.Tensor {
	return f.joined(n.Args, n.Axes|graph.Particle).Reshape(f.shape(n.Axes, n.Width)...)
}

func (f *frame) histogram(n *graph.Node) torch.Tensor {
	index := f.expanded(n.Args[0], n.Axes|graph.Particle).Detach().To(f.integers()).Transpose(particleDim, widthDim)
	counts := f.Session.Zeros(f.Options, f.shape(n.Axes, n.Width)...).ScatterAdd(widthDim, index, f.number(1).Expand(index.Shape()...))
	return counts.Mul(f.number(1 / float64(f.size.Particles)))
}
