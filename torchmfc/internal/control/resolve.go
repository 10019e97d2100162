package control

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"github.com/torchmfc/torchmfc/torchmfc/internal/exact"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

const (
	maxMoments = 16
	maxBins    = 256
	maxWeights = 1 << 27
	boxSpreads = 3.5 // half the default side of a histogram, in standard deviations
)

// Resolve checks a problem and the settings for it, and returns the settings with every default
// filled in and with the scales that pilot rollouts measure.
func Resolve(ctx context.Context, e *plain.Engine, p *problem.Problem, s settings.Settings) (settings.Settings, error) {
	m := newModel(p)
	s = m.withDefaults(s)
	if err := m.checkSettings(s); err != nil {
		return s, err
	}
	if _, err := exact.Solve(p, s.Particles); err != nil {
		return s, err
	}
	if err := m.checkGradientPaths(ctx); err != nil {
		return s, err
	}
	var err error
	if s.Scales, err = m.measureScales(ctx, e.Session, s); err != nil {
		return s, err
	}
	if s.Box == nil && (s.Embedding == Histogram || s.Embedding == HistogramCNN) {
		s.Box = m.box(s.Scales)
	}
	l := &learner{model: m, settings: s}
	program := m.under(l.network())
	if count := graph.TotalSize(graph.Weights(program.Roots()...)); count > maxWeights {
		return s, fault.Input.Errorf("the policy would have %d weights, and the limit is %d; lower --width, --depth, the bins or, "+
			"for the empirical embedding, --particles", count, maxWeights)
	}
	return s, checkRollout(e.Session, program, s)
}

func (m *model) defaultParticles() int {
	if m.allAlike() {
		return alikeParticles
	}
	return 1000
}

func (m *model) withDefaults(s settings.Settings) settings.Settings {
	s.Preset = cmp.Or(s.Preset, settings.Tuned)
	s.Particles = cmp.Or(s.Particles, m.defaultParticles())
	width := 32 * min(8, (max(len(m.Observe), len(m.vars()))+7)/8) // four units or more for each value, so that none is squeezed out
	d := settings.Settings{Width: width, Depth: 3, Activation: string(graph.SiLUAct), LearningRate: 1e-2, Embedding: Symmetric, Moments: 2, Bins: 16}
	if s.Preset == settings.Paper {
		d = settings.Settings{
			Width: 100, Depth: 4, Activation: string(graph.SigmoidAct), LearningRate: 1e-3, Embedding: Moments, Moments: 1, Bins: 16,
			Populations: 1, Iterations: 10_000,
		}
	}
	if d.CNNBins = 32; m.histogramAxes() > 1 {
		d.CNNBins = 16
	}
	switch {
	case len(m.Embed) == 0:
		d.Embedding = None
	case s.Preset == settings.Paper:
	case s.Moments != 0 || s.Truncate != 0:
		d.Embedding = Moments
	case m.allAlike() && len(m.observedAndEmbedded()) == len(m.Embed):
		d.Embedding = None
	}
	if s.Preset == settings.Tuned && plain.Coupled(m.open) {
		d.LearningRate = 2e-3 // a steep feedback can hide its variance in scenarios too rare for a batch
	}
	s.Width, s.Depth, s.Activation = cmp.Or(s.Width, d.Width), cmp.Or(s.Depth, d.Depth), cmp.Or(s.Activation, d.Activation)
	s.Populations, s.Iterations = cmp.Or(s.Populations, d.Populations), cmp.Or(s.Iterations, d.Iterations)
	s.LearningRate = cmp.Or(s.LearningRate, d.LearningRate)
	switch s.Embedding = cmp.Or(s.Embedding, d.Embedding); s.Embedding {
	case Moments:
		s.Moments = cmp.Or(s.Moments, d.Moments)
	case Histogram:
		s.Bins = cmp.Or(s.Bins, d.Bins)
	case HistogramCNN:
		s.CNNBins = cmp.Or(s.CNNBins, s.Bins, d.CNNBins)
	}
	return s
}

func (m *model) checkSettings(s settings.Settings) error {
	bad := fault.Input.Errorf
	smallestGrid := 1
	for _, side := range kernels {
		smallestGrid += side - 1
	}
	switch {
	case s.Algorithm != "" || s.Policy != "":
		return bad("--algorithm and --policy are for stopping problems, and %s is a control problem", m.source.Name)
	case !slices.Contains(Embeddings, s.Embedding):
		return bad("--embedding %s: choose one of %s", s.Embedding, strings.Join(Embeddings, ", "))
	case s.Embedding != None && len(m.Embed) == 0:
		return bad("--embedding %s: nothing that the policy may see differs between particles; use none", s.Embedding)
	case s.Embedding == Moments && (s.Moments < 1 || s.Moments > maxMoments):
		return bad("--moments %d: the order is from 1 to %d", s.Moments, maxMoments)
	case s.Truncate < 0 || math.IsNaN(s.Truncate):
		return bad("--truncate %g: the limit is positive", s.Truncate)
	case s.Embedding == Histogram && (s.Bins < 1 || s.Bins > maxBins):
		return bad("--bins %d: a histogram has 1 to %d bins an axis", s.Bins, maxBins)
	case s.Embedding == HistogramCNN && (s.CNNBins < smallestGrid || s.CNNBins > maxBins):
		return bad("--cnn-bins %d: the convolutions need %d to %d bins an axis", s.CNNBins, smallestGrid, maxBins)
	case s.Embedding == HistogramCNN && s.Overflow:
		return bad("--overflow: a grid for convolutions has no place for an overflow bin; use --embedding histogram")
	case s.Box != nil && len(s.Box) != 2 && len(s.Box) != 2*len(m.Embed):
		return bad("box has %d numbers: give low and high once, or for each of the %d embedded values", len(s.Box), len(m.Embed))
	}
	for side := range slices.Chunk(s.Box, 2) {
		if !(side[0] < side[1]) || math.IsInf(side[1]-side[0], 0) {
			return bad("box: %g to %g is not a finite range from low to high", side[0], side[1])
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
