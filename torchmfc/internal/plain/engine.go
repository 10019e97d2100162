// Package plain runs a step graph on libtorch's operators, with gradients from its autograd.
// It runs every graph, on the CPU and on CUDA, and is the reference for the faster back ends,
// which replace single nodes or the whole time loop through the [Backend] interface.
//
// Every tensor is [steps, populations, particles, width], with 1 on each axis that its node does
// not vary over.
package plain

import (
	"cmp"
	"context"
	"maps"
	"math"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// Engine runs programs on one device. It belongs to its session's goroutine.
type Engine struct {
	Session *torch.Session
	Options torch.Options
	Backend Backend // nil means [Reference]
	// Context, if it is not nil, fails the session between two steps of the plain time loop once it has ended.
	Context context.Context

	constants map[constantKey]torch.Tensor
	widened   bool // see [Engine.For]
}

// Backend runs the parts of a program that it has faster code for. The rest runs on libtorch's operators.
type Backend interface {
	// Name is what --engine, logs and results call it.
	Name() string
	// Loop is called once for each simulation, and returns its time loop or nil. It may move more of the plan into Body.
	Loop(plan *graph.Partition, size graph.Size) Loop
	// Nodes is called once for each rollout, and returns implementations of single operations.
	// One of them declines a node by returning an undefined tensor.
	Nodes(w Weights) map[graph.Op]Impl
	// Close frees what the back end holds outside the session.
	Close()
}

// Reference is the back end that leaves everything to libtorch's operators.
var Reference Backend = reference{}

type reference struct{}

func (reference) Name() string                           { return "plain" }
func (reference) Loop(*graph.Partition, graph.Size) Loop { return nil }
func (reference) Nodes(Weights) map[graph.Op]Impl        { return nil }
func (reference) Close()                                 {}

func (e *Engine) backend() Backend { return cmp.Or(e.Backend, Reference) }

// Name returns the name of the engine's back end.
func (e *Engine) Name() string { return e.backend().Name() }

// Impl computes a node from the values of its Inputs. Step picks the network of a node that has
// one for each step.
type Impl func(n *graph.Node, step int, inputs []torch.Tensor) torch.Tensor

// Loop runs a plan's Body from step First to Steps - 1, as part of autograd's graph.
// start holds each state, expanded to [1, populations, particles or 1, 1]. inputs holds the plan's
// Inputs; those that vary over time begin at step First. It returns the plan's Outputs at each of
// those steps, and the last states shaped as start. It may instead return nil, to leave this rollout to this package.
type Loop func(w Weights, start, inputs []torch.Tensor) (outputs, last []torch.Tensor)

// Evaluate computes nodes at one step, given the values of the variables and noises that they
// read, or of any nodes in between.
func (e *Engine) Evaluate(step int, values map[*graph.Node]torch.Tensor, w Weights, nodes ...*graph.Node) []torch.Tensor {
	size := graph.Size{Populations: 1, Particles: 1}
	for _, t := range values {
		size = graph.Size{Populations: max(size.Populations, t.Size(populationDim)), Particles: max(size.Particles, t.Size(particleDim))}
	}
	return e.Session.Returning(func() []torch.Tensor {
		f := e.newRollout(size, w).at(step, 1)
		maps.Copy(f.values, values)
		return f.all(nodes)
	})
}

// Close frees the constants that the engine has kept. The end of its session does so too.
func (e *Engine) Close() {
	for _, t := range e.constants {
		t.Free()
	}
	clear(e.constants)
}

type constantKey struct {
	what    any
	part    string
	options torch.Options
}

// constant returns a tensor that is built on first use and then kept. A rollout must therefore
// run once before it is captured as a CUDA graph.
func (e *Engine) constant(what any, part string, build func() torch.Tensor) torch.Tensor {
	k := constantKey{what, part, e.Options}
	t, ok := e.constants[k]
	if !ok {
		if e.constants == nil {
			e.constants = map[constantKey]torch.Tensor{}
		}
		e.Session.Scope(func() { t = build().Keep() })
		e.constants[k] = t
	}
	return t
}

// number returns v as a tensor, which libtorch combines with another faster than it does a scalar.
// Beyond the range of float32 it is infinite, as in the fast loops; libtorch would refuse to convert it.
func (e *Engine) number(v float64) torch.Tensor {
	if e.Options.DType == torch.Float32 {
		v = float64(float32(v))
	}
	return e.constant(math.Float64bits(v), "", func() torch.Tensor { return e.Session.Full(e.Options, v, 1, 1, 1, 1) })
}

func (e *Engine) integers() torch.Options {
	return torch.Options{Device: e.Options.Device, DType: torch.Int64}
}
