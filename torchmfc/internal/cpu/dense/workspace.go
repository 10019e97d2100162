package dense

import (
	"runtime"

	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/simd"
	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/team"
)

// Workspace is the threads and the memory that networks share. One goroutine at a time may use it.
type Workspace struct {
	kernels *simd.Kernels
	team    *team.Team
	tape    *tape
	budget  int       // numbers on the tape, beyond which activations are recomputed
	tiles   []*tile   // by member of the team
	partial []float32 // see groupSums
	number  [1]float32

	sweep     sweep
	eachChunk func(chunk, member int) // doChunk, bound once so that a pass allocates nothing
}

// NewWorkspace returns a workspace that keeps at most the given bytes of activations for the backward pass.
func NewWorkspace(kernels *simd.Kernels, t *team.Team, bytes int) *Workspace {
	w := &Workspace{kernels: kernels, team: t, tape: &tape{}, budget: bytes / 4}
	for range t.Size() {
		w.tiles = append(w.tiles, &tile{divisor: make([]float32, 1)})
	}
	w.eachChunk = w.doChunk
	runtime.AddCleanup(w, (*tape).release, w.tape)
	return w
}

// Reset ends every Pass made so far and reuses its memory.
func (w *Workspace) Reset() { w.tape.reset() }

// Take returns n numbers of no particular value, which last until Reset.
func (w *Workspace) Take(n int) []float32 { return w.tape.take(n) }

// Release is Reset, and gives the memory back to the system.
func (w *Workspace) Release() { w.tape.release() }

// stride returns the distance between rows of the given width. It avoids multiples of 256 bytes,
// at which the rows of a column would compete for a few cache sets.
func (w *Workspace) stride(width int) int {
	n := w.kernels.Pad(width)
	if n%64 == 0 {
		n += 16
	}
	return n
}

// matrix returns zeros, with rows padded to whole vectors.
func (w *Workspace) matrix(rows, width int) simd.Matrix {
	return simd.Matrix{Data: simd.Aligned(rows * w.stride(width)), Stride: w.stride(width)}
}
