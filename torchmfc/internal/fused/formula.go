package fused

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// mostAhead is how many registers a kernel spends on loading the next step's scalars.
const mostAhead = 24

var operators = [graph.OpCount]string{
	graph.Add: "%s + %s", graph.Sub: "%s - %s", graph.Mul: "%s * %s", graph.Div: "%s / %s", graph.Pow: "powf(%s, %s)",
	graph.Min: "lesser(%s, %s)", graph.Max: "greater(%s, %s)", graph.Neg: "-%s",
	graph.Exp: "expf(%s)", graph.Log: "logf(%s)", graph.Sqrt: "sqrtf(%s)", graph.Sin: "sinf(%s)", graph.Cos: "cosf(%s)",
	graph.Tanh: "tanhf(%s)", graph.Abs: "fabsf(%s)", graph.Sigmoid: "sigmoid(%s)", graph.Softplus: "softplus(%s)",
	graph.Log1p: "log1pf(%s)", graph.Erf: "erff(%s)", graph.Erfc: "erfcf(%s)", graph.Atan2: "atan2f(%s + 0.f, %s + 0.f)",
	graph.Floor: "floorf(%s)", graph.Less: "%s < %s", graph.LessEqual: "%s <= %s", graph.Equal: "%s == %s",
	graph.Where: "%s != 0.f ? %s : %s", graph.Gate: "%[2]s", graph.Lookup: "lookup(%[2]s, %[3]d, %[1]s)",
}

// formula writes the statements that compute n, unless an open block has them, and returns its name.
func (k *kernel) formula(n *graph.Node) string {
	if n.Op == graph.Const {
		return k.constant(n)
	}
	for _, scope := range slices.Backward(k.scopes) {
		if name, ok := scope[n]; ok {
			return name
		}
	}
	if n.Op == graph.Variable {
		return k.define(n, k.leaf(n))
	}
	var args []any
	for _, a := range n.Args {
		args = append(args, k.formula(a))
	}
	if n.Op == graph.Lookup {
		if k.lookups[n] == nil {
			k.lookups[n] = k.newConstant(nil, n.Values)
		}
		args = append(args, k.argument(k.lookups[n]), len(n.Values))
	}
	return k.define(n, fmt.Sprintf(operators[n.Op], args...))
}

// define gives a formula its value in the innermost block.
func (k *kernel) define(n *graph.Node, text string) string {
	name := k.newName("e")
	k.line("const float %s = %s;", name, text)
	k.scopes[len(k.scopes)-1][n] = name
	return name
}

// constant passes a number as an argument, which is as fast as a literal, unless it is 0, 1 or -1.
// Runs that differ only in a seed or in the values of parameters then share their compiled kernels.
func (k *kernel) constant(n *graph.Node) string {
	if n.Is(0) || n.Is(1) || n.Is(-1) || len(k.numbers) == mostNumbers && !slices.Contains(k.numbers, n) {
		return number(n.Value)
	}
	return fmt.Sprint("c", position(&k.numbers, n))
}

func number(v float64) string {
	single := float32(v)
	if math.IsInf(float64(single), 0) || math.IsNaN(v) {
		return fmt.Sprintf("from_bits(%#xu)", math.Float32bits(single))
	}
	return "(" + strconv.FormatFloat(float64(single), 'e', -1, 32) + "f)"
}

func (k *kernel) leaf(n *graph.Node) string {
	l := k.leaves[n]
	component := fmt.Sprintf("%d + k / %d", l.first, l.every)
	switch {
	case l.text != nil:
		return l.text(k)
	case l.pass != k.pass:
		return k.load(l.kept, component)
	case l.feature != nil:
		return l.feature.element(component)
	default:
		return k.register(n)
	}
}

// register returns the variable that holds a scalar leaf.
func (k *kernel) register(n *graph.Node) string {
	if k.many && n.Axes.Has(graph.Particle) && k.order.crossing[n] {
		return fmt.Sprintf("mine[%d * THREADS]", position(&k.carried, n))
	}
	position(&k.registers, n)
	return n.Name
}

func (k *kernel) argument(a *array) string {
	position(&k.arguments, a)
	return a.name
}

// offset returns where an array has a step's values for this population.
func (k *kernel) offset(a *array, step string) string {
	offset := "0L"
	if a.axes.Has(graph.Time) {
		offset = fmt.Sprintf("(long)(%s)", step)
	}
	if a.axes.Has(graph.Population) {
		offset = fmt.Sprintf("(%s * populations + population)", offset)
	}
	return offset
}

func (k *kernel) element(a *array, step, component string) string {
	index := k.offset(a, step)
	if a.width > 1 {
		index = fmt.Sprintf("(%s * %d + %s)", index, a.width, component)
	}
	if a.shape().own {
		index += " * particles + particle"
	}
	return fmt.Sprintf("%s[%s]", k.argument(a), index)
}

func (k *kernel) read(a *array, step, component string) string {
	if a.optional {
		return fmt.Sprintf("%s ? %s : 0.f", a.name, k.element(a, step, component))
	}
	return k.element(a, step, component)
}

// load reads an array at the current step. A block with a single tile has no other work to hide the latency
// of global memory behind, so it prefetches each value one step ahead.
func (k *kernel) load(a *array, component string) string {
	switch {
	case k.many || !a.axes.Has(graph.Time):
	case a.width > 1 && !a.optional:
		k.line("prefetch(&%s);", k.element(a, "later", component))
	case a.width == 1 && (len(k.ahead) < mostAhead || slices.Contains(k.ahead, a)):
		position(&k.ahead, a)
		return a.name + "_now"
	}
	return k.read(a, "t", component)
}

// store writes a formula to an array, unless the launch passed null for that array. Only a population's first
// block writes a common value.
func (k *kernel) store(a *array, n *graph.Node) {
	k.written[a] = true
	writer := "rank == 0"
	if a.shape().own {
		writer = "live"
	}
	k.within(fmt.Sprintf("if (%s && %s)", k.argument(a), writer), func() {
		k.across(a.shape().own, "k", a.width, func() { k.line("%s = %s;", k.element(a, "t", "k"), k.formula(n)) })
	})
}

// tape returns a pointer to a step's rows of a network's tape.
func (k *kernel) tape(a *array, step string) string {
	offset := k.offset(a, step)
	if a.shape().own {
		offset = fmt.Sprintf("(%s * tiles + tile) * TILE", offset)
	}
	return fmt.Sprintf("at(%s, %s * %d)", k.argument(a), offset, a.width)
}

// tapeToWrite returns a pointer to the current step's tape. Every block or tile of a population computes the same
// common row, so only the first gets the pointer and writes it. The others get null.
func (k *kernel) tapeToWrite(a *array) string {
	k.written[a] = true
	switch {
	case a.shape().own:
		return k.tape(a, "t")
	case k.inTile:
		return fmt.Sprintf("tile == 0 ? %s : nullptr", k.tape(a, "t"))
	default:
		return fmt.Sprintf("rank == 0 ? %s : nullptr", k.tape(a, "t"))
	}
}
