package control

import (
	"context"
	"maps"
	"slices"

	"github.com/rs/zerolog"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// checkGradientPaths refuses a control that no gradient reaches, and warns of a cost that the
// controls change but that gives them no gradient.
func (m *model) checkGradientPaths(ctx context.Context) error {
	var costs []*graph.Node
	for _, term := range m.Costs {
		costs = append(costs, term.Value)
	}
	reached, vars := m.open.Upstream(true, costs...), m.vars()
	for _, v := range vars {
		if reached[v] {
			continue
		}
		if m.open.Upstream(false, costs...)[v] {
			return fault.Input.Errorf("%s: control %s gets no gradient: it reaches the cost only through comparisons or indices, "+
				"whose derivative is 0; write a smooth step with sigmoid instead", v.Origin, v.Name)
		}
		return fault.Input.Errorf("%s: control %s gets no gradient: no cost depends on it", v.Origin, v.Name)
	}
	for _, term := range m.Costs {
		for _, part := range summands(term.Value) {
			smoothly, at := m.open.Upstream(true, part), m.open.Upstream(false, part)
			if slices.ContainsFunc(vars, func(v *graph.Node) bool { return at[v] }) && !slices.ContainsFunc(vars, func(v *graph.Node) bool { return smoothly[v] }) {
				zerolog.Ctx(ctx).Warn().Msgf("%s: a part of cost %s depends on the controls only through comparisons, so training cannot "+
					"see it; write a smooth step with sigmoid instead", part.Origin, term.Name)
			}
		}
	}
	return nil
}

// summands splits a sum, or a constant multiple of one, into its parts.
func summands(sum *graph.Node) (parts []*graph.Node) {
	adds := func(n *graph.Node) bool {
		return n.Op == graph.Add || n.Op == graph.Sub || n.Op == graph.Mul && n.Args[1].Op == graph.Const
	}
	return slices.DeleteFunc(graph.Until(func(n *graph.Node) bool { return !adds(n) }, sum), adds)
}

// checkRollout runs a few small populations under the untrained policy, and names the formula
// if a value or the gradient is not finite.
func checkRollout(session *torch.Session, p *graph.Program, s settings.Settings) error {
	e := &plain.Engine{Session: session, Options: torch.Options{Device: torch.CPU, DType: torch.Float32}}
	defer e.Close()
	size := graph.Size{Populations: 4, Particles: min(s.Particles, pilotParticles)}
	if embeddings[s.Embedding].fixedSize {
		size = graph.Size{Populations: 1, Particles: s.Particles}
	}
	w := e.NewWeights(graph.Weights(p.Roots()...), s.Key(key.Weights))
	defer w.Free()
	sim := e.Bind(p, size)
	defer sim.Free()
	sim.Draw(s.Key(key.Pilot))
	var err error
	session.Scope(func() {
		loss := sim.Run(w).Loss
		if !graph.Finite(loss.Item()) {
			err = sim.Diagnose(w)
			return
		}
		for _, grad := range session.Grad([]torch.Tensor{loss}, slices.Collect(maps.Values(w)), nil) {
			if grad.Defined() && !graph.Finite(grad.SumAll().Item()) {
				err = sim.DiagnoseGradient(w)
				return
			}
		}
	})
	return err
}
