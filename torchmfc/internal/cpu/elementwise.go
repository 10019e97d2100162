package cpu

import (
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/team"
	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/vector"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// chunkBlocks is the fewest blocks of elementwise work that repay the overhead of another thread.
const chunkBlocks = 8

// elementwise returns one operation for all the nodes between the inputs and the outputs, which have
// one shape. It keeps none of those nodes: its backward pass recomputes them.
func (w *worker) elementwise(inputs, outputs []*graph.Node) operation {
	formula := vector.NewFormula(inputs, outputs)
	forth, results := w.newSweep(formula.Forward(), (*vector.Machine).Store), make([][]float32, len(outputs))
	var back *sweep
	var used, compiledFor []bool
	differentiate := func(in, out, gradients []value) {
		used = used[:0]
		for _, values := range [][]value{gradients, out} {
			for i := range values {
				used = append(used, values[i].data != nil)
			}
		}
		if !slices.Equal(used, compiledFor) {
			back, compiledFor = w.newSweep(formula.Backward(used), (*vector.Machine).Add), slices.Clone(used)
		}
		full := out[0].shape
		wide := w.widen(gradients, full)
		back.run(full, wide, in, out)
		w.narrow(gradients, full, wide)
	}
	return func(r *rollout, step int, in, out []value) backward {
		for i := range out {
			results[i] = out[i].data
		}
		if forth.run(out[0].shape, results, in); !r.records(step) {
			return nil
		}
		return func(out, gradients []value) { differentiate(in, out, gradients) }
	}
}

// sweep runs a program over whole values, block by block.
type sweep struct {
	*worker
	machines          []*vector.Machine
	operands, results [][]float32
	count             int
	split             team.Split
	work              func(chunk, member int)
}

func (w *worker) newSweep(p *vector.Program, deliver func(m *vector.Machine, results [][]float32, from, to int)) *sweep {
	s := &sweep{worker: w, machines: p.Machines(w.kernels, w.team.Size())}
	s.work = func(chunk, member int) {
		m := s.machines[member]
		for block, end := s.split.Range(chunk); block < end; block++ {
			from, to := block*vector.Block, min((block+1)*vector.Block, s.count)
			for i, operand := range s.operands {
				if m.Inputs[i] = operand; len(operand) > 1 {
					m.Inputs[i] = operand[from:to]
				}
			}
			deliver(m, s.results, from, to)
		}
	}
	return s
}

// run broadcasts the inputs to the results' shape.
func (s *sweep) run(full shape, results [][]float32, inputs ...[]value) {
	s.operands = s.operands[:0]
	for _, values := range inputs {
		for i := range values {
			data := values[i].data
			switch {
			case len(data) <= 1 || values[i].shape == full:
			case s.machines[0].Reads(len(s.operands)):
				data = s.expand(values[i], full)
			default:
				data = nil
			}
			s.operands = append(s.operands, data)
		}
	}
	s.results, s.count = results, full.count()
	s.split = s.team.Cut((s.count+vector.Block-1)/vector.Block, chunkBlocks)
	s.team.Run(s.split.Chunks, s.work)
}
