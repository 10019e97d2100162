package cpu

import (
	"fmt"

	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/dense"
	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/simd"
	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/team"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// worker is the threads and the memory that operations run on, one operation at a time.
// Workers make their operations on the session's goroutine, and may then run them side by side.
type worker struct {
	kernels   *simd.Kernels
	team      *team.Team
	workspace *dense.Workspace

	registry map[networkKey]*network // shared by all workers
	replicas map[*network]*dense.Network
	asked    []*network // the networks of the operations made since a time loop last cleared it

	buffers [][]float32 // scratch memory
	lent    int
	wide    [][]float32 // see widen
}

func newWorker(registry map[networkKey]*network, kernels *simd.Kernels, t *team.Team, kept int) *worker {
	return &worker{
		kernels: kernels, team: t, workspace: dense.NewWorkspace(kernels, t, kept),
		registry: registry, replicas: map[*network]*dense.Network{},
	}
}

// network is some layers, packed.
type network struct {
	*dense.Network
	layers  []graph.Layer
	rollout *rollout // whose weights it holds
	train   bool
}

type networkKey struct {
	first *graph.Weight
	shape string
}

// replica is one worker's use of a network.
type replica struct {
	*dense.Network
	of *network
}

var activations = map[graph.Activation]simd.Op{
	graph.Linear: simd.Copy, graph.SigmoidAct: simd.Sigmoid, graph.SiLUAct: simd.SiLU,
	graph.TanhAct: simd.Tanh, graph.ReLUAct: simd.ReLU,
}

func (w *worker) replica(inputs []dense.Input, layers []graph.Layer, pooled bool) replica {
	shape := dense.Shape{Inputs: inputs, Pooled: pooled}
	for _, l := range layers {
		shape.Layers = append(shape.Layers, dense.Layer{Width: l.W.Shape[0], Activation: activations[l.Activation]})
	}
	key := networkKey{layers[0].W, fmt.Sprint(shape)}
	n := w.registry[key]
	if n == nil {
		n = &network{Network: w.workspace.New(shape), layers: layers}
		w.registry[key], w.replicas[n] = n, n.Network
	}
	if w.replicas[n] == nil {
		w.replicas[n] = n.Replica(w.workspace)
	}
	w.asked = append(w.asked, n)
	return replica{w.replicas[n], n}
}

// scratch returns n numbers of no particular value, which last until the current operation or backward returns.
func (w *worker) scratch(n int) []float32 {
	if w.lent == len(w.buffers) {
		w.buffers = append(w.buffers, nil)
	}
	w.buffers[w.lent] = simd.Grow(w.buffers[w.lent], n)
	w.lent++
	return w.buffers[w.lent-1]
}

// reclaim takes back all scratch memory.
func (w *worker) reclaim() { w.lent = 0 }
