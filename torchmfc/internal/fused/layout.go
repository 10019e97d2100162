package fused

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// ErrNotCovered says that a program has something that the kernels lack. The error's text names it.
var ErrNotCovered = errors.New("the fused engine does not cover")

const (
	// mostNodes bounds the time that NVRTC takes.
	mostNodes = 5000
	// mostGroups bounds the accumulators of a layer's matrix product, of 8 rows by 16 units each, so that they fit in registers.
	mostGroups = 64
	// reservedShared is the bytes of a multiprocessor's shared memory that each block costs besides its own.
	reservedShared = 1024
)

// layout is all that a kernel's source knows of the batch's size and of the GPU's.
type layout struct {
	tile int // particles
	// many says that a block takes several tiles in turn. Otherwise it has one, and keeps its states in registers.
	many bool
	// crowded says that there is more than a tile for each multiprocessor. The kernel is then compiled
	// for an occupancy of two blocks a multiprocessor, so that one computes while the other waits for memory or a barrier.
	crowded bool
}

// layouts returns the choices for a batch.
func layouts(gpu torch.GPU, size graph.Size) (all []layout) {
	for tile := 8; tile <= 128 && (tile == 8 || tile < 2*size.Particles); tile *= 2 {
		tiles := divideUp(size.Particles, tile)
		crowded := size.Populations*tiles > gpu.Processors
		all = append(all, layout{tile, tiles > 1 && (crowded || !gpu.Cooperative), crowded})
	}
	return all
}

// program is the generated code of a plan.
type program struct {
	*step
	layout
	kernels [2]*kernel       // forward and adjoint
	plan    *graph.Partition // which keeps alive the nodes whose addresses name a use
}

// passes returns the kernels that a rollout launches.
func (p *program) passes(gradient bool) []*kernel {
	if gradient {
		return p.kernels[:]
	}
	return p.kernels[:backward]
}

// anySize is a layout that can run every batch.
var anySize = layout{tile: 64, many: true, crowded: true}

// choose returns a plan's program. Training gets the fastest layout for its size. Validation, evaluation and
// pair sums come in many sizes and take little time, so they share one kernel where they can.
// The choice never depends on what is compiled already, since a resumed run must round as the first one did.
func choose(plan *graph.Partition, gpu torch.GPU, size graph.Size, gradient bool) (*program, error) {
	if !gradient || isPairSum(plan) {
		if p, err := generate(plan, gpu, size, []layout{anySize}); err == nil || isPairSum(plan) {
			return p, err
		}
	}
	return generate(plan, gpu, size, layouts(gpu, size))
}

// generate returns a plan's program in the layout that promises to be fastest, among those that fit the GPU.
func generate(plan *graph.Partition, gpu torch.GPU, size graph.Size, choices []layout) (*program, error) {
	if len(plan.Body) > mostNodes {
		return nil, fmt.Errorf("%w a step of more than %d operations", ErrNotCovered, mostNodes)
	}
	var programs []*program
	var refusal error
	for _, l := range choices {
		p, err := generateIn(plan, gpu, l)
		if refusal = cmp.Or(refusal, err); err == nil {
			programs = append(programs, p)
		}
	}
	if len(programs) == 0 {
		return nil, refusal
	}
	return slices.MinFunc(programs, func(a, b *program) int { return cmp.Compare(a.cycles(gpu, size), b.cycles(gpu, size)) }), nil
}

func generateIn(plan *graph.Partition, gpu torch.GPU, l layout) (p *program, err error) {
	defer func() {
		switch reason := recover().(type) {
		case nil:
		case uncovered:
			p, err = nil, fmt.Errorf("%w %s", ErrNotCovered, reason)
		default:
			panic(reason)
		}
	}()
	p = &program{step: lower(plan, l.tile), layout: l, plan: plan}
	if p.mostGroups > mostGroups {
		refuse("tiles of %d particles with so wide a network", l.tile)
	}
	share := gpu.SharedMemory - reservedShared
	if l.crowded {
		share /= 2
	}
	for i, pass := range []*pass{p.forward, p.adjoint} {
		if p.kernels[i] = writeKernel(p.step, pass, l, share); p.kernels[i].sharedBytes() > gpu.SharedMemory {
			refuse("a step that needs %d KiB of shared memory, on a GPU with %d KiB a block", p.kernels[i].sharedBytes()>>10, gpu.SharedMemory>>10)
		}
	}
	return p, nil
}

func (m *memory) sharedBytes() int { return 4 * m.floats }

// teamSize returns how many blocks share a population, if the GPU runs that many at once in all.
// Blocks that wait for each other must all be resident, or they would deadlock, so the team never exceeds that.
func (l layout) teamSize(size graph.Size, resident int) int {
	tiles := divideUp(size.Particles, l.tile)
	if !l.many {
		return tiles
	}
	turns := divideUp(tiles, max(resident/size.Populations, 1))
	return divideUp(tiles, turns)
}

// cycles estimates the time of a step, forward and back. It only ranks layouts.
func (p *program) cycles(gpu torch.GPU, size graph.Size) (total float64) {
	blocks := p.teamSize(size, gpu.Processors)
	turns := float64(divideUp(divideUp(size.Particles, p.layout.tile), blocks))
	exchange := 150.0
	if blocks > 1 {
		exchange = 2500 + 12*float64(blocks)
	}
	for _, k := range p.kernels {
		total += float64(k.order.phases-1)*exchange + float64(k.order.phases)*100*turns
		for _, t := range k.order.tasks {
			if t.own {
				total += turns * (t.cycles + t.perPartner*float64(size.Particles))
			} else {
				total += t.cycles
			}
		}
	}
	return total * float64(divideUp(size.Populations*blocks, gpu.Processors))
}
