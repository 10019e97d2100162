package control

import (
	"cmp"
	"math"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// Moments sees mean(x^k) for each embedded value x, and k from 1 to the setting moments.
const Moments = "moments"

func init() {
	register(Moments, embedding{summary: (*learner).moments, complete: func(_ *model, s *settings.Settings) error {
		s.Moments = cmp.Or(s.Moments, presets[s.Preset].moments)
		return nil
	}}, "moments", "truncate")
}

// moments are raw in the paper. The tuned ones are brought to order 1 and need no network of their
// own. They are central from the second on, unless they are truncated: an outlier would move the centre.
func (l *learner) moments() []*graph.Node {
	g, e, limit := l.g, l.encoder(), l.settings.Truncate
	central := l.preset.standardised && limit == 0
	var inputs []*graph.Node
	for _, f := range l.Embed {
		for i, x := range e.encode(f) {
			power, size := x, 1.0
			for order := 1; order <= l.settings.Moments; order++ {
				if order == 2 && central {
					x = e.deviations(f)[i]
					power = x
				}
				if order > 1 {
					power = g.Mul(power, x)
				}
				value := power
				if limit > 0 {
					value = g.Apply(graph.Where, g.Apply(graph.LessEqual, g.Apply(graph.Abs, f.Value), g.Const(limit)), value, g.Const(0))
				}
				if l.preset.standardised {
					size *= math.Sqrt(float64(2*order - 1)) // the root mean square of a normal's power
				}
				inputs = append(inputs, g.Scale(g.Mean(value), 1/size))
			}
		}
	}
	switch {
	case !l.preset.standardised:
		return l.embed(inputs...)
	case central:
		return slices.Concat(e.deviations(l.observedAndEmbedded()...), inputs)
	default:
		return inputs
	}
}
