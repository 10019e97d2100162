package fused

import (
	"fmt"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// step is a time step as the kernels compute it: formulas, and the tasks between them.
//
// The formulas are elementwise nodes of a graph of their own, which gives them derivative rules and
// common subexpressions. Its variables are the leaves: states, inputs, and the results of tasks.
//
// Throughout this package, a value is "own" if each particle has its own, and "common" if a population
// has one. It is "wide" if it is a vector, and its formula then computes the component with index k.
type step struct {
	g      *graph.Graph
	tile   int
	leaves map[*graph.Node]*leaf
	active map[*graph.Node]bool // whether a formula has a gradient to pass on

	forward, adjoint *pass
	current          *pass // that new tasks join

	index, perParticle *graph.Node // k, and 1/N

	arrays            int // how many have been named
	inputs            []*array
	histories         []*array // of each state
	outputs, dOutputs []*array
	banks             []*bank
	mostGroups        int // of any product
}

// wide is the axis that marks the formulas that depend on k. It borrows the population axis, which
// is free here because a block works on only one population.
const wide = graph.Population

// shape says whether each particle has its own value, and how many components a value has.
type shape struct {
	own   bool
	width int
}

func shapeOf(n *graph.Node) shape { return shape{n.Axes.Has(graph.Particle), n.Width} }

// value is a formula, broadcast to a shape.
type value struct {
	node *graph.Node
	shape
}

func nodesOf(values []value) []*graph.Node {
	nodes := make([]*graph.Node, len(values))
	for i, v := range values {
		nodes[i] = v.node
	}
	return nodes
}

// pass is what one kernel does.
type pass struct {
	name    string
	reverse bool
	states  []state
	effects []*task // the tasks that write to arrays
}

// state is a scalar that a kernel carries from step to step.
type state struct {
	now, next *graph.Node
	from, to  *array
}

// leaf is a variable of the formulas. It has a text, or is part of a feature, or else is a register.
type leaf struct {
	pass *pass // whose kernel computes it
	task *task // nil for a state or an input

	text func(*kernel) string // reads it, in any kernel

	feature      *feature
	first, every int // component k is the feature's first + k/every

	kept *array // where the adjoint finds a leaf of the forward pass
}

// task is a piece of work that the threads of a block do together.
type task struct {
	own    bool // it runs for each tile of particles, and not once for the population
	in     []*graph.Node
	out    []*graph.Node
	late   bool // its results are sums over all tiles, and so exist only after the blocks have exchanged theirs
	fenced bool // other blocks read the array that it writes, so a memory fence must follow

	cycles, perPartner float64 // estimated clock cycles, fixed and for each partner of a pair sum; they rank layouts

	emit func(*kernel, *task)
	// back builds the task's backward pass from the gradient of each result. It is nil if no gradient passes.
	back   func(a *adjoint, gradients []*graph.Node)
	learns bool // it reads weights
}

// feature is a wide result in shared memory: one row, or one for each particle of a tile.
type feature struct {
	shape
	stride, size int
	short        bool // it has no rows past the last particle

	pointer string
	begin   int // in the working memory; negative for the totals of an exchange
}

// array is a kernel's argument: [steps, populations, width, particles], without the axes that it lacks.
// Its steps are those of one launch.
type array struct {
	name  string
	axes  graph.Axes
	width int
	life  life
	// rows makes it [steps, populations, particles, width], with the particles padded to whole tiles.
	rows bool
	// optional says that a null pointer stands for zeros.
	optional bool

	integers []int32 // or
	numbers  []float64
}

// life says who allocates an array, and for how long.
type life uint8

const (
	given    life = iota // the rollout provides it, for all steps
	taped                // it lasts from a stretch of forward steps to their weight gradients
	scratch              // it lasts for one launch
	constant             // it holds integers or numbers
)

func newStep(tile int) *step {
	s := &step{
		g: graph.New(), tile: tile, leaves: map[*graph.Node]*leaf{}, active: map[*graph.Node]bool{},
		forward: &pass{name: "forward"}, adjoint: &pass{name: "adjoint", reverse: true},
	}
	s.current = s.forward
	s.index = s.newLeaf(shape{width: 2}, &leaf{text: func(*kernel) string { return "(float)k" }})
	s.perParticle = s.newLeaf(shape{width: 1}, &leaf{text: func(*kernel) string { return "per_particle" }})
	return s
}

func (s *step) newLeaf(of shape, l *leaf) *graph.Node {
	axes := graph.Time
	if of.own {
		axes |= graph.Particle
	}
	if of.width > 1 {
		axes |= wide
	}
	n := s.g.Variable(fmt.Sprint("v", len(s.leaves)), axes)
	l.pass, s.leaves[n] = s.current, l
	if t := l.task; t != nil {
		t.out = append(t.out, n)
		s.active[n] = t.back != nil && (t.learns || slices.ContainsFunc(t.in, s.isActive))
	}
	return n
}

func (s *step) isActive(n *graph.Node) bool {
	is, known := s.active[n]
	if !known {
		is = slices.ContainsFunc(n.GradientArgs(), s.isActive)
		s.active[n] = is
	}
	return is
}

// newArray returns an array with a value of the given shape for each step and population.
func (s *step) newArray(of shape, life life) *array {
	s.arrays++
	a := &array{name: fmt.Sprint("a", s.arrays), axes: graph.Common, width: of.width, life: life}
	if of.own {
		a.axes = graph.Own
	}
	return a
}

func (s *step) newConstant(integers []int32, numbers []float64) *array {
	a := s.newArray(shape{}, constant)
	a.axes, a.integers, a.numbers = 0, integers, numbers
	return a
}

func (a *array) shape() shape { return shape{a.axes.Has(graph.Particle), a.width} }

// load returns an array's value at the current step.
func (s *step) load(a *array) *graph.Node {
	return s.newLeaf(a.shape(), &leaf{text: func(k *kernel) string { return k.load(a, "k") }})
}

// storing returns a task that writes a formula to an array.
func storing(a *array, n *graph.Node) *task {
	return &task{own: a.shape().own, in: []*graph.Node{n}, emit: func(k *kernel, _ *task) {
		k.access(k.reading)
		k.store(a, n)
	}}
}

func (s *step) store(a *array, n *graph.Node) {
	s.current.effects = append(s.current.effects, storing(a, n))
}

// part returns some neighbouring components of the feature that a task makes.
func (s *step) part(t *task, f *feature, first, width int) *graph.Node {
	n := s.newLeaf(shape{f.own, max(width, 2)}, &leaf{task: t, feature: f, first: first, every: 1})
	if width == 1 {
		return s.pick(value{n, shape{f.own, 1}}, 0)
	}
	return n
}

// pick returns one component of a value.
func (s *step) pick(v value, index int) *graph.Node {
	t := &task{own: v.own, in: []*graph.Node{v.node}, cycles: 10}
	t.emit = func(k *kernel, t *task) {
		k.access(k.reading)
		k.within("", func() {
			k.line("const int k = %d;", index)
			k.line("%s = %s;", k.register(t.out[0]), k.formula(v.node))
		})
	}
	t.back = func(a *adjoint, gradients []*graph.Node) {
		share := gradients[0]
		if v.width > 1 {
			share = s.g.Apply(graph.Where, s.g.Apply(graph.Equal, s.index, s.g.Const(float64(index))), share, s.g.Const(0))
		}
		a.give(v.node, share, v.shape)
	}
	return s.newLeaf(shape{v.own, 1}, &leaf{task: t})
}

// uncovered is what generation panics with at a construct that the kernels lack.
type uncovered string

func refuse(format string, args ...any) { panic(uncovered(fmt.Sprintf(format, args...))) }

func roundUp(n, multiple int) int { return divideUp(n, multiple) * multiple }

func divideUp(n, by int) int { return (n + by - 1) / by }
