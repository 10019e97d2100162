package plain

import (
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// The dimensions of every tensor.
const (
	timeDim = iota
	populationDim
	particleDim
	widthDim
)

// rollout is what all steps of one run share.
type rollout struct {
	*Engine
	size    graph.Size
	weights Weights
	faster  map[graph.Op]Impl
	noise   map[*graph.Node]torch.Tensor // from step 0
}

func (e *Engine) newRollout(size graph.Size, w Weights) *rollout {
	return &rollout{Engine: e, size: size, weights: converted(e, w), faster: e.backend().Nodes(w)}
}

// frame holds the values of nodes over a stretch of steps, and computes each on demand.
type frame struct {
	*rollout
	step, steps int
	values      map[*graph.Node]torch.Tensor
	truths      map[*graph.Node]torch.Tensor
}

func (r *rollout) at(step, steps int) *frame {
	return &frame{r, step, steps, map[*graph.Node]torch.Tensor{}, map[*graph.Node]torch.Tensor{}}
}

func (f *frame) value(n *graph.Node) torch.Tensor {
	t, ok := f.values[n]
	if ok {
		return t
	}
	if faster := f.faster[n.Op]; faster != nil {
		t = faster(n, f.step, f.all(n.Inputs()))
	}
	if !t.Defined() {
		t = operations[n.Op](f, n)
	}
	f.values[n] = t
	return t
}

func (f *frame) all(nodes []*graph.Node) []torch.Tensor {
	values := make([]torch.Tensor, len(nodes))
	for i, n := range nodes {
		values[i] = f.value(n)
	}
	return values
}

func (f *frame) set(nodes []*graph.Node, values []torch.Tensor) {
	for i, n := range nodes {
		f.values[n] = values[i]
	}
}

// truth returns, as booleans, where a node is not 0.
func (f *frame) truth(n *graph.Node) torch.Tensor {
	t, ok := f.truths[n]
	if ok {
		return t
	}
	if _, known := f.values[n]; known || comparisons[n.Op] == nil {
		t = f.value(n).NotZero()
	} else {
		t = comparisons[n.Op](f.value(n.Args[0]), f.value(n.Args[1]))
	}
	f.truths[n] = t
	return t
}

// shape returns the shape of a value with the given axes and width.
func (f *frame) shape(axes graph.Axes, width int) []int {
	shape := []int{1, 1, 1, width}
	if axes.Has(graph.Time) {
		shape[timeDim] = f.steps
	}
	if axes.Has(graph.Population) {
		shape[populationDim] = f.size.Populations
	}
	if axes.Has(graph.Particle) {
		shape[particleDim] = f.size.Particles
	}
	return shape
}

// expanded returns a node's value, broadcast to more axes.
func (f *frame) expanded(n *graph.Node, axes graph.Axes) torch.Tensor {
	if n.Axes == axes {
		return f.value(n)
	}
	return f.value(n).Expand(f.shape(axes, n.Width)...)
}

// joined returns the nodes side by side, broadcast to the given axes.
func (f *frame) joined(nodes []*graph.Node, axes graph.Axes) torch.Tensor {
	parts := make([]torch.Tensor, len(nodes))
	for i, n := range nodes {
		parts[i] = f.expanded(n, axes)
	}
	return cat(parts, widthDim)
}

// now narrows a value that is known from step 0 on to the frame's steps.
func (f *frame) now(n *graph.Node, whole torch.Tensor) torch.Tensor {
	if !n.Axes.Has(graph.Time) {
		return whole
	}
	return whole.Narrow(timeDim, f.step, f.steps)
}

func cat(parts []torch.Tensor, dim int) torch.Tensor {
	if len(parts) == 1 {
		return parts[0]
	}
	return torch.Cat(parts, dim)
}
