package dense

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/simd"
	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/team"
)

func random(r *rand.Rand, n int, scale float64) []float32 {
	out := make([]float32, n)
	for i := range out {
		out[i] = float32(scale * r.NormFloat64())
	}
	return out
}

// example is a network with data. The loss is the output times cotangent, summed.
type example struct {
	Shape
	groups, size int
	weights      []Parameters
	inputs       [][]float32
	cotangent    []float32
}

func newExample(r *rand.Rand, shape Shape, groups, size int) example {
	e, in := example{Shape: shape, groups: groups, size: size}, 0
	rows := map[bool]int{true: groups, false: groups * size}
	for _, input := range shape.Inputs {
		e.inputs, in = append(e.inputs, random(r, rows[input.Shared]*input.Width, 1)), in+input.Width
	}
	for _, l := range shape.Layers {
		e.weights = append(e.weights, Parameters{random(r, l.Width*in, 1/math.Sqrt(float64(in))), random(r, l.Width, 0.5)})
		in = l.Width
	}
	e.cotangent = random(r, rows[shape.Pooled]*in, 1)
	return e
}

func randomExample(r *rand.Rand) example {
	shape := Shape{Pooled: r.IntN(4) == 0}
	own := r.IntN(2)
	for i := range own + 1 + r.IntN(2) {
		shape.Inputs = append(shape.Inputs, Input{1 + r.IntN(6), i != own && r.IntN(3) > 0})
	}
	for range 1 + r.IntN(4) {
		activations := []simd.Op{simd.Copy, simd.Sigmoid, simd.SiLU, simd.Tanh, simd.ReLU}
		shape.Layers = append(shape.Layers, Layer{[]int{1, 3, 8, 21, 64}[r.IntN(5)], activations[r.IntN(5)]})
	}
	sizes := [][2]int{{1, 1}, {3, 5}, {1, 37}, {3, 91}, {130, 2}}[r.IntN(5)]
	return newExample(r, shape, sizes[0], sizes[1])
}

// result is the output, then the gradient of each input, then of each weight and bias.
type result [][]float32

// run makes several passes forward, and then backward.
func (e example) run(w *Workspace, n *Network, passes int) result {
	w.Reset()
	for i, weights := range e.weights {
		n.Load(i, weights)
	}
	res := result{make([]float32, len(e.cotangent))}
	for _, input := range e.inputs {
		res = append(res, make([]float32, len(input)))
	}
	var made []Pass
	for range passes {
		made = append(made, n.Forward(e.groups, e.size, e.inputs, res[0], true))
	}
	for _, p := range slices.Backward(made) {
		p.Backward(e.cotangent, res[1:], true)
	}
	var gradients []Parameters
	for _, p := range e.weights {
		g := Parameters{make([]float32, len(p.Weight)), make([]float32, len(p.Bias))}
		gradients, res = append(gradients, g), append(res, g.Weight, g.Bias)
	}
	for i, gradient := range gradients {
		n.Collect(i, gradient)
	}
	return res
}

// outputs is the textbook network in float64, with one of the example's arrays moved by step times direction.
func (e example) outputs(moved int, direction []float32, step float64) []float64 {
	arrays := slices.Clone(e.inputs)
	for _, p := range e.weights {
		arrays = append(arrays, p.Weight, p.Bias)
	}
	at := func(array, i int) float64 {
		if array == moved {
			return float64(arrays[array][i]) + step*float64(direction[i])
		}
		return float64(arrays[array][i])
	}
	out := make([]float64, len(e.cotangent))
	for row := range e.groups * e.size {
		index := map[bool]int{true: row / e.size, false: row}
		var h []float64
		for a, input := range e.Inputs {
			for i := range input.Width {
				h = append(h, at(a, index[input.Shared]*input.Width+i))
			}
		}
		for l, layer := range e.Layers {
			next := make([]float64, layer.Width)
			for o := range next {
				z := at(len(e.inputs)+2*l+1, o)
				for i, x := range h {
					z += x * at(len(e.inputs)+2*l, o*len(h)+i)
				}
				next[o] = activate(layer.Activation, z)
			}
			h = next
		}
		for o, y := range h {
			if e.Pooled {
				y /= float64(e.size)
			}
			out[index[e.Pooled]*len(h)+o] += y
		}
	}
	return out
}

func activate(op simd.Op, z float64) float64 {
	switch op {
	case simd.Sigmoid:
		return 1 / (1 + math.Exp(-z))
	case simd.SiLU:
		return z / (1 + math.Exp(-z))
	case simd.Tanh:
		return math.Tanh(z)
	case simd.ReLU:
		return max(z, 0)
	default:
		return z
	}
}

func (e example) verify(t *testing.T, r *rand.Rand, got result, passes int) {
	t.Helper()
	for i, want := range e.outputs(-1, nil, 0) {
		if !(math.Abs(float64(got[0][i])-want) < 1e-5) {
			t.Fatalf("%+v: output %d is %g, want %g", e.Shape, i, got[0][i], want)
		}
	}
	for array, gradient := range got[1:] {
		const step = 1e-8
		direction, slope, want, scale := random(r, len(gradient), 1), 0.0, 0.0, 1.0
		for i, g := range gradient {
			slope, scale = slope+float64(g*direction[i]), scale+math.Abs(float64(g*direction[i]))
		}
		above, below := e.outputs(array, direction, step), e.outputs(array, direction, -step)
		for i, c := range e.cotangent {
			want += float64(c) * (above[i] - below[i]) / (2 * step)
		}
		if array >= len(e.inputs) {
			want *= float64(passes)
		}
		if !(math.Abs(slope-want) < 2e-5*scale) {
			t.Fatalf("%+v, %d x %d: the slope along array %d is %g, want %g", e.Shape, e.groups, e.size, array, slope, want)
		}
	}
}

func TestAgainstFiniteDifferences(t *testing.T) {
	for _, kernels := range simd.Available() {
		t.Run(kernels.Name, func(t *testing.T) {
			r, w := rand.New(rand.NewPCG(1, 2)), NewWorkspace(kernels, team.New(2), 1<<30)
			defer w.Release()
			for range 40 {
				e := randomExample(r)
				e.verify(t, r, e.run(w, w.New(e.Shape), 10), 10)
			}
			long := newExample(r, Shape{[]Input{{2, false}, {1, true}}, []Layer{{5, simd.SiLU}}, true}, 3, 1667)
			long.verify(t, r, long.run(w, w.New(long.Shape), 1), 1)
		})
	}
}

func TestSameBitsWhateverTheThreadsAndMemory(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	roomy, tight := NewWorkspace(simd.Best(), team.New(1), 1<<30), NewWorkspace(simd.Best(), team.New(4), 0)
	for range 100 {
		e := randomExample(r)
		want, n := e.run(roomy, roomy.New(e.Shape), 2), tight.New(e.Shape)
		for range 2 {
			if !reflect.DeepEqual(e.run(tight, n, 2), want) {
				t.Fatalf("%+v, %d x %d: results differ", e.Shape, e.groups, e.size)
			}
		}
		out := make([]float32, len(want[0]))
		if n.Forward(e.groups, e.size, e.inputs, out, false); !slices.Equal(out, want[0]) {
			t.Fatalf("%+v: the output differs without a record", e.Shape)
		}
	}
}

func TestStalePassIsRefused(t *testing.T) {
	w := NewWorkspace(simd.Best(), team.New(1), 1<<20)
	e := randomExample(rand.New(rand.NewPCG(5, 6)))
	p := w.New(e.Shape).Forward(e.groups, e.size, e.inputs, slices.Clone(e.cotangent), true)
	w.Release()
	defer func() {
		if recover() == nil {
			t.Fatal("a pass ran backward on released memory")
		}
	}()
	p.Backward(e.cotangent, e.inputs, true)
}

func BenchmarkRollout(b *testing.B) {
	for _, c := range []struct {
		name                     string
		depth, width, rows, tape int
		activation               simd.Op
	}{
		{"paper", 4, 100, 1000, 1 << 30, simd.Sigmoid},
		{"paper-recomputed", 4, 100, 1000, 0, simd.Sigmoid},
		{"paper", 4, 100, 1, 1 << 30, simd.Sigmoid},
		{"tuned", 3, 32, 256, 1 << 30, simd.SiLU},
		{"tuned", 3, 32, 4000, 1 << 30, simd.SiLU},
		{"tuned-recomputed", 3, 32, 4000, 0, simd.SiLU},
	} {
		b.Run(fmt.Sprint(c.name, "/", c.rows), func(b *testing.B) {
			layers := append(slices.Repeat([]Layer{{c.width, c.activation}}, c.depth), Layer{Width: 1})
			shape := Shape{Inputs: []Input{{1, true}, {1, false}, {5, true}}, Layers: layers}
			e := newExample(rand.New(rand.NewPCG(1, 2)), shape, 1, c.rows)
			w := NewWorkspace(simd.Best(), team.New(math.MaxInt), c.tape)
			defer w.Release()
			n := w.New(shape)
			e.run(w, n, 100)
			for b.Loop() {
				e.run(w, n, 100)
			}
		})
	}
}
