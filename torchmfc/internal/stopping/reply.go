package stopping

import (
	"cmp"
	"context"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
	"github.com/torchmfc/torchmfc/torchmfc/internal/search"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// Exploitability is that of the mean field. Without common noise it is exact.
func (m *solver) Exploitability(ctx context.Context, e *plain.Engine, train method.Trainer, w graph.Arrays, size graph.Size, seed int64) (*result.Exploitability, error) {
	if m.noisy() {
		return m.trainReply(ctx, e, train, w, cmp.Or(size.Populations, m.affordable(1<<25, 1<<16)), seed)
	}
	x := &result.Exploitability{Exact: true}
	if err := e.Session.Try(func() { x.Mean = m.bestSaving(e.Bare(), w) }); err != nil {
		return nil, err
	}
	if !x.Finite() {
		return nil, fault.Input.Errorf("%s: the exploitability is not finite: a cost is not finite at a state that an agent could reach", m.source.Name)
	}
	return x, nil
}

// faced returns a cost as a lone agent meets it, who may go where the population is not. One such as log(mass) stays finite there.
func (m *model) faced(cost *graph.Node) *graph.Node {
	g := m.g
	return g.Substitute(map[*graph.Node]*graph.Node{m.Active: g.Apply(graph.Max, m.Active, g.Const(noMass))}, cmp.Or(cost, g.Const(0)))[0]
}

// bestSaving follows the population in float64, and then finds by backward induction what one agent
// pays on that path: under the policy, and at best.
func (m *solver) bestSaving(e *plain.Engine, arrays graph.Arrays) (saving float64) {
	p, stop, rows := m.fromStart(m.probability), m.faced(m.Stop), m.kernel.Rows(m.g.Fork())
	p.Float64 = true
	w := e.Upload(graph.Weights(m.probability), arrays)
	defer w.Free()
	sim := e.Bind(p, m.size(1), append([]*graph.Node{m.probability, stop, m.faced(m.Running)}, rows.Inputs...)...)
	defer sim.Free()
	var paths [][]float64
	var best []float64
	e.Inference(func() {
		r := sim.Run(w)
		for _, t := range r.Recorded {
			paths = append(paths, t.Expand(m.steps, 1, m.Cells, 1).Float64s())
		}
		last := map[*graph.Node]torch.Tensor{m.Active: r.Last[0], m.Stopped: r.Last[1]}
		best = e.For(p).Evaluate(m.steps, last, nil, stop)[0].Expand(1, 1, m.Cells, 1).Float64s()
	})
	usual := slices.Clone(best)
	for step := m.steps - 1; step >= 0; step-- {
		at := func(path, cell int) float64 { return paths[path][step*m.Cells+cell] }
		laterBest, laterUsual := slices.Clone(best), slices.Clone(usual)
		for cell := range m.Cells {
			to, chances := rows.From(cell, func(i, cell int) float64 { return at(3+i, cell) })
			onward := func(later []float64) float64 {
				return at(2, cell) + expected(chances, func(i int) float64 { return later[to[i]] })
			}
			choices := []float64{at(1, cell), onward(laterUsual)}
			best[cell] = min(choices[0], onward(laterBest))
			usual[cell] = expected([]float64{at(0, cell), 1 - at(0, cell)}, func(i int) float64 { return choices[i] })
		}
	}
	floats.Sub(usual, best)
	return expected(m.Start, func(cell int) float64 { return usual[cell] })
}

// expected leaves out the outcomes that cannot happen, whose values need not be finite.
func expected(chances []float64, value func(outcome int) float64) (sum float64) {
	for i, chance := range chances {
		if chance > 0 {
			sum += chance * value(i)
		}
	}
	return sum
}

// trainReply measures a lower bound. The reply adds a default network, which starts at zero, to the policy's logit.
// That is first cut off short of saturation, so that a wrong decision still has a gradient.
func (m *solver) trainReply(ctx context.Context, e *plain.Engine, train method.Trainer, w graph.Arrays, populations int, seed int64) (*result.Exploitability, error) {
	const saturation, steepness = 6, 3
	s := m.withDefaults(settings.Settings{Scales: m.settings.Scales})
	g, b := m.g, &builder{model: m.model, settings: s, prefix: "reply."}
	b.perceptron()
	net := b.parts[0][0]
	net.Last().W.Init, net.Last().B.Init = graph.Init{}, graph.Init{}
	logit := g.Add(g.Clamp(g.Detach(m.network.logit), g.Const(-saturation), g.Const(saturation)), g.Scale(b.logit, steepness))

	p := m.deviation(m.probability, g.Apply(graph.Sigmoid, logit))
	p.Sampling.Stratified = true

	found := (&solver{model: m.model, settings: s, network: b.network, probability: b.logit}).search()
	found.Stage = func(r search.Round) method.Stage {
		stage := m.validated(method.Stage{Train: method.Sample{Program: p, Size: r.Batch}, Trainable: net.Weights()})
		stage.Validation.Program = p
		return stage
	}
	return train.Reply(ctx, e, found.Reply(), w, method.Sample{Program: p, Size: m.size(populations)}, key.Key{Seed: seed, Purpose: key.Reply})
}

// deviation returns what an agent who stops with the probability reply pays more than those of a population that follows a policy.
// Its twin is a further mass, which moves and pays by the population's distribution and is no part of it.
func (m *model) deviation(policy, reply *graph.Node) *graph.Program {
	g := m.g
	p, twin := m.fromStart(g.Detach(policy)), g.Variable("a twin's mass", graph.Own)
	leaving := g.Mul(twin, reply)
	moving := g.Sub(twin, leaving)
	p.States = append(p.States, graph.State{Var: twin, Init: m.ownLaw(), Next: m.kernel.Push(moving)})
	p.Costs = slices.DeleteFunc(p.Costs, func(term graph.Term) bool { return term.Name == terminalTerm })
	own := m.payments(twin, leaving, moving, m.paidBy(twin, m.faced(m.Stop)), m.paidBy(twin, m.faced(m.Running)))
	for i, term := range p.Costs {
		p.Costs[i].Value = g.Sub(own[slices.IndexFunc(own, func(t graph.Term) bool { return t.Name == term.Name })].Value, term.Value)
	}
	return p
}
