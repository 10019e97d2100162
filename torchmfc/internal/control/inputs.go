package control

import (
	"math"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// features returns what the policy observes or embeds, each once.
func (m *model) features() (all []problem.Feature) {
	for _, f := range slices.Concat(m.Observe, m.Embed) {
		if !slices.ContainsFunc(all, func(g problem.Feature) bool { return g.Name == f.Name }) {
			all = append(all, f)
		}
	}
	return all
}

// encoder turns features into inputs of a network. Without scales it leaves their sizes as they are.
type encoder struct {
	g      *graph.Graph
	scales map[string]settings.Scale
}

// encode returns a standardised value, the cosine and sine of an angle, or an indicator for each regime.
func (e encoder) encode(features ...problem.Feature) (inputs []*graph.Node) {
	g := e.g
	for _, f := range features {
		switch scale, scaled := e.scales[f.Name]; {
		case f.Period > 0:
			angle := g.Scale(f.Value, 2*math.Pi/f.Period)
			inputs = append(inputs, g.Apply(graph.Cos, angle), g.Apply(graph.Sin, angle))
		case f.Levels > 0:
			for level := range f.Levels {
				inputs = append(inputs, g.Apply(graph.Equal, f.Value, g.Const(float64(level))))
			}
		case scaled:
			inputs = append(inputs, g.Scale(g.Shift(f.Value, -scale.Center), 1/scale.Spread))
		default:
			inputs = append(inputs, f.Value)
		}
	}
	return inputs
}

// means returns the population's mean of each input.
func (e encoder) means(features ...problem.Feature) []*graph.Node {
	inputs := e.encode(features...)
	for i, x := range inputs {
		inputs[i] = e.g.Mean(x)
	}
	return inputs
}

// deviations returns each input less its mean, in units of the spread within a population.
// That spread can be a small part of the whole, when common noise moves the population far.
// An angle is measured from the population's mean direction, and fades as that direction does.
func (e encoder) deviations(features ...problem.Feature) (inputs []*graph.Node) {
	g := e.g
	for _, f := range features {
		x, mean := e.encode(f), e.means(f)
		switch scale := e.scales[f.Name]; {
		case f.Period > 0:
			inputs = append(inputs,
				g.Scale(g.Add(g.Mul(x[0], mean[0]), g.Mul(x[1], mean[1])), 2), g.Scale(g.Sub(g.Mul(x[1], mean[0]), g.Mul(x[0], mean[1])), 2))
		case f.Levels > 0:
			for i := range x {
				inputs = append(inputs, g.Sub(x[i], mean[i]))
			}
		default:
			inputs = append(inputs, g.Scale(g.Sub(x[0], mean[0]), scale.Spread/scale.Within))
		}
	}
	return inputs
}

// countdown returns the logarithm of the time that is left, for a policy that sees the time. Near the horizon a
// feedback changes at a rate of about one over that, which a network of the time itself learns slowly.
func (l *learner) countdown() []*graph.Node {
	last := l.settings.Scales.LastStep
	if last == 0 || !l.preset.standardised || !slices.ContainsFunc(l.Observe, func(f problem.Feature) bool { return f.Value == l.Time }) {
		return nil
	}
	values := make([]float64, l.open.Steps+1)
	for step := range values {
		values[step] = 1 + math.Log(max(1-float64(step)/float64(l.open.Steps), last))
	}
	return []*graph.Node{l.g.Table(graph.Time, 1, values)}
}
