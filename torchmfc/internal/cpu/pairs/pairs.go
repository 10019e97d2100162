// Package pairs computes Pair nodes and their gradients in float32, in memory proportional to the number
// of particles. It evaluates each pair's own formula, so distances keep their precision far from the origin.
// A formula that is even or odd in the exchange of particle and partner is evaluated for half the pairs.
package pairs

import (
	"fmt"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/simd"
	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/team"
	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/vector"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// Sum is a Pair node, compiled for one size of population. One goroutine at a time may use it.
type Sum struct {
	band
	kernels   *simd.Kernels
	team      *team.Team
	particles int
	own       int // inputs, before the partners'
	width     int
	parities  []float32
	// mirrors is nil unless the formula is symmetric and passes no gradient to the partner. It then has, for each own input,
	// the input that takes its place when the two are exchanged.
	mirrors  []int
	formula  *vector.Formula
	machines map[string][]*vector.Machine // by the gradients wanted; "" is the forward pass
	arrays   [][]float32                  // by member of the team
	totals   [][]float32                  // by member, or by part of a batch
}

// New returns the sum for a Pair node, or nil if its pairs are too scattered for this package.
func New(kernels *simd.Kernels, t *team.Team, n *graph.Node, particles int) *Sum {
	region := n.Region()
	s := &Sum{
		kernels: kernels, team: t, particles: particles, own: len(region.Own), width: n.Width,
		formula: vector.NewFormula(slices.Concat(region.Own, region.Others), n.Args),
		arrays:  make([][]float32, t.Size()),
	}
	s.machines = map[string][]*vector.Machine{"": s.formula.Forward().Machines(kernels, t.Size())}
	if !n.Pairs.Sparse() {
		s.findSymmetry(n)
		s.band = denseBand(n.Pairs, particles, s.parities != nil)
		return s
	}
	var ok bool
	if s.band, ok = sparseBand(n.Pairs); !ok {
		return nil
	}
	return s
}

func (s *Sum) findSymmetry(n *graph.Node) {
	region := n.Region()
	if s.parities = parities(n, region.Inputs[s.own:]); s.parities != nil {
		return
	}
	if partners := heldPartners(region); partners != nil {
		if s.parities = parities(n, partners); s.parities != nil {
			for i, own := range region.Own {
				if at := slices.Index(partners, own); at >= 0 {
					i = s.own + at
				}
				s.mirrors = append(s.mirrors, i)
			}
		}
	}
}

// Forward writes the node's value, [groups, particles, width]. Each input is [groups, particles].
func (s *Sum) Forward(groups int, inputs [][]float32, out []float32) {
	w := s.newSweep(groups, inputs, s.machines[""])
	for i := range s.width {
		w.sinks = append(w.sinks, sink{column{out[i:], s.width}, i, 1, 0})
		if s.parities != nil {
			w.sinks[i].partner = s.parities[i]
		}
	}
	clear(out)
	w.run()
}

// Backward takes the gradient of the node's value, and adds to that of each input whose entry is not nil.
// Entries may be the same array.
func (s *Sum) Backward(groups int, inputs [][]float32, out []float32, gradients [][]float32) {
	wanted := slices.Repeat([]bool{true}, len(gradients)+s.width)
	for i, g := range gradients {
		wanted[i] = g != nil
	}
	if s.mirrors != nil {
		s.backwardToOwn(groups, inputs, out, gradients, wanted)
		return
	}
	w := s.newSweep(groups, inputs, s.backwardMachines(wanted))
	for i := range s.width {
		given := source{column{out[i:], s.width}, 1, 0}
		if s.parities != nil {
			given.partner = s.parities[i]
		}
		w.sources = append(w.sources, given)
	}
	for i, g := range gradients {
		if w.machines[0].Factors[i] != 0 {
			w.sinks = append(w.sinks, sink{column{g, 1}, i, w.sources[i].own, w.sources[i].partner})
		}
	}
	w.run()
}

// backwardToOwn is Backward where the partners are held. The derivative that a pair's partner needs, by its own inputs, is the
// pair's derivative by their mirrors, times the parity. So each pair has one pass for the particle and one for the partner.
func (s *Sum) backwardToOwn(groups int, inputs [][]float32, out []float32, gradients [][]float32, wanted []bool) {
	clear(wanted[s.own:len(inputs)])
	mirrored := slices.Clone(wanted)
	clear(mirrored[:s.own])
	for i, mirror := range s.mirrors {
		mirrored[mirror] = wanted[i]
	}
	w := s.newSweep(groups, inputs, s.backwardMachines(wanted, mirrored))
	for i := range s.width {
		w.sources = append(w.sources, source{column{out[i:], s.width}, 1, 0})
	}
	for i, parity := range s.parities {
		w.sources = append(w.sources, source{column{out[i:], s.width}, 0, parity})
	}
	for i, mirror := range s.mirrors {
		for _, to := range []sink{{column{gradients[i], 1}, i, 1, 0}, {column{gradients[i], 1}, len(inputs) + mirror, 0, 1}} {
			if w.machines[0].Factors[to.output] != 0 {
				w.sinks = append(w.sinks, to)
			}
		}
	}
	w.run()
}

func (s *Sum) backwardMachines(passes ...[]bool) []*vector.Machine {
	key := fmt.Sprint(passes)
	if s.machines[key] == nil {
		s.machines[key] = s.formula.Backward(passes...).Machines(s.kernels, s.team.Size())
	}
	return s.machines[key]
}

func (s *Sum) newSweep(groups int, inputs [][]float32, machines []*vector.Machine) *sweep {
	w := &sweep{Sum: s, groups: groups, machines: machines}
	for i, input := range inputs {
		if i < s.own {
			w.sources = append(w.sources, source{column{input, 1}, 1, 0})
		} else {
			w.sources = append(w.sources, source{column{input, 1}, 0, 1})
		}
	}
	return w
}
