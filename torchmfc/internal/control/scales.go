package control

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// measure returns the scales of the features and controls under the pilot's feedback so far.
// Those of the features are over the given number of first steps.
func (p *pilot) measure(steps int) *settings.Scales {
	features := p.features()
	var record []*graph.Node
	for _, f := range features {
		record = append(record, f.Value)
	}
	for _, a := range p.Controls {
		for i, v := range a.Vars {
			record = append(record, p.g.Sub(v, p.rest(a, i)))
		}
	}
	margins := len(record)
	sim := p.bind(p.sum, append(record, cmp.Or(p.unpenalised, p.model).margins()...)...)
	defer sim.Free()
	scales := &settings.Scales{Features: map[string]settings.Scale{}, Controls: map[string]settings.Scale{}, LastStep: 1 / float64(p.open.Steps)}
	p.e.Inference(func() {
		recorded := sim.Run(p.weights).Recorded
		for i, f := range features {
			scales.Features[f.Name] = featureScale(recorded[i].Narrow(0, 0, steps).Float64s(), recorded[i].Size(2), f.Scale)
		}
		for i, v := range p.vars() {
			values := recorded[len(features)+i].Float64s()
			scales.Controls[v.Name] = settings.Scale{Spread: floats.Norm(values, 2) / math.Sqrt(float64(len(values)))}
		}
		for moments := range slices.Chunk(recorded[margins:], 2) {
			mean, square := moments[0].Mean().Item(), moments[1].Mean().Item()
			spread := max(math.Sqrt(max(square-mean*mean, 0)), math.Abs(mean)/3)
			if !(spread > 0) || math.IsInf(spread, 0) {
				spread = 1
			}
			scales.Margins = append(scales.Margins, spread)
		}
	})
	return scales
}

// featureScale summarises values that come population by population. given is the user's scale, or 0.
func featureScale(values []float64, particles int, given float64) settings.Scale {
	center, spread := stat.PopMeanStdDev(values, nil)
	if !graph.Finite(center) || !graph.Finite(spread) {
		center, spread = 0, 0
	}
	if !varies(center, spread) {
		spread = cmp.Or(math.Abs(center), 1)
	}
	within := 0.0
	for population := range slices.Chunk(values, particles) {
		within += stat.PopVariance(population, nil) * float64(particles) / float64(len(values))
	}
	spread = cmp.Or(given, spread)
	if within = math.Sqrt(within); !(within > 1e-6*spread) {
		within = spread
	}
	return settings.Scale{Center: center, Spread: spread, Within: min(max(within, spread/30), spread)}
}

// applyUsersScales puts the scales that the file gives its controls before the measured ones.
func (m *model) applyUsersScales(scales *settings.Scales) {
	for _, a := range m.Controls {
		for i, scale := range a.Scale {
			scales.Controls[a.Vars[i].Name] = settings.Scale{Spread: scale}
		}
	}
}

// raiseControlScales raises the scale of a control that the pilot
// hardly used, perhaps because no linear feedback could. The paper's networks give an unbounded control unscaled.
func (p *pilot) raiseControlScales(scales *settings.Scales, paper bool) {
	for _, a := range p.Controls {
		for _, group := range searchGroups(a) {
			set := func(spread func(v *graph.Node) float64) {
				for _, v := range group {
					scales.Controls[v.Name] = settings.Scale{Spread: spread(v)}
				}
			}
			switch {
			case a.Scale != nil:
			case paper && a.Min == nil && a.Max == nil && a.MaxNorm == nil:
				set(func(*graph.Node) float64 { return 1 })
			default:
				used := 0.0
				for _, v := range group {
					used = max(used, scales.Controls[v.Name].Spread)
				}
				least := p.noticeable(group, used, scales.Cost/4) / 3
				set(func(v *graph.Node) float64 { return max(scales.Controls[v.Name].Spread, least) })
			}
		}
	}
}

// noticeable returns the smallest constant, in half decades from the given one, that changes the
// cost by the given amount when it is added to the controls. If the bounds allow none, it is the
// smallest that makes half of the largest change.
func (p *pilot) noticeable(vars []*graph.Node, from, amount float64) float64 {
	const smallest, sizes = 1e-9, 37
	size := func(i int) float64 { return cmp.Or(from, smallest) * math.Pow(10, float64(i)/2) }
	_, start := p.shifted(nil, 0)
	var changes []float64
	for i := range sizes {
		_, up := p.shifted(vars, size(i))
		_, down := p.shifted(vars, -size(i))
		change := max(math.Abs(up-start), math.Abs(down-start))
		if change >= amount {
			return size(i)
		}
		if i > 0 && change > 0 && change < 1.01*changes[i-1] {
			break
		}
		changes = append(changes, change)
	}
	most := slices.Max(changes)
	if most == 0 {
		return cmp.Or(from, 1)
	}
	return size(slices.IndexFunc(changes, func(change float64) bool { return change >= most/2 }))
}
