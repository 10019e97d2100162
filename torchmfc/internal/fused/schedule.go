package fused

import (
	"cmp"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// schedule is the order of a pass's work in one step. Each phase does its common tasks, then its own
// tasks tile by tile, and then, unless it is the last, exchanges sums with the population's other blocks.
// Every task runs as early as it can, to minimise the number of exchanges.
type schedule struct {
	tasks  []placed
	phases int
	// read holds the leaves that the pass reads, and crossing those read in a later phase than their own.
	read     []*graph.Node
	crossing map[*graph.Node]bool
}

// placed is a task in a schedule.
type placed struct {
	*task
	leaves       []*graph.Node // that it reads
	phase, depth int
}

func (s *step) schedule(p *pass) *schedule {
	order, places, seen := &schedule{crossing: map[*graph.Node]bool{}}, map[*task]placed{}, map[*graph.Node]bool{}
	source := func(n *graph.Node) *task {
		if l := s.leaves[n]; l.pass == p && l.text == nil {
			return l.task
		}
		return nil
	}
	var place func(t *task) placed
	place = func(t *task) placed {
		if known, ok := places[t]; ok {
			return known
		}
		at := placed{task: t, leaves: graph.Find(graph.Variable, t.in...)}
		for _, n := range at.leaves {
			if !seen[n] {
				seen[n], order.read = true, append(order.read, n)
			}
			if source(n) == nil {
				continue
			}
			before := place(source(n))
			if before.late {
				before.phase++
			}
			at.phase, at.depth = max(at.phase, before.phase), max(at.depth, before.depth+1)
		}
		places[t], order.tasks, order.phases = at, append(order.tasks, at), max(order.phases, at.phase+1)
		return at
	}
	for _, t := range p.effects {
		place(t)
	}
	// The states move together, after everything else.
	move := &task{own: true, emit: func(k *kernel, _ *task) { k.move(true) }}
	for _, state := range p.states {
		move.in, order.crossing[state.now] = append(move.in, state.next), true
	}
	place(move)
	last := &order.tasks[len(order.tasks)-1]
	last.phase, last.depth = order.phases-1, len(order.tasks)

	for _, t := range order.tasks {
		for _, n := range t.leaves {
			if source(n) != nil && places[source(n)].phase < t.phase {
				order.crossing[n] = true
			}
		}
	}
	slices.SortStableFunc(order.tasks, func(a, b placed) int {
		return cmp.Or(cmp.Compare(a.section(), b.section()), cmp.Compare(a.depth, b.depth))
	})
	return order
}

// section is 2p for a common task of phase p, and 2p + 1 for an own one.
func (t placed) section() int {
	if t.own {
		return 2*t.phase + 1
	}
	return 2 * t.phase
}
