package graph

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync/atomic"
)

// MaxNodes is the most nodes that a problem's formulas may expand to.
const MaxNodes = 200_000

// ErrTooLarge is what a builder with a Limit panics with when it is passed.
var ErrTooLarge = errors.New("the formulas expand to too many operations")

// Graph builds nodes. It returns the same node for the same computation, and folds whatever is
// known in advance into a Const or a Table. It is not safe for concurrent use: Fork it instead.
type Graph struct {
	// Origin is given to each new node.
	Origin string
	// Limit, if positive, is the most nodes that the graph may hold.
	Limit int
	// Rounding, if not nil, is used and filled as nodes are folded.
	Rounding Rounding

	known map[identity]*Node
}

// identity is equal for nodes that compute the same. It is small, since a large graph's time goes to looking it up.
type identity struct {
	op    Op
	axes  Axes
	width int32
	// first holds the ids of up to three arguments, or a constant's value. rest holds all else, and is empty for most nodes.
	first [3]uint64
	rest  string
}

func identify(n *Node) identity {
	id := identity{op: n.Op, axes: n.Axes, width: int32(n.Width)}
	if n.Op == Const {
		id.first[0] = math.Float64bits(n.Value)
		return id
	}
	var rest []byte
	for i, a := range n.Args {
		if i < len(id.first) {
			id.first[i] = a.id
		} else {
			rest = binary.LittleEndian.AppendUint64(rest, a.id)
		}
	}
	if !n.Op.Elementwise() {
		rest = fmt.Appendf(rest, "%d %q %d %x %p", len(n.Args), n.Name, n.Index, n.Value, n.Pairs)
	}
	for _, net := range n.Nets {
		rest = fmt.Appendf(rest, "%p", net)
	}
	if n.Values != nil {
		bytes := make([]byte, 0, 8*len(n.Values))
		for _, v := range n.Values {
			bytes = binary.LittleEndian.AppendUint64(bytes, math.Float64bits(v))
		}
		sum := sha256.Sum256(bytes)
		rest = append(rest, sum[:]...)
	}
	id.rest = string(rest)
	return id
}

// lastID numbers the nodes of all graphs, so that nodes from different ones can be combined.
var lastID atomic.Uint64

// New returns an empty graph.
func New() *Graph { return &Graph{known: map[identity]*Node{}} }

// Fork returns a graph with no limit that builds on g's nodes and leaves g unchanged.
func (g *Graph) Fork() *Graph { return &Graph{known: maps.Clone(g.known)} }

func (g *Graph) intern(n Node) *Node {
	id := identify(&n)
	if old, ok := g.known[id]; ok {
		return old
	}
	if g.Limit > 0 && len(g.known) >= g.Limit {
		panic(ErrTooLarge)
	}
	made := new(n)
	made.id, made.Origin, made.below = lastID.Add(1), g.Origin, 1<<n.Op
	for _, a := range n.Args {
		made.below |= a.below
	}
	if n.Op == Pair {
		made.region = newRegion(n.Args)
	}
	g.known[id] = made
	return made
}

// Const returns the number v.
func (g *Graph) Const(v float64) *Node {
	if v == 0 {
		v = 0 // not -0
	}
	return g.intern(Node{Op: Const, Width: 1, Value: v})
}

// Table returns known values along one axis, Time or Particle, as [length, width].
// A table along Time has a row for each step and one for the horizon. With no axis, it is one constant row.
func (g *Graph) Table(axis Axes, width int, values []float64) *Node {
	return g.intern(Node{Op: Table, Axes: axis, Width: width, Values: values})
}

// Variable returns the scalar state or control of that name.
func (g *Graph) Variable(name string, axes Axes) *Node {
	return g.intern(Node{Op: Variable, Axes: axes, Width: 1, Name: name})
}

// Noise returns the scalar noise of that name. The name alone decides its draws.
func (g *Graph) Noise(name string, axes Axes, law *Law) *Node {
	return g.intern(Node{Op: Noise, Axes: axes | Population, Width: 1, Name: name, Law: law})
}

// Mean returns the mean of x over the particles of each population.
func (g *Graph) Mean(x *Node) *Node {
	if !x.Axes.Has(Particle) {
		return x
	}
	if x.Op == Table && x.Width == 1 {
		sum := 0.0
		for _, v := range x.Values {
			sum += v
		}
		return g.Const(sum / float64(len(x.Values)))
	}
	return g.intern(Node{Op: Mean, Args: []*Node{x}, Axes: x.Axes &^ Particle, Width: x.Width})
}

// OverallMean returns the mean of x over all particles of all populations of a batch.
func (g *Graph) OverallMean(x *Node) *Node {
	if x = g.Mean(x); !x.Axes.Has(Population) {
		return x
	}
	return g.intern(Node{Op: OverallMean, Args: []*Node{x}, Axes: x.Axes &^ Population, Width: x.Width})
}

// Largest returns the largest value of a scalar x within each population.
func (g *Graph) Largest(x *Node) *Node {
	switch {
	case !x.Axes.Has(Particle):
		return x
	case x.Op == Table:
		return g.Const(slices.Max(x.Values))
	}
	return g.intern(Node{Op: Largest, Args: []*Node{x}, Axes: x.Axes &^ Particle, Width: 1})
}

// OverallLargest returns the largest value of a scalar x in all populations of a batch.
func (g *Graph) OverallLargest(x *Node) *Node {
	if x = g.Largest(x); !x.Axes.Has(Population) {
		return x
	}
	return g.intern(Node{Op: OverallLargest, Args: []*Node{x}, Axes: x.Axes &^ Population, Width: 1})
}

// Quantile returns the quantile of x at a level in [0, 1] within each population.
func (g *Graph) Quantile(x *Node, level float64) *Node {
	if !x.Axes.Has(Particle) {
		return x
	}
	return g.intern(Node{Op: Quantile, Args: []*Node{x}, Axes: x.Axes &^ Particle, Width: 1, Value: level})
}

// rebuild returns the node that computes the same as n from other arguments.
func (g *Graph) rebuild(n *Node, args []*Node) *Node {
	defer func(origin string) { g.Origin = origin }(g.Origin)
	g.Origin = n.Origin
	switch {
	case n.Op == Lookup:
		return g.Lookup(n.Values, args[0])
	case n.Op.Elementwise():
		return g.Apply(n.Op, args...)
	case n.Op == Mean:
		return g.Mean(args[0])
	case n.Op == OverallMean:
		return g.OverallMean(args[0])
	case n.Op == Largest:
		return g.Largest(args[0])
	case n.Op == OverallLargest:
		return g.OverallLargest(args[0])
	case n.Op == Quantile:
		return g.Quantile(args[0], n.Value)
	case n.Op == Tail:
		return g.Tail(args[0], n.Value)
	case n.Op == OverallTail:
		return g.OverallTail(args[0], n.Value)
	case n.Op == Matched:
		return g.Matched(args[0], args[1])
	case n.Op == Other:
		return g.Other(args[0])
	case n.Op == Pair:
		return g.pair(n.Pairs, args)
	case n.Op == Pick:
		return g.Pick(args[0], n.Index)
	case n.Op == Dense:
		return g.Dense(n.Nets, args...)
	}
	fresh := *n
	fresh.Args = args
	return g.intern(fresh)
}

func (n *Node) String() string {
	switch n.Op {
	case Const:
		return fmt.Sprint(n.Value)
	case Variable, Noise:
		return n.Name
	default:
		return fmt.Sprintf("%s#%d", n.Op, n.id)
	}
}

func axesOf(nodes []*Node) (axes Axes) {
	for _, n := range nodes {
		axes |= n.Axes
	}
	return axes
}
