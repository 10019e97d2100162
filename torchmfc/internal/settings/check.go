package settings

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// The limits of the settings. Memory is the lower limit for most sizes.
const (
	maxParticles    = 1e12
	maxPopulations  = 1e7
	maxIterations   = 1e9
	maxWidth        = 2048
	maxDepth        = 32
	maxLearningRate = 1e30
	maxTruncate     = 1e30
)

// Check bounds what both methods have, and refuses any number that is not finite. Zero stands for a default.
func (s Settings) Check() error {
	if slices.ContainsFunc(s.Box, func(end float64) bool { return !graph.Finite(end) }) {
		return fault.Input.Errorf("--box is %v; its ends must be finite", s.Box)
	}
	return cmp.Or(
		oneOf("preset", s.Preset, Tuned, Paper),
		oneOf("activation", s.Activation, string(graph.SiLUAct), string(graph.SigmoidAct), string(graph.TanhAct), string(graph.ReLUAct)),
		CheckCounts(graph.Size{Populations: s.Populations, Particles: s.Particles}),
		inRange("iterations", s.Iterations, maxIterations),
		inRange("width", s.Width, maxWidth),
		inRange("depth", s.Depth, maxDepth),
		inRange("learning-rate", s.LearningRate, maxLearningRate),
		inRange("truncate", s.Truncate, maxTruncate),
	)
}

// CheckCounts bounds the size of a batch.
func CheckCounts(size graph.Size) error {
	return cmp.Or(inRange("particles", size.Particles, maxParticles), inRange("populations", size.Populations, maxPopulations))
}

func inRange[T int | float64](flag string, value, limit T) error {
	if value < 0 || value > limit || math.IsNaN(float64(value)) {
		return fault.Input.Errorf("--%s is %v; it must be positive and at most %v", flag, value, limit)
	}
	return nil
}

func oneOf(flag, value string, choices ...string) error {
	if value != "" && !slices.Contains(choices, value) {
		return fault.Input.Errorf("--%s is %q; it must be one of %s", flag, value, strings.Join(choices, ", "))
	}
	return nil
}
