package plain

import (
	"math"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// Sorter is a [Backend] that sorts faster than libtorch.
type Sorter interface {
	// Argsort lists the particles of each population by ascending key. A NaN counts as the largest.
	Argsort(keys torch.Tensor) torch.Tensor
}

func (f *frame) argsort(keys torch.Tensor) torch.Tensor {
	if sorter, ok := f.backend().(Sorter); ok {
		return sorter.Argsort(keys.Detach())
	}
	return keys.Detach().Argsort(particleDim)
}

func (f *frame) sorted(n *graph.Node) torch.Tensor {
	return f.value(n).Gather(particleDim, f.argsort(f.value(n)))
}

func (f *frame) quantile(n *graph.Node) torch.Tensor {
	sorted := f.sorted(n.Args[0])
	last := sorted.Size(particleDim) - 1
	whole, part := math.Modf(n.Value * float64(last))
	low, high := sorted.Narrow(particleDim, int(whole), 1), sorted.Narrow(particleDim, min(int(whole)+1, last), 1)
	return low.AddScaled(high.Sub(low), part)
}

// byRank gives the particle with the kth smallest key the kth of the values.
func (f *frame) byRank(keys, values torch.Tensor) torch.Tensor {
	shape := keys.Shape()
	return f.Session.Zeros(f.Options, shape...).ScatterAdd(particleDim, f.argsort(keys), values.Expand(shape...))
}

func (f *frame) tail(n *graph.Node) torch.Tensor {
	keys := f.expanded(n.Args[0], n.Axes)
	shape := keys.Shape()
	if n.Op == graph.OverallTail {
		keys = keys.Reshape(shape[timeDim], 1, -1, 1)
	}
	count := keys.Size(particleDim)
	above := f.Session.Arange(f.Options, count).View(1, 1, -1, 1).Add(f.number(1 - n.Value*float64(count)))
	return f.byRank(keys, above.AtLeast(f.number(0)).AtMost(f.number(1))).View(shape...)
}

func (f *frame) matched(n *graph.Node) torch.Tensor {
	return f.byRank(f.expanded(n.Args[0], n.Axes), f.sorted(n.Args[1]))
}
