package graph

import "slices"

// In a game an agent moves only itself. The rewrites here separate what it moves from what it takes as given.
// They know no operation by name: a value passes between particles wherever a node reads particles and is not one's own.

// crosses reports whether n takes values from particles to their population or to their partners.
func (n *Node) crosses() bool { return !n.Axes.Has(Particle) && axesOf(n.Args).Has(Particle) }

// Held returns the roots with the same values, but with no gradient through anything that passes between particles.
//
// A network that is applied to the other particles, as an embedding is, keeps the gradient of its weights. So hold a
// problem and its policy separately, and substitute afterwards, as [Program.Held] does. Otherwise mean(u) would train the policy.
func (g *Graph) Held(roots ...*Node) []*Node {
	return g.Rewrite(func(n *Node, _ []*Node) *Node {
		if !n.crosses() {
			return nil
		}
		detached := map[*Node]*Node{}
		for _, read := range frontier(func(n *Node) bool { return n.below&networks == 0 }, n.Args) {
			detached[read] = g.Detach(read)
		}
		return g.Substitute(detached, n)[0]
	}, roots...)
}

// HeldEach holds each formula of a feedback.
func (g *Graph) HeldEach(feedback map[*Node]*Node) map[*Node]*Node {
	held := map[*Node]*Node{}
	for u, formula := range feedback {
		held[u] = g.Held(formula)[0]
	}
	return held
}

// Held returns a program under a feedback, which gives each control variable its formula. Its cost is that of
// [Program.Substitute]. Its gradient is each agent's own, with the paths of the population held fixed.
func (p *Program) Held(g *Graph, feedback map[*Node]*Node) *Program {
	return p.WithRoots(g.Held(p.Roots()...)).Substitute(g, g.HeldEach(feedback))
}

// Twins returns a program that runs two copies of each particle of p, with the same start and the same noise.
// One copy forms the population, called the crowd, and plays the feedback. The other is its twin, which plays
// the reply: it reads the crowd wherever p reads a population, and does not enter it. Both feedbacks are
// formulas of p's variables. No gradient passes into the crowd.
//
// The twins keep p's variables, and the costs are theirs. The map turns a formula of p into the crowd's value of it.
func (p *Program) Twins(g *Graph, feedback, reply map[*Node]*Node) (twins *Program, crowd map[*Node]*Node) {
	crowd = map[*Node]*Node{}
	own := slices.DeleteFunc(slices.Clone(p.States), func(s State) bool { return !s.Var.Axes.Has(Particle) })
	for _, s := range own {
		crowd[s.Var] = g.Variable("the crowd's "+s.Var.Name, s.Var.Axes)
	}
	controls := map[*Node]*Node{}
	for u, formula := range feedback {
		crowd[u] = g.Detach(g.Substitute(crowd, formula)[0])
	}
	facing := func(roots ...*Node) []*Node {
		with := map[*Node]*Node{}
		for _, n := range All(roots...) {
			if n.crosses() {
				with[n] = g.Substitute(crowd, n)[0]
			} else if controls[n] != nil {
				with[n] = controls[n]
			}
		}
		return g.Substitute(with, roots...)
	}
	for u := range feedback {
		if u.Axes.Has(Particle) {
			controls[u] = facing(reply[u])[0]
		} else {
			controls[u] = crowd[u] // no agent chooses a common control
		}
	}
	twins = p.WithRoots(facing(p.Roots()...))
	for _, s := range own {
		copied := s
		copied.Var, copied.Next = crowd[s.Var], g.Substitute(crowd, s.Next)[0]
		twins.States = append(twins.States, copied)
	}
	return twins, crowd
}

// Deviation is [Program.Twins], with each cost that of a twin less that of its particle in the crowd.
func (p *Program) Deviation(g *Graph, feedback, reply map[*Node]*Node) *Program {
	twins, crowd := p.Twins(g, feedback, reply)
	for i, term := range p.Costs {
		twins.Costs[i].Value = g.Sub(twins.Costs[i].Value, g.Substitute(crowd, term.Value)[0])
	}
	return twins
}
