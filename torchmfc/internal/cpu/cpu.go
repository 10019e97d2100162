// Package cpu is the native engine: the fast back end for float32 on a CPU. It has one table of operations on plain
// memory, built on SIMD kernels. A time loop whose nodes are all in the table runs as a single autograd
// node, with its running costs. Elsewhere, each network and each pair sum is an autograd node of its own.
package cpu

import (
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/simd"
	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/team"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// Kept bounds the bytes of activations that are kept for the backward pass, given the bytes of
// memory. The rest are recomputed.
func Kept(memory float64) float64 { return min(memory/4, 3<<30) }

// backend is what the rollouts of one engine share. Its own worker runs single nodes.
type backend struct {
	*worker
	session  *torch.Session
	kept     int
	crews    map[int][]*worker // for time loops, by the number of shards
	recorder []*worker         // the crew that holds activations
	networks map[networkKey]*network
	nodes    map[nodeKey]operation
	polar    []polar // by member of the team
}

type nodeKey struct {
	node      *graph.Node
	particles int
}

// Accelerated reports whether this processor has assembly kernels. Without them, libtorch is the faster.
func Accelerated() bool { return simd.Best() != simd.Portable }

// New returns the back end for an engine that works in float32 on the CPU. It uses the session's
// threads as they are now, and keeps activations in at most a quarter of memory, which is in bytes.
//
// A rollout's gradient must be taken before the engine records the next one.
func New(s *torch.Session, memory float64) plain.Backend {
	return newBackend(s, simd.Best(), int(Kept(memory)))
}

func newBackend(s *torch.Session, kernels *simd.Kernels, kept int) *backend {
	b := &backend{
		session: s, kept: kept,
		crews: map[int][]*worker{}, networks: map[networkKey]*network{}, nodes: map[nodeKey]operation{},
	}
	b.worker = newWorker(b.networks, kernels, team.New(s.Threads()), kept)
	b.polar = make([]polar, b.team.Size())
	return b
}

// crew returns the workers for a time loop of the given number of shards.
func (b *backend) crew(shards int) []*worker {
	for len(b.crews[shards]) < shards {
		b.crews[shards] = append(b.crews[shards], newWorker(b.networks, b.kernels, b.team.Part(shards), b.kept/shards))
	}
	return b.crews[shards]
}

// record discards the activations of the last recorded rollout. Their memory is freed unless the same workers record the next.
func (b *backend) record(crew []*worker) {
	for _, w := range b.recorder {
		if w.workspace.Reset(); len(crew) == 0 || crew[0] != b.recorder[0] {
			w.workspace.Release()
		}
	}
	b.recorder = crew
}

func (b *backend) Name() string { return "native" }

func (b *backend) Close() {
	b.record(nil)
	b.workspace.Release()
}

// Nodes runs networks and pair sums, for a rollout whose time loop is left to libtorch.
func (b *backend) Nodes(weights plain.Weights) map[graph.Op]plain.Impl {
	all := make([]*graph.Weight, 0, len(weights))
	for w := range weights {
		all = append(all, w)
	}
	r := b.newRollout(weights, all)
	if r.record {
		b.workspace.Reset()
	}
	// The token is a dummy output of the weights and a dummy input of every network. Autograd therefore runs its backward function
	// last, when the weights' gradients have been summed over all steps.
	var token []torch.Tensor
	if len(r.trained) > 0 {
		token = b.session.Custom(r.tensors(),
			func() []torch.Tensor { return []torch.Tensor{b.session.Zeros(torch.Options{})} },
			func([]torch.Tensor) []torch.Tensor { return r.gradients() })
	}
	network := func(n *graph.Node, step int, inputs []torch.Tensor) torch.Tensor {
		return r.node(n, step, inputs, token)
	}
	return map[graph.Op]plain.Impl{
		graph.Dense: network,
		graph.Conv:  network,
		graph.Pair:  func(n *graph.Node, step int, inputs []torch.Tensor) torch.Tensor { return r.node(n, step, inputs, nil) },
	}
}

// node runs one node's operation as an autograd node, which also depends on the token if there is one.
func (r *rollout) node(n *graph.Node, step int, inputs, token []torch.Tensor) torch.Tensor {
	dims := []int{1, 1, 1, n.Width}
	var seen graph.Axes
	for i, t := range inputs {
		seen |= n.Inputs()[i].Axes
		for dim, size := range t.Shape()[:3] {
			dims[dim] = max(dims[dim], size)
		}
	}
	if n.Op == graph.Pair && !seen.Has(graph.Particle) {
		return torch.Tensor{} // the inputs do not tell the number of particles
	}
	key := nodeKey{n, dims[2]}
	op, ok := r.nodes[key]
	if !ok {
		op = operations[n.Op](r.worker, n, dims[2])
		r.nodes[key] = op
	}
	if op == nil {
		return torch.Tensor{}
	}
	// Steps and populations are merged into one axis, so an input that has only one of them is broadcast to both.
	inputs = slices.Clone(inputs)
	for i, t := range inputs {
		if groups := t.Size(0) * t.Size(1); groups > 1 && groups < dims[0]*dims[1] {
			inputs[i] = t.Expand(dims[0], dims[1], -1, -1)
		}
	}
	var back backward
	return r.session.Custom(slices.Concat(inputs, token), func() []torch.Tensor {
		defer r.reclaim()
		out := r.session.Empty(torch.Options{}, dims...)
		back = op(r, step, valuesOf(inputs), []value{valueOf(out)})
		return []torch.Tensor{out}
	}, func(out []torch.Tensor) []torch.Tensor {
		if !out[0].Defined() {
			return nil
		}
		defer r.reclaim()
		gradients := r.zeroGradients(inputs)
		back(valuesOf(out), valuesOf(gradients))
		for range token {
			gradients = append(gradients, r.session.Zeros(torch.Options{}))
		}
		return gradients
	})[0]
}

// zeroGradients returns zeros for each tensor that requires a gradient.
func (b *backend) zeroGradients(tensors []torch.Tensor) []torch.Tensor {
	gradients := make([]torch.Tensor, len(tensors))
	for i, t := range tensors {
		if t.RequiresGrad() {
			gradients[i] = b.session.Zeros(torch.Options{}, t.Shape()...)
		}
	}
	return gradients
}

// valueOf returns a tensor's own memory if it is contiguous, and otherwise a copy that lives as long as the current scope.
func valueOf(t torch.Tensor) value {
	if !t.Defined() {
		return value{}
	}
	dims := t.Shape()
	if !t.IsContiguous() {
		t = t.Contiguous()
	}
	return value{shape{dims[0] * dims[1], dims[2], dims[3]}, t.Data()}
}

func valuesOf(tensors []torch.Tensor) []value {
	values := make([]value, len(tensors))
	for i, t := range tensors {
		values[i] = valueOf(t)
	}
	return values
}
