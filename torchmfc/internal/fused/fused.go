// Package fused runs a plan's time loop as one CUDA kernel and its backward pass, the adjoint, as another.
// It generates both from the step graph, and knows no problem and no embedding by name. What is parallel
// over time stays with libtorch: noise, costs, and the weights' gradients, which are matrix products of the
// activations that the kernels store on a tape.
//
// A team of blocks works on a population, each block on one tile of particles at a time. A plan is
// lowered to formulas and tasks (step.go, lower.go), differentiated (adjoint.go), ordered into phases
// between which a team exchanges sums (schedule.go), and written out (kernel.go). The generated code
// calls the templates in the folder cuda.
//
// No kernel's result leaves this package before the kernel has agreed with the plain engine for that
// program and that launch shape: see [Backend.trusted] and check.go.
package fused

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/rs/zerolog"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// Options configure a [Backend].
type Options struct {
	// Strict makes it an error that kernels cannot be used. Otherwise the plain engine takes over, and the log says why.
	Strict bool
	// TapeBytes bounds the activations that a rollout keeps for its gradient. Past it, steps are computed again.
	TapeBytes func(*graph.Program, graph.Size) int64
}

// Backend generates, compiles, checks and runs kernels for an engine. It is a [plain.Backend].
type Backend struct {
	config   Options
	log      *zerolog.Logger
	session  *torch.Session
	options  torch.Options
	device   Device
	compiler *compiler

	programs  map[use]*program
	loops     map[use]*loop     // those that have passed their check, or nil for the plain engine
	kernels   map[string]Kernel // by source
	constants map[[sha256.Size]byte]torch.Tensor
	pairs     map[*graph.Node]*graph.Partition

	inUse  bool // the latest time loop with a network was left to kernels
	passed bool // some check has passed
	failed bool // a kernel has failed, so none is trusted any more
}

// use is a piece of work that has a check of its own.
type use struct {
	nodes    string // the addresses of the nodes that the kernels read and compute
	size     graph.Size
	gradient bool
	steps    int // at most fewestSteps, since a shorter check does not show how one step leads to the next
}

func useOf(plan *graph.Partition, size graph.Size, gradient bool) use {
	nodes := fmt.Appendln(nil, len(plan.Outputs))
	for _, n := range slices.Concat(plan.Outputs, plan.Inputs) {
		nodes = fmt.Appendf(nodes, "%p ", n)
	}
	for _, s := range plan.States {
		nodes = fmt.Appendf(nodes, "%p %p ", s.Var, s.Next)
	}
	return use{string(nodes), size, gradient, min(plan.Steps-plan.First, fewestSteps)}
}

// New returns a back end for an engine that works in float32 on the device. The caller closes it.
func New(ctx context.Context, e *plain.Engine, d Device, o Options) *Backend {
	return &Backend{
		config: o, log: zerolog.Ctx(ctx), session: e.Session, options: e.Options, device: d, compiler: newCompiler(d, e.Session.Threads()),
		programs: map[use]*program{}, loops: map[use]*loop{}, kernels: map[string]Kernel{},
		constants: map[[sha256.Size]byte]torch.Tensor{}, pairs: map[*graph.Node]*graph.Partition{},
	}
}

// Name names the engine that ran, or is expected to run, the latest time loop with a network.
func (b *Backend) Name() string {
	if b.inUse {
		return "fused"
	}
	return plain.Reference.Name()
}

// Launched reports whether any kernel may have run, and so may be the cause of a CUDA error.
func (b *Backend) Launched() bool { return len(b.kernels) > 0 }

// Close stops compiling. The session frees the rest.
func (b *Backend) Close() { b.compiler.close() }

// Loop returns a plan's time loop. Its kernels are chosen and checked when it first runs, since
// only then is it known whether a gradient is wanted.
func (b *Backend) Loop(plan *graph.Partition, size graph.Size) plain.Loop {
	if !repaysCompiling(plan) {
		return nil
	}
	return func(w plain.Weights, start, inputs []torch.Tensor) (outputs, last []torch.Tensor) {
		gradient := b.wantsGradient(slices.Collect(maps.Values(w)))
		if l := b.trustedLoop(plan, size, gradient); l != nil {
			b.run(gradient, func() { outputs, last = l.bind(plan, size, l.stretch(plan, size))(w, start, inputs) })
		}
		return outputs, last
	}
}

// repaysCompiling is false for the loops that run only a few times: those with no policy, and those that record trajectories.
func repaysCompiling(plan *graph.Partition) bool {
	return plan.First < plan.Steps && len(graph.Weights(plan.Body...)) > 0 && len(plan.Running) == len(plan.Partition().Running)
}

func (b *Backend) wantsGradient(of []torch.Tensor) bool {
	return b.session.GradEnabled() && slices.ContainsFunc(of, torch.Tensor.RequiresGrad)
}

// trustedLoop returns the checked kernels of a time loop, or nil.
func (b *Backend) trustedLoop(plan *graph.Partition, size graph.Size, gradient bool) *loop {
	b.inUse = true // which the estimate of memory behind TapeBytes reads
	l := b.trusted(plan, size, gradient, func(l *loop) (Errors, error) { return l.check(plan, size, gradient) })
	b.inUse = l != nil
	return l
}

// trusted is the only way to a loop. The first time that it meets a use, it compiles and loads the
// kernels and calls check. It returns nil if the plain engine is to do the work.
func (b *Backend) trusted(plan *graph.Partition, size graph.Size, gradient bool, check func(*loop) (Errors, error)) *loop {
	if b.failed {
		return nil
	}
	u := useOf(plan, size, gradient)
	if l, known := b.loops[u]; known {
		return l
	}
	var l *loop
	var found Errors
	p, err := b.programFor(plan, size, gradient)
	if err == nil {
		if failure := b.session.Try(func() {
			l = b.newLoop(p, gradient)
			found, err = check(l)
		}); failure != nil {
			err = failure
		}
	}
	if err != nil {
		b.decline(plan, u, err)
		return nil
	}
	level := zerolog.InfoLevel
	if b.passed {
		level = zerolog.DebugLevel
	}
	b.log.WithLevel(level).Stringer("errors", found).Int("populations", size.Populations).Int("particles", size.Particles).Msg("using the fused engine")
	b.passed, b.loops[u] = true, l
	return l
}

// run calls f, which launches kernels, and leaves the work to the plain engine if a launch fails. With a
// gradient the failure is passed on instead: that rollout may be inside a graph capture, which only its owner can repeat.
func (b *Backend) run(gradient bool, f func()) {
	if gradient {
		f()
	} else if err := b.session.Try(f); err != nil {
		b.fail(err)
	}
}

// decline leaves one use to the plain engine if the kernels do not cover it, and all uses after any other failure.
func (b *Backend) decline(plan *graph.Partition, u use, reason error) {
	if !errors.Is(reason, ErrNotCovered) {
		b.fail(reason)
		return
	}
	if b.config.Strict && !isPairSum(plan) {
		b.session.Fail(fault.Input.Errorf("--engine fused: %w", reason))
	}
	b.log.Warn().Str("reason", reason.Error()).Msg("using the plain engine")
	b.loops[u] = nil
}

func (b *Backend) fail(reason error) {
	if b.config.Strict {
		b.session.Fail(fmt.Errorf("--engine fused: %w", reason))
	}
	b.log.Warn().Str("reason", reason.Error()).Msg("using the plain engine")
	b.failed, b.inUse = true, false
	b.compiler.forget()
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
