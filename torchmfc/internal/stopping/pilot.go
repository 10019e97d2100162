package stopping

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// pilot checks the problem under random policies from the training laws, and measures its scales.
func (m *model) pilot(ctx context.Context, e *plain.Engine, k key.Key) (*settings.Scales, error) {
	p := m.program(0, m.mixedStart(), m.randomPolicy())
	size := m.size(m.affordable(1<<21, 256))
	if err := m.audit(e, p, nil, size, k); err != nil {
		return nil, err
	}
	terms := len(p.Costs)
	for _, draw := range m.Observe {
		p.Costs = append(p.Costs, graph.Term{Name: draw.Name, Value: draw.Value, Final: true})
	}
	samples, err := e.Measure(ctx, p, nil, size, k)
	if err != nil {
		return nil, err
	}
	costs := samples[:terms].Total()
	scales := &settings.Scales{Level: math.Abs(stat.Mean(costs, nil)), Float64: m.wide}
	scales.Cost = typicalDeviation(costs)
	// Rounding in the masses, times a large constant in the cost, would drown the cost's variation.
	if !m.wide && scales.Cost < 1e-3*math.Abs(costs[len(costs)/2]) {
		m.wide = true
		return m.pilot(ctx, e, k)
	}
	for i, draw := range m.Observe {
		if scales.Features == nil {
			scales.Features = map[string]settings.Scale{}
		}
		center, spread := stat.MeanStdDev(samples[terms+i], nil)
		scales.Features[draw.Name] = settings.Scale{Center: center, Spread: cmp.Or(spread, 1)}
	}
	return scales, nil
}

// typicalDeviation returns the costs' mean distance from their median, which no constant in the
// cost changes. It is positive even if the costs are all the same.
func typicalDeviation(costs []float64) float64 {
	costs = slices.Sorted(slices.Values(costs))
	median := costs[len(costs)/2]
	floats.AddConst(-median, costs)
	return cmp.Or(max(floats.Norm(costs, 1)/float64(len(costs)), 1e-12*math.Abs(median)), 1)
}

// audit runs one batch, and refuses moves that are not laws and costs that are not finite along its paths.
func (m *model) audit(e *plain.Engine, p *graph.Program, w plain.Weights, size graph.Size, k key.Key) (err error) {
	var record []*graph.Node
	if !m.kernel.Fixed() {
		total, negative := m.kernel.Audit(m.g.Fork())
		record = []*graph.Node{total, negative}
	}
	failure := e.Session.Try(func() {
		sim := e.Bind(p, size, record...)
		defer sim.Free()
		sim.Draw(k)
		e.Inference(func() {
			result := sim.Run(w)
			if record != nil {
				shape := []int{m.steps, size.Populations, m.Cells, 1}
				totals, negatives := result.Recorded[0].Expand(shape...).Float64s(), result.Recorded[1].Expand(shape...).Float64s()
				for i := 0; i < len(totals) && err == nil; i++ {
					err = m.kernel.Verify(i%m.Cells, i/m.Cells/size.Populations, totals[i], negatives[i])
				}
			}
			if err == nil && !graph.Finite(result.Loss.Item()) {
				err = sim.Diagnose(w)
			}
		})
	})
	return cmp.Or(failure, err)
}
