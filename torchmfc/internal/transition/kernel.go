// Package transition turns a stopping problem's move, a formula of an origin and a destination,
// into a sparse stochastic kernel.
package transition

import (
	"fmt"
	"math"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
)

const (
	// MaxMoves is the most pairs of states that may have a weight.
	MaxMoves = 1 << 24
	// Tolerance is how far from 1 the probabilities of a state may sum.
	Tolerance = 1e-5
	// negligible is the total weight below which a state counts as having none. The gradient divides
	// by the total's square, which float32 must be able to hold.
	negligible = 1e-18
)

// Kernel is a move split into factors: fixed(x, y) origin(x) destination(y) pairwise(x, y).
type Kernel struct {
	// Pairs lists the possible moves by origin, with the factor that never changes.
	// If the kernel is Fixed, these are the probabilities.
	Pairs *graph.Pairs

	g        *graph.Graph
	space    *problem.Stopping
	move     *graph.Node
	rowScale []float64 // what each row of Pairs was divided by

	origin, destination, pairwise *graph.Node
}

// New factors a move over the problem's space, and refuses it if it is Fixed and not a probability distribution.
func New(g *graph.Graph, space *problem.Stopping, move *graph.Node) (*Kernel, error) {
	one := g.Const(1)
	k := &Kernel{g: g, space: space, move: move, origin: one, destination: one, pairwise: one}
	fixed := one
	for _, factor := range factors(g, move) {
		part := &k.pairwise
		switch {
		case !factor.Axes.Has(graph.Common):
			part = &fixed
		case !factor.Axes.Has(graph.Partner):
			part = &k.origin
		case factor.Op == graph.Other:
			part, factor = &k.destination, factor.Args[0]
		}
		*part = g.Mul(*part, factor)
	}
	return k, k.list(fixed)
}

// factors splits a product. It stops at a few factors, since shared subexpressions can make their number exponential.
func factors(g *graph.Graph, product *graph.Node) []*graph.Node {
	found := []*graph.Node{product}
	for i := 0; i < len(found) && len(found) < 64; {
		n := found[i]
		switch {
		case !n.Axes.Has(graph.Common) || !n.Axes.Has(graph.Partner):
			i++
		case n.Op == graph.Mul:
			found = slices.Replace(found, i, i+1, n.Args...)
		case n.Op == graph.Div && !n.Args[0].Is(1):
			found = slices.Replace(found, i, i+1, n.Args[0], g.Div(g.Const(1), n.Args[1]))
		default:
			i++
		}
	}
	return found
}

// Fixed reports whether the probabilities are the same at all times, noises and distributions.
func (k *Kernel) Fixed() bool { return !k.move.Axes.Has(graph.Common) }

// list fills Pairs with the moves that can happen.
func (k *Kernel) list(fixed *graph.Node) error {
	possible, factor := newSearch(k.g, k.move, k.space.Cells), newPairFormula(k.g, fixed)
	inputs := make([][]graph.Interval, len(factor.Inputs))
	for i, n := range factor.Inputs {
		inputs[i] = possible.known.Of(n)
	}
	input := func(i, cell int) float64 { return inputs[i][min(cell, len(inputs[i])-1)].Low }

	start, partners, weights := []int32{0}, []int32{}, []float64{}
	for from := range k.space.Cells {
		first := len(partners)
		if partners = possible.appendDestinations(partners, from); len(partners) > MaxMoves {
			return k.refuse("more than %d pairs of states can have a weight; multiply it by a condition on the coordinates, such as abs(to.x - x) <= 1", MaxMoves)
		}
		sum := 0.0
		for _, to := range partners[first:] {
			w := factor.between(from, int(to), input)
			if !graph.Finite(w) || w < -1e-12 && k.Fixed() {
				return k.refuse("the move from %s to %s has weight %g", k.space.CellName(from), k.space.CellName(int(to)), w)
			}
			if k.Fixed() {
				w = max(w, 0)
			}
			weights, sum = append(weights, w), sum+math.Abs(w)
		}
		if k.Fixed() && k.space.MoveIsProbability && math.Abs(sum-1) > Tolerance {
			return k.refuseSum(from, sum, "")
		}
		if sum > 0 {
			for i := first; i < len(weights); i++ {
				weights[i] /= sum
			}
		} else if k.Fixed() {
			partners, weights = append(partners[:first], int32(from)), append(weights[:first], 1)
		}
		start, k.rowScale = append(start, int32(len(partners))), append(k.rowScale, sum)
	}
	k.Pairs = graph.NewPairs(start, partners, weights)
	return nil
}

// total is each origin's weight, without its own factor and its rowScale.
func (k *Kernel) total(g *graph.Graph) *graph.Node {
	return g.Pair(k.Pairs, g.Mul(g.Other(k.destination), k.pairwise))[0]
}

// Push returns where the moving mass is after one move. The mass of a state with no weight stays.
func (k *Kernel) Push(moving *graph.Node) *graph.Node {
	g := k.g
	arriving := func(flow *graph.Node) *graph.Node {
		return g.Mul(k.destination, g.Pair(k.Pairs.Transposed, g.Mul(g.Other(flow), g.Swap(k.pairwise)))[0])
	}
	if k.Fixed() {
		return arriving(moving)
	}
	// The origin's factor cancels in the normalisation, unless it is 0.
	total := k.total(g)
	stuck := g.Apply(graph.Max, g.Apply(graph.Less, g.Apply(graph.Abs, total), g.Const(negligible)), g.Not(k.origin))
	share := g.Div(g.Not(stuck), g.Apply(graph.Where, stuck, g.Const(1), total))
	return g.Add(arriving(g.Mul(moving, share)), g.Mul(moving, stuck))
}

// Rows computes the probabilities of single moves on the host. It is not safe for concurrent use.
type Rows struct {
	// Inputs are the nodes that the probabilities depend on.
	Inputs []*graph.Node

	pairs   *graph.Pairs
	varying *pairFormula
	chances []float64
}

// Rows returns a new reader of the kernel's rows. Its nodes are made in g, a fork of the kernel's graph.
func (k *Kernel) Rows(g *graph.Graph) *Rows {
	f := newPairFormula(g, g.Mul(g.Not(g.Not(k.origin)), g.Mul(g.Other(k.destination), k.pairwise)))
	return &Rows{Inputs: f.Inputs, pairs: k.Pairs, varying: f}
}

// From returns an origin's destinations and their probabilities, given each of the Inputs at any cell.
// The results hold until the next call.
func (r *Rows) From(from int, input func(index, cell int) float64) (to []int32, chances []float64) {
	first, end := r.pairs.Start[from], r.pairs.Start[from+1]
	to, r.chances = r.pairs.Partner[first:end], append(r.chances[:0], r.pairs.Weight[first:end]...)
	total := 0.0
	for i, partner := range to {
		r.chances[i] *= r.varying.between(from, int(partner), input)
		total += r.chances[i]
	}
	if math.Abs(total) < negligible {
		return []int32{int32(from)}, []float64{1}
	}
	for i := range r.chances {
		r.chances[i] = max(r.chances[i]/total, 0)
	}
	return to, r.chances
}

// Audit returns the nodes whose values Verify needs: of each origin, its total weight without the
// rowScale, and how many of its weights are negative. They are made in g, a fork of the kernel's graph.
func (k *Kernel) Audit(g *graph.Graph) (total, negative *graph.Node) {
	all := graph.NewPairs(k.Pairs.Start, k.Pairs.Partner, slices.Repeat([]float64{1}, len(k.Pairs.Partner)))
	floor := 0.0
	if k.space.MoveIsProbability {
		floor = -Tolerance // such as 1 - a - b, rounded
	}
	return g.Mul(k.origin, k.total(g)), g.Pair(all, g.Apply(graph.Less, k.move, g.Const(floor)))[0]
}

// Verify refuses the values that the nodes of Audit took at an origin, unless they are those of a probability distribution.
func (k *Kernel) Verify(from, step int, total, negative float64) error {
	sum := total * k.rowScale[from]
	faint := total != 0 && math.Abs(total) < negligible && k.origin.Is(1) && len(graph.Find(graph.Variable, k.move)) == 0
	wrongSum := k.space.MoveIsProbability && !(math.Abs(sum-1) <= Tolerance)
	if graph.Finite(sum) && negative == 0 && !wrongSum && !faint {
		return nil
	}
	when := fmt.Sprintf(" at step %d", step)
	switch {
	case negative > 0:
		return k.refuse("a move from %s has a negative weight%s", k.space.CellName(from), when)
	case wrongSum:
		return k.refuseSum(from, sum, when)
	default:
		return k.refuse("the weights of the moves from %s sum to %.3g%s, which cannot be normalised", k.space.CellName(from), sum, when)
	}
}

func (k *Kernel) refuseSum(from int, sum float64, when string) error {
	return k.refuse("the probabilities of the moves from %s sum to %.6g%s, not 1; correct them, or write weight to have them normalised", k.space.CellName(from), sum, when)
}

func (k *Kernel) refuse(format string, args ...any) error {
	place := "move.weight"
	if k.space.MoveIsProbability {
		place = "move.prob"
	}
	return fault.Input.Errorf("%s: %s", place, fmt.Sprintf(format, args...))
}
