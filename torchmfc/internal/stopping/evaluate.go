package stopping

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/torchmfc/torchmfc/torchmfc/internal/exact"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

const (
	evaluationSamples = 1024
	maxAgents         = 1_000_000_000
)

// Evaluate measures the mean field, or with size.Particles that many real agents.
func (m *solver) Evaluate(ctx context.Context, e *plain.Engine, w plain.Weights, size graph.Size, seed int64) (*result.Evaluation, error) {
	agents, populations := size.Particles, cmp.Or(size.Populations, m.samples(m.affordable(1<<27, evaluationSamples)))
	if agents != 0 {
		populations = cmp.Or(size.Populations, m.affordable(1<<23, evaluationSamples))
	}
	k := key.Key{Seed: seed, Purpose: key.Evaluation}
	if agents > maxAgents {
		return nil, fault.Input.Errorf("--particles is %d; a stopping problem is played with at most %d agents", agents, maxAgents)
	}
	if err := m.audit(e, m.own, w, m.size(m.samples(m.affordable(1<<20, 64))), k); err != nil {
		return nil, err
	}
	e = e.For(m.own)
	measure := m.meanField
	if agents > 0 {
		measure = (&crowd{model: m.model, agents: agents}).measure
	}
	policy, err := measure(ctx, e, w, m.probability, populations, k)
	if err != nil {
		return nil, err
	}
	idle, err := measure(ctx, e, nil, m.g.Const(0), populations, k)
	if err != nil {
		return nil, err
	}

	v := &result.Evaluation{Particles: agents, Populations: populations, Samples: policy.terms.Total(), Extra: policy.extra, Float64: m.wide}
	if v.Cost = result.Estimated(v.Samples); !graph.Finite(v.Cost.Mean) {
		return nil, fault.Input.Errorf("%s: the cost is not finite on some of the evaluated paths", m.source.Name)
	}
	for i, term := range m.own.Costs {
		v.Terms = append(v.Terms, figure(term.Name, policy.terms[i]))
	}
	if costs := idle.terms.Total(); graph.Finite(floats.Sum(costs)) {
		v.Baseline = new(result.Estimated(costs))
		floats.Sub(costs, v.Samples)
		v.Gain = new(result.Estimated(costs))
	}
	// Among finitely many agents, a synchronous policy can profit from the chance in their distribution.
	if synchronous := m.settings.Policy == Synchronous; agents == 0 || !synchronous {
		if optimum, known := exact.Induction(m.source, synchronous); known {
			v.Optimal, v.Gap = &optimum, &result.Estimate{Mean: v.Cost.Mean - optimum, Stderr: v.Cost.Stderr}
		}
	}
	return v, nil
}

// measurement is the samples of a cost's terms, and the other figures of the same paths.
type measurement struct {
	terms plain.Samples
	extra []result.Figure
}

func figure(name string, samples []float64) result.Figure {
	return result.Figure{Name: name, Estimate: result.Estimated(samples)}
}

// meanField measures a stopping probability.
func (m *model) meanField(ctx context.Context, e *plain.Engine, w plain.Weights, probability *graph.Node, populations int, k key.Key) (measurement, error) {
	p := m.fromStart(probability)
	terms := len(p.Costs)
	p.Costs = append(p.Costs, m.outcomes...)
	samples, err := e.Measure(ctx, p, w, m.size(populations), k)
	if err != nil {
		return measurement{}, err
	}
	return measurement{samples[:terms], m.outcomeFigures(samples[terms:])}, nil
}

func (m *model) outcomeFigures(samples plain.Samples) (figures []result.Figure) {
	for i, outcome := range m.outcomes {
		if f := figure(outcome.Name, samples[i]); graph.Finite(f.Mean) {
			figures = append(figures, f)
		}
	}
	return figures
}

// findOutcomes returns what an evaluation reports at the horizon besides the cost: the [report]
// series, and the overlap with each picture that the terminal cost compares the population to.
func (m *model) findOutcomes() (outcomes []graph.Term) {
	for _, series := range m.source.Report {
		if stepNoise(series.Value) == nil {
			outcomes = append(outcomes, graph.Term{Name: series.Name, Value: series.Value, Final: true})
		}
	}
	g, tables := m.g, graph.Find(graph.Table, m.terminal)
	for _, picture := range m.Pictures {
		total := floats.Sum(picture.Value.Values)
		if total <= 0 {
			continue
		}
		goal, name := g.Scale(picture.Value, 1/total), "overlap"
		if len(m.Pictures) > 1 {
			name += " with " + picture.Name
		}
		isGoal := func(t *graph.Node) bool {
			return floats.EqualFunc(t.Values, goal.Values, func(a, b float64) bool { return math.Abs(a-b) <= 1e-9*b })
		}
		if slices.ContainsFunc(tables, isGoal) && !slices.ContainsFunc(outcomes, func(t graph.Term) bool { return t.Name == name }) {
			shared := g.Apply(graph.Min, g.Add(m.Active, m.Stopped), goal)
			outcomes = append(outcomes, graph.Term{Name: name, Value: g.Scale(shared, float64(m.Cells)), Final: true})
		}
	}
	return outcomes
}
