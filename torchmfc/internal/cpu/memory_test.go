package cpu

import (
	"runtime"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/simd"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// With few particles, a long horizon's memory is mostly the records of its steps, on Go's heap.
func TestMemoryCoversTheRecordsOfALongHorizon(t *testing.T) {
	m, size := newModel(2), graph.Size{Populations: 1, Particles: 2}
	m.time = m.Const(1)
	p := m.program(m.Const(0))
	p.Steps = 5000
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	if err := torch.Run(func(s *torch.Session) error {
		e := &plain.Engine{Session: s, Backend: newBackend(s, simd.Best(), 1<<30)}
		defer e.Backend.Close()
		w, sim := e.NewWeights(graph.Weights(p.Roots()...), key.Key{}), e.Bind(p, size)
		before := heap()
		sim.Run(w)
		live := heap() - before
		runtime.KeepAlive(sim)
		// The collector lets the heap grow to twice what is live.
		if estimate, _, ok := Memory(p, size, 1<<32); !ok || estimate < live || estimate > 2.5*live {
			t.Errorf("the estimate is %.0f bytes, and %.0f are live", estimate, live)
		}
		return nil
	}); err != nil {
		t.Fatal(err)
	}
}
