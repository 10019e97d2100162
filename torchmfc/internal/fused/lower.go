package fused

import (
	"cmp"
	"fmt"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// lowering turns a plan's nodes into a step's formulas and tasks.
type lowering struct {
	*step
	lowered map[*graph.Node]*graph.Node
	pairs   map[*graph.Node][]*graph.Node
}

// rules has the operations that are not elementwise. It is filled by init, because its entries refer back to it.
var rules [graph.OpCount]func(*lowering, *graph.Node) *graph.Node

func init() {
	rules = [graph.OpCount]func(*lowering, *graph.Node) *graph.Node{
		graph.Const:  func(l *lowering, n *graph.Node) *graph.Node { return l.g.Const(n.Value) },
		graph.Lookup: func(l *lowering, n *graph.Node) *graph.Node { return l.g.Lookup(n.Values, l.node(n.Args[0])) },
		graph.Mean:   func(l *lowering, n *graph.Node) *graph.Node { return l.g.Mul(l.sum(l.value(n.Args[0])), l.perParticle) },
		graph.Other:  func(l *lowering, n *graph.Node) *graph.Node { return l.g.Other(l.node(n.Args[0])) },

		graph.Pick:      (*lowering).component,
		graph.Pair:      func(l *lowering, n *graph.Node) *graph.Node { return l.pair(n)[0] },
		graph.Histogram: (*lowering).histogram,
		graph.Dense:     (*lowering).dense,
		graph.Spread:    (*lowering).spread,
		graph.Conv:      (*lowering).conv,
		graph.GroupNorm: (*lowering).groupNorm,
		graph.Learned:   (*lowering).learned,
	}
}

// lower returns a plan's step, with its adjoint, for tiles of the given size.
func lower(plan *graph.Partition, tile int) *step {
	l := &lowering{newStep(tile), map[*graph.Node]*graph.Node{}, map[*graph.Node][]*graph.Node{}}
	for _, n := range plan.Inputs {
		a := l.newArray(shapeOf(n), given)
		a.axes = n.Axes
		l.inputs, l.lowered[n] = append(l.inputs, a), l.load(a)
	}
	history := map[*graph.Node]*array{}
	for _, s := range plan.States {
		now, kept := l.newState(shapeOf(s.Var)), l.newArray(shapeOf(s.Var), given)
		l.lowered[s.Var], l.active[now], l.leaves[now].kept = now, true, kept
		l.histories, history[s.Var] = append(l.histories, kept), kept
		l.store(kept, now)
	}
	var outputs []*graph.Node
	for _, n := range plan.Outputs {
		a := history[n]
		if outputs = append(outputs, l.node(n)); a == nil {
			a = l.newArray(shapeOf(n), given)
			l.store(a, l.node(n))
		}
		l.outputs = append(l.outputs, a)
	}
	for i, s := range plan.States {
		l.forward.states[i].next = l.node(s.Next)
	}
	l.differentiate(outputs)
	return l.step
}

// newState adds a state to the current pass, and returns its value at the start of a step.
func (s *step) newState(of shape) *graph.Node {
	from, to := s.newArray(of, given), s.newArray(of, given)
	from.axes, to.axes, from.optional = from.axes&^graph.Time, to.axes&^graph.Time, s.current.reverse
	now := s.newLeaf(of, &leaf{})
	s.current.states = append(s.current.states, state{now: now, from: from, to: to})
	return now
}

func (l *lowering) node(n *graph.Node) *graph.Node {
	if known := l.lowered[n]; known != nil {
		return known
	}
	var result *graph.Node
	switch {
	case rules[n.Op] != nil:
		result = rules[n.Op](l, n)
	case n.Op.Elementwise():
		result = l.g.Apply(n.Op, nodesOf(l.values(n.Args))...)
	default:
		refuse("%s inside the time loop, in %s", n.Op, cmp.Or(n.Origin, "the policy"))
	}
	l.lowered[n] = result
	return result
}

func (l *lowering) value(n *graph.Node) value { return value{l.node(n), shapeOf(n)} }

func (l *lowering) values(nodes []*graph.Node) []value {
	values := make([]value, len(nodes))
	for i, n := range nodes {
		values[i] = l.value(n)
	}
	return values
}

// component lowers a Pick, which is all that reads a Pair with several components.
func (l *lowering) component(n *graph.Node) *graph.Node {
	if n.Args[0].Op == graph.Pair {
		return l.pair(n.Args[0])[n.Index]
	}
	return l.pick(l.value(n.Args[0]), n.Index)
}

// sum returns the sum of a value over the particles.
func (s *step) sum(v value) *graph.Node {
	f := &feature{shape: shape{width: v.width}}
	t := &task{own: true, late: true, in: []*graph.Node{v.node}, cycles: float64(50 * divideUp(v.width*s.tile, threads))}
	t.emit = func(k *kernel, _ *task) {
		parts := k.runningSums(f, v.width)
		k.access(k.reading)
		k.within(fmt.Sprintf("for (int base = 0; base < %d; base += SLICES)", v.width), func() {
			k.line("const int k = least(base + slice, %d);", v.width-1)
			k.line("add_rows(%s + k * PARTS, live ? %s : 0.f, k == base + slice);", parts, k.formula(v.node))
		})
	}
	t.back = func(a *adjoint, gradients []*graph.Node) { a.give(v.node, gradients[0], shape{true, v.width}) }
	return s.part(t, f, 0, v.width)
}

func (l *lowering) histogram(n *graph.Node) *graph.Node {
	cell := l.node(n.Args[0])
	f := &feature{shape: shape{width: n.Width}}
	t := &task{own: true, late: true, in: []*graph.Node{cell}, cycles: 200}
	t.emit = func(k *kernel, _ *task) {
		k.line("if (live && slice == 0) count_one(%s + (int)%s * PARTS + row / 32);", k.runningCounts(f, n.Width), k.formula(cell))
	}
	return l.g.Mul(l.part(t, f, 0, n.Width), l.perParticle)
}

// pool returns a wide value with each component replaced by the mean of its group of the given size.
// With groups of one, it holds the value in shared memory, so that its formula is computed once.
func (s *step) pool(v value, size int) *graph.Node {
	groups := v.width / size
	f := &feature{shape: shape{v.own, groups}, stride: groups | 1}
	f.size = f.stride * s.rows(v.own)
	t := &task{own: v.own, in: []*graph.Node{v.node}, cycles: float64(50 + v.width*s.rows(v.own)/8)}
	t.emit = func(k *kernel, _ *task) {
		k.access(k.reading, k.allocate(f))
		k.across(v.own, "group", groups, func() {
			k.line("float sum = 0.f;")
			k.within(fmt.Sprintf("for (int k = group * %d; k < (group + 1) * %[1]d; k++)", size), func() { k.line("sum += %s;", k.formula(v.node)) })
			k.line("%s = sum * %s;", f.element("group"), number(1/float64(size)))
		})
	}
	t.back = func(a *adjoint, gradients []*graph.Node) {
		a.give(v.node, s.pool(value{gradients[0], v.shape}, size), v.shape)
	}
	return s.newLeaf(v.shape, &leaf{task: t, feature: f, every: size})
}

// rows returns how many rows of a value a block holds at a time.
func (s *step) rows(own bool) int {
	if own {
		return s.tile
	}
	return 1
}

func (l *lowering) groupNorm(n *graph.Node) *graph.Node {
	const epsilon = 1e-5
	g, x, size := l.g, l.value(n.Args[0]), n.Width/n.Index
	if x.node.Op != graph.Variable {
		// Store x in shared memory, for later readers too. Otherwise each residual block would recompute the sum of all before it.
		x.node = l.pool(x, 1)
		l.lowered[n.Args[0]] = x.node
	}
	centred := g.Sub(x.node, l.pool(x, size))
	deviation := g.Apply(graph.Sqrt, g.Shift(l.pool(value{g.Square(centred), x.shape}, size), epsilon))
	b, layer := l.newBank(n), n.Nets[0].Layers[0]
	scale, shift := l.parameter(b, shape{width: n.Width}, 1, b.vector(layer.W)), l.parameter(b, shape{width: n.Width}, 1, b.vector(layer.B))
	return g.Add(g.Mul(g.Div(centred, deviation), scale), shift)
}

func (l *lowering) learned(n *graph.Node) *graph.Node {
	b, w := l.newBank(n), n.Nets[0].Last().W
	particles, at := w.Shape[0], b.vector(w)
	return l.parameter(b, shapeOf(n), particles, func(i int) int { return at(i%particles*n.Width + i/particles) })
}
