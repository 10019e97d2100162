package fused

import (
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// adjoint builds the backward pass by reverse-mode differentiation. Each use of a formula contributes
// a share to its gradient.
type adjoint struct {
	*step
	shares map[*graph.Node][]value // one for each shape in which the formula is used
}

// differentiate builds the adjoint pass, whose states are the gradients of the forward pass's.
func (s *step) differentiate(outputs []*graph.Node) {
	s.current = s.adjoint
	a, roots := &adjoint{s, map[*graph.Node][]value{}}, slices.Clone(outputs)
	for i, n := range outputs {
		gradient := s.newArray(s.outputs[i].shape(), given)
		gradient.optional, s.dOutputs = true, append(s.dOutputs, gradient)
		a.give(n, s.load(gradient), gradient.shape())
	}
	for _, state := range s.forward.states {
		roots = append(roots, state.next)
		a.give(state.next, s.newState(state.from.shape()), state.from.shape())
	}
	for _, n := range slices.Backward(s.dependencies(roots)) {
		if l := s.leaves[n]; l == nil {
			a.throughFormula(n)
		} else if l.task != nil {
			a.throughTask(l.task)
		}
	}
	for i, state := range s.forward.states {
		s.adjoint.states[i].next = a.total(state.now).node
	}
	s.current = s.forward
	s.keepForAdjoint()
}

// dependencies lists the active formulas that the roots need, each after those that it needs.
// A task with several results is listed once, as its first.
func (s *step) dependencies(roots []*graph.Node) (order []*graph.Node) {
	seen := map[*graph.Node]bool{}
	var visit func(*graph.Node)
	visit = func(n *graph.Node) {
		needs := n.Args
		if l := s.leaves[n]; l != nil && l.task != nil {
			n, needs = l.task.out[0], l.task.in
		}
		if seen[n] || !s.isActive(n) {
			return
		}
		seen[n] = true
		for _, need := range needs {
			visit(need)
		}
		order = append(order, n)
	}
	for _, n := range roots {
		visit(n)
	}
	return order
}

// give adds a share to the gradient of a formula that was used in the given shape.
func (a *adjoint) give(n, share *graph.Node, used shape) {
	if !a.isActive(n) || share.Is(0) {
		return
	}
	if i := slices.IndexFunc(a.shares[n], func(v value) bool { return v.shape == used }); i >= 0 {
		a.shares[n][i].node = a.g.Add(a.shares[n][i].node, share)
	} else {
		a.shares[n] = append(a.shares[n], value{share, used})
	}
}

// total returns the gradient of a formula, once every share has been given.
func (a *adjoint) total(n *graph.Node) value {
	total := value{a.g.Const(0), shape{own: n.Axes.Has(graph.Particle)}}
	for _, share := range a.shares[n] {
		if share.width > 1 && !n.Axes.Has(wide) { // a scalar that was broadcast over features gets the sum over them
			scalar := shape{share.own, 1}
			share = value{a.g.Scale(a.pick(value{a.pool(share, share.width), scalar}, 0), float64(share.width)), scalar}
		}
		if share.own && !total.own {
			share.node = a.sum(share)
		}
		total.node, total.width = a.g.Add(total.node, share.node), share.width
	}
	return total
}

func (a *adjoint) throughFormula(n *graph.Node) {
	gradient := a.total(n)
	for i, arg := range n.Args {
		if a.isActive(arg) && !gradient.node.Is(0) {
			a.give(arg, a.g.Pullback(n, gradient.node, i), gradient.shape)
		}
	}
}

func (a *adjoint) throughTask(t *task) {
	gradients := make([]*graph.Node, len(t.out))
	for i, n := range t.out {
		gradients[i] = a.total(n).node
	}
	if slices.ContainsFunc(gradients, func(n *graph.Node) bool { return !n.Is(0) }) {
		t.back(a, gradients)
	}
}

// keepForAdjoint makes the forward pass write the leaves that the adjoint reads to the tape.
// The adjoint computes the formulas between them again.
func (s *step) keepForAdjoint() {
	for _, n := range s.schedule(s.adjoint).read {
		l := s.leaves[n]
		switch {
		case l.pass == s.adjoint || l.text != nil || l.kept != nil:
		case l.feature == nil:
			l.kept = s.newArray(shapeOf(n), taped)
			s.store(l.kept, n)
		default:
			l.kept = s.newArray(l.feature.shape, taped)
			s.store(l.kept, s.part(l.task, l.feature, 0, l.feature.width))
		}
	}
}
