package graph

import (
	"fmt"
	"slices"
)

// Partition splits a program's nodes by when they can be computed. Only Body is sequential; the
// rest is computed for all steps at once.
type Partition struct {
	*Program
	// Body is the time loop, inputs first: the dynamic nodes that a next state or a network needs. It holds no Variable.
	Body []*Node
	// Inputs are the nodes that Body or a Next reads and that are known before the loop, constants aside.
	Inputs []*Node
	// Outputs are the states and the nodes of Body whose values at every step are read after the loop.
	Outputs []*Node
	// Running are the nodes wanted at every step: the running terms, then the recorded nodes.
	Running []*Node
}

// Partition returns the smallest time loop that runs p, with the given nodes recorded at every step.
func (p *Program) Partition(record ...*Node) *Partition {
	p = p.carrying()
	q := &Partition{Program: p}
	for _, term := range p.Costs {
		if !term.Final {
			q.Running = append(q.Running, term.Value)
		}
	}
	q.Running = append(q.Running, record...)
	q.fill((*Node).Dynamic, append(p.Nexts(), find(networks, slices.Concat(p.Nexts(), q.Running))...))
	inLoop := set(q.Body)
	q.Outputs = frontier(func(n *Node) bool { return inLoop[n] || n.Op == Variable }, q.Running)
	return q
}

// carrying returns the program with one more state for each network's output that a final term reads, which is that of
// a constant control. The state carries it from the last step, so that networks run in the time loop alone.
func (p *Program) carrying() *Program {
	q, g, held := p, New(), map[*Node]*Node{}
	isOutput := func(n *Node) bool { return n.Width == 1 && (n.Op == Dense || n.Op == Pick && n.Args[0].Op == Dense) }
	for i, term := range p.Costs {
		if !term.Final || len(Weights(term.Value)) == 0 {
			continue
		}
		if q == p {
			q = new(*p)
			q.States, q.Costs = slices.Clone(p.States), slices.Clone(p.Costs)
		}
		for _, n := range frontier(isOutput, []*Node{term.Value}) {
			if held[n] == nil {
				held[n] = g.Variable(fmt.Sprint("carried output ", len(held)), Common)
				q.States = append(q.States, State{Var: held[n], Init: g.Const(0), Next: n})
			}
		}
		q.Costs[i].Value = g.Substitute(held, term.Value)[0]
	}
	return q
}

// Terminal returns the terminal costs as the running costs of one more step, in which no state moves.
func (p *Program) Terminal() *Partition {
	last := &Program{First: p.Steps, Steps: p.Steps + 1}
	for _, s := range p.States {
		last.States = append(last.States, State{Var: s.Var, Next: s.Var})
	}
	for _, term := range p.Costs {
		if term.Final {
			last.Costs = append(last.Costs, Term{Value: term.Value})
		}
	}
	return last.Partition()
}

// Widened returns the partition with as much in its loop as a back end supports: also the running costs up to their
// means, and each particle's formulas of noise. On a CPU, one step's values fit in the cache and all steps' do not.
func (p *Partition) Widened(supported func(*Node) bool) *Partition {
	q := &Partition{Program: p.Program, Running: slices.Clone(p.Running)}
	for i, term := range slices.DeleteFunc(slices.Clone(p.Costs), func(t Term) bool { return t.Final }) {
		q.Running[i] = New().Mean(term.Value)
	}
	needed := slices.Concat(p.Nexts(), p.Body)
	// A late node waits for one that the loop cannot compute.
	var late Map[bool]
	for _, n := range Order(q.Running...) {
		late.Set(n, n.Dynamic() && n.Op != Variable && !supported(n) || slices.ContainsFunc(n.Inputs(), late.Get))
	}
	q.Outputs = frontier(func(n *Node) bool { return n.Dynamic() && !late.Get(n) }, q.Running)
	q.fill(func(n *Node) bool { return n.Dynamic() || n.Axes == Own && supported(n) }, append(needed, q.Outputs...))
	return q
}

// fill sets Body to the nodes that the needed ones reach while they stay inside, and Inputs to what those read.
func (p *Partition) fill(inside func(*Node) bool, needed []*Node) {
	for _, n := range Until(func(n *Node) bool { return !inside(n) }, needed...) {
		switch {
		case n.Op == Const || n.Op == Variable:
		case inside(n):
			p.Body = append(p.Body, n)
		default:
			p.Inputs = append(p.Inputs, n)
		}
	}
}

// frontier returns the first known node on each path down from the roots.
func frontier(known func(*Node) bool, roots []*Node) []*Node {
	return slices.DeleteFunc(Until(known, roots...), func(n *Node) bool { return !known(n) })
}
