package cpu

import (
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/pairs"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// The bytes on Go's heap that a recorded step takes for each argument of a task, for each task, and for each network.
// They include the garbage that the collector allows.
const argumentBytes, taskBytes, networkBytes = 64, 200, 1000

// fewInputs is about the most inputs at which a first layer is computed again, and not kept.
const fewInputs = 8

// Memory estimates the bytes that a training iteration takes in the native time loop, weights aside: for each simulation
// that is bound, and once for the engine, which has so much memory. It fails if the program's loop is left to libtorch.
func Memory(p *graph.Program, size graph.Size, memory float64) (simulation, engine float64, ok bool) {
	unsupported := func(n *graph.Node) bool { return !hasOperation(n) || n.Op == graph.Pair && !pairs.Supported(n.Pairs) }
	narrow := p.Partition()
	plan := narrow.Widened(hasOperation)
	if slices.ContainsFunc(plan.Body, unsupported) {
		plan = narrow
	}
	if p.Float64 || slices.ContainsFunc(plan.Body, unsupported) {
		return 0, 0, false
	}
	steps, shards := float64(p.Steps-p.First), float64(shardCount(plan, size))
	// bytes are those of a node's value at one step, if it had the given width.
	bytes := func(n *graph.Node, width int) float64 { return 4 * float64(width) * size.Count(n.Axes) }

	// A value is stored where it passes from one task to another, as in schedule.
	stored := map[*graph.Node]bool{}
	for _, n := range slices.Concat(plan.Outputs, plan.Nexts()) {
		stored[n] = true
	}
	var tape, activations, heap float64
	for _, n := range plan.Body {
		for _, a := range n.Inputs() {
			stored[a] = stored[a] || a.Op != graph.Const && (!n.Op.Elementwise() || !a.Op.Elementwise() || a.Axes != n.Axes)
		}
		if !n.Op.Elementwise() {
			heap += taskBytes + argumentBytes*float64(len(n.Inputs()))
		}
		if n.Nets == nil {
			continue
		}
		inputs := 0.0
		for _, a := range n.Args {
			inputs += bytes(a, a.Width)
		}
		layers := n.Nets[0].Layers
		for i, layer := range layers[:len(layers)-1] {
			if recomputed := i == 0 && layer.Activation == graph.SiLUAct && inputs <= bytes(n, fewInputs); !recomputed {
				activations += bytes(n, layer.W.Shape[0])
			}
		}
		tape += inputs
		heap += networkBytes
	}
	for n, is := range stored {
		if is {
			tape, heap = tape+bytes(n, n.Width)+32*shards, heap+2*argumentBytes
		}
	}
	tape, activations, simulation = steps*tape, steps*activations, steps*shards*heap
	engine = tape + activations*min(1, Kept(memory)/(tape+activations))

	// What lies before and after the loop is in libtorch's tensors, for all steps at once.
	inLoop, isOutput := map[*graph.Node]bool{}, map[*graph.Node]bool{}
	for _, n := range plan.Body {
		inLoop[n] = true
	}
	for _, n := range plan.Outputs {
		isOutput[n] = true
	}
	for _, n := range graph.Order(p.Roots()...) {
		whole := bytes(n, n.Width)
		if n.Axes.Has(graph.Time) {
			whole *= steps
		}
		switch {
		case n.Op == graph.Noise:
			simulation += whole
		case isOutput[n]:
			engine += 2 * whole // with its gradient
		case !inLoop[n] && n.Op != graph.Variable && !n.Axes.Has(graph.Particle):
			engine += whole
		}
	}
	return simulation, engine, true
}
