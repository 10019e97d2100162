// Package onnx translates a policy's graph to an ONNX model.
//
// Inside the model every value is a float32 matrix [particles, width], with a single row if all
// particles share it.
package onnx

import (
	"fmt"
	"math"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
)

// Policy is what a model computes.
type Policy struct {
	Name, Doc       string
	Inputs, Outputs []problem.Vector
	// Particles is the only population size that the policy accepts, or 0 if it accepts any.
	Particles int
	Clock     Clock
	// Stopping says that the inputs along the cells are masses, which the model divides by their
	// total, and that the output is a probability, which is 1 at the horizon.
	Stopping bool
	// ForcedStop, if it is not empty, names a control problem's output that is likewise 1 at the horizon.
	ForcedStop string
	// Population is nil if the rows are the population.
	Population *Population
}

// Clock describes the model's time input, and how it picks a step.
type Clock struct {
	// Name is empty for a stationary policy. Its model has no such input, and is always at the last step.
	Name  string
	Steps int
	// Dt is a step's length.
	Dt float64
}

type translator struct {
	builder
	weights   map[string][]float32
	step      value // an integer scalar
	particles value // the number of rows, as a list of one integer
	// If the population is apart from the rows, partners holds the value of each Other node for its members.
	// self, if set, is true where a row is a member, as [rows, members].
	partners map[*graph.Node]value
	self     value
}

// Encode returns the model of a policy with the given weights, keyed by their names.
func Encode(p Policy, weights map[string][]float32) ([]byte, error) {
	t := &translator{builder: builder{shapes: map[string]value{}}, weights: weights}
	ended := t.readTime(p.Clock)
	values := t.readInputs(p)
	if p.Population != nil {
		if err := t.summarise(p, values); err != nil {
			return nil, err
		}
	} else if p.Stopping {
		t.normaliseMasses(p.Inputs, values)
	}
	for _, output := range p.Outputs {
		if err := t.translate(values, output.Values...); err != nil {
			return nil, err
		}
		shape, x := p.shape(output, true, anySize), t.sideBySide(true, lookUp(values, output.Values))
		if p.Stopping || output.Name == p.ForcedStop {
			x = t.op("Where", ended, t.number(1), x)
		}
		t.output(output.Name, shape, t.reshape(x, shape...))
	}

	model := t.model(p.Name, p.Doc)
	if len(model) > math.MaxInt32 {
		return nil, fault.Input.Errorf("the policy takes %d bytes, and an ONNX file holds 2 GiB at most: export safetensors instead", len(model))
	}
	return model, nil
}

// translate adds to the values those of the roots, and of all that they need.
func (t *translator) translate(values map[*graph.Node]value, roots ...*graph.Node) error {
	for _, n := range graph.Until(func(n *graph.Node) bool { return values[n] != "" }, roots...) {
		if values[n] != "" {
			continue
		}
		if rules[n.Op] == nil {
			return fmt.Errorf("the policy reads %s, which has no ONNX form", n)
		}
		values[n] = rules[n.Op](t, n, lookUp(values, n.Inputs()))
	}
	return nil
}

func lookUp(values map[*graph.Node]value, nodes []*graph.Node) []value {
	found := make([]value, len(nodes))
	for i, n := range nodes {
		found[i] = values[n]
	}
	return found
}

// shape is [rows, components], without the axes that a common value and a scalar lack. Rows is anySize or anyMembers.
func (p Policy) shape(v problem.Vector, perParticle bool, rows int) (shape []int) {
	switch {
	case perParticle && p.Particles > 0 && (p.Stopping || p.Population == nil || rows == anyMembers):
		shape = append(shape, p.Particles)
	case perParticle:
		shape = append(shape, rows)
	}
	if v.Indexed {
		shape = append(shape, len(v.Values))
	}
	return shape
}

// readInputs declares the inputs, sets t.particles, and returns the value of each input node.
func (t *translator) readInputs(p Policy) map[*graph.Node]value {
	values := map[*graph.Node]value{}
	for _, input := range p.Inputs {
		t.readInput(input.Name, p.shape(input, input.Axes().Has(graph.Particle), anySize), input, values)
	}
	if t.particles == "" { // the policy reads only common values
		t.particles = t.ints(1)
	}
	return values
}

// readInput declares one input, and sets its components' values. If it has rows, t.particles counts them.
func (t *translator) readInput(name string, shape []int, input problem.Vector, values map[*graph.Node]value) {
	matrix := t.reshape(t.input(name, shape), -1, len(input.Values))
	if input.Axes().Has(graph.Particle) {
		t.particles = t.with("Shape", []attribute{intAttribute("end", 1)}, matrix)
	}
	for i, n := range input.Values {
		values[n] = t.column(matrix, i)
		if !n.Axes.Has(graph.Particle) {
			values[n] = t.op("Gather", values[n], t.ints(0))
		}
	}
}

// normaliseMasses divides the inputs that vary over the cells by their common total.
func (t *translator) normaliseMasses(inputs []problem.Vector, values map[*graph.Node]value) {
	var masses []*graph.Node
	for _, input := range inputs {
		if input.Axes().Has(graph.Particle) {
			masses = append(masses, input.Values...)
		}
	}
	total := t.cast(t.op("ReduceSum", t.cast(t.concat(1, lookUp(values, masses)...), typeDouble)), typeFloat)
	for _, n := range masses {
		values[n] = t.op("Div", values[n], total)
	}
}

// readTime declares the time input, sets t.step to the step that it falls in, and returns whether
// it has reached the horizon.
func (t *translator) readTime(c Clock) (ended value) {
	// A step's first moment may have been rounded down, to float32.
	const roundedUp = 1 + 0x1p-23
	scalar := func(v float64) value { return t.constant(typeDouble, v) }
	if c.Name == "" {
		t.step = t.cast(scalar(float64(c.Steps-1)), typeInt64)
		return ""
	}
	step := t.op("Floor", t.op("Mul", t.cast(t.input(c.Name, nil), typeDouble), scalar(roundedUp/c.Dt)))
	last := scalar(float64(c.Steps - 1))
	t.step = t.cast(t.op("Min", t.op("Max", step, scalar(0)), last), typeInt64)
	return t.op("Greater", step, last)
}

// perParticle gives x a row for each particle.
func (t *translator) perParticle(x value) value {
	return t.op("Expand", x, t.concat(0, t.particles, t.ints(1)))
}

// sideBySide joins values along their width.
func (t *translator) sideBySide(perParticle bool, values []value) value {
	parts := make([]value, len(values))
	for i, x := range values {
		if parts[i] = x; perParticle {
			parts[i] = t.perParticle(x)
		}
	}
	return t.concat(1, parts...)
}
