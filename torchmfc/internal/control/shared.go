package control

import (
	"maps"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
	"github.com/torchmfc/torchmfc/torchmfc/internal/search"
)

// A common or a constant control has a network of its own, which reads only the inputs that such a control may see.

// networkNames names the network of each scope.
var networkNames = [...]string{problem.Own: "control", problem.Common: "common", problem.Constant: "constant"}

// varsOf returns the components of the controls that have a scope.
func (m *model) varsOf(scope problem.Scope) (vars []*graph.Node) {
	for _, a := range m.Controls {
		if a.Scope == scope {
			vars = append(vars, a.Vars...)
		}
	}
	return vars
}

// one is the number 1 as an input of a network.
func (m *model) one() *graph.Node {
	return m.g.Table(graph.Time, 1, slices.Repeat([]float64{1}, m.open.Steps+1))
}

// visible returns those of the inputs that a control of a scope may see, and never none.
func (m *model) visible(scope problem.Scope, inputs []*graph.Node) []*graph.Node {
	inputs = slices.DeleteFunc(slices.Clone(inputs), func(x *graph.Node) bool {
		return scope == problem.Constant || scope == problem.Common && x.Axes.Has(graph.Particle)
	})
	if len(inputs) == 0 {
		return []*graph.Node{m.one()}
	}
	return inputs
}

// covariances returns further inputs for a common control under the default embedding: the covariances of the embedded values.
// With a particle's type among them, they tell each type's mean, which learned features pick up only slowly for a rare one.
func (l *learner) covariances(scope problem.Scope) (inputs []*graph.Node) {
	const mostValues = 8
	if scope != problem.Common || !l.preset.standardised || l.settings.Embedding != Symmetric {
		return nil
	}
	deviations := l.encoder().deviations(l.Embed...)
	for i, x := range deviations {
		for _, y := range deviations[:i] {
			if len(deviations) <= mostValues {
				inputs = append(inputs, l.g.Mean(l.g.Mul(x, y)))
			}
		}
	}
	return inputs
}

// linearPart returns output i of a linear layer, less what the control v may not see.
func (m *model) linearPart(v, linear *graph.Node, i int) *graph.Node {
	if slices.Contains(m.varsOf(problem.Constant), v) {
		inputs := slices.Clone(linear.Args)
		for j, x := range inputs {
			if x != m.one() {
				inputs[j] = m.g.Const(0)
			}
		}
		linear = m.g.Dense(linear.Nets, inputs...)
	}
	if v.Axes.Has(graph.Particle) {
		return m.g.Pick(linear, i)
	}
	return m.g.Mean(m.g.Pick(linear, i))
}

// withConstants puts the constant controls' values into the others, whose bounds may read them.
func (m *model) withConstants(f feedback) feedback {
	constants := feedback{}
	for _, v := range m.varsOf(problem.Constant) {
		constants[v] = f[v]
	}
	if len(constants) > 0 {
		for _, v := range m.vars() {
			f[v] = m.g.Substitute(constants, f[v])[0]
		}
	}
	return f
}

// kinds returns the unlike ways to begin, each applied to all networks.
func (l *learner) kinds(reach float32) []map[*graph.Weight][]float32 {
	kinds := search.Kinds(l.heads[0], reach, l.settings.Key(key.Weights))
	for _, output := range l.heads[1:] {
		for i, shift := range search.Kinds(output, reach, l.settings.Key(key.Weights)) {
			maps.Copy(kinds[i], shift)
		}
	}
	return kinds
}

// constants returns the values that a feedback gives the constant controls.
func (m *model) constants(e *plain.Engine, f feedback, w plain.Weights) (values []result.Figure, err error) {
	e = e.For(m.open)
	err = e.Session.Try(func() {
		for _, v := range m.varsOf(problem.Constant) {
			e.Inference(func() {
				values = append(values, result.Figure{Name: v.Name, Estimate: result.Estimate{Mean: e.Evaluate(0, nil, w, f[v])[0].Item()}})
			})
		}
	})
	return values, err
}
