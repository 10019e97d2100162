// Package deploy applies a trained policy outside a simulation: to agents that are given apart from their population.
//
// A policy reads its population only through reductions, such as means and histograms, and through the partners of
// pair terms. These are computed from the population first, and the rest of the policy from the agents.
package deploy

import (
	"fmt"
	"maps"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

var (
	// Sampling is where a policy's sample is simulated. A GPU would draw other noise, and so give other answers.
	Sampling = engine.Options{Device: string(torch.CPU)}
	// Acting is where a policy acts. One step is too little work to pay for waking threads.
	Acting = engine.Options{Device: string(torch.CPU), Engine: engine.Plain, Threads: 1}
)

// Values gives each node a value for every agent, or the one that they share. A summary that is wider than a
// scalar, such as a histogram, has its components instead.
type Values map[*graph.Node][]float64

// Policy is a policy, divided into what it reads of the population and what it reads of an agent.
type Policy struct {
	method.Policy
	// Summary holds the reductions over the population, and the Other nodes of pair terms. It is empty if the
	// policy is blind to its population. In a stopping problem it holds the two masses.
	Summary []*graph.Node
	// Members are the inputs of each member of the population that the summary reads.
	Members []problem.Named

	problem *problem.Problem
	program *graph.Program
	outputs []*graph.Node
	pairs   []*graph.Node // those that the agents compute, inner ones first
}

// New divides a method's policy.
func New(p *problem.Problem, m method.Method) *Policy {
	d := &Policy{Policy: m.Policy(), problem: p, program: m.Program()}
	for _, output := range d.Outputs {
		d.outputs = append(d.outputs, output.Value)
	}
	if p.Control != nil && p.Control.Exit != nil {
		d.outputs = p.Control.Exit.AmongActive(d.outputs...)
		for i, n := range d.outputs {
			d.Outputs[i].Value = n
		}
	}
	if s := p.Stopping; s != nil {
		d.Summary = []*graph.Node{s.Active, s.Stopped}
	} else {
		d.findSummary()
	}
	read := graph.Order(d.Summary...)
	for _, input := range d.Inputs {
		if own(input.Value) && slices.Contains(read, input.Value) {
			d.Members = append(d.Members, input)
		}
	}
	return d
}

func own(n *graph.Node) bool { return n.Axes.Has(graph.Particle) }

func (d *Policy) findSummary() {
	reduces := func(n *graph.Node) bool { return !own(n) && slices.ContainsFunc(n.Inputs(), own) }
	for _, n := range graph.Until(reduces, d.outputs...) {
		if reduces(n) {
			d.Summary = append(d.Summary, n)
		} else if n.Op == graph.Pair {
			d.Summary, d.pairs = append(d.Summary, n.Region().Others...), append(d.pairs, n)
		}
	}
}

// Population is what a policy reads of a population at one step.
type Population struct {
	// Summary has a value for each node of [Policy.Summary].
	Summary Values
	// members holds the members' inputs, if an agent may be one of them.
	members Values
}

// Summarise reads a population, given as the values of its members' inputs and of the common ones.
func (d *Policy) Summarise(e *plain.Engine, w plain.Weights, step int, inputs Values) Population {
	p, nodes := Population{Values{}, inputs}, slices.Clone(d.Summary)
	for i, n := range nodes {
		if n.Op == graph.Other {
			nodes[i] = n.Args[0]
		}
	}
	if e = e.For(d.program); inputs.size() > agentsAtOnce {
		inputs = withMeans(e, w, step, inputs, nodes)
	}
	e.Inference(func() {
		for i, t := range e.Evaluate(step, upload(e, inputs), w, nodes...) {
			p.Summary[d.Summary[i]] = t.Float64s()
		}
	})
	return p
}

// agentsAtOnce bounds the memory of a network's hidden layers.
const agentsAtOnce = 1 << 14

// withMeans returns a large population's inputs with the means that the roots read, each computed in blocks of members.
// It leaves out a mean of something that itself needs all members at once.
func withMeans(e *plain.Engine, w plain.Weights, step int, inputs Values, roots []*graph.Node) Values {
	count, values := inputs.size(), maps.Clone(inputs)
	known := func(n *graph.Node) bool { return values[n] != nil }
	needsAll := func(n *graph.Node) bool {
		return !known(n) && !n.Op.Elementwise() && n.Op != graph.Dense && n.Op != graph.Pick && slices.ContainsFunc(n.Inputs(), own)
	}
	for _, n := range graph.Until(known, roots...) {
		if n.Op != graph.Mean || slices.ContainsFunc(graph.Until(known, n.Args...), needsAll) {
			continue
		}
		read, mean := Values{}, make([]float64, n.Width)
		for _, a := range graph.Until(known, n) {
			if known(a) {
				read[a] = values[a]
			}
		}
		for first := 0; first < count; first += agentsAtOnce {
			last := min(first+agentsAtOnce, count)
			e.Inference(func() {
				floats.AddScaled(mean, float64(last-first)/float64(count), e.Evaluate(step, upload(e, read.part(first, last)), w, n)[0].Float64s())
			})
		}
		values[n] = mean
	}
	return values
}

// part returns the values of some of the agents, with those that all share.
func (v Values) part(first, last int) Values {
	part := maps.Clone(v)
	for n, column := range v {
		if own(n) {
			part[n] = column[first:last]
		}
	}
	return part
}

// upload lays agents along the particles' axis, and partners along the width.
func upload(e *plain.Engine, values Values) map[*graph.Node]torch.Tensor {
	tensors := map[*graph.Node]torch.Tensor{}
	for n, v := range values {
		if own(n) {
			tensors[n] = e.Session.FromFloat64s(e.Options, v, 1, 1, len(v), 1)
		} else {
			tensors[n] = e.Session.FromFloat64s(e.Options, v, 1, 1, 1, len(v))
		}
	}
	return tensors
}

// size returns the number of agents.
func (v Values) size() int {
	size := 1
	for _, column := range v {
		size = max(size, len(column))
	}
	return size
}

// Act returns each output for each of the agents, which do not affect each other or the population.
// In a stopping problem, agents holds only the common inputs, and the result has a value for each cell.
func (d *Policy) Act(e *plain.Engine, w plain.Weights, step int, agents Values, p Population) [][]float64 {
	const pairsAtOnce = 1 << 22
	count, results := agents.size(), make([][]float64, len(d.outputs))
	block := agentsAtOnce
	if len(d.pairs) > 0 {
		block = max(1, pairsAtOnce/p.Summary.size())
	}
	e, selves := e.For(d.program), d.selves(agents, p)
	for first := 0; first < count; first += block {
		last, values := min(first+block, count), maps.Clone(p.Summary)
		maps.Copy(values, agents.part(first, last))
		e.Inference(func() {
			tensors := upload(e, values)
			for _, n := range d.pairs {
				tensors[n] = pairMean(e, w, step, n, tensors, selves[first:last])
			}
			for i, t := range e.Evaluate(step, tensors, w, d.outputs...) {
				column := t.Float64s()
				if len(column) == 1 {
					column = slices.Repeat(column, last-first)
				}
				results[i] = append(slices.Grow(results[i], count-first), column...)
			}
		})
	}
	return results
}

// selves returns, for each agent, the first member that has the same inputs, or -1. others_mean leaves that one out.
func (d *Policy) selves(agents Values, p Population) []int {
	selves := slices.Repeat([]int{-1}, agents.size())
	if p.members == nil || !slices.ContainsFunc(d.pairs, func(n *graph.Node) bool { return n.Pairs == graph.OtherPairs }) {
		return selves
	}
	row := func(v Values, i int) (key string) {
		for _, input := range d.Members {
			x := v[input.Value][i]
			if !d.program.Float64 {
				x = float64(float32(x))
			}
			key += fmt.Sprint(x, " ")
		}
		return key
	}
	places := map[string]int{}
	for i := p.members.size(); i > 0; i-- {
		places[row(p.members, i-1)] = i
	}
	for i := range selves {
		selves[i] = places[row(agents, i)] - 1
	}
	return selves
}

// pairMean computes a Pair node between agents and the members of a population.
func pairMean(e *plain.Engine, w plain.Weights, step int, n *graph.Node, tensors map[*graph.Node]torch.Tensor, selves []int) torch.Tensor {
	const partnerDim = 3
	s, values := e.Session, e.Evaluate(step, tensors, w, n.Args...)
	partners := 1
	for _, other := range n.Region().Others {
		partners = tensors[other].Size(partnerDim)
	}
	if n.Pairs != graph.OtherPairs || len(n.Region().Others) == 0 {
		selves = slices.Repeat([]int{-1}, len(selves))
	}
	self := s.FromInts(e.Options, selves, 1, 1, len(selves), 1).Equal(s.Arange(e.Options, partners))
	counted, zero := self.To(e.Options).RSubScalar(1).Sum(partnerDim).ClampMin(1), s.Zeros(e.Options, 1)
	for i, v := range values {
		values[i] = self.Where(zero, v).Sum(partnerDim).Div(counted)
	}
	return torch.Cat(values, partnerDim)
}
