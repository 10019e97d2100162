package cpu

import (
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/simd"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// These serve the tests on whole problems, which stand outside the package because control imports it.

type NodesOnly = nodesOnly

var Gradients = gradients

// Agrees compares the native engine with the plain one in float64. With loop, the whole time loop must be native.
func Agrees(t *testing.T, p *graph.Program, size graph.Size, loop, inferred bool) {
	t.Helper()
	const rounding = 1.0 / (1 << 24) // of a float32 near 1
	c := setup{kernels: simd.Best(), loop: loop, threads: 2, kept: 1 << 21, inferred: inferred}
	c.check(t, p, size, setup{dtype: torch.Float64, inferred: inferred}.outcome(t, p, size), 1e-4, rounding)
}
