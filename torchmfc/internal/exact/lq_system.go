package exact

import (
	"maps"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
)

// maxRiccatiWork is the most steps, times the cube of the number of states, controls and draws, that are solved.
const maxRiccatiWork = 2e9

func tooLarge(steps, size int) bool { return float64(steps)*float64(size*size*size) > maxRiccatiWork }

// system is a control problem as polynomials.
type system struct {
	*expansion
	steps    int
	controls []*graph.Node

	// These index the sources. The states include the number 1, and each draw at time 0 that matters later.
	states, inputs, stepDraws, startDraws []int

	start, next    map[int]polynomial
	running, final polynomial
}

// readSystem returns nil unless the problem is linear-quadratic with additive noise and full observation.
func readSystem(p *problem.Problem, particles int) *system {
	c := p.Control
	known := len(c.States)
	for _, a := range c.Controls {
		known += len(a.Vars)
	}
	if tooLarge(p.Steps, known) {
		return nil
	}
	s := &system{
		expansion: newExpansion(p.Graph.Fork(), particles), steps: p.Steps,
		start: map[int]polynomial{}, next: map[int]polynomial{}, running: polynomial{}, final: polynomial{},
	}
	s.compounds, s.origins = c.Compounds, farOrigins(p)
	if !s.readMoves(c) || !s.readCosts(c) {
		return nil
	}
	for i, source := range s.sources {
		switch {
		case source.node.Op == graph.Variable:
		case source.node.Axes.Has(graph.Time):
			s.stepDraws = append(s.stepDraws, i)
		default:
			s.states = append(s.states, i)
			s.start[i] = polynomial{{1: {i, mean}}: s.g.Const(1), {1: {i, deviation}}: s.g.Const(1)}
			s.next[i] = s.start[i]
		}
	}
	for _, state := range c.States {
		start := s.lessOrigin(state.Var, state.Init)
		if s.start[s.index(state.Var)] = start; !isAffine(start) {
			return nil
		}
	}
	for i, source := range s.sources {
		if !source.node.Axes.Has(graph.Time) {
			s.startDraws = append(s.startDraws, i)
		}
	}
	if tooLarge(s.steps, len(s.states)+len(s.inputs)+len(s.stepDraws)) || !s.observed(c) {
		return nil
	}
	return s
}

func (s *system) index(variable *graph.Node) int {
	terms := s.expand(variable).terms()
	return terms[len(terms)-1][1].source
}

func isAffine(p polynomial) bool {
	return p != nil && !slices.ContainsFunc(p.terms(), func(m monomial) bool { return !m.affine() })
}

func (s *system) readMoves(c *problem.Control) bool {
	for _, a := range c.Controls {
		for _, u := range a.Vars {
			s.controls, s.inputs = append(s.controls, u), append(s.inputs, s.index(u))
		}
	}
	for _, state := range c.States {
		s.states = append(s.states, s.index(state.Var))
	}
	for i, state := range c.States {
		if s.next[s.states[i]] = s.lessOrigin(state.Var, state.Next); !isAffine(s.next[s.states[i]]) {
			return false
		}
	}
	return true
}

func (s *system) readCosts(c *problem.Control) bool {
	for _, term := range c.Costs {
		cost, sum := s.expand(term.Value), &s.running
		if cost == nil {
			return false
		}
		if term.Final {
			sum = &s.final
		}
		*sum = s.combine(1, *sum, 1, s.average(cost, deviation))
	}
	return true
}

// observed reports whether the policy sees the time unless that does not matter, and each state by itself.
func (s *system) observed(c *problem.Control) bool {
	seen, seesTime := map[int]bool{0: true}, s.steps == 1 || c.Endless
	for _, f := range c.Observe {
		if alongTime(f.Value) {
			seesTime = seesTime || len(slices.Compact(slices.Sorted(slices.Values(f.Value.Values[:s.steps])))) == s.steps
			continue
		}
		p := s.expand(f.Value)
		terms := slices.DeleteFunc(p.terms(), func(m monomial) bool { return m == monomial{} })
		if !isAffine(p) || len(terms) == 0 {
			continue
		}
		// A particle that sees its own value and its population's mean of it knows both parts.
		i := terms[0][1].source
		parts := 1
		if s.sources[i].node.Axes.Has(graph.Particle) {
			parts = 2
		}
		seen[i] = seen[i] || len(terms) == parts && terms[parts-1][1].source == i
	}
	return seesTime && !slices.ContainsFunc(s.states, func(i int) bool { return !seen[i] })
}

// factors returns the given part of those of the sources that have one.
func (s *system) factors(p part, lists ...[]int) (factors []factor) {
	for _, i := range slices.Concat(lists...) {
		if p == mean || s.sources[i].node.Axes.Has(graph.Particle) {
			factors = append(factors, factor{i, p})
		}
	}
	return factors
}

// regulator returns the problem of one part. Its matrices act on the states, controls and step draws, in that order.
func (s *system) regulator(p part) *regulator {
	states := s.factors(p, s.states)
	all := slices.Clone(states)
	for _, i := range s.inputs { // a common control has no deviation, so that column is 0
		all = append(all, factor{i, p})
	}
	all = append(all, s.factors(p, s.stepDraws)...)
	r := &regulator{part: p, steps: s.steps, controls: len(s.inputs)}
	for _, f := range states {
		r.states = append(r.states, s.sources[f.source])
	}
	if len(states) == 0 { // gonum has no empty matrix; this state is always 0
		states, r.states = []factor{{0, p}}, []source{s.sources[0]}
		all = slices.Concat(states, all)
	}
	r.noise = s.variances(s.factors(p, s.stepDraws))
	r.move = eachStep(func(step int) *mat.Dense { return linear(s.next, states, all, step) }, slices.Collect(maps.Values(s.next))...)
	r.running = eachStep(func(step int) *mat.Dense { return quadratic(s.running, all, step) }, s.running)
	r.final = quadratic(s.final, states, s.steps)
	r.start = mat.NewDense(len(states), len(states), nil)
	if draws := s.factors(p, s.startDraws); len(draws) > 0 {
		start := linear(s.start, states, draws, 0)
		r.start.Product(start, mat.NewDiagDense(len(draws), s.variances(draws)), start.T())
	}
	return r
}

// eachStep returns a function that gives the same matrices. It builds only one if the polynomials do not vary over time.
func eachStep(matrix func(step int) *mat.Dense, from ...polynomial) func(step int) *mat.Dense {
	for _, p := range from {
		for _, coefficient := range p {
			if coefficient.Op == graph.Table {
				return matrix
			}
		}
	}
	first := matrix(0)
	return func(int) *mat.Dense { return mat.DenseCopyOf(first) }
}

// variances returns the mean square of each factor, which is a part of a draw or the number 1.
func (s *system) variances(factors []factor) (variances []float64) {
	for _, f := range factors {
		source, share := s.sources[f.source], 1/float64(s.particles)
		switch {
		case f.source == 0:
			variances = append(variances, 1)
		case !source.node.Axes.Has(graph.Particle):
			variances = append(variances, source.variance)
		case f.part == mean:
			variances = append(variances, source.variance*share)
		default:
			variances = append(variances, source.variance*(1-share))
		}
	}
	return variances
}

func (p polynomial) at(m monomial, step int) float64 {
	switch c := p[m]; {
	case c == nil:
		return 0
	case c.Op == graph.Table:
		return c.Values[step]
	default:
		return c.Value
	}
}

func linear(formulas map[int]polynomial, rows, columns []factor, step int) *mat.Dense {
	m := mat.NewDense(len(rows), len(columns), nil)
	m.Apply(func(i, j int, _ float64) float64 { return formulas[rows[i].source].at(monomial{1: columns[j]}, step) }, m)
	return m
}

func quadratic(p polynomial, factors []factor, step int) *mat.Dense {
	m := mat.NewDense(len(factors), len(factors), nil)
	m.Apply(func(i, j int, _ float64) float64 {
		if i == j {
			return p.at(product(factors[i], factors[j]), step)
		}
		return p.at(product(factors[i], factors[j]), step) / 2
	}, m)
	return m
}
