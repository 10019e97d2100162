package vector

import (
	"math"

	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/simd"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// term is a slot's value times a constant factor. The multiplication is deferred, so that most factors merge with one another
// or become part of a fused multiply-add.
type term struct {
	slot   int
	factor float64
}

// compiler gives each value a slot of its own, and each computation one instruction.
type compiler struct {
	*Program
	slots   int
	known   map[instruction]int
	numbers map[float32]int
}

// direct lists the operations that are one kernel each.
var direct = map[graph.Op]simd.Op{
	graph.Min: simd.Min, graph.Max: simd.Max, graph.Exp: simd.Exp, graph.Log: simd.Log, graph.Sqrt: simd.Sqrt,
	graph.Sin: simd.Sin, graph.Cos: simd.Cos, graph.Tanh: simd.Tanh, graph.Abs: simd.Abs, graph.Sigmoid: simd.Sigmoid,
	graph.Floor: simd.Floor, graph.Less: simd.Less, graph.LessEqual: simd.LessEqual, graph.Equal: simd.Equal,
	graph.Where: simd.Where, graph.Pow: simd.Pow, graph.Erf: simd.Erf, graph.Erfc: simd.Erfc, graph.Atan2: simd.Atan2,
}

func compile(inputs, outputs []*graph.Node) *Program {
	var terms graph.Map[term]
	var given graph.Map[bool]
	for i, n := range inputs {
		terms.Set(n, term{i, 1})
		given.Set(n, true)
	}
	order := graph.Until(given.Get, outputs...)
	c := &compiler{
		Program: &Program{inputs: len(inputs), constants: map[int][]float32{}, code: make([]instruction, 0, len(order))}, slots: len(inputs),
		known: make(map[instruction]int, len(order)), numbers: map[float32]int{},
	}
	for _, n := range order {
		if !given.Get(n) {
			terms.Set(n, c.lower(n, terms.Each(n.Args)))
		}
	}
	for _, n := range outputs {
		out := terms.Get(n)
		if n.Is(0) {
			out.factor = 0
		}
		c.outputs, c.Factors = append(c.outputs, out.slot), append(c.Factors, float32(out.factor))
	}
	c.fuse()
	c.allocate()
	c.describe()
	return c.Program
}

func (c *compiler) lower(n *graph.Node, x []term) term {
	byConstant := len(x) == 2 && n.Args[1].Op == graph.Const
	switch {
	case n.Op == graph.Const:
		return c.number(n.Value)
	case n.Op == graph.Gate:
		return x[1]
	case n.Op == graph.Neg:
		return term{x[0].slot, -x[0].factor}
	case n.Op == graph.Add:
		return c.add(x[0], x[1])
	case n.Op == graph.Sub:
		return c.add(x[0], term{x[1].slot, -x[1].factor})
	case n.Op == graph.Mul && byConstant:
		return c.scaled(x[0].slot, x[0].factor*n.Args[1].Value)
	case n.Op == graph.Mul:
		return c.mul(x[0], x[1])
	case n.Op == graph.Pow && byConstant:
		return c.power(x[0], n.Args[1].Value)
	case n.Op == graph.Div:
		return c.apply(simd.Div, x...)
	case n.Op == graph.Softplus:
		return c.softplus(x[0])
	case n.Op == graph.Log1p:
		return c.log1p(x[0])
	case n.Op == graph.Lookup:
		return term{c.emit(instruction{args: [3]int{c.plain(x[0]), none, none}, lookup: n}), 1}
	}
	kernel, ok := direct[n.Op]
	if !ok {
		panic("vector: no kernel for " + n.Op.String())
	}
	return c.apply(kernel, x...)
}

func (c *compiler) number(v float64) term {
	slot, ok := c.numbers[float32(v)]
	if !ok {
		slot = c.slots
		c.slots, c.numbers[float32(v)], c.constants[slot] = slot+1, slot, []float32{float32(v)}
	}
	return term{slot, 1}
}

func (c *compiler) emit(in instruction) int {
	slot, ok := c.known[in]
	if !ok {
		slot = c.slots
		c.slots, c.known[in] = slot+1, slot
		in.out = slot
		c.code = append(c.code, in)
	}
	return slot
}

// plain returns the slot of a term's whole value.
func (c *compiler) plain(x term) int {
	if x.factor == 1 {
		return x.slot
	}
	return c.apply(simd.Mul, term{x.slot, 1}, c.number(x.factor)).slot
}

func (c *compiler) apply(op simd.Op, x ...term) term {
	in := instruction{op: op, args: [3]int{none, none, none}}
	for i := range x {
		in.args[i] = c.plain(x[i])
	}
	return term{c.emit(in), 1}
}

// scaled applies an extreme factor at once, so that no slot overflows where the formula would not.
func (c *compiler) scaled(slot int, factor float64) term {
	if size := math.Abs(factor); size >= 1e-4 && size <= 1e4 {
		return term{slot, factor}
	}
	return term{c.plain(term{slot, factor}), 1}
}

func (c *compiler) mul(a, b term) term {
	product := c.apply(simd.Mul, term{min(a.slot, b.slot), 1}, term{max(a.slot, b.slot), 1})
	return c.scaled(product.slot, a.factor*b.factor)
}

func (c *compiler) add(a, b term) term {
	x, y := term{a.slot, 1}, term{b.slot, 1}
	switch {
	case a == b:
		return c.scaled(a.slot, 2*a.factor)
	case a.factor == b.factor:
		return term{c.apply(simd.Add, x, y).slot, a.factor}
	case a.factor == -b.factor:
		return term{c.apply(simd.Sub, x, y).slot, a.factor}
	case a.factor == 1:
		return c.apply(simd.MulAdd, y, c.number(b.factor), a)
	default:
		return c.apply(simd.MulAdd, x, c.number(a.factor), b)
	}
}

// power multiplies out a small whole exponent. A fractional one needs a base that is not negative, and so a logarithm will do.
func (c *compiler) power(x term, p float64) term {
	switch {
	case p != math.Floor(p):
		return c.apply(simd.Exp, term{c.apply(simd.Log, x).slot, p})
	case math.Abs(p) > 64:
		return c.apply(simd.Pow, x, c.number(p))
	case p < 0:
		return c.apply(simd.Div, c.number(1), c.power(x, -p))
	case p == 1:
		return x
	}
	half := c.power(x, math.Floor(p/2))
	if math.Mod(p, 2) == 0 {
		return c.mul(half, half)
	}
	return c.mul(c.mul(half, half), x)
}

// softplus is max(x, 0) + log(1 + exp(-|x|)), which cannot overflow.
func (c *compiler) softplus(x term) term {
	log := c.log1p(c.apply(simd.Exp, term{c.apply(simd.Abs, x).slot, -1}))
	return c.add(c.apply(simd.ReLU, x), log)
}

// log1p is log(1 + x) times x / ((1 + x) - 1), a ratio that undoes the rounding of 1 + x.
func (c *compiler) log1p(x term) term {
	x = term{c.plain(x), 1}
	sum := c.add(x, c.number(1))
	rounded := c.add(sum, c.number(-1))
	return c.apply(simd.Where, rounded, c.mul(c.apply(simd.Log, sum), c.apply(simd.Div, x, rounded)), x)
}

// uses counts the readers of each slot.
func (c *compiler) uses() []int {
	uses := make([]int, c.slots)
	for _, in := range c.code {
		for _, slot := range in.operands() {
			uses[slot]++
		}
	}
	for _, slot := range c.outputs {
		uses[slot]++
	}
	return uses
}

// fuse merges each product that only an addition reads into that addition, and drops what nothing reads.
func (c *compiler) fuse() {
	uses, products := c.uses(), make([]*instruction, c.slots)
	for i := range c.code {
		in := &c.code[i]
		if in.op == simd.Mul && uses[in.out] == 1 {
			products[in.out] = in
		}
		for side := 0; side < 2 && in.op == simd.Add; side++ {
			if product := products[in.args[side]]; product != nil {
				uses[in.args[side]] = 0
				in.op, in.args = simd.MulAdd, [3]int{product.args[0], product.args[1], in.args[1-side]}
			}
		}
	}
	kept := c.code[:0]
	for _, in := range c.code {
		if uses[in.out] > 0 {
			kept = append(kept, in)
		}
	}
	c.code = kept
}

// describe notes which inputs are read, and which outputs can be computed where they are wanted.
func (c *compiler) describe() {
	uses := c.uses()
	for slot := range c.inputs {
		c.read = append(c.read, uses[slot] > 0)
	}
	wanted := make([]int, c.slots)
	for _, slot := range c.outputs {
		wanted[slot]++
	}
	for i, slot := range c.outputs {
		computed := slot >= c.inputs && c.constants[slot] == nil
		c.alone = append(c.alone, computed && wanted[slot] == 1 && c.Factors[i] == 1)
	}
}

// allocate gives each result a register, which it takes from values that are no longer needed if it can.
func (c *compiler) allocate() {
	uses, free := c.uses(), []int(nil)
	c.register = make([]int, c.slots)
	held := make([]bool, c.slots)
	for _, in := range c.code {
		for _, slot := range in.operands() {
			if uses[slot]--; uses[slot] == 0 && held[slot] {
				free = append(free, c.register[slot])
			}
		}
		if len(free) == 0 {
			free, c.registers = append(free, c.registers), c.registers+1
		}
		c.register[in.out], held[in.out], free = free[len(free)-1], true, free[:len(free)-1]
	}
}
