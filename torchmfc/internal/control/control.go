// Package control is the method for mean field control: a feedback that sees each particle and a
// summary of its population, trained by differentiating through an Euler simulation.
package control

import (
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/exact"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// model is a problem on a graph of its own, on which feedbacks can be built.
type model struct {
	*problem.Control
	g      *graph.Graph
	source *problem.Problem
	// open is the problem with its controls still variables.
	open *graph.Program
	// unpenalised is the model to which this one adds penalties for the constraints, or nil.
	unpenalised *model
	// game says that the agents compete.
	game bool
}

// feedback gives each control variable its formula.
type feedback = map[*graph.Node]*graph.Node

func newModel(p *problem.Problem) *model {
	return &model{Control: p.Control, g: p.Graph.Fork(), source: p, open: p.ControlProgram()}
}

// under returns the problem under a feedback.
func (m *model) under(f feedback) *graph.Program { return m.open.Substitute(m.g, f) }

// vars returns every component of every control.
func (m *model) vars() (vars []*graph.Node) {
	for _, a := range m.Controls {
		vars = append(vars, a.Vars...)
	}
	return vars
}

// learner is a model under a policy network.
type learner struct {
	*model
	settings  settings.Settings
	preset    preset
	embedding embedding
	// prefix begins the name of each weight, so that several policies can meet on one model.
	prefix      string
	feedback    feedback
	outputs     feedback       // of the control network, before the scales and the bounds
	heads       []*graph.Layer // the last layer of each network that gives controls, unless each control has its own
	program     *graph.Program
	multipliers multipliers
	// exact is the solution for the settings' number of particles, or nil.
	exact       *exact.LQ
	equilibrium *exact.Game // the same, in a game
}

func (m *model) learner(prefix string, s settings.Settings) *learner {
	m.open.Float64, m.game = s.Scales.Float64, s.Game()
	l := &learner{model: m, settings: s, preset: presets[s.Preset], embedding: embeddings[s.Embedding], prefix: prefix}
	l.feedback = l.overActive(l.network())
	l.program, l.multipliers = l.under(l.feedback), l.newMultipliers()
	return l
}

// New returns the method for a problem and settings that [Resolve] gave. The problem's
// parameters may differ from those that the settings were resolved for.
func New(p *problem.Problem, s settings.Settings) (method.Method, error) {
	m := newModel(p)
	if err := m.checkScales(s.Scales); err != nil {
		return nil, err
	}
	l := m.learner("", s)
	var err error
	if s.Game() && s.Embedding == None && !m.allAlike() { // the equilibrium among such policies is not the exact one
		return l, nil
	}
	l.exact, l.equilibrium, err = exact.Solution(m.source, s.Game(), s.Particles)
	return l, err
}

// checkScales refuses a problem whose inputs or controls are not those that the policy was made for.
func (m *model) checkScales(scales *settings.Scales) error {
	features, vars := m.features(), m.vars()
	same := scales != nil && len(scales.Features) == len(features) && len(scales.Controls) == len(vars)
	for i := 0; same && i < len(features); i++ {
		_, same = scales.Features[features[i].Name]
	}
	for i := 0; same && i < len(vars); i++ {
		_, same = scales.Controls[vars[i].Name]
	}
	if !same {
		return fault.Input.Errorf("the problem's observed values or controls differ from those that the policy was trained with")
	}
	if len(scales.Limits) != len(m.Constraints) || slices.ContainsFunc(m.Constraints, func(c problem.Constraint) bool { return scales.Limits[c.Name].Knots == 0 }) {
		return fault.Input.Errorf("the problem's constraints differ from those that the policy was trained with")
	}
	return nil
}

func (l *learner) Program() *graph.Program { return l.program }

func (l *learner) Schedule() method.Schedule { return l.preset.schedule(l) }

func (l *learner) Policy() method.Policy {
	var policy method.Policy
	var outputs []*graph.Node
	for _, v := range l.vars() {
		policy.Outputs = append(policy.Outputs, problem.Named{Name: v.Name, Value: l.feedback[v]})
		outputs = append(outputs, l.feedback[v])
	}
	var candidates []problem.Named
	for _, s := range l.States {
		if l.Exit == nil || s.Var != l.Exit.Survival { // a caller gives the active agents alone
			candidates = append(candidates, problem.Named{Name: s.Var.Name, Value: s.Var})
		}
	}
	candidates = append(candidates, l.Draws...)
	named, read := map[*graph.Node]bool{}, map[*graph.Node]bool{}
	for _, c := range candidates {
		named[c.Value] = c.Value.Axes.Has(graph.Population)
	}
	for _, n := range graph.Until(func(n *graph.Node) bool { return named[n] }, outputs...) {
		if read[n] = named[n]; n.Op == graph.Noise && !named[n] {
			candidates, read[n] = append(candidates, problem.Named{Name: n.Name, Value: n}), true
		}
	}
	for _, c := range candidates {
		if read[c.Value] {
			policy.Inputs, read[c.Value] = append(policy.Inputs, c), false
		}
	}
	if l.embedding.fixedSize {
		policy.Particles = l.settings.Particles
	}
	return policy
}
