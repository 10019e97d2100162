package control

import (
	"cmp"
	"math"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// Histogram sees f(h), where h is the share of the population in each cell of a grid, and f a network.
const Histogram = "histogram"

const (
	jointAxes  = 2   // above this many embedded values, a histogram is of the marginals
	boxSpreads = 3.5 // half the default side of a histogram, in standard deviations
)

func init() {
	register(Histogram, embedding{
		summary: func(l *learner) []*graph.Node {
			return l.embed(l.histograms(l.settings.Bins, l.settings.Overflow != nil && *l.settings.Overflow)...)
		},
		complete: func(m *model, s *settings.Settings) error {
			s.Bins = cmp.Or(s.Bins, 16)
			return m.completeBox(s)
		},
		leastParticles: 128,
	}, "bins", "box", "overflow")
}

func (m *model) completeBox(s *settings.Settings) error {
	if s.Box == nil {
		s.Box = m.box(s.Scales)
	}
	if len(s.Box) != 2 && len(s.Box) != 2*len(m.Embed) {
		return fault.Input.Errorf("box has %d numbers: give low and high once, or for each of the %d embedded values", len(s.Box), len(m.Embed))
	}
	for side := range slices.Chunk(s.Box, 2) {
		if !(side[0] < side[1]) || math.IsInf(side[1]-side[0], 0) {
			return fault.Input.Errorf("box: %g to %g is not a finite range from low to high", side[0], side[1])
		}
	}
	return nil
}

// box returns the low and high ends of a histogram on each axis.
func (m *model) box(scales *settings.Scales) (box []float64) {
	for _, f := range m.Embed {
		scale := scales.Features[f.Name]
		low, high := scale.Center-boxSpreads*scale.Spread, scale.Center+boxSpreads*scale.Spread
		for _, s := range m.States {
			if s.Var == f.Value && s.Boundary != "" {
				// The margin keeps a particle on the upper wall in the last bin.
				low, high = max(low, s.Low), min(high, s.High+1e-5*(s.High-s.Low))
			}
		}
		switch {
		case f.Period > 0:
			low, high = f.Low, f.Low+f.Period
		case f.Levels > 0:
			low, high = -0.5, float64(f.Levels)-0.5
		}
		box = append(box, low, high)
	}
	return box
}

// histograms returns the joint histogram of the embedded values, or one for each.
func (l *learner) histograms(bins int, overflow bool) (grids []*graph.Node) {
	g, box := l.g, l.settings.Box
	var coordinates []*graph.Node
	for i, f := range l.Embed {
		low, high := box[2*i%len(box)], box[2*i%len(box)+1]
		coordinates = append(coordinates, g.Scale(g.Shift(f.Value, -low), float64(bins)/(high-low)))
	}
	for axes := range slices.Chunk(coordinates, l.histogramAxes()) {
		grid := g.Histogram(bins, overflow, axes...)
		if l.preset.standardised {
			grid = g.Scale(grid, math.Sqrt(float64(grid.Width)))
		}
		grids = append(grids, grid)
	}
	return grids
}

func (m *model) histogramAxes() int {
	if len(m.Embed) > jointAxes {
		return 1
	}
	return len(m.Embed)
}
