package fused

import (
	"slices"
	"sync"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// Work is a program that is run on batches of one size.
type Work struct {
	Program  *graph.Program
	Size     graph.Size
	Gradient bool
}

// Guess starts compiling the kernels of some work in the background, in order, in place of those
// that still wait from an earlier call. Work that never comes costs only processor time.
func (b *Backend) Guess(list ...Work) {
	b.compiler.forget()
	for _, w := range list {
		plan := w.Program.Partition()
		if b.failed || !repaysCompiling(plan) {
			continue
		}
		_, _ = b.programFor(plan, w.Size, w.Gradient) // A refusal is reported when the work comes.
		for _, n := range graph.Find(graph.Pair, w.Program.Roots()...) {
			if !slices.Contains(plan.Body, n) && knowsParticles(n) {
				_, _ = b.programFor(b.pairPlan(n), w.Size, w.Gradient)
			}
		}
	}
}

// Expect is [Backend.Guess] for work that will come. It also finds out at once what the kernels do
// not cover, so that [Backend.Name] can be relied on to plan memory.
func (b *Backend) Expect(list ...Work) {
	b.Guess(list...)
	b.inUse = !b.failed
	for _, w := range list {
		plan := w.Program.Partition()
		if u := useOf(plan, w.Size, w.Gradient); b.inUse && w.Gradient && repaysCompiling(plan) && b.programs[u] == nil {
			_, err := b.programFor(plan, w.Size, w.Gradient)
			b.decline(plan, u, err)
			b.inUse = false
		}
	}
}

// programFor generates a plan's code once, and starts compiling it.
func (b *Backend) programFor(plan *graph.Partition, size graph.Size, gradient bool) (p *program, err error) {
	u := useOf(plan, size, gradient)
	if p = b.programs[u]; p == nil {
		if p, err = choose(plan, b.device.GPU(), size, gradient); err != nil {
			return nil, err
		}
		b.programs[u] = p
	}
	for _, k := range p.passes(gradient) {
		b.compiler.start(k.source, k.pass.name)
	}
	if len(p.banks) > 0 {
		b.compiler.start(packSource(), "pack")
	}
	return p, nil
}

// load returns a kernel whose compilation has been started, and waits for that if need be.
func (b *Backend) load(source, name string) Kernel {
	if b.kernels[source] == nil {
		image, err := b.compiler.images[source]()
		if err != nil {
			b.session.Fail(err)
		}
		b.kernels[source] = b.device.Load(image, name)
	}
	return b.kernels[source]
}

// compiler compiles each source once, several at a time.
type compiler struct {
	device  Device
	images  map[string]compilation // by source
	waiting chan compilation
	workers sync.WaitGroup
}

// compilation compiles on the first call, from any goroutine. Later calls wait for the same result.
type compilation func() (image []byte, err error)

func newCompiler(d Device, threads int) *compiler {
	const mostWaiting = 256
	c := &compiler{device: d, images: map[string]compilation{}, waiting: make(chan compilation, mostWaiting)}
	for range threads {
		c.workers.Go(func() {
			for compile := range c.waiting {
				_, _ = compile() // Whoever needs the image gets the error.
			}
		})
	}
	return c
}

func (c *compiler) start(source, name string) {
	if c.images[source] == nil {
		c.images[source] = sync.OnceValues(func() ([]byte, error) { return c.device.Compile(source, name) })
	}
	select {
	case c.waiting <- c.images[source]:
	default: // It is compiled when it is needed.
	}
}

// forget drops the compilations that have not begun. Each can still be called.
func (c *compiler) forget() {
	for {
		select {
		case <-c.waiting:
		default:
			return
		}
	}
}

func (c *compiler) close() {
	c.forget()
	close(c.waiting)
	c.workers.Wait()
}
