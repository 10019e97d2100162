package export

import (
	"maps"
	"math"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// checkResolution refuses a policy that was trained in float64 on an input whose float32 rounding is over a thousandth of its spread.
func checkResolution(scales *settings.Scales) error {
	for _, name := range slices.Sorted(maps.Keys(scales.Features)) {
		if s := scales.Features[name]; scales.Float64 && 0x1p-24*math.Abs(s.Center) > 1e-3*s.Spread {
			return fault.Input.Errorf("an ONNX model computes in float32, which cannot resolve %s: it lies near %.6g and varies by %.3g; "+
				"use act, which computes in float64, or measure it from a nearer origin and train again", name, s.Center, s.Spread)
		}
	}
	return nil
}
