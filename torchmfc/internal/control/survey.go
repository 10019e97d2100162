package control

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// survey looks for a valley of the cost that lies beyond a hill, further out than any usual start. It follows constant
// controls along rays from their resting values, and returns the lowest such place, or nil. One start begins there.
func (m *model) survey(ctx context.Context, e *plain.Engine, s settings.Settings) (far map[string]float64, err error) {
	const (
		nearest, furthest, stride = 0.25, 100, 1.25 // in the controls' scales
		hopeless                  = 30              // a rise of so many times the gain ends a ray
	)
	if e.Options.Device.IsCUDA() {
		e = e.Bare() // no kernel is worth compiling for these
	}
	size, open := graph.Size{Populations: 8, Particles: min(s.Particles, pilotParticles)}, *m.open
	open.Sampling = graph.Sampling{Stratified: true, StandsFor: s.Particles}
	lowest := math.Inf(1)
	for _, ray := range m.rays(s.Key(key.Pilot)) {
		var costs []float64
		crest := math.Inf(-1)
		for length := nearest; length < furthest; length *= stride {
			shifts, f := map[string]float64{}, m.bounded(nil)
			for i, v := range m.vars() {
				shifts[v.Name] = length * ray[i] * s.Scales.Controls[v.Name].Spread
				f[v] = m.g.Shift(f[v], shifts[v.Name])
			}
			samples, err := e.Measure(ctx, open.Substitute(m.g, m.bounded(f)), nil, size, s.Key(key.Pilot))
			if err != nil {
				return nil, err
			}
			cost := mean(samples.Total())
			if costs = append(costs, cost); !(cost < costs[0]+hopeless*max(s.Scales.Cost, math.Abs(costs[0]))) {
				break
			}
			// The cost has crossed a hill if it lies well below a point that in turn lies above an earlier one.
			if cost > slices.Min(costs) {
				crest = max(crest, cost)
			}
			if length > 2 && cost < min(lowest, crest-s.Scales.Cost/20) {
				far, lowest = shifts, cost
			}
		}
	}
	return far, nil
}

// rays returns the directions of a survey: both ways along one control, or eight in the space of several.
func (m *model) rays(k key.Key) (rays [][]float64) {
	count, r := len(m.vars()), k.Rand("rays")
	for i := range min(count*count, 4) {
		ray := make([]float64, count)
		if count == 2 {
			ray[1], ray[0] = math.Sincos(float64(i) * math.Pi / 4)
		} else {
			for j := range ray {
				ray[j] = r.NormFloat64()
			}
			floats.Scale(1/floats.Norm(ray, 2), ray)
		}
		rays = append(rays, ray, floats.ScaleTo(make([]float64, count), -1, ray))
	}
	return rays
}

// withFarStart adds the start that the survey found, if any, before the last kind.
func (l *learner) withFarStart(kinds []map[*graph.Weight][]float32) []map[*graph.Weight][]float32 {
	scales, shift, heads := l.settings.Scales, map[*graph.Weight][]float32{}, l.heads
	if scales.Far == nil {
		return kinds
	}
	for scope := range networkNames {
		if vars := l.varsOf(problem.Scope(scope)); len(vars) > 0 {
			for _, v := range vars {
				shift[heads[0].B] = append(shift[heads[0].B], float32(scales.Far[v.Name]/scales.Controls[v.Name].Spread))
			}
			heads = heads[1:]
		}
	}
	return slices.Insert(kinds, len(kinds)-1, shift)
}
