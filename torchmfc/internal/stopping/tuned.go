package stopping

import (
	"fmt"
	"math"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/exact"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/search"
)

// tunedStage has a rate that warms up and then decays. The rate is a share of the settings'.
func (m *solver) tunedStage(name string, p *graph.Program, iterations int, rate float64) method.Stage {
	rate *= m.settings.LearningRate
	return method.Stage{
		Name: name, Train: method.Sample{Program: p, Size: m.size(m.settings.Populations)},
		Iterations: iterations, Rate: rate, FinalRate: rate / 100, Warmup: min(iterations/2, 20),
		LossScale: 1 / m.settings.Scales.Cost, ClipNorm: 1, Beta2: 0.99,
	}
}

// restrained adds to a program a penalty on the logits that stray further than a radius from their
// first value. A sigmoid that saturates on the wrong side has no gradient to bring it back, and
// one that stops everybody hides all later steps. The weight is in units of the cost's scale.
func (m *solver) restrained(p *graph.Program, logit, weight *graph.Node, radius float64) *graph.Program {
	g, q := m.g, *p
	excess := g.Apply(graph.Max, g.Shift(g.Apply(graph.Abs, g.Shift(m.read(logit), -m.firstLogit())), -radius), g.Const(0))
	penalty := g.Mul(g.Square(excess), g.Scale(weight, m.settings.Scales.Cost/float64(m.steps)))
	q.Costs = append(slices.Clip(q.Costs), graph.Term{Name: "penalty", Value: penalty})
	return &q
}

// search is the Direct Approach. The penalty on the logits follows the size of the cost, and fades from round to round.
func (m *solver) search() *search.Search {
	s, p, output := m.settings, m.program(0, m.mixedStart(), m.probability), m.network.parts[0][0].Last()
	p.Sampling.Stratified = true
	// In these units a particle's step through the default control network, of about 2500 weights, counts 1.
	each := float64(m.steps) * (float64(graph.TotalSize(graph.Weights(m.probability)))/5000 + float64(m.Cells+len(m.kernel.Pairs.Partner))/100)
	found := &search.Search{
		First: m.size(s.Populations), Kinds: search.Kinds(output, 2, s.Key(key.Weights)),
		Rate: s.LearningRate, Gain: s.Scales.Cost, Iterations: s.Iterations, Budget: s.Budget, Aim: 1e-6,
		Work: func(batch graph.Size) float64 {
			return 4000 + 100*float64(m.steps) + float64(graph.TotalSize(graph.Weights(m.probability)))/2 + each*float64(batch.Populations)
		},
		// The random starting laws are noise too, but they serve other starts than the problem's own.
		Grow: func(batch graph.Size, _ float64) graph.Size {
			if m.noisy() {
				batch.Populations = max(batch.Populations, m.affordable(1<<22, 2*batch.Populations))
			}
			return batch
		},
		Stage: func(r search.Round) method.Stage {
			weight := m.g.Const(max(1e-3*math.Pow(0.003, float64(r.Index)), 1e-9) * r.Scale / s.Scales.Cost)
			return m.validated(method.Stage{Train: method.Sample{Program: m.restrained(p, m.network.logit, weight, 0), Size: r.Batch}})
		},
	}
	if m.onlyADistance() {
		found.Floor = s.Scales.Level / 2
	}
	if optimum, known := exact.Induction(m.source, s.Policy == Synchronous); known {
		found.Optimum = &optimum // nobody interacts, so a game is the planner's problem
	} else if s.Game() {
		found.Compete(s.Start, atRest, func(search.Round) method.Sample { return m.fingerprint() })
	}
	return found
}

const (
	// A later sweep gives each network at least sweepIterations, and there are at most maxSweeps of them.
	sweepIterations = 15
	maxSweeps       = 8
)

// tunedSweeps is Dynamic Programming. Which laws a step will meet is unknown until the steps before
// it are trained, so the first sweep explores, and later ones train on the laws that the policy reaches.
func (m *solver) tunedSweeps() []method.Stage {
	later := m.settings.Iterations * 3 / 4
	sweeps := min(later/sweepIterations, maxSweeps)
	each := later / max(sweeps, 1)
	stages := m.sweep(true, func(step int) method.Stage {
		logit := m.borrowing(step)
		p := m.program(0, m.mixedStart(), m.explored(step, m.g.Apply(graph.Sigmoid, logit)))
		p = m.restrained(p, logit, m.g.Scale(m.during(step, step+1), 1e-3), 6)
		// Each network goes on from the next, so the steps' movements add up.
		return m.tunedStage(fmt.Sprint("sweep 1, step ", step), p, m.settings.Iterations-sweeps*each, min(1, 3.5/float64(m.steps)))
	})
	p := m.program(0, m.mixedStart(), m.probability)
	for i := range sweeps {
		stages = append(stages, m.sweep(false, func(step int) method.Stage {
			return m.tunedStage(fmt.Sprintf("sweep %d, step %d", i+2, step), p, each, math.Pow(0.25, float64(i)/float64(sweeps)))
		})...)
	}
	return stages
}

// borrowing returns the logit of a policy whose steps before the given one, which are yet to be
// trained, borrow the network that was trained last.
func (m *solver) borrowing(step int) *graph.Node {
	nets := slices.Clone(m.network.parts[0])
	if step+1 < m.steps {
		for earlier := range step {
			nets[earlier] = nets[step+1]
		}
	}
	return m.network.with(nets)
}

// onlyADistance reports whether the whole cost is one squared distance. Its optimum may be 0, so only
// the cost of a random policy says what counts as small. No penalty can inflate that here.
func (m *model) onlyADistance() bool {
	costs := slices.DeleteFunc([]*graph.Node{m.Stop, m.Running, m.Terminal}, func(n *graph.Node) bool { return n == nil || n.Is(0) })
	if len(costs) != 1 {
		return false
	}
	n := costs[0]
	for n.Op == graph.Mean || n.Op == graph.Mul && n.Args[1].Op == graph.Const && n.Args[1].Value > 0 {
		n = n.Args[0]
	}
	return n.Op == graph.Mul && n.Args[0] == n.Args[1]
}
