package exact

import (
	"maps"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// outcome is a value for each noise, and the chance of the draws that it stands for.
type outcome struct {
	draws  map[*graph.Node]*graph.Node
	chance float64
}

// noiseOutcomes lists the outcomes of some noises, as the formulas tell them apart. It returns nil
// if there are more than the limit, or if a noise is continuous.
func noiseOutcomes(g *graph.Graph, limit int, noises, formulas []*graph.Node) []outcome {
	outcomes := []outcome{{map[*graph.Node]*graph.Node{}, 1}}
	for _, noise := range noises {
		cuts := breakpoints(noise, limit/len(outcomes), formulas)
		if cuts == nil {
			return nil
		}
		var finer []outcome
		for i, high := range cuts[1:] {
			for _, o := range outcomes {
				draws := maps.Clone(o.draws)
				draws[noise] = g.Const((cuts[i] + high) / 2)
				finer = append(finer, outcome{draws, o.chance * (high - cuts[i])})
			}
		}
		outcomes = finer
	}
	return outcomes
}

// breakpoints cuts [0, 1] into at most limit pieces on which a uniform noise makes no difference, or
// returns nil. The noise must reach the formulas only by rising or falling into a floor or a comparison.
func breakpoints(noise *graph.Node, limit int, formulas []*graph.Node) []float64 {
	if noise.Law != graph.Uniform {
		return nil
	}
	monotone, cuts := map[*graph.Node]bool{noise: true}, []float64{0, 1}
	for _, n := range graph.Order(formulas...) {
		carried := 0
		for _, a := range n.Args {
			if monotone[a] {
				carried++
			} else if a.Op != graph.Const {
				carried += len(n.Args)
			}
		}
		switch {
		case !slices.ContainsFunc(n.Args, func(a *graph.Node) bool { return monotone[a] }):
		case carried > 1:
			return nil
		case n.Op == graph.Add || n.Op == graph.Sub || n.Op == graph.Mul || n.Op == graph.Neg:
			monotone[n] = true
		case n.Op == graph.Floor || n.Op == graph.Less || n.Op == graph.LessEqual:
			cuts = appendJumps(cuts, graph.NewCurve(n).At, 0, 1-1e-12, limit+2)
		default:
			return nil
		}
	}
	slices.Sort(cuts)
	if cuts = slices.Compact(cuts); len(cuts)-1 > limit || slices.ContainsFunc(formulas, func(n *graph.Node) bool { return monotone[n] }) {
		return nil
	}
	return cuts
}

// appendJumps appends the draws at which a monotone step function of one noise jumps, up to a length.
func appendJumps(cuts []float64, f func(float64) float64, low, high float64, length int) []float64 {
	if len(cuts) >= length || f(low) == f(high) {
		return cuts
	}
	middle := (low + high) / 2
	if high-low < 1e-15 {
		return append(cuts, middle)
	}
	return appendJumps(appendJumps(cuts, f, low, middle, length), f, middle, high, length)
}
