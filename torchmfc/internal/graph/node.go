// Package graph describes one time step of a population as immutable nodes: the user's formulas,
// the input scaling, the population summary, the networks and the bounds. Every back end is a
// table from [Op] to implementation. The package knows nothing of libtorch.
//
// A user's vectors are split into scalar nodes. Only the features that networks read and write
// are wider. Back ends hold a node's value as [steps, populations, particles, width], with 1 on
// each axis that the node does not vary over.
package graph

import "math/rand/v2"

// Axes is the set of things that a node varies over.
type Axes uint8

// The axes. In a stopping problem the particles are the cells of the space.
const (
	Time Axes = 1 << iota
	Population
	Particle
	Partner // the second particle of a pair; legal only below a Pair node

	Common = Time | Population            // one value for each population and step
	Own    = Time | Population | Particle // one value for each particle and step
)

// Has reports whether a contains any axis of b.
func (a Axes) Has(b Axes) bool { return a&b != 0 }

// Node is one value of a step. Only a [Graph] makes nodes, and nothing changes them afterwards.
type Node struct {
	// What a walk reads comes first, within one cache line.
	Op     Op
	Axes   Axes
	Args   []*Node
	id     uint64
	below  opSet // its own operation, and those of all that it is computed from
	region *Region
	Width  int // 1 for a scalar

	Origin string    // the formula that first made the node, for error messages
	Name   string    // Variable, Noise
	Value  float64   // Const: the number. Quantile, Tail, OverallTail: the level
	Values []float64 // Table: [steps + 1 or particles, Width]. Lookup: the array
	Index  int       // Pick: the component. GroupNorm: groups. Conv: the grid's side
	Law    *Law      // Noise
	Pairs  *Pairs    // Pair
	Nets   []*Net    // Dense, Conv, GroupNorm, Learned: one for all steps, or one for each

	folded *Node // the operation that a Table was computed by, if any
}

// Inputs returns the nodes whose values a back end needs to compute n. They are the arguments,
// except that a Pair computes its own region and needs only what the region reads.
func (n *Node) Inputs() []*Node {
	if n.region != nil {
		return n.region.Inputs
	}
	return n.Args
}

// opSet has a bit for each operation.
type opSet uint64

const _ opSet = 1 << (OpCount - 1) // they all fit

const networks opSet = 1<<Dense | 1<<Conv | 1<<GroupNorm | 1<<Learned

// Dynamic reports whether n depends on a Variable or a weight, and so is not known before the time loop.
func (n *Node) Dynamic() bool { return n.below&(1<<Variable|networks) != 0 }

// Net returns the network that n uses at a step.
func (n *Node) Net(step int) *Net { return n.Nets[min(step, len(n.Nets)-1)] }

// Is reports whether n is the constant v.
func (n *Node) Is(v float64) bool { return n.Op == Const && n.Value == v }

// Law is the distribution of a Noise node. Other distributions are formulas of these.
type Law struct {
	// Draw fills out with the values of one population at one step: one for each particle, or a
	// single one. It is nil for Normal and Uniform, which the engine draws itself.
	Draw func(r *rand.Rand, out []float32)
	name string
}

// The laws that every engine knows.
var (
	Normal  = &Law{name: "normal"}  // mean 0, standard deviation 1
	Uniform = &Law{name: "uniform"} // on [0, 1)
	// Progress is no draw: it is the share of its stage that training has done.
	Progress = &Law{name: "progress"}
	// Lean is no draw either: it is -1, 0 or 1, and tells the starts of a stage apart.
	Lean = &Law{name: "lean"}
)
