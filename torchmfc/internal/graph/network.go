package graph

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

// Weight is one trainable array. Its values live in an engine.
type Weight struct {
	Name  string // unique in a policy; it keys the initial draw and names the array in files
	Shape []int
	Init  Init
}

// Init gives a weight's first values: uniform within Spread of Center.
type Init struct{ Center, Spread float64 }

// Size returns the number of elements.
func (w *Weight) Size() int {
	size := 1
	for _, n := range w.Shape {
		size *= n
	}
	return size
}

// TotalSize returns the number of elements of all the weights.
func TotalSize(weights []*Weight) (size int) {
	for _, w := range weights {
		size += w.Size()
	}
	return size
}

// Draw returns the weight's first values.
func (w *Weight) Draw(r *rand.Rand) []float32 {
	values := make([]float32, w.Size())
	for i := range values {
		values[i] = float32(w.Init.Center + w.Init.Spread*(2*r.Float64()-1))
	}
	return values
}

// Activation is the function that follows a layer.
type Activation string

// The activations.
const (
	Linear     Activation = "linear"
	SigmoidAct Activation = "sigmoid"
	SiLUAct    Activation = "silu"
	TanhAct    Activation = "tanh"
	ReLUAct    Activation = "relu"
)

// Layer is Activation(W x + B). W is [outputs, inputs], followed by the kernel's sides in a convolution.
type Layer struct {
	W, B       *Weight
	Activation Activation
}

// Net is a sequence of layers.
type Net struct {
	Name   string
	Layers []Layer
}

// NewNet returns linear layers between the given sizes, with Glorot-uniform weights and zero
// biases. The activation follows every layer but the last.
func NewNet(name string, activation Activation, sizes ...int) *Net {
	net := &Net{Name: name}
	for i := 1; i < len(sizes); i++ {
		net.Append(activation, sizes[i], sizes[i-1])
	}
	net.Last().Activation = Linear
	return net
}

// Append adds a layer whose W has the given shape, with Glorot-uniform weights and zero biases.
func (net *Net) Append(activation Activation, shape ...int) {
	name := fmt.Sprintf("%s.%d", net.Name, len(net.Layers))
	w := &Weight{Name: name + ".weight", Shape: shape}
	kernel := w.Size() / (shape[0] * shape[1])
	w.Init.Spread = math.Sqrt(6 / float64((shape[0]+shape[1])*kernel))
	net.Layers = append(net.Layers, Layer{w, &Weight{Name: name + ".bias", Shape: shape[:1:1]}, activation})
}

// Last returns the output layer.
func (net *Net) Last() *Layer { return &net.Layers[len(net.Layers)-1] }

// Weights returns each layer's W and, where it has one, B.
func (net *Net) Weights() (weights []*Weight) {
	for _, layer := range net.Layers {
		if weights = append(weights, layer.W); layer.B != nil {
			weights = append(weights, layer.B)
		}
	}
	return weights
}

// TotalWidth returns the width of the nodes side by side.
func TotalWidth(nodes ...*Node) (width int) {
	for _, n := range nodes {
		width += n.Width
	}
	return width
}

// Dense applies a network to the inputs side by side. There is one net, or one of the same shape for each step.
func (g *Graph) Dense(nets []*Net, inputs ...*Node) *Node {
	return g.intern(Node{Op: Dense, Args: slices.Clone(inputs), Axes: axesOf(inputs) | Time, Width: nets[0].Last().W.Shape[0], Nets: nets})
}

// Conv applies convolutions, with stride 1 and no padding, to a common feature that is a line or
// a square with the given side.
func (g *Graph) Conv(net *Net, side int, grid *Node) *Node {
	remaining := side
	for _, layer := range net.Layers {
		remaining -= layer.W.Shape[2] - 1
	}
	shape := net.Last().W.Shape
	width := shape[0]
	for range shape[2:] {
		width *= remaining
	}
	return g.intern(Node{Op: Conv, Args: []*Node{grid}, Axes: grid.Axes | Time, Width: width, Index: side, Nets: []*Net{net}})
}

// GroupNorm normalises groups of a feature. Each net has one layer, whose W and B are as long as the feature.
func (g *Graph) GroupNorm(nets []*Net, groups int, x *Node) *Node {
	return g.intern(Node{Op: GroupNorm, Args: []*Node{x}, Axes: x.Axes | Time, Width: x.Width, Index: groups, Nets: nets})
}

// Learned returns a trained feature of each particle. Each net has one layer with W [particles, width] and no B.
func (g *Graph) Learned(nets []*Net) *Node {
	return g.intern(Node{Op: Learned, Axes: Time | Particle, Width: nets[0].Last().W.Shape[1], Nets: nets})
}

// Pick returns one component of a feature.
func (g *Graph) Pick(x *Node, index int) *Node {
	if x.Width == 1 {
		return x
	}
	return g.intern(Node{Op: Pick, Args: []*Node{x}, Axes: x.Axes, Width: 1, Index: index})
}

// Flatten returns the scalars of all particles as one common feature, [particles, len(scalars)].
func (g *Graph) Flatten(particles int, scalars ...*Node) *Node {
	return g.intern(Node{Op: Flatten, Args: slices.Clone(scalars), Axes: axesOf(scalars) &^ Particle, Width: particles * len(scalars)})
}

// Spread gives component i of a common feature to particle i.
func (g *Graph) Spread(x *Node) *Node {
	return g.intern(Node{Op: Spread, Args: []*Node{x}, Axes: x.Axes | Particle, Width: 1})
}

// Histogram returns the share of the population in each cell of a grid, first coordinate slowest.
// Cell k of an axis is k <= coordinate < k + 1. A particle outside the grid counts in the nearest
// cell or, with overflow, in one more component at the end. A NaN counts as a coordinate below 0.
func (g *Graph) Histogram(bins int, overflow bool, coordinates ...*Node) *Node {
	zero := g.Const(0)
	cell, inside, width := zero, g.Const(1), 1
	for _, coordinate := range coordinates {
		x := g.Apply(Floor, coordinate)
		nearest := g.Apply(Min, g.Apply(Where, g.Apply(LessEqual, zero, x), x, zero), g.Const(float64(bins-1)))
		cell, inside, width = g.Add(g.Scale(cell, float64(bins)), nearest), g.Mul(inside, g.Apply(Equal, nearest, x)), width*bins
	}
	if overflow {
		cell, width = g.Apply(Where, inside, cell, g.Const(float64(width))), width+1
	}
	return g.intern(Node{Op: Histogram, Args: []*Node{cell}, Axes: cell.Axes &^ Particle, Width: width})
}
