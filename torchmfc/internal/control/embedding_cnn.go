package control

import (
	"cmp"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// HistogramCNN sees a [Histogram] through convolutions.
const HistogramCNN = "histogram-cnn"

const channels, smallestGrid = 8, 12

// kernels are the sides of the convolutions. Each shortens the grid by its side less 1.
var kernels = []int{8, 4, 2}

func init() {
	register(HistogramCNN, embedding{summary: (*learner).convolved, leastParticles: 128, complete: func(m *model, s *settings.Settings) error {
		if s.CNNBins = cmp.Or(s.CNNBins, s.Bins, 32/m.histogramAxes()); s.CNNBins < smallestGrid {
			return fault.Input.Errorf("--cnn-bins %d: the convolutions need %d bins an axis or more", s.CNNBins, smallestGrid)
		}
		if s.Overflow != nil && *s.Overflow {
			return fault.Input.Errorf("--overflow: a grid for convolutions has no place for an overflow bin; use --embedding histogram")
		}
		return m.completeBox(s)
	}}, "bins", "cnn-bins", "box")
}

// convolved passes each histogram through convolutions, and all of them through one hidden layer.
func (l *learner) convolved() []*graph.Node {
	grids := l.histograms(l.settings.CNNBins, false)
	for i, grid := range grids {
		net, inputs := &graph.Net{Name: l.prefix + "conv"}, 1
		if len(grids) > 1 {
			net.Name += "." + l.Embed[i].Name
		}
		for _, side := range kernels {
			shape := append([]int{channels, inputs}, slices.Repeat([]int{side}, l.histogramAxes())...)
			net.Append(graph.Activation(l.settings.Activation), shape...)
			inputs = channels
		}
		grids[i] = l.g.Conv(net, l.settings.CNNBins, grid)
	}
	return l.shallow(grids)
}
