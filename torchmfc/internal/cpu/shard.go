package cpu

import (
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/simd"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// shard runs a time loop's tasks for some of the populations, and their backward passes in reverse.
type shard struct {
	*worker
	loop  *timeLoop
	first int // population
	tasks []*task

	// A block is one step's memory, for the values or the gradients of the states and of the tasks' outputs.
	blockSize int
	blocks    [2][]float32 // for even and odd steps, where nothing need be kept

	slots []slot
	// These index slots. arguments has each task's inputs and then its outputs, task after task.
	vars, nexts, inputs, outputs, arguments []int

	recorded *rollout
	values   []value    // the arguments, at each recorded step
	backs    []backward // of each task at each recorded step
}

// slot is a node that passes from task to task.
type slot struct {
	node *graph.Node
	shape
	offset int       // in a block, or -1
	data   []float32 // of an input at the current step, or of a constant
}

func (l *timeLoop) newShard(w *worker, tasks []*task, first, end int) *shard {
	s, index := &shard{worker: w, loop: l, first: first, tasks: tasks}, map[*graph.Node]int{}
	place := func(nodes []*graph.Node, inBlock bool) (places []int) {
		for _, n := range nodes {
			if _, ok := index[n]; !ok {
				at := slot{node: n, shape: l.shapeOf(n, end-first), offset: -1}
				if inBlock {
					at.offset = s.blockSize
					s.blockSize += simd.WholeLines(at.count())
				} else if n.Op == graph.Const {
					at.data = []float32{float32(n.Value)}
				}
				index[n], s.slots = len(s.slots), append(s.slots, at)
			}
			places = append(places, index[n])
		}
		return places
	}
	s.vars, s.inputs = place(l.vars, true), place(l.plan.Inputs, false)
	for _, t := range tasks {
		s.arguments = append(append(s.arguments, place(t.in, false)...), place(t.out, true)...)
	}
	s.nexts, s.outputs = place(l.plan.Nexts(), false), place(l.plan.Outputs, false)
	s.blocks = [2][]float32{simd.Aligned(s.blockSize), simd.Aligned(s.blockSize)}
	return s
}

// in returns a slot's value in a step's block.
func (s *shard) in(block []float32, index int) value {
	return value{s.slots[index].shape, s.slots[index].in(block)}
}

func (at *slot) in(block []float32) []float32 {
	if at.offset < 0 {
		return at.data
	}
	return block[at.offset:][:at.count()]
}

// part returns the shard's slice of a slot's value for all populations and steps, or nil if that has no data. Step 0 is the
// program's first. A value that does not vary over time is the same slice at every step.
func (s *shard) part(whole value, index, step int) []float32 {
	at := &s.slots[index]
	each, all, skip := at.size*at.width, at.count(), 0
	if at.node.Axes.Has(graph.Population) {
		all, skip = each*s.loop.size.Populations, each*s.first
	}
	if len(whole.data) > all {
		skip += step * all
	}
	if whole.data == nil {
		return nil
	}
	return whole.data[skip:][:at.count()]
}

// owns reports whether an output is the shard's to write. One that all populations share is the first shard's.
func (s *shard) owns(index int) bool {
	return s.first == 0 || s.slots[index].node.Axes.Has(graph.Population)
}

// forward fills the shard's part of outputs and last.
func (s *shard) forward(r *rollout, start, inputs, outputs, last []value) {
	p := s.loop.plan
	newBlock := func(step int) []float32 {
		if r.records(p.First + step) {
			return s.workspace.Take(s.blockSize)
		}
		return s.blocks[step%2]
	}
	passing := make([]value, len(s.arguments))
	if r.record {
		s.recorded, s.values, s.backs = r, slices.Grow(s.values[:0], (p.Steps-r.from)*len(s.arguments)), s.backs[:0]
	}
	block := newBlock(0)
	for i, index := range s.vars {
		copy(s.in(block, index).data, s.part(start[i], index, 0))
	}
	for step := range p.Steps - p.First {
		for i, index := range s.inputs {
			s.slots[index].data = s.part(inputs[i], index, step)
		}
		arguments, record := passing, r.records(p.First+step)
		if record {
			s.values = s.values[:len(s.values)+len(passing)]
			arguments = s.values[len(s.values)-len(passing):]
		}
		for i, index := range s.arguments {
			arguments[i].shape, arguments[i].data = s.slots[index].shape, s.slots[index].in(block)
		}
		for _, t := range s.tasks {
			if back := t.run(r, p.First+step, arguments[:len(t.in)], arguments[len(t.in):][:len(t.out)]); record {
				s.backs = append(s.backs, back)
			}
			arguments = arguments[len(t.in)+len(t.out):]
			s.reclaim()
		}
		for i, index := range s.outputs {
			if s.owns(index) {
				copy(s.part(outputs[i], index, step), s.in(block, index).data)
			}
		}
		next := newBlock(step + 1)
		for i, index := range s.vars {
			state := s.in(next, index)
			s.expandInto(state.data, state.shape, s.in(block, s.nexts[i]))
		}
		block = next
	}
	for i, index := range s.vars {
		copy(s.part(last[i], index, 0), s.in(block, index).data)
	}
}

// backward takes the gradients of outputs and last, and adds to those of the weights. It writes those of start that have data.
func (s *shard) backward(r *rollout, wanted map[*graph.Node]bool, start, outputs, last []value) {
	if s.recorded != r {
		panic("cpu: a backward pass after another rollout was recorded")
	}
	// Each has a value for each slot, or for each argument, in the even and in the odd block.
	var gradients, arguments [2][]value
	for parity, block := range s.blocks {
		for index, at := range s.slots {
			g := value{shape: at.shape}
			if wanted[at.node] {
				g = s.in(block, index)
			}
			gradients[parity] = append(gradients[parity], g)
		}
		for _, index := range s.arguments {
			arguments[parity] = append(arguments[parity], gradients[parity][index])
		}
	}
	steps, skipped := s.loop.plan.Steps-s.loop.plan.First, r.from-s.loop.plan.First
	clear(s.blocks[steps%2])
	for i, index := range s.vars {
		copy(gradients[steps%2][index].data, s.part(last[i], index, 0))
	}
	for step := steps - 1; step >= skipped; step-- {
		now, later := gradients[step%2], gradients[(step+1)%2]
		for i := range now {
			clear(now[i].data)
		}
		for i, index := range s.outputs {
			if s.owns(index) {
				s.reduceInto(now[index], now[index].shape, s.part(outputs[i], index, step))
			}
		}
		for i, index := range s.vars {
			s.reduceInto(now[s.nexts[i]], later[index].shape, later[index].data)
		}
		end := len(s.arguments)
		for i, t := range slices.Backward(s.tasks) {
			end -= len(t.in) + len(t.out)
			in, out := arguments[step%2][end:][:len(t.in)], arguments[step%2][end+len(t.in):][:len(t.out)]
			if slices.ContainsFunc(out, func(g value) bool { return g.data != nil }) {
				s.backs[(step-skipped)*len(s.tasks)+i](out, in)
				s.reclaim()
			}
		}
	}
	for i, index := range s.vars {
		copy(s.part(start[i], index, 0), gradients[skipped%2][index].data)
	}
}
