package graph

import "math"

// Op is what a node computes.
type Op uint8

// The operations, each defined by its row in operations.go. Elementwise ones broadcast over axes, and a scalar over a feature's width.
const (
	Const    Op = iota
	Table       // known numbers along Time or along Particle
	Variable    // a state, or a control that a policy is yet to replace
	Noise       // fresh draws for each batch, and for each step if it has the Time axis

	Add
	Sub
	Mul
	Div
	Pow
	Min // a tie's gradient goes to the first argument, and a constant is always the second
	Max // likewise
	Neg
	Exp
	Log
	Sqrt
	Sin
	Cos
	Tanh
	Abs // gradient 0 at 0
	Sigmoid
	Softplus
	Log1p
	Erf
	Erfc  // 1 - erf, accurate in the upper tail
	Atan2 // the angle of the point (Args[1], Args[0]), in (-pi, pi]; -0 counts as 0
	Floor
	Less // comparisons give 0 or 1
	LessEqual
	Equal
	Where  // Args[1] where Args[0] is not 0, otherwise Args[2]
	Gate   // Args[1], passing a gradient only where Args[0] is not 0
	Lookup // Values[Args[0]]; NaN unless the index is whole and in range. No gradient

	Mean           // over the particles of a population
	OverallMean    // over particles and populations
	Largest        // over the particles of a population. No gradient
	OverallLargest // over particles and populations. No gradient
	Quantile       // over the particles, interpolated linearly
	Tail           // how far a particle is among those of its population above the level Value, from 0 to 1. No gradient
	OverallTail    // likewise among all populations
	Matched        // the value of Args[1] whose rank in the population is that of the particle's Args[0], which gets no gradient
	Other          // the partner's value of Args[0]
	Pair           // reduces each argument over the partners that Pairs names; one component an argument

	Pick      // component Index of a feature
	Flatten   // all particles' arguments as one common feature, particle by particle
	Spread    // a common feature with one component for each particle, as a particle's scalar
	Histogram // the share of particles whose cell, Args[0], is each of 0 to Width - 1. No gradient
	Dense     // a network of linear layers on the concatenated arguments
	Conv      // a network of convolutions on a one-channel grid; the result is [channel, grid] flattened
	GroupNorm // over Index groups of a feature, with epsilon 1e-5, then the layer's scale W and shift B
	Learned   // a trained row of the layer's W for each particle

	// OpCount is the length of a table indexed by Op.
	OpCount
)

func (op Op) String() string { return definitions[op].name }

// Arity returns the number of arguments, or -1 if any number will do.
func (op Op) Arity() int { return definitions[op].arity }

// Elementwise reports whether each element of the result depends only on the same element of the arguments.
func (op Op) Elementwise() bool { return definitions[op].value != nil }

// Differentiable reports whether a gradient passes from the result to any argument or weight.
func (op Op) Differentiable() bool { return definitions[op].gradient != toNone }

// GradientArgs returns the arguments to which n passes a gradient. They are always its last ones.
func (n *Node) GradientArgs() []*Node {
	switch definitions[n.Op].gradient {
	case toAll:
		return n.Args
	case toBranches:
		if !n.Detached() {
			return n.Args[1:]
		}
	}
	return nil
}

// Detached reports whether n is a Gate that never opens.
func (n *Node) Detached() bool { return n.Op == Gate && n.Args[0].Is(0) }

// Compute is the definition of an elementwise node: its value for the given values of its arguments.
func (n *Node) Compute(x ...float64) float64 {
	var args [3]float64
	copy(args[:], x)
	return definitions[n.Op].value(n, args[0], args[1], args[2])
}

// Finite reports whether x is neither infinite nor NaN.
func Finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
