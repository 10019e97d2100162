package control

import (
	"context"

	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// The pilot and the checks before training take up to a few hundred rollouts. On libtorch's operators each operation of each
// step costs microseconds, whatever the batch, so a large problem would take minutes. Its trials therefore run on the native
// engine, in float32 and on smaller batches. A program that is marked Float64 still runs on libtorch.

const (
	// A problem is large if it has more steps than longSteps, more states or controls than wideComponents,
	// or more operations in a step than hugeStep.
	longSteps, wideComponents, hugeStep = 500, 64, 10_000
	// trialWork is the most operations, over all particles and steps, in one rollout of a large problem's pilot.
	trialWork = 1 << 25
	// trialMemory is the memory, in bytes, that the native engine may count on in a trial.
	trialMemory = 512 << 20
)

func (m *model) large() bool {
	return m.open.Steps > longSteps || max(len(m.States), len(m.vars())) > wideComponents ||
		len(graph.Order(m.source.ControlProgram().Roots()...)) > hugeStep
}

// trialSize returns the usual batch of a trial or, for a large problem, as much of it as the work allows.
// It halves the longer side first, and goes no lower than least.
func (m *model) trialSize(usual, least graph.Size) graph.Size {
	if !m.large() {
		return usual
	}
	size, rows := usual, trialWork/(m.open.Steps*len(graph.Order(m.open.Roots()...)))
	for size.Populations*size.Particles > rows {
		fewer := size.Populations/2 >= least.Populations
		switch {
		case size.Particles/2 >= least.Particles && (size.Particles >= size.Populations || !fewer):
			size.Particles /= 2
		case fewer:
			size.Populations /= 2
		default:
			return size
		}
	}
	return size
}

// trialEngine returns an engine on the CPU that stops when the context ends, and a function that frees it.
// It computes in the given type, unless the problem is large.
func (m *model) trialEngine(ctx context.Context, session *torch.Session, precision torch.DType) (_ *plain.Engine, free func()) {
	e := &plain.Engine{Session: session, Options: torch.Options{Device: torch.CPU, DType: precision}, Backend: plain.Reference, Context: ctx}
	if m.large() {
		e.Options.DType, e.Backend = torch.Float32, cpu.New(session, trialMemory)
	}
	return e, func() { e.Close(); e.Backend.Close() }
}

// inFloat32 reports whether a large problem's trials are still in float32.
func (m *model) inFloat32() bool { return m.large() && !m.open.Float64 }

// shortened returns the probe itself or, for a large problem with thousands of operations in a step, one that simulates only as
// many first steps as libtorch's operators can in a second or two.
func (p *probe) shortened() *probe {
	const manyOperations, mostOperators = 1 << 12, 1 << 19
	operations := len(graph.Order(p.open.Roots()...))
	if !p.large() || operations < manyOperations {
		return p
	}
	short, m, open := *p, *p.model, *p.open
	open.Steps = min(open.Steps, max(mostOperators/operations, 2))
	short.model, m.open = &m, &open
	return &short
}
