package onnx

import (
	"maps"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
)

// populationPrefix begins the names of the inputs that hold a population's members.
const populationPrefix = "population."

// Population is a population apart from the rows that a model answers for.
type Population struct {
	// Summary lists the nodes through which the policy reads it: reductions over it, and Other nodes.
	Summary []*graph.Node
	// Stored, if set, holds those nodes' values, step after step.
	Stored map[*graph.Node][]float64
	// Otherwise they are computed from the members' inputs. These are inputs of the model too, unless Fixed holds them.
	Members []problem.Vector
	Fixed   map[*graph.Node][]float64
}

// summarise adds the population's summary to the values, which hold the agents' inputs.
func (t *translator) summarise(p Policy, values map[*graph.Node]value) error {
	population := p.Population
	t.partners = map[*graph.Node]value{}
	if population.Stored != nil {
		for _, n := range population.Summary {
			all := population.Stored[n]
			row := t.op("Gather", t.floats(all, p.Clock.Steps, len(all)/p.Clock.Steps), t.step)
			switch {
			case n.Op == graph.Other:
				t.partners[n] = row
			case n.Axes.Has(graph.Particle):
				values[n], t.particles = t.reshape(row, -1, 1), t.ints(p.Particles)
			default:
				values[n] = t.reshape(row, 1, -1)
			}
		}
		return nil
	}

	agents, partners, members := t.particles, t.partners, maps.Clone(values)
	t.partners = nil
	same := t.constant(typeBool, true)
	for _, input := range population.Members {
		if population.Fixed == nil {
			t.readInput(populationPrefix+input.Name, p.shape(input, true, anyMembers), input, members)
		}
		for _, n := range input.Values {
			if column := population.Fixed[n]; column != nil {
				members[n], t.particles = t.floats(column, len(column), 1), t.ints(len(column))
			} else if population.Fixed != nil { // a component that the summary does not read
				continue
			}
			same = t.op("And", same, t.op("Equal", values[n], t.reshape(members[n], 1, -1)))
		}
	}
	for _, n := range population.Summary {
		root, into := n, values
		if n.Op == graph.Other {
			root, into = n.Args[0], partners
		}
		if err := t.translate(members, root); err != nil {
			return err
		}
		into[n] = members[root]
	}
	if len(partners) > 0 { // an agent is the first member that has its inputs
		matches := t.op("CumSum", t.cast(same, typeFloat), t.constant(typeInt64, int64(1)))
		t.self = t.op("And", same, t.op("Equal", matches, t.number(1)))
	}
	t.particles, t.partners = agents, partners
	return nil
}

// withoutSelf averages each row of a value over the members of a population, but for the one that the agent is.
func (t *translator) withoutSelf(v value) value {
	zero, one := t.number(0), t.number(1)
	sum := func(x value) value { return t.op("ReduceSum", t.op("Where", t.self, zero, x), t.ints(1)) }
	return t.op("Div", sum(v), t.op("Max", sum(one), one))
}
