package engine

import (
	"errors"
	"fmt"
	"math"
	"os"

	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// The bytes that libtorch and the batches of an evaluation take, whatever the problem.
const hostOverhead, gpuOverhead = 200 << 20, 512 << 20

// These are how many times the host holds each weight: for training, and while it reads out and encodes a checkpoint.
// SOAP's memory and garbage are on Go's heap, which the collector lets grow to twice what is live.
const adamCopies, soapCopies = 14, 36

// spare allows for what the parts leave out: validation, and memory that is freed and not yet given back.
const spare = 1.15

// moveBytes is what the host takes for each possible move of a stopping problem, apart from the rollouts: once for
// the list of moves, and once for each sum over it.
const moveBytes = 70

// Needs estimates the bytes that this process takes on its device to train a stage. With threads
// to spare each start has an engine of its own, and otherwise they take turns on one.
func (e *Engine) Needs(stage method.Stage) float64 {
	p, size := stage.Train.Program, stage.Train.Size
	bytes, copies := e.Memory(p, size), float64(max(len(stage.Starts), 1))
	if e.Options.Device.IsCUDA() {
		return gpuOverhead + copies*bytes
	}
	engines := min(copies, float64(e.Session.Threads()))
	limit, _ := hostMemory(os.DirFS("/"))
	limit /= engines
	weights, weightCopies := 4*float64(graph.TotalSize(graph.Weights(p.Roots()...))), float64(adamCopies)
	if stage.Optimiser == method.SOAP {
		weightCopies = soapCopies
	}
	perStart, perEngine, native := 0.0, 0.0, false
	if e.Name() == Native {
		perStart, perEngine, native = cpu.Memory(p, size, limit)
	}
	if !native {
		activations := e.Bare().Memory(p, size) - bytes
		perEngine = bytes + min(activations, cpu.Kept(limit))
	}
	listed, summed := 0, 0
	for _, n := range graph.Find(graph.Pair, p.Roots()...) {
		if n.Pairs.Sparse() {
			listed, summed = max(listed, len(n.Pairs.Partner)), summed+len(n.Pairs.Partner)
		}
	}
	return hostOverhead + spare*(moveBytes*float64(listed+summed)+copies*(perStart+weightCopies*weights)+engines*perEngine)
}

// Fits returns a [fault.Device] error if the bytes exceed the card's memory or, on the CPU, the
// container's limit or the machine's memory. The error says to lower the given settings.
func (e *Engine) Fits(bytes float64, settings string) error {
	limit, holder := hostMemory(os.DirFS("/"))
	if device := e.Options.Device; device.IsCUDA() {
		limit, holder = float64(e.Session.GPU(device).Memory), "the GPU has"
	}
	if bytes > limit {
		return fault.Device.Errorf("this needs about %s of memory, and %s %s; lower %s", Bytes(bytes), holder, Bytes(limit), settings)
	}
	return nil
}

// adviseOnMemory adds the settings to lower to a failed allocation.
func adviseOnMemory(err error) error {
	if failure, ok := errors.AsType[*torch.Error](err); ok && failure.OutOfMemory {
		return fault.Device.Errorf("out of memory; lower --particles, --populations or --width: %w", failure)
	}
	return err
}

// Bytes formats an amount of memory.
func Bytes(n float64) string {
	if n < 1<<30 {
		return fmt.Sprintf("%.0f MiB", math.Ceil(n/(1<<20)))
	}
	return fmt.Sprintf("%.1f GiB", n/(1<<30))
}
