package stopping

import (
	"math"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// In a game, an agent takes the distribution as given wherever a move, a cost or the policy reads it. The gradient
// then passes only through the mass that is moved and charged, which is the law of one agent's own state.

// atRest is the move of a round that ends a game's training. It is small, because where agents must
// randomise, the exploitability is of the first order in the policy's error.
const atRest = 0.01

// read returns a formula as an agent sees it. In a game, no gradient passes into the masses that it reads.
func (m *model) read(formula *graph.Node) *graph.Node {
	if !m.competing {
		return formula
	}
	return m.g.Substitute(map[*graph.Node]*graph.Node{m.Active: m.g.Detach(m.Active), m.Stopped: m.g.Detach(m.Stopped)}, formula)[0]
}

// checkGame refuses a game in which an agent has nothing to decide.
func checkGame(p *problem.Problem, s settings.Settings) error {
	free := func(cost *graph.Node) bool { return cost == nil || cost.Is(0) }
	switch {
	case !s.Game():
		return nil
	case s.Policy == Synchronous:
		return fault.Input.Errorf("--policy synchronous makes all agents stop alike, and those of a game each decide for themselves")
	case free(p.Stopping.Stop) && free(p.Stopping.Running):
		return fault.Input.Errorf("%s: cost.terminal is the population's, and no agent can change it; a game needs a stop or a running cost", p.Source.Name)
	}
	return nil
}

func (m *solver) Unmoved() []string {
	if len(graph.Find(graph.Variable, m.terminal)) == 0 {
		return nil
	}
	return []string{terminalTerm}
}

// fingerprint sums the stopping probabilities with random factors, each weighted by the mass that it applies to.
func (m *solver) fingerprint() method.Sample {
	g, p := m.g, m.fromStart(m.probability)
	factor := g.Scale(g.Shift(m.uniform("fingerprint", graph.Own), -0.5), math.Sqrt(12)*float64(m.Cells))
	p.Costs = []graph.Term{{Name: "fingerprint", Value: g.Mul(g.Mul(g.Apply(graph.Sqrt, g.Apply(graph.Abs, m.Active)), m.probability), factor)}}
	return method.Sample{Program: p, Size: m.size(max(m.affordable(1<<20, 64), 16))}
}
