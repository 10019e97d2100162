package graph

import "slices"

// Program is a whole simulation: the states start at Init, move by Next at each step from First
// to Steps - 1, and pay the costs.
type Program struct {
	First, Steps int
	States       []State
	Costs        []Term
	// Constraints are excesses over limits. No engine computes them: a method turns them into costs, or records them.
	Constraints []Term
	// Substeps, if above 1, is how many Euler steps each step holds. It serves to estimate work and memory.
	Substeps int
	// Float64 says that float32 is too coarse for the program.
	Float64  bool
	Sampling Sampling
}

// Sampling says how the noise of a batch is drawn. The zero value draws everything independently.
type Sampling struct {
	// Stratified spreads each common draw evenly over the populations of a batch.
	Stratified bool
	// StandsFor, if it is more than the batch's particles, has their own noise average out in each population
	// as it would in a population of that many.
	StandsFor int
	// Mirrored has the second half of the populations repeat the first, with the opposite normal draws at each step.
	// The samples are then not independent, so it serves only for gradients.
	Mirrored bool
	// Rare are made to happen in every batch, and the populations are weighted so that no mean changes.
	Rare []RareEvent
}

// RareEvent is a common uniform noise falling from Low up to High, at any step.
type RareEvent struct {
	Noise     *Node
	Low, High float64
}

// Size is the shape of a batch.
type Size struct{ Populations, Particles int }

// Count returns how many values a scalar with the given axes has at one step.
func (s Size) Count(axes Axes) float64 {
	count := 1.0
	if axes.Has(Population) {
		count *= float64(s.Populations)
	}
	if axes.Has(Particle) {
		count *= float64(s.Particles)
	}
	return count
}

// State is a scalar that is carried from step to step.
type State struct {
	Var  *Node // a Variable with the axes Own or Common
	Init *Node // reads no Variable, no network and no noise that has the Time axis
	Next *Node
}

// Term is one part of the cost. Its mean over the particles is paid at each step or, if it is
// Final, once on the last states. A final term reads no noise that has the Time axis, and no network but that of a constant control.
type Term struct {
	Name  string
	Value *Node
	Final bool
}

// Roots returns every node that the program names.
func (p *Program) Roots() (roots []*Node) {
	for _, s := range p.States {
		roots = append(roots, s.Var, s.Init, s.Next)
	}
	for _, term := range slices.Concat(p.Costs, p.Constraints) {
		roots = append(roots, term.Value)
	}
	return roots
}

// Substitute returns the program with each key of the map replaced in its moves and costs.
func (p *Program) Substitute(g *Graph, with map[*Node]*Node) *Program {
	return p.WithRoots(g.Substitute(with, p.Roots()...))
}

// WithRoots returns the program with the moves and costs of a changed list of its [Program.Roots].
func (p *Program) WithRoots(roots []*Node) *Program {
	q := new(*p)
	q.States, q.Costs, q.Constraints = slices.Clone(p.States), slices.Clone(p.Costs), slices.Clone(p.Constraints)
	for i := range q.States {
		q.States[i].Next = roots[3*i+2]
	}
	for i := range q.Costs {
		q.Costs[i].Value = roots[3*len(q.States)+i]
	}
	for i := range q.Constraints {
		q.Constraints[i].Value = roots[3*len(q.States)+len(q.Costs)+i]
	}
	return q
}

// Weights returns the weights that the roots use, in a fixed order.
func Weights(roots ...*Node) (weights []*Weight) {
	seen := map[*Net]bool{}
	for _, n := range find(networks, roots) {
		for _, net := range n.Nets {
			if !seen[net] {
				seen[net] = true
				weights = append(weights, net.Weights()...)
			}
		}
	}
	return weights
}

// Nexts returns each state's Next.
func (p *Program) Nexts() (nodes []*Node) {
	for _, s := range p.States {
		nodes = append(nodes, s.Next)
	}
	return nodes
}

// Upstream marks what the roots depend on, at this step or an earlier one. With gradient set, it follows only the
// paths that a gradient takes.
func (p *Program) Upstream(gradient bool, roots ...*Node) map[*Node]bool {
	return set(walk(roots, p.causes(gradient)))
}

// Downstream marks the nodes of the program that depend on one of the sources, at this step or an earlier one. With
// gradient set, it follows only the paths that a gradient takes.
func (p *Program) Downstream(gradient bool, sources ...*Node) map[*Node]bool {
	return set(walk(sources, readers(All(p.Roots()...), p.causes(gradient)).Get))
}

// GradientCarriers marks the nodes that lie on a gradient's path from one of the roots to one of the sources.
func (p *Program) GradientCarriers(sources, roots []*Node) map[*Node]bool {
	causes := p.causes(true)
	read := readers(walk(roots, causes), causes)
	reached := slices.DeleteFunc(slices.Clone(sources), func(n *Node) bool { return read.Get(n) == nil && !slices.Contains(roots, n) })
	return set(walk(reached, read.Get))
}

// readers inverts causes, among the given nodes.
func readers(nodes []*Node, causes func(*Node) []*Node) *Map[[]*Node] {
	read := &Map[[]*Node]{}
	for _, n := range nodes {
		for _, cause := range causes(n) {
			read.Set(cause, append(read.Get(cause), n))
		}
	}
	return read
}

// causes returns a function that lists what a node directly depends on. A state depends on the last step's Next.
func (p *Program) causes(gradient bool) func(*Node) []*Node {
	next := map[*Node][]*Node{}
	for _, s := range p.States {
		next[s.Var] = []*Node{s.Next}
	}
	return func(n *Node) []*Node {
		switch {
		case n.Op == Variable:
			return next[n]
		case gradient:
			return n.GradientArgs()
		}
		return n.Args
	}
}
