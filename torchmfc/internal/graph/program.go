package graph

import "slices"

// Program is a whole simulation: the states start at Init, move by Next at each step from First
// to Steps - 1, and pay the costs.
type Program struct {
	First, Steps int
	States       []State
	Costs        []Term
}

// Size is the shape of a batch.
type Size struct{ Populations, Particles int }

// State is a scalar that is carried from step to step.
type State struct {
	Var  *Node // a Variable with the axes Own or Common
	Init *Node // reads no Variable, no network and no noise that has the Time axis
	Next *Node
}

// Term is one part of the cost. Its mean over the particles is paid at each step or, if it is
// Final, once on the last states. A final term reads no network and no noise that has the Time axis.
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
	for _, term := range p.Costs {
		roots = append(roots, term.Value)
	}
	return roots
}

// Substitute returns the program with each key of the map replaced in its moves and costs.
func (p *Program) Substitute(g *Graph, with map[*Node]*Node) *Program {
	q := &Program{p.First, p.Steps, slices.Clone(p.States), slices.Clone(p.Costs)}
	roots := g.Substitute(with, p.Roots()...)
	for i := range q.States {
		q.States[i].Next = roots[3*i+2]
	}
	for i := range q.Costs {
		q.Costs[i].Value = roots[3*len(q.States)+i]
	}
	return q
}

// Weights returns the weights that the roots use, in a fixed order.
func Weights(roots ...*Node) (weights []*Weight) {
	seen := map[*Net]bool{}
	for _, n := range Order(roots...) {
		for _, net := range n.Nets {
			if !seen[net] {
				seen[net] = true
				weights = append(weights, net.Weights()...)
			}
		}
	}
	return weights
}

// Plan splits a program's nodes by when they can be computed. Only Body is sequential; the
// rest is computed for all steps at once.
type Plan struct {
	*Program
	// Body is the time loop, inputs first: what depends on a state or a weight, and is needed for a
	// next state or by a network. It holds no Variable.
	Body []*Node
	// Inputs are the nodes that Body or a Next reads and that are known before the loop, constants aside.
	Inputs []*Node
	// Outputs are the states and the nodes of Body whose values at every step are read after the loop.
	Outputs []*Node
	// Running are the nodes wanted at every step: the running terms, then the recorded nodes.
	Running []*Node
}

// Plan returns the plan for running p and recording the given nodes at every step.
func (p *Program) Plan(record ...*Node) *Plan {
	plan := &Plan{Program: p}
	for _, term := range p.Costs {
		if !term.Final {
			plan.Running = append(plan.Running, term.Value)
		}
	}
	plan.Running = append(plan.Running, record...)
	var needed []*Node
	for _, s := range p.States {
		needed = append(needed, s.Next)
	}
	dynamic := map[*Node]bool{}
	for _, n := range Order(slices.Concat(needed, plan.Running)...) {
		dynamic[n] = n.Op == Variable || n.Nets != nil || slices.ContainsFunc(n.Inputs(), func(a *Node) bool { return dynamic[a] })
		if n.Nets != nil {
			needed = append(needed, n)
		}
	}
	inLoop := map[*Node]bool{}
	for _, n := range Until(func(n *Node) bool { return !dynamic[n] }, needed...) {
		switch {
		case n.Op == Const || n.Op == Variable:
		case dynamic[n]:
			plan.Body, inLoop[n] = append(plan.Body, n), true
		default:
			plan.Inputs = append(plan.Inputs, n)
		}
	}
	for _, n := range Until(func(n *Node) bool { return inLoop[n] }, plan.Running...) {
		if inLoop[n] || n.Op == Variable {
			plan.Outputs = append(plan.Outputs, n)
		}
	}
	return plan
}

// Until is [Order], except that it lists a known node without what that node needs.
func Until(known func(*Node) bool, roots ...*Node) []*Node {
	return walk(roots, func(n *Node) []*Node {
		if known(n) {
			return nil
		}
		return n.Inputs()
	})
}
