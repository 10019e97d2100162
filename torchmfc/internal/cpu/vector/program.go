package vector

import (
	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/simd"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// Block is the most numbers that a Machine takes at once.
const Block = 512

// none stands for an operand that an instruction does not take.
const none = -1

// instruction computes one slot from up to three others.
type instruction struct {
	op     simd.Op
	out    int
	args   [3]int
	lookup *graph.Node // if not nil, the node that stands for op
}

// operands returns the slots that the instruction reads.
func (in *instruction) operands() []int {
	count := len(in.args)
	for in.args[count-1] == none {
		count--
	}
	return in.args[:count]
}

// Program is a compiled formula. Its slots are the inputs, and then constants and results.
type Program struct {
	// Factors holds what each result is yet to be multiplied by. A result whose factor is 0 is zero throughout.
	Factors []float32

	inputs    int
	outputs   []int // slots
	code      []instruction
	constants map[int][]float32
	register  []int // by slot, for results
	registers int
	read      []bool // by input
	alone     []bool // by output: an instruction computes it, factor and all, and it is no other output
}

// Reads reports whether any output depends on an input.
func (p *Program) Reads(input int) bool { return p.read[input] }

// Machine runs a program. Each thread needs its own.
type Machine struct {
	*Program
	// Inputs are set by the caller. Each has at least as many numbers as Run is given, or only one.
	Inputs [][]float32

	kernels *simd.Kernels
	slots   [][]float32 // after one that is nil, for none
}

// Machines returns the given number of machines for the program.
func (p *Program) Machines(kernels *simd.Kernels, count int) []*Machine {
	machines := make([]*Machine, count)
	for i := range machines {
		slots := make([][]float32, 1+len(p.register))
		const stride = Block + 16 // the padding avoids 4K aliasing between loads and stores
		memory := simd.Aligned(p.registers * stride)
		for slot, value := range p.constants {
			slots[1+slot] = value
		}
		for _, in := range p.code {
			slots[1+in.out] = memory[p.register[in.out]*stride:][:Block]
		}
		machines[i] = &Machine{Program: p, Inputs: slots[1 : 1+p.inputs], kernels: kernels, slots: slots}
	}
	return machines
}

// Run computes the first n numbers of each output.
func (m *Machine) Run(n int) {
	for i := range m.code {
		in := &m.code[i]
		out, a := m.slots[1+in.out][:n], m.slots[1+in.args[0]]
		if in.lookup == nil {
			m.kernels.Map(in.op, out, a, m.slots[1+in.args[1]], m.slots[1+in.args[2]])
			continue
		}
		for j := range out {
			out[j] = float32(in.lookup.Compute(float64(a[min(j, len(a)-1)])))
		}
	}
}

// Result returns an output of the last Run, before its factor, as an operand for simd.Kernels.Map.
func (m *Machine) Result(output int) []float32 { return m.slots[1+m.outputs[output]] }

// Store runs the machine into the given range of each result. Result is of no use afterwards.
func (m *Machine) Store(results [][]float32, from, to int) {
	for i, result := range results {
		if m.alone[i] {
			m.slots[1+m.outputs[i]] = result[from:to]
		}
	}
	m.Run(to - from)
	for i, result := range results {
		if !m.alone[i] {
			m.kernels.Map(simd.Mul, result[from:to], m.Result(i), m.Factors[i:i+1], nil)
		}
	}
}

// Add runs the machine and adds to the given range of each result. One that is always zero may be nil.
func (m *Machine) Add(results [][]float32, from, to int) {
	m.Run(to - from)
	for i, result := range results {
		if m.Factors[i] != 0 {
			m.kernels.Map(simd.MulAdd, result[from:to], m.Result(i), m.Factors[i:i+1], result[from:to])
		}
	}
}
