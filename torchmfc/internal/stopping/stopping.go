// Package stopping is mean field optimal stopping as a step graph, with the Direct Approach and
// Dynamic Programming as its training schedules.
//
// The graph's particles are the cells of the space. Its two states are the mass that still moves
// and the mass that has stopped, in that order, and together they sum to 1.
package stopping

import (
	"cmp"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/transition"
)

// model is a problem's dynamics and costs, under any stopping probability.
type model struct {
	*problem.Stopping
	source *problem.Problem
	g      *graph.Graph
	steps  int
	wide   bool // the programs run in float64
	kernel *transition.Kernel
	// competing says that the problem is a game.
	competing bool

	// stop, running and terminal are the costs, with 0 for those that the problem lacks.
	stop, running, terminal *graph.Node
	// outcomes are measured at the horizon, and are no part of the cost.
	outcomes []graph.Term
}

func newModel(p *problem.Problem, competing bool) (*model, error) {
	m := &model{Stopping: p.Stopping, source: p, g: p.Graph.Fork(), steps: p.Steps, competing: competing}
	m.g.Origin = p.Source.Name // so that a diagnosis follows these nodes back to the user's formula
	m.stop, m.running, m.terminal = m.read(m.paidBy(m.Active, m.Stop)), m.read(m.paidBy(m.Active, m.Running)), m.read(cmp.Or(m.Terminal, m.g.Const(0)))
	for _, cost := range []problem.Named{{Name: "stop", Value: m.stop}, {Name: "terminal", Value: m.terminal}} {
		if noise := stepNoise(cost.Value); noise != nil {
			return nil, fault.Input.Errorf("cost.%s: it cannot read %s, which is drawn after each decision and not at the horizon", cost.Name, noise.Name)
		}
	}
	m.outcomes = m.findOutcomes()
	var err error
	m.kernel, err = transition.New(m.g, m.Stopping, m.read(m.Move))
	return m, err
}

// stepNoise returns a noise that n reads and that is drawn at each step, or nil.
func stepNoise(n *graph.Node) *graph.Node {
	for _, noise := range graph.Find(graph.Noise, n) {
		if noise.Axes.Has(graph.Time) {
			return noise
		}
	}
	return nil
}

// noMass is the mass below which a cell counts as empty.
const noMass = 1e-18

// paidBy returns a cost that only a mass of moving agents pays. One such as log(mass) need not be
// finite where there are none.
func (m *model) paidBy(mass, cost *graph.Node) *graph.Node {
	g := m.g
	if cost == nil {
		return g.Const(0)
	}
	if !slices.ContainsFunc(graph.Order(cost), func(n *graph.Node) bool {
		return n.Op == graph.Log || n.Op == graph.Div || n.Op == graph.Pow || n.Op == graph.Sqrt
	}) {
		return cost
	}
	return g.Choose(g.Apply(graph.Less, g.Const(noMass), mass), cost, g.Const(0))
}

// population is the mass at each cell.
type population struct{ active, stopped *graph.Node }

// fresh returns a population with the given law in which nobody has stopped.
func (m *model) fresh(law *graph.Node) population { return population{law, m.g.Const(0)} }

// ownLaw is the problem's initial law.
func (m *model) ownLaw() *graph.Node { return m.g.Table(graph.Particle, 1, m.Start) }

// program runs a population from step first to the horizon, where all that still move must stop.
func (m *model) program(first int, start population, probability *graph.Node) *graph.Program {
	g := m.g
	leaving := g.Mul(m.Active, m.read(probability))
	moving := g.Sub(m.Active, leaving)
	p := &graph.Program{First: first, Steps: m.steps, Float64: m.wide, States: []graph.State{
		{Var: m.Active, Init: start.active, Next: m.kernel.Push(moving)},
		{Var: m.Stopped, Init: start.stopped, Next: g.Add(m.Stopped, leaving)},
	}}
	p.Costs = append(m.payments(m.Active, leaving, moving, m.stop, m.running), graph.Term{Name: terminalTerm, Value: m.terminal, Final: true})
	p.Costs = slices.DeleteFunc(p.Costs, func(term graph.Term) bool { return term.Value.Is(0) })
	return p
}

// payments returns the terms that agents pay, of whom some leave at a step and the others move on.
func (m *model) payments(active, leaving, moving, stop, running *graph.Node) []graph.Term {
	// A program pays the mean over the cells, and a population the sum.
	paid := func(mass, cost *graph.Node) *graph.Node { return m.g.Mul(mass, m.g.Scale(cost, float64(m.Cells))) }
	return []graph.Term{
		{Name: stopTerm, Value: paid(leaving, stop)},
		{Name: forcedTerm, Value: paid(active, stop), Final: true},
		{Name: runningTerm, Value: paid(moving, running)},
	}
}

// fromStart runs the problem from its own initial law.
func (m *model) fromStart(probability *graph.Node) *graph.Program {
	return m.program(0, m.fresh(m.ownLaw()), probability)
}

// The names of the cost's terms.
const (
	stopTerm     = "stop"
	forcedTerm   = "forced stop"
	runningTerm  = "running"
	terminalTerm = "terminal"
)

// solver is a model under a neural policy.
type solver struct {
	*model
	settings settings.Settings
	network  network

	probability *graph.Node
	own         *graph.Program // from the problem's start
	schedule    method.Schedule
}

// New returns the method for settings that [Resolve] returned. The problem may differ from the
// resolved one in its start, moves and costs.
func New(p *problem.Problem, resolved settings.Settings) (method.Method, error) {
	m, err := newSolver(p, resolved)
	if err != nil {
		return nil, err
	}
	m.schedule = m.newSchedule()
	return m, nil
}

func newSolver(p *problem.Problem, resolved settings.Settings) (*solver, error) {
	if resolved.Scales == nil {
		return nil, fault.Input.Errorf("the settings of %s lack their scales", p.Name)
	}
	if err := checkSettings(p, resolved); err != nil {
		return nil, err
	}
	model, err := newModel(p, resolved.Game())
	if err != nil {
		return nil, err
	}
	model.wide = resolved.Scales.Float64
	m := &solver{model: model, settings: resolved}
	m.network = m.newNetwork()
	m.probability = m.g.Apply(graph.Sigmoid, m.network.logit)
	m.own = m.fromStart(m.probability)
	return m, nil
}

func (m *solver) Program() *graph.Program { return m.own }

func (m *solver) Schedule() method.Schedule { return m.schedule }

func (m *solver) Policy() method.Policy {
	masses := []problem.Named{{Name: "mass_active", Value: m.Active}, {Name: "mass_stopped", Value: m.Stopped}}
	return method.Policy{
		Inputs:    append(masses, m.Observe...),
		Outputs:   []problem.Named{{Name: "stop", Value: m.probability}},
		Particles: m.Cells,
	}
}
