package fused

import (
	"fmt"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// stagedFloats is how many of the partners' values a block holds in shared memory at a time.
const stagedFloats = 4096

// pair returns the components of a Pair node, which are scalars of their own.
func (l *lowering) pair(n *graph.Node) []*graph.Node {
	if l.pairs[n] == nil {
		l.pairs[n] = l.pairSums(n.Pairs, nodesOf(l.values(n.Args)))
	}
	return l.pairs[n]
}

// pairSums reduces formulas of a particle and its partner. Each tile first posts what partners read
// of it to arrays in global memory, called boards. After an exchange, a particle's threads divide its partners among them.
func (s *step) pairSums(pairs *graph.Pairs, formulas []*graph.Node) []*graph.Node {
	p := &pairSum{step: s, node: s.g.Pair(pairs, formulas...)[0]}
	if len(formulas) > 1 {
		p.node = p.node.Args[0]
	}
	region := p.node.Region()
	t := &task{own: true, in: slices.Clone(region.Own), cycles: 600, emit: p.emit, back: p.back}
	for _, other := range region.Others {
		board := s.newArray(shape{true, 1}, scratch)
		post := storing(board, other.Args[0])
		post.late, post.fenced, post.back = true, true, func(*adjoint, []*graph.Node) {}
		p.boards, t.in = append(p.boards, board), append(t.in, s.newLeaf(shape{width: 1}, &leaf{task: post}))
	}
	if pairs.Sparse() {
		// The last entry keeps an array from being empty.
		p.start, p.partners = s.newConstant(pairs.Start, nil), s.newConstant(slices.Concat(pairs.Partner, []int32{0}), nil)
		p.weights = s.newConstant(nil, slices.Concat(pairs.Weight, []float64{0}))
	} else {
		t.perPartner = float64(s.tile*(8+2*len(region.Inner))) / 128
	}
	for range formulas {
		s.newLeaf(shape{true, 1}, &leaf{task: t})
	}
	return slices.Clone(t.out)
}

type pairSum struct {
	*step
	node                     *graph.Node
	boards                   []*array
	start, partners, weights *array
}

func (p *pairSum) emit(k *kernel, t *task) {
	for _, n := range p.node.Region().Own {
		k.formula(n)
	}
	k.within("", func() {
		k.line("float sums[%d] = {};", len(t.out))
		scale := "1.f"
		switch p.node.Pairs {
		case graph.AllPairs:
			scale = "per_particle"
			p.overAll(k)
		case graph.OtherPairs:
			scale = "(1.f / most(particles - 1, 1))"
			p.overAll(k)
		default:
			p.overListed(k)
		}
		shares := k.temporary(len(t.out) * threads)
		k.access(nil, shares)
		for i := range t.out {
			k.line("%s[%d * THREADS + thread] = sums[%[2]d];", shares.pointer, i)
		}
		k.access([]*feature{shares})
		for i, n := range t.out {
			k.line("%s = sum_slices(%s + %d * THREADS) * %s;", k.register(n), shares.pointer, i, scale)
		}
		k.release(shares)
	})
}

// posted reads a partner's value from a board.
func (p *pairSum) posted(k *kernel, board int, partner string) string {
	a := p.boards[board]
	return fmt.Sprintf("load_fresh(%s + %s * particles + %s)", k.argument(a), k.offset(a, "t"), partner)
}

func (p *pairSum) overListed(k *kernel) {
	start := k.argument(p.start)
	k.within(fmt.Sprintf("for (int j = %s[particle] + slice; j < %[1]s[particle + 1]; j += SLICES)", start), func() {
		for i, other := range p.node.Region().Others {
			k.define(other, p.posted(k, i, k.argument(p.partners)+"[j]"))
		}
		for i, n := range p.node.Args {
			k.line("sums[%d] += %s[j] * %s;", i, k.argument(p.weights), k.formula(n))
		}
	})
}

func (p *pairSum) overAll(k *kernel) {
	others := p.node.Region().Others
	batch := min(4*threads, max(stagedFloats/max(len(others), 1)/32, 1)*32)
	staged := k.temporary(batch * len(others))
	k.within(fmt.Sprintf("for (int base = 0; base < particles; base += %d)", batch), func() {
		k.line("const int count = least(particles - base, %d);", batch)
		k.access(nil, staged)
		k.within("for (int j = thread; j < count; j += THREADS)", func() {
			for i := range others {
				k.line("const float posted%d = %s;", i, p.posted(k, i, "base + j"))
			}
			for i := range others {
				k.line("%s[j * %d + %d] = posted%[3]d;", staged.pointer, len(others), i)
			}
		})
		k.access([]*feature{staged})
		k.line("float batch[%d] = {};", len(p.node.Args))
		k.line("#pragma unroll 4")
		k.within("for (int j = slice; j < count; j += SLICES)", func() {
			for i, other := range others {
				k.define(other, fmt.Sprintf("%s[j * %d + %d]", staged.pointer, len(others), i))
			}
			for i, n := range p.node.Args {
				if term := k.formula(n); p.node.Pairs == graph.OtherPairs {
					k.line("batch[%d] += base + j == particle ? 0.f : %s;", i, term)
				} else {
					k.line("batch[%d] += %s;", i, term)
				}
			}
		})
		for i := range p.node.Args {
			k.line("sums[%d] += batch[%[1]d];", i)
		}
		k.settle()
	})
	k.release(staged)
}

// back builds the backward pass, which is two more pair sums. The gradient of a particle's own values is a
// sum over its partners, and that of the values that it posted is a sum over the particles that read them.
// For dense pairs these are the same particles, and one sum does both.
func (p *pairSum) back(a *adjoint, gradients []*graph.Node) {
	type reduction struct{ targets, formulas []*graph.Node }
	pairs, region := p.node.Pairs, p.node.Region()
	reductions := map[*graph.Pairs]*reduction{pairs: {}, pairs.Transposed: {}}
	add := func(r *reduction, target, formula *graph.Node) {
		if !p.isActive(target) || formula.Is(0) {
			return
		}
		if i := position(&r.targets, target); i < len(r.formulas) {
			r.formulas[i] = p.g.Add(r.formulas[i], formula)
		} else {
			r.formulas = append(r.formulas, formula)
		}
	}
	own, others := p.g.PairBackward(p.node, gradients)
	for i, n := range region.Own {
		add(reductions[pairs], n, own[i])
	}
	for i, n := range region.Others {
		add(reductions[pairs.Transposed], n.Args[0], p.g.Swap(others[i]))
	}
	for _, over := range slices.Compact([]*graph.Pairs{pairs, pairs.Transposed}) {
		if r := reductions[over]; len(r.formulas) > 0 {
			for i, share := range p.pairSums(over, r.formulas) {
				a.give(r.targets[i], share, shape{true, 1})
			}
		}
	}
}
