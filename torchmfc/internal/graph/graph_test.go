package graph

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// valueOf computes elementwise nodes from the values of the variables.
func valueOf(n *Node, at map[*Node]float64) float64 {
	if n.Op == Const {
		return n.Value
	}
	if v, ok := at[n]; ok {
		return v
	}
	var x []float64
	for _, a := range n.Args {
		x = append(x, valueOf(a, at))
	}
	return n.Compute(x...)
}

func TestDerivativeRulesMatchFiniteDifferences(t *testing.T) {
	g := New()
	x, y := g.Variable("x", Own), g.Variable("y", Own)
	for op := range OpCount {
		if !op.Elementwise() || op == Lookup {
			continue
		}
		args := []*Node{x, y}[:min(op.Arity(), 2)]
		if op == Where {
			args = []*Node{g.Apply(Less, x, y), g.Square(x), g.Mul(x, y)}
		}
		n := g.Apply(op, args...)
		grads := g.Backward([]*Node{n}, []*Node{g.Const(3)}, []*Node{x, y})
		for _, point := range [][2]float64{{0.7, 1.3}, {2.1, 0.4}} {
			for i, v := range []*Node{x, y} {
				at := func(h float64) map[*Node]float64 {
					values := map[*Node]float64{x: point[0], y: point[1]}
					values[v] += h
					return values
				}
				want := 3 * (valueOf(n, at(1e-6)) - valueOf(n, at(-1e-6))) / 2e-6
				if got := valueOf(grads[i], at(0)); math.Abs(got-want) > 1e-6 {
					t.Errorf("d %s / d %s at %v = %g, want %g", op, v, point, got, want)
				}
			}
		}
	}
}

func TestChooseKeepsNaNOutOfTheGradient(t *testing.T) {
	g := New()
	x, y, zero := g.Variable("x", Own), g.Variable("y", Own), g.Const(0)
	inner := g.Choose(g.Apply(Less, zero, y), g.Mul(y, g.Apply(Sqrt, x)), zero)
	n := g.Add(g.Choose(g.Apply(Less, zero, x), inner, g.Scale(x, 2)), g.Root(g.Square(g.Shift(y, -3))))
	grads := g.Backward([]*Node{n}, []*Node{g.Const(1)}, []*Node{x, y})
	for _, c := range []struct{ x, y, dx, dy float64 }{{-1, 3, 2, 0}, {0, 5, 2, 1}, {4, 2, 0.5, 1}} {
		at := map[*Node]float64{x: c.x, y: c.y}
		if dx, dy := valueOf(grads[0], at), valueOf(grads[1], at); dx != c.dx || dy != c.dy {
			t.Errorf("gradient at (%g, %g) = (%g, %g), want (%g, %g)", c.x, c.y, dx, dy, c.dx, c.dy)
		}
	}
}

func TestKnownValuesFold(t *testing.T) {
	g := New()
	table := g.Table(Particle, 1, []float64{0, 1, 2, 5})
	if got := g.Lookup([]float64{7, 8, 9}, table).Values; !slices.Equal(got[:3], []float64{7, 8, 9}) || !math.IsNaN(got[3]) {
		t.Errorf("lookup = %v", got)
	}
	if n := g.Mean(g.Scale(table, 3)); !n.Is(6) {
		t.Errorf("mean of a table = %v, want 6", n)
	}
}

func TestSimplifyingKeepsATimeZeroDraw(t *testing.T) {
	g := New()
	draw := g.Scale(g.Noise("omega", Particle, Normal), 0.5)
	if !slices.Contains(Order(g.Scale(draw, 3)), draw) {
		t.Error("the draw was merged away, so a caller could not supply it")
	}
}

func TestPartitionKeepsOnlyWhatIsSequentialInTheLoop(t *testing.T) {
	g := New()
	x := g.Variable("x", Own)
	shock := g.Scale(g.Noise("W", Own, Normal), 0.1)
	u := g.Dense([]*Net{NewNet("control", TanhAct, 1, 4, 1)}, x)
	effort := g.Square(u)
	plan := (&Program{Steps: 3, States: []State{{x, g.Const(0), g.Add(x, u, shock)}}, Costs: []Term{{Value: effort}}}).Partition()
	if !slices.Equal(plan.Inputs, []*Node{shock}) || !slices.Equal(plan.Outputs, []*Node{u}) {
		t.Errorf("inputs %v and outputs %v, want the shock and the control", plan.Inputs, plan.Outputs)
	}
	if len(plan.Body) != 3 || slices.Contains(plan.Body, effort) {
		t.Errorf("body = %v, want the network and two sums", plan.Body)
	}
}

func TestTransposedPairs(t *testing.T) {
	got := NewPairs([]int32{0, 2, 2, 3}, []int32{1, 2, 1}, []float64{5, 6, 7}).Transposed
	if !slices.Equal(got.Start, []int32{0, 0, 2, 3}) || !slices.Equal(got.Partner, []int32{0, 2, 0}) || !slices.Equal(got.Weight, []float64{5, 7, 6}) {
		t.Errorf("transposed = %v %v %v", got.Start, got.Partner, got.Weight)
	}
}

func TestLimit(t *testing.T) {
	defer func() {
		if err, _ := recover().(error); !errors.Is(err, ErrTooLarge) {
			t.Errorf("recovered %v, want ErrTooLarge", err)
		}
	}()
	g := New()
	g.Limit = 10
	for i := range 11 {
		g.Const(float64(i))
	}
}

func TestEveryOperationIsDefinedWhole(t *testing.T) {
	for op, d := range definitions {
		if d.name == "" || d.gradient == 0 || d.bound == nil || (d.pullback != nil) != (d.value != nil && d.gradient != toNone) {
			t.Errorf("operation %d (%q) lacks a name, a derivative rule or a bound", op, d.name)
		}
	}
}

func TestBoundsHoldEveryValue(t *testing.T) {
	g, r := New(), rand.New(rand.NewPCG(1, 2))
	vars := []*Node{g.Variable("a", Own), g.Variable("b", Own), g.Variable("c", Own)}
	for op := range OpCount {
		if !op.Elementwise() {
			continue
		}
		n := &Node{Op: op, Args: vars[:op.Arity()], Values: []float64{3, -1, 2}}
		for range 2000 {
			// Quarters make ties, zeros and whole numbers common.
			var within [3]Interval
			var x [3]float64
			for i := range n.Args {
				x[i] = float64(r.IntN(33)-16) / 4
				within[i] = Interval{x[i] - float64(r.IntN(12))/4, x[i] + float64(r.IntN(12))/4}
			}
			if v, b := n.Compute(x[:]...), n.Bound(within); Finite(v) && !(b.Low <= v && v <= b.High) {
				t.Fatalf("%s%v = %v, outside %v, its bound on %v", op, x, v, b, within)
			}
		}
	}
}

func TestNodesOfTwoForksStayApart(t *testing.T) {
	g := New()
	x := g.Variable("x", Own)
	sine, cosine := g.Fork().Apply(Sin, x), g.Fork().Apply(Cos, x)
	both := g.Sub(g.Square(sine), g.Square(cosine))
	if got := valueOf(both, map[*Node]float64{x: 0.3}); math.Abs(got+math.Cos(0.6)) > 1e-15 {
		t.Errorf("sin² - cos² at 0.3 = %v, want -cos(0.6)", got)
	}
	first, second, third := NewNet("a", Linear, 1, 1), NewNet("b", Linear, 1, 1), NewNet("c", Linear, 1, 1)
	if g.Dense([]*Net{first, second}, x) == g.Dense([]*Net{first, third}, x) {
		t.Error("networks that differ at the second step are one node")
	}
}
