package search

import (
	"math"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
)

// Kinds returns four unlike ways to begin, given the policy's output layer: as it is, with all outputs
// lowered or raised by the reach, and with a feedback that is random and not small.
func Kinds(output *graph.Layer, reach float32, k key.Key) []map[*graph.Weight][]float32 {
	random := *output.W
	random.Init.Spread = 1.5 / math.Sqrt(float64(random.Shape[1]))
	return []map[*graph.Weight][]float32{
		nil,
		{output.B: slices.Repeat([]float32{-reach}, output.B.Size())},
		{output.B: slices.Repeat([]float32{reach}, output.B.Size())},
		{output.W: random.Draw(k.Rand("an unlike start"))},
	}
}
