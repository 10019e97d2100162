package transition

import (
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// pairFormula evaluates a formula of an origin and a destination on the host.
type pairFormula struct {
	*graph.Region
	// values has a slot for each of Own, Others and Inner, in that order, and then the constants.
	values []graph.Interval
	args   [][]int
	result int
}

func newPairFormula(g *graph.Graph, value *graph.Node) *pairFormula {
	f := &pairFormula{Region: g.Pair(graph.AllPairs, value)[0].Region()}
	slots := map[*graph.Node]int{}
	slot := func(n *graph.Node) int {
		if _, ok := slots[n]; !ok {
			slots[n], f.values = len(f.values), append(f.values, graph.Exactly(n.Value))
		}
		return slots[n]
	}
	for _, n := range slices.Concat(f.Own, f.Others, f.Inner) {
		slot(n)
	}
	f.args = make([][]int, len(f.Inner))
	for i, n := range f.Inner {
		for _, a := range n.Args {
			f.args[i] = append(f.args[i], slot(a))
		}
	}
	f.result = slot(value)
	return f
}

// evaluate returns the formula's value once the caller has put the Inputs into the first slots.
func (f *pairFormula) evaluate() graph.Interval {
	for i, n := range f.Inner {
		var x [3]graph.Interval
		for j, slot := range f.args[i] {
			x[j] = f.values[slot]
		}
		f.values[len(f.Inputs)+i] = n.Bound(x)
	}
	return f.values[f.result]
}

// between returns the formula's value for a pair of cells, given the value of each input at a cell.
func (f *pairFormula) between(from, to int, input func(index, cell int) float64) float64 {
	for i := range f.Inputs {
		cell := to
		if i < len(f.Own) {
			cell = from
		}
		f.values[i] = graph.Exactly(input(i, cell))
	}
	return f.evaluate().Low
}

// search finds the destinations whose weight can differ from 0. It halves the range of cells and
// drops each half whose weights are all 0, so a local move takes a few dozen evaluations an origin.
type search struct {
	*pairFormula
	known graph.Bounds
	cells int
	// blocks has, for each of Others, a binary tree of its bounds over ranges of cells.
	blocks [][]graph.Interval
}

func newSearch(g *graph.Graph, move *graph.Node, cells int) *search {
	s := &search{pairFormula: newPairFormula(g, move), known: graph.Bounds{}, cells: cells}
	for _, mass := range graph.Find(graph.Variable, s.Inputs...) {
		s.known[mass] = []graph.Interval{{High: 1}}
	}
	for _, other := range s.Others {
		tree := make([]graph.Interval, 4*cells)
		var fill func(block, low, high int) graph.Interval
		fill = func(block, low, high int) graph.Interval {
			if middle := (low + high) / 2; middle > low {
				tree[block] = fill(2*block, low, middle).Union(fill(2*block+1, middle, high))
			} else {
				tree[block] = s.known.At(other.Args[0], low)
			}
			return tree[block]
		}
		fill(1, 0, cells)
		s.blocks = append(s.blocks, tree)
	}
	return s
}

// appendDestinations appends the cells that an origin may move to, in ascending order.
func (s *search) appendDestinations(found []int32, from int) []int32 {
	for i, n := range s.Own {
		s.values[i] = s.known.At(n, from)
	}
	return s.descend(found, 1, 0, s.cells)
}

func (s *search) descend(found []int32, block, low, high int) []int32 {
	for i, tree := range s.blocks {
		s.values[len(s.Own)+i] = tree[block]
	}
	if s.evaluate().IsZero() {
		return found
	}
	middle := (low + high) / 2
	if middle == low {
		return append(found, int32(low))
	}
	return s.descend(s.descend(found, 2*block, low, middle), 2*block+1, middle, high)
}
