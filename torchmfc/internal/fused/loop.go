package fused

import (
	"fmt"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// loop is a program on the device.
type loop struct {
	*Backend
	*program
	launchers [2]launcher
	tables    map[*array]torch.Tensor
	packings  []packing // of each bank
}

// launcher is a loaded kernel.
type launcher struct {
	Kernel
	resident int // the blocks that the GPU runs at once
}

// The passes, as indices.
const (
	forward = iota
	backward
)

// newLoop loads a program's kernels and tables. Without a gradient, the adjoint is not even compiled.
func (b *Backend) newLoop(p *program, gradient bool) *loop {
	l := &loop{Backend: b, program: p, tables: map[*array]torch.Tensor{}}
	for pass, k := range p.passes(gradient) {
		for _, a := range k.arguments {
			if a.life == constant {
				l.tables[a] = b.constant(a.integers, a.numbers)
			}
		}
		kernel := b.load(k.source, k.pass.name)
		resident := kernel.MaxBlocks(threads, k.sharedBytes())
		if resident == 0 {
			b.session.Fail(fmt.Errorf("%w a GPU that cannot run a block of %d threads with %d KiB", ErrNotCovered, threads, k.sharedBytes()>>10))
		}
		if !b.device.GPU().Cooperative {
			resident = 1
		}
		l.launchers[pass] = launcher{kernel, resident}
	}
	for _, bank := range p.banks {
		l.packings = append(l.packings, b.newPacking(bank))
	}
	return l
}

// bind returns the loop for a plan, with a tape that holds so many steps.
func (l *loop) bind(plan *graph.Partition, size graph.Size, stretch int) plain.Loop {
	return func(w plain.Weights, start, inputs []torch.Tensor) (outputs, last []torch.Tensor) {
		outputs, last = l.roll(plan, size, stretch, w, start, inputs)
		for i, n := range plan.Outputs {
			if !n.Axes.Has(graph.Population) {
				outputs[i] = outputs[i].Narrow(1, 0, 1) // Each population has computed the same.
			}
		}
		return outputs, last
	}
}

// rollout is one run of a loop.
type rollout struct {
	*loop
	size         graph.Size
	first, steps int
	weights      plain.Weights

	whole binding // the arrays that the rollout is given, from its first step to its last
	// stretch is how many steps the tape holds. If that is all of them, the forward pass writes the tape.
	// Otherwise the backward pass recomputes it for each stretch (gradient checkpointing).
	stretch int
	tape    binding
}

// binding gives arrays their memory. A kernel gets null for one that has none.
type binding map[*array]torch.Tensor

// roll is a [plain.Loop], except that its outputs always have the populations' axis.
func (l *loop) roll(plan *graph.Partition, size graph.Size, stretch int, w plain.Weights, start, inputs []torch.Tensor) (outputs, last []torch.Tensor) {
	r := &rollout{loop: l, size: size, first: plan.First, steps: plan.Steps - plan.First, stretch: stretch, weights: w, whole: binding{}}
	differentiated := slices.Clone(start)
	for _, b := range l.banks {
		differentiated = append(differentiated, r.joinWeights(b))
	}
	records := l.wantsGradient(differentiated)
	results := l.session.Custom(differentiated, func() []torch.Tensor {
		for i, a := range l.inputs {
			r.whole[a] = r.laidOut(a, inputs[i])
		}
		for i, b := range l.banks {
			r.whole[b.packed] = r.pack(l.packings[i], differentiated[len(start)+i])
		}
		return r.runForward(start, records)
	}, r.runBackward)
	for i, t := range results {
		results[i] = t.Transpose(2, 3)
	}
	return slices.Clip(results[:len(l.outputs)]), results[len(l.outputs):]
}

// dims returns an array's shape in a launch of some steps.
func (r *rollout) dims(a *array, steps int) []int {
	dims := []int{1, 1, a.width, 1}
	if a.axes.Has(graph.Time) {
		dims[0] = steps
	}
	if a.axes.Has(graph.Population) {
		dims[1] = r.size.Populations
	}
	if a.rows {
		dims[2], dims[3] = roundUp(r.size.Particles, r.layout.tile), a.width
	} else if a.axes.Has(graph.Particle) {
		dims[3] = r.size.Particles
	}
	return dims
}

func (r *rollout) empty(a *array, steps int) torch.Tensor { return r.device.Empty(r.dims(a, steps)...) }

// laidOut returns a value of the plain engine as an array.
func (r *rollout) laidOut(a *array, t torch.Tensor) torch.Tensor {
	return t.Transpose(2, 3).Expand(r.dims(a, r.steps)...).Contiguous()
}

func (r *rollout) runForward(start []torch.Tensor, records bool) (results []torch.Tensor) {
	now, kept := binding{}, slices.Clone(r.outputs)
	if records {
		kept = append(kept, r.histories...)
		if r.stretch == r.steps {
			r.addTape(now, forward, r.steps)
			r.tape = now
		}
	}
	for _, a := range kept {
		if !r.whole[a].Defined() {
			r.whole[a] = r.empty(a, r.steps)
		}
	}
	for _, a := range r.outputs {
		results = append(results, r.whole[a])
	}
	for i, s := range r.forward.states {
		now[s.from], now[s.to] = r.laidOut(s.from, start[i]), r.empty(s.to, 1)
		results = append(results, now[s.to])
	}
	r.launch(forward, 0, r.steps, now)
	return results
}

// tapesOf returns the tapes that a pass writes.
func (r *rollout) tapesOf(pass int) []*array {
	k := r.program.kernels[pass]
	return slices.DeleteFunc(slices.Clone(k.arguments), func(a *array) bool { return a.life != taped || !k.written[a] })
}

func (r *rollout) addTape(to binding, pass, steps int) {
	for _, a := range r.tapesOf(pass) {
		to[a] = r.empty(a, steps)
	}
}

// stretch returns how many of a plan's steps the tape has room for.
func (l *loop) stretch(plan *graph.Partition, size graph.Size) int {
	r, bytes := &rollout{loop: l, size: size}, int64(1)
	for _, a := range slices.Concat(r.tapesOf(forward), r.tapesOf(backward)) {
		dims := r.dims(a, 1)
		bytes += 4 * int64(dims[1]*dims[2]*dims[3])
	}
	return int(min(max(l.config.TapeBytes(plan.Program, size)/bytes, 1), int64(plan.Steps-plan.First)))
}

// runBackward goes back one stretch of steps at a time. It returns the gradients of the start and of each bank.
func (r *rollout) runBackward(given []torch.Tensor) []torch.Tensor {
	defined := func(t torch.Tensor) torch.Tensor {
		if t.Defined() {
			return t.Contiguous()
		}
		return t
	}
	for i, a := range r.dOutputs {
		r.whole[a] = defined(given[i])
	}
	states := len(r.histories)
	gradients := make([]torch.Tensor, states+len(r.banks))
	for i, t := range given[len(r.outputs):] {
		gradients[i] = defined(t)
	}
	for end := r.steps; end > 0; end -= r.stretch {
		begin, later := max(end-r.stretch, 0), gradients
		gradients = r.session.Returning(func() []torch.Tensor {
			now := r.tape
			if now == nil {
				now = r.retrace(begin, end-begin)
			}
			r.addTape(now, backward, end-begin)
			var earlier []torch.Tensor
			for i, s := range r.adjoint.states {
				now[s.from], now[s.to] = later[i], r.empty(s.to, 1)
				earlier = append(earlier, now[s.to])
			}
			r.launch(backward, begin, end-begin, now)
			for i, p := range r.packings {
				earlier = append(earlier, p.accumulate(r.gradient(p, now, end-begin), later[states+i]))
			}
			return earlier
		})
		if end < r.steps {
			for _, t := range later {
				t.Free()
			}
		}
	}
	for i, t := range gradients[:states] {
		gradients[i] = t.Transpose(2, 3)
	}
	return gradients
}

// retrace runs some steps again from the states that the first pass kept, and returns their tape.
func (r *rollout) retrace(begin, steps int) binding {
	now := binding{}
	for _, a := range slices.Concat(r.outputs, r.histories) {
		now[a] = torch.Tensor{} // written already
	}
	for i, s := range r.forward.states {
		now[s.from] = r.whole[r.histories[i]].Narrow(0, begin, 1)
	}
	r.addTape(now, forward, steps)
	r.launch(forward, begin, steps, now)
	for _, a := range r.histories {
		delete(now, a)
	}
	return now
}

// launch runs a pass over some steps. The arrays of now hold only those steps, and take precedence over r.whole.
func (r *rollout) launch(pass, begin, steps int, now binding) {
	k, launcher := r.program.kernels[pass], r.launchers[pass]
	populations, blocks := r.size.Populations, r.teamSize(r.size, launcher.resident)
	r.session.Scope(func() {
		var slots, carried torch.Tensor
		if blocks > 1 && k.widest > 0 {
			slots = r.session.Zeros(torch.Options{Device: r.options.Device, DType: torch.Int64}, populations, 2*k.widest*(blocks+1))
		}
		if len(k.carried) > 0 {
			carried = r.device.Empty(populations, divideUp(r.size.Particles, r.layout.tile), len(k.carried), threads)
		}
		args := []any{steps, populations, r.size.Particles, blocks, slots, carried}
		for _, a := range k.arguments {
			t, bound := now[a]
			switch {
			case bound:
			case a.life == constant:
				t = r.tables[a]
			case a.life == scratch:
				t = r.empty(a, steps)
			case r.whole[a].Defined() && a.axes.Has(graph.Time):
				t = r.whole[a].Narrow(0, begin, steps)
			default:
				t = r.whole[a]
			}
			args = append(args, t)
		}
		for _, n := range k.numbers {
			args = append(args, float32(n.Value))
		}
		launcher.Launch(torch.Grid{Blocks: populations * blocks, Threads: threads, SharedBytes: k.sharedBytes(), Cooperative: slots.Defined()}, args...)
	})
}
