package control

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// checkGradientPaths refuses a control that no gradient reaches, and a cost that the controls change but
// that gives them no gradient.
func (m *model) checkGradientPaths() error {
	const remedy = "rounding, an index or ==, whose derivative is 0; write a smooth form, such as x for floor(x), " +
		"or exp(-((a - b)/width)^2) for a == b"
	steered := m.steered()
	smooth := cmp.Or(m.smoothed(slices.Repeat([]float64{1}, len(steered)), 0), m.open)
	var costs []*graph.Node
	for _, term := range slices.Concat(smooth.Costs, smooth.Constraints) {
		costs = append(costs, term.Value)
	}
	reached, vars := smooth.Upstream(true, costs...), m.vars()
	for _, v := range vars {
		if reached[v] {
			continue
		}
		if smooth.Upstream(false, costs...)[v] {
			return fault.Input.Errorf("%s: control %s gets no gradient: it reaches the cost only through %s", v.Origin, v.Name, remedy)
		}
		return fault.Input.Errorf("%s: control %s gets no gradient: no cost depends on it", v.Origin, v.Name)
	}
	moved, seen, compared := m.open.Downstream(false, vars...), m.open.Downstream(true, vars...), m.open.Downstream(false, steered...)
	for _, term := range m.open.Costs {
		for _, part := range summands(term.Value) {
			if moved[part] && !seen[part] && !compared[part] {
				return fault.Input.Errorf("%s: training cannot see a part of cost %s, which the controls reach only through %s", part.Origin, term.Name, remedy)
			}
		}
	}
	return m.checkConstraintPaths(smooth)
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
func (m *model) checkRollout(ctx context.Context, session *torch.Session, p *graph.Program, s settings.Settings) error {
	e, free := m.trialEngine(ctx, session, torch.Float32)
	defer free()
	size := m.trialSize(graph.Size{Populations: 4, Particles: min(s.Particles, pilotParticles)}, graph.Size{Populations: 2, Particles: 8})
	if embeddings[s.Embedding].fixedSize {
		size = graph.Size{Populations: 1, Particles: s.Particles}
	}
	w := e.NewWeights(graph.Weights(p.Roots()...), s.Key(key.Weights))
	defer w.Free()
	sim := e.Bind(p, size)
	defer sim.Free()
	sim.Draw(s.Key(key.Pilot))
	var err error
	run := func() {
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
	}
	failure := session.Try(func() { session.Scope(run) })
	return cmp.Or(failure, err)
}
