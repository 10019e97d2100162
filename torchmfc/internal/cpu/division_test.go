package cpu

import (
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/simd"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// The table is that of docs/performance.md.
func TestDivisionOfADefaultBatch(t *testing.T) {
	m := newModel(32)
	p := m.program(m.Const(0))
	p.States, p.Costs = p.States[:1], nil
	p.States[0].Next = m.Dense([]*graph.Net{newNet("control", graph.SiLUAct, 2, 32, 32, 32, 1)}, m.x, m.Sub(m.x, m.Mean(m.x)))
	for _, threads := range []int{1, 32} {
		if err := torch.Run(func(s *torch.Session) error {
			s.SetThreads(threads)
			b := newBackend(s, simd.Best(), 0)
			defer b.Close()
			for _, c := range []struct{ populations, particles, groups, parts int }{
				{16, 16, 1, 2}, {16, 32, 2, 2}, {64, 32, 4, 4}, {320, 32, 8, 4}, {1, 4000, 1, 32},
			} {
				plan, size := p.Partition().Widened(hasOperation), graph.Size{Populations: c.populations, Particles: c.particles}
				l := b.newLoop(plan, size, b.crew(shardCount(plan, size)))
				groups := len(l.shards)
				if parts := l.shards[0].replicas[l.networks[0]].Chunks(c.populations / groups * c.particles); groups != c.groups || parts != c.parts {
					t.Errorf("on %d threads, %+v has %d groups of %d parts", threads, c, groups, parts)
				}
			}
			return nil
		}); err != nil {
			t.Fatal(err)
		}
	}
}
