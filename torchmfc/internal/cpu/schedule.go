package cpu

import (
	"cmp"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// task is one operation of a time step.
type task struct {
	run     operation
	in, out []*graph.Node
	nodes   []*graph.Node // that it computes, out among them
	depth   int           // the longest chain of tasks that it depends on
}

// kind is the same for elementwise nodes that one task can compute.
type kind struct {
	axes         graph.Axes
	width, depth int
}

// schedule turns a plan's Body into tasks, in the order in which they run. Elementwise nodes of one
// shape share a task unless another task comes between them. It fails if a node has no operation.
func (w *worker) schedule(plan *graph.Partition, particles int) (tasks []*task, ok bool) {
	var owner graph.Map[*task]
	var readers graph.Map[int]
	var exported graph.Map[bool]
	shared := map[kind]*task{}
	for _, n := range plan.Body {
		k := kind{axes: n.Axes &^ graph.Time, width: n.Width}
		for _, a := range n.Inputs() {
			*readers.At(a)++
			if t := owner.Get(a); t != nil && n.Op.Elementwise() && shared[kind{k.axes, k.width, t.depth}] == t {
				k.depth = max(k.depth, t.depth)
			} else if t != nil {
				k.depth = max(k.depth, t.depth+1)
			}
		}
		t := shared[k]
		if t == nil || !n.Op.Elementwise() {
			t = &task{depth: k.depth}
			if tasks = append(tasks, t); n.Op.Elementwise() {
				shared[k] = t
			}
		}
		t.nodes = append(t.nodes, n)
		owner.Set(n, t)
	}

	for _, n := range slices.Concat(plan.Outputs, plan.Nexts()) {
		exported.Set(n, true)
		*readers.At(n)++
	}
	for _, t := range tasks {
		taken := map[*graph.Node]bool{}
		for _, n := range t.nodes {
			for _, a := range n.Inputs() {
				if !n.Op.Elementwise() || owner.Get(a) != t && a.Op != graph.Const && !taken[a] {
					t.in, taken[a] = append(t.in, a), true
					exported.Set(a, true)
				}
			}
		}
	}
	for _, t := range tasks {
		t.out = slices.DeleteFunc(slices.Clone(t.nodes), func(n *graph.Node) bool { return !exported.Get(n) })
		switch n := t.nodes[0]; {
		case n.Op.Elementwise():
			t.run = w.elementwise(t.in, t.out)
		case n.Op == graph.Mean && n.Args[0].Op == graph.Dense && readers.Get(n.Args[0]) == 1:
			// Fuse the network with its mean, so that its output for each particle is never stored.
			network := owner.Get(n.Args[0])
			t.run, t.in, t.nodes, network.nodes = w.dense(n.Args[0], true), network.in, []*graph.Node{n.Args[0], n}, nil
		case operations[n.Op] != nil:
			t.run = operations[n.Op](w, n, particles)
		}
		if t.run == nil {
			return nil, false
		}
	}
	tasks = slices.DeleteFunc(tasks, func(t *task) bool { return t.nodes == nil })
	slices.SortStableFunc(tasks, func(a, b *task) int { return cmp.Compare(a.depth, b.depth) })
	return tasks, true
}
