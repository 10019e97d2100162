package exact

import (
	"cmp"
	"maps"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
)

// maxExpansionWork is the most coefficients, counting each step of one that varies, that are computed.
const maxExpansionWork = 1 << 23

// part is a share of a value: its mean over the population, or what a particle or its partner adds to that.
type part uint8

const (
	mean part = iota
	deviation
	partnerDeviation
)

func (p part) of(g *graph.Graph, x *graph.Node) *graph.Node {
	if p == mean {
		return g.Mean(x)
	}
	return g.Sub(x, g.Mean(x))
}

// source is a state, a control, the number 1, or a random draw less its expectation.
type source struct {
	node                  *graph.Node
	expectation, variance float64
}

func (s source) value(g *graph.Graph) *graph.Node { return g.Shift(s.node, -s.expectation) }

// factor is a part of one of an expansion's sources. The zero factor is the number 1.
type factor struct {
	source int
	part   part
}

func (f factor) compare(g factor) int { return cmp.Or(f.source-g.source, int(f.part)-int(g.part)) }

// monomial is a product of two factors, the lesser first.
type monomial [2]factor

func product(a, b factor) monomial {
	if a.compare(b) > 0 {
		return monomial{b, a}
	}
	return monomial{a, b}
}

func (m monomial) affine() bool { return m[0] == factor{} }

// count returns how many of the factors are the given part.
func (m monomial) count(p part) (count int) {
	for _, f := range m {
		if f.part == p {
			count++
		}
	}
	return count
}

// polynomial has a degree of at most 2. Each coefficient is a constant or a table along time. It does not distinguish a product
// of two deviations from its mean over the population. In a linear-quadratic problem such a product only enters costs, which
// are averaged over the population anyway.
type polynomial map[monomial]*graph.Node

// terms lists the monomials in a fixed order, so that sums round the same way in every run.
func (p polynomial) terms() []monomial {
	return slices.SortedFunc(maps.Keys(p), func(a, b monomial) int { return cmp.Or(a[0].compare(b[0]), a[1].compare(b[1])) })
}

// expansion writes formulas as polynomials. Its methods return nil for what is not one.
type expansion struct {
	g         *graph.Graph
	particles int
	sources   []source
	known     map[*graph.Node]polynomial
	draws     draws
	work      int
	compounds map[*graph.Node]problem.Compound
	origins   map[*graph.Node]float64 // see farOrigins
}

func newExpansion(g *graph.Graph, particles int) *expansion {
	return &expansion{g: g, particles: particles, sources: []source{{node: g.Const(1)}}, known: map[*graph.Node]polynomial{}, draws: newDraws()}
}

func (e *expansion) expand(n *graph.Node) polynomial {
	p, ok := e.known[n]
	if !ok && e.work < maxExpansionWork {
		p = e.compute(n)
		e.known[n] = p
	}
	return p
}

func (e *expansion) compute(n *graph.Node) polynomial {
	switch {
	case n.Op == graph.Const, n.Op == graph.Table && alongTime(n):
		return e.collect(polynomial{}, monomial{}, n)
	case n.Op == graph.Variable:
		return e.introduce(source{node: n, expectation: e.origins[n]})
	case e.compounds[n].Count != nil:
		return e.compound(n, e.compounds[n])
	case e.draws.indivisible(n):
		if s, ok := e.draws.claim(n); ok {
			return e.introduce(s)
		}
		return nil
	}
	args := make([]polynomial, len(n.Args))
	for i, a := range n.Args {
		if n.Op == graph.Pick && a.Op == graph.Pair {
			return e.pair(a, n.Index)
		}
		if args[i] = e.expand(a); args[i] == nil {
			return nil
		}
	}
	switch {
	case n.Op == graph.Add:
		return e.combine(1, args[0], 1, args[1])
	case n.Op == graph.Sub:
		return e.combine(1, args[0], -1, args[1])
	case n.Op == graph.Neg:
		return e.combine(-1, args[0], 0, nil)
	case n.Op == graph.Mul:
		return e.multiply(args[0], args[1])
	case n.Op == graph.Div && alongTime(n.Args[1]):
		return e.multiply(args[0], polynomial{{}: e.g.Div(e.g.Const(1), n.Args[1])})
	case n.Op == graph.Where && alongTime(n.Args[0]):
		otherwise := e.g.Not(n.Args[0])
		return e.combine(1, e.multiply(args[1], polynomial{{}: e.g.Not(otherwise)}), 1, e.multiply(args[2], polynomial{{}: otherwise}))
	case n.Op == graph.Gate, isIdentity(n):
		return args[1]
	case n.Op == graph.Mean:
		return e.average(args[0], deviation)
	case n.Op == graph.Other:
		return e.rename(args[0], deviation, partnerDeviation)
	case n.Op == graph.Pair:
		return e.pair(n, 0)
	}
	return nil
}

func isIdentity(n *graph.Node) bool { return n.Op == graph.Max && n.Args[0] == n.Args[1] }

func (e *expansion) introduce(s source) polynomial {
	one, index := e.g.Const(1), len(e.sources)
	e.sources = append(e.sources, s)
	p := polynomial{{1: {index, mean}}: one}
	if s.node.Axes.Has(graph.Particle) {
		p[monomial{1: {index, deviation}}] = one
	}
	return e.collect(p, monomial{}, e.g.Const(s.expectation))
}

// collect adds a term to p, and returns p.
func (e *expansion) collect(p polynomial, m monomial, coefficient *graph.Node) polynomial {
	if old := p[m]; old != nil {
		coefficient = e.g.Add(old, coefficient)
	}
	e.work += 1 + len(coefficient.Values)/8
	if p[m] = coefficient; coefficient.Is(0) {
		delete(p, m)
	}
	return p
}

// combine returns a*p + b*q.
func (e *expansion) combine(a float64, p polynomial, b float64, q polynomial) polynomial {
	sum := polynomial{}
	for m, c := range p {
		e.collect(sum, m, e.g.Scale(c, a))
	}
	for m, c := range q {
		e.collect(sum, m, e.g.Scale(c, b))
	}
	return sum
}

func (e *expansion) multiply(p, q polynomial) polynomial {
	result, right := polynomial{}, q.terms()
	for _, a := range p.terms() {
		for _, b := range right {
			factors := []factor{a[0], a[1], b[0], b[1]}
			if slices.SortFunc(factors, factor.compare); factors[1] != (factor{}) || e.work > maxExpansionWork {
				return nil
			}
			e.collect(result, monomial(factors[2:]), e.g.Mul(p[a], q[b]))
		}
	}
	return result
}

// average returns the mean over the particles or the partners, in which a lone deviation vanishes.
func (e *expansion) average(p polynomial, over part) polynomial {
	p = maps.Clone(p)
	maps.DeleteFunc(p, func(m monomial, _ *graph.Node) bool { return m.count(over) == 1 })
	return e.rename(p, over, deviation)
}

func (e *expansion) rename(p polynomial, from, to part) polynomial {
	result := polynomial{}
	for _, old := range p.terms() {
		m := old
		for i := range m {
			if m[i].part == from {
				m[i].part = to
			}
		}
		e.collect(result, product(m[0], m[1]), p[old])
	}
	return result
}

// pair returns one component of a mean over partners.
func (e *expansion) pair(n *graph.Node, index int) polynomial {
	p := e.expand(n.Args[index])
	switch size := float64(e.particles); {
	case p == nil || n.Pairs.Sparse():
		return nil
	case n.Pairs == graph.AllPairs:
		return e.average(p, partnerDeviation)
	case size == 1:
		return polynomial{}
	default:
		return e.combine(size/(size-1), e.average(p, partnerDeviation), -1/(size-1), e.rename(p, partnerDeviation, deviation))
	}
}
