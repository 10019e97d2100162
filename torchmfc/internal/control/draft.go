package control

import (
	"math/rand/v2"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// Draft returns what [Resolve] would, but with arbitrary numbers in place of the pilot's scales, and
// false for settings that Resolve refuses. The fused engine's kernels take such numbers as arguments,
// so those of the draft can compile while the pilot runs.
func Draft(p *problem.Problem, s settings.Settings) (settings.Settings, bool) {
	if s.Check(string(p.Kind)) != nil {
		return s, false
	}
	m, r := newModel(p), rand.New(rand.NewPCG(0, 0))
	if s = m.withDefaults(s); s.Embedding != None && len(m.Embed) == 0 {
		return s, false
	}
	s.Scales = &settings.Scales{Features: map[string]settings.Scale{}, Controls: map[string]settings.Scale{}, Cost: 1, LastStep: 1 / float64(p.Steps)}
	for _, f := range m.features() {
		s.Scales.Features[f.Name] = settings.Scale{Center: r.Float64(), Spread: 1 + r.Float64(), Within: r.Float64()}
	}
	for _, v := range m.vars() {
		s.Scales.Controls[v.Name] = settings.Scale{Spread: r.Float64()}
	}
	s.Scales.Limits = map[string]settings.Limit{}
	for _, c := range m.Constraints {
		s.Scales.Limits[c.Name] = settings.Limit{Reach: 1 + r.Float64(), Price: 1 + r.Float64(), Knots: m.knots(c)}
	}
	if complete := embeddings[s.Embedding].complete; complete != nil && complete(m, &s) != nil {
		return s, false
	}
	return s, graph.TotalSize(graph.Weights(m.learner("", s).program.Roots()...)) <= maxWeights
}
