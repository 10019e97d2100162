// Package fused runs a plan's time loop as one CUDA kernel and its adjoint as another. It generates both
// from the step graph, and knows no problem and no embedding by name. What is parallel over time stays
// with libtorch: noise, costs, and the weights' gradients, which are products of what the kernels tape.
//
// A team of blocks works on a population, each block on one tile of particles at a time. A plan is
// lowered to formulas and tasks (step.go, lower.go), differentiated (adjoint.go), ordered into phases
// between which a team exchanges sums (schedule.go), and written out (kernel.go). The generated code
// calls the templates in the folder cuda.
package fused

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// Backend generates, compiles and runs kernels for an engine. What it keeps lasts until the session's end.
type Backend struct {
	// TapeBytes bounds the activations that a rollout keeps for its gradient. Past it, steps are computed again.
	TapeBytes int64
	// Declined is told why a time loop is not covered. If it returns nil, the loop stays with the plain engine.
	Declined func(reason error) error

	session *torch.Session
	options torch.Options
	device  Device

	kernels   map[string]Kernel // by source
	constants map[[sha256.Size]byte]torch.Tensor
	loops     map[string]*loop
	pairs     map[*graph.Node]*pairLoop
	checked   map[[2]string]Errors // by the sources of both passes
}

// New returns a back end for an engine that works in float32 on the device.
func New(e *plain.Engine, d Device, tapeBytes int64) *Backend {
	return &Backend{
		session: e.Session, options: e.Options, device: d, TapeBytes: tapeBytes, kernels: map[string]Kernel{},
		constants: map[[sha256.Size]byte]torch.Tensor{}, loops: map[string]*loop{}, pairs: map[*graph.Node]*pairLoop{},
		checked: map[[2]string]Errors{},
	}
}

// Name returns "fused".
func (b *Backend) Name() string { return "fused" }

// Close does nothing, since the session owns the kernels.
func (b *Backend) Close() {}

// Loop returns a plan's time loop as kernels.
func (b *Backend) Loop(plan *graph.Partition, size graph.Size) plain.Loop {
	// Without a policy a loop runs a few times at most, and compiling it would take longer.
	if plan.First >= plan.Steps || len(graph.Weights(plan.Body...)) == 0 {
		return nil
	}
	l, err := b.loopFor(plan, size)
	if err == nil {
		return l.bind(plan, size, 0)
	}
	if errors.Is(err, ErrNotCovered) && b.Declined != nil {
		err = b.Declined(err)
	}
	if err != nil {
		b.session.Fail(err)
	}
	return nil
}

// loopFor returns the loop that runs a plan's steps at a size.
func (b *Backend) loopFor(plan *graph.Partition, size graph.Size) (*loop, error) {
	key := fmt.Appendln(nil, size, len(plan.Outputs))
	for _, n := range slices.Concat(plan.Outputs, plan.Inputs) {
		key = fmt.Appendf(key, "%p ", n)
	}
	for _, s := range plan.States {
		key = fmt.Appendf(key, "%p %p ", s.Var, s.Next)
	}
	if known := b.loops[string(key)]; known != nil {
		return known, nil
	}
	l, err := b.newLoop(plan, size, layouts(b.device.GPU(), size))
	if err == nil {
		b.loops[string(key)] = l
	}
	return l, err
}

// load returns a kernel, which it compiles the first time.
func (b *Backend) load(source, name string) Kernel {
	if b.kernels[source] == nil {
		kernel, err := b.device.Load(source, name)
		if err != nil {
			b.session.Fail(err)
		}
		b.kernels[source] = kernel
	}
	return b.kernels[source]
}

// constant returns integers, or else numbers, on the device. The loops of a run's stages share most of theirs.
func (b *Backend) constant(integers []int32, numbers []float64) torch.Tensor {
	content, _ := binary.Append(fmt.Append(nil, len(integers), ":"), binary.LittleEndian, integers) // Slices of numbers cannot fail.
	content, _ = binary.Append(content, binary.LittleEndian, numbers)
	key := sha256.Sum256(content)
	if !b.constants[key].Defined() {
		b.session.Scope(func() {
			if integers == nil {
				b.constants[key] = b.session.FromFloat64s(b.options, numbers, len(numbers)).Keep()
				return
			}
			widened := make([]int, len(integers))
			for i, v := range integers {
				widened[i] = int(v)
			}
			b.constants[key] = b.session.FromInts(torch.Options{Device: b.options.Device, DType: torch.Int32}, widened, len(widened)).Keep()
		})
	}
	return b.constants[key]
}
