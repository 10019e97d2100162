package formula

import (
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// testEnv knows the states x and y, the constants a = 3, σ = 2, v = [1, 2] and A = [[1, 2], [3, 4]], and the time t.
func testEnv() *Env {
	g := graph.New()
	counting := func(shape ...int) Value {
		return Build(shape, 0, func(i int) *graph.Node { return g.Const(float64(i + 1)) })
	}
	names := map[string]Value{
		"x": Scalar(g.Variable("x", graph.Own), State), "y": Scalar(g.Variable("y", graph.Own), State),
		"a": Scalar(g.Const(3), 0), "σ": Scalar(g.Const(2), 0), "v": counting(2), "A": counting(2, 2),
		"t": Scalar(g.Table(graph.Time, 1, []float64{0, 1}), Time),
	}
	return &Env{
		Graph: g,
		Names: func() []string { return slices.Collect(maps.Keys(names)) },
		Lookup: func(name string, _ func() Place) (Value, bool) {
			v, ok := names[name]
			return v, ok
		},
	}
}

func (e *Env) read(text string) (v Value, err error) {
	defer Catch(e.Graph, &err)
	return e.Eval(Parse(text, Place{File: "f", Line: 1, Column: 1}), &Sampler{Name: "draw", Axes: graph.Particle}), nil
}

func TestFormulasReadAsOnPaper(t *testing.T) {
	for text, want := range map[string][]float64{
		"1/2": {0.5}, "-a^2": {-9}, "2^3^2": {512}, "2^-1*4": {2}, "a**2": {9}, "1 - 2 - 3": {-4}, "8/2/2": {2},
		"-7 % 3": {2}, "010": {10}, "1e-3 + .5 + 1.": {1.501}, "σ*π/pi": {2}, "a -\n 1": {2},
		"0 < a < 1": {0}, "1 < a <= 3": {1}, "5 > 4 > a": {1}, "(a > 0) + (a != 0) + (a == 0)": {2},
		"not (a > 0)": {0}, "a and 2": {1}, "a or 2": {1}, "a > 0 or a > 5 and false": {1},
		"max(1, a, 2)": {3}, "sum(v) + mean(a) + exp(0)": {7}, "where(a > 0, 1, log(-1))": {1},
		"a*v": {3, 6}, "v[1]": {2}, "v[a - 3]": {1}, "A[1]": {3, 4}, "A[1][0]": {3}, "repeat(a, 3)": {3, 3, 3},
		"matmul(A, v)": {5, 11}, "matmul(v, A)": {7, 10}, "matmul(A, A)": {7, 10, 15, 22}, "norm([3, 4])": {5},
		"(a == 3) == 1": {1}, "a == 3 and σ == 2 or a != 1": {1}, "max(a == 1, a < 5)": {1}, "[a == 3, a > 1]": {1, 1},
		"0.1 + 0.2 == 0.3": {1}, "1e-30 > 0": {1}, "1 + 1e-14 > 1": {1}, "0.3 % 0.1": {0}, "log(exp(-40))": {-40},
		"erf(0.5)": {0.5204998778130465}, "normal_cdf(1.959963984540054)": {0.975}, "1e24*normal_cdf(-10)": {7.619853024160526},
		"1e20*log1p(1e-20)": {1}, "atan2(1, -1)": {0.75 * math.Pi}, "atan2(-0, -1)": {math.Pi},
		"chol([[4, 2], [2, 10]])": {2, 0, 1, 3}, "chol([[1, 1, 0], [1, 1, 0], [0, 0, 4]])": {1, 0, 0, 1, 0, 0, 0, 0, 2},
		"softplus(1000)": {1000}, "sigmoid(-1000)": {0}, "log(exp(1))": {1}, "tan(pi/4)": {1}, "-inf": {math.Inf(-1)},
	} {
		v, err := testEnv().read(text)
		if err != nil || !floats.EqualApprox(v.Numbers(), want, 1e-14) {
			t.Errorf("%s = %v (%v), want %v", text, v.Numbers(), err, want)
		}
	}
}

func TestMistakesNameTheirColumnAndTheFix(t *testing.T) {
	for _, c := range []struct{ text, place, says string }{
		{"x // 2", "1:3", "not an operator"},
		{"x /* 2 */", "1:3", "no comments"},
		{"x # why", "1:3", "no comments"},
		{"not x > 0", "1:1", "not (x > 0)"},
		{"a(x - y)", "1:1", "a*(...)"},
		{"x(t)", "1:1", "time is written x"},
		{"x(t - 1)", "1:1", "no delays"},
		{"1 + x[t - 2*a]", "1:5", "no delays"},
		{"a(t - 1)", "1:1", "a*(...)"},
		{"x == y == a", "1:8", "a == b and b == c"},
		{"1 + (x != y != a)", "1:13", "a != b and b != c"},
		{"0 < x == y", "1:7", "a < b and b == c"},
		{"x == max(y, 1) + 1 <= a", "1:20", "not a chain"},
		{"chol(v)", "1:1", "square matrix"},
		{"chol([[x]])", "1:1", "numbers and parameters"},
		{"chol(A)", "1:1", "symmetric"},
		{"chol([[1, 2], [2, 1]])", "1:1", "positive semidefinite"},
		{"chol([[0, 1], [1, 1]])", "1:1", "positive semidefinite"},
		{"1 + E[x]", "1:5", "mean(x)"},
		{"E(x)", "1:1", "mean(x)"},
		{"y + 2x", "1:5", "2*x"},
		{"1e5 + 1e-3x", "1:7", "1e-3*x"},
		{"2e", "1:1", "2*e"},
		{"2(x + 1)", "1:2", "written with *"},
		{"σ x", "1:3", "written with *"},
		{"σ − 1", "1:3", `\u2212`},
		{"x²", "1:2", "power with ^"},
		{"x ≤ 1", "1:3", "<="},
		{"√x", "1:1", "U+221A"},
		{"|x|", "1:1", "abs(x)"},
		{"x = 1", "1:3", "=="},
		{"x' - x", "1:2", "other.x"},
		{`\sigma*x`, "1:1", "backslash"},
		{"A @ v", "1:3", "matmul"},
		{"0,5*x", "1:2", "0.5"},
		{"A[0, 1]", "1:4", "A[i][j]"},
		{"(x + 1", "1:7", "bracket"},
		{"x + 1)", "1:6", "bracket"},
		{"x > 0 ? 1 : 0", "1:1", "where("},
		{"1e400", "1:5", "too large"},
		{" ", "1:1", "empty"},
		{"x +\n  X", "2:3", `did you mean "x"`},
		{"sqr(x)", "1:1", `did you mean "sqrt"`},
		{"ρ", "1:1", "known: A, a, pi, t, v, x, y, σ"},
		{"relu(x)", "1:1", "pos(x)"},
		{"mean", "1:1", "mean(...)"},
		{"A*v", "1:2", "matmul"},
		{"max(x)", "1:1", "2 or more arguments"},
		{"v + [1, 2, 3]", "1:3", "a vector of length 2 with a vector of length 3"},
		{"[x, v]", "1:1", "mixes"},
		{"dot(v, x)", "1:1", "two vectors"},
		{"matmul(A, [1, 2, 3])", "1:1", "2 x 2 matrix"},
		{"v[2]", "1:2", "from 0 to 1"},
		{"x[0]", "1:2", "no components"},
		{"v[0:1]", "1:2", "no slices"},
		{"mean(other.x)", "1:1", "other.NAME"},
		{"to.x", "1:1", "other.NAME"},
		{"total(x)", "1:1", "stopping problems"},
		{"quantile(x, 95)", "1:1", "from 0 to 1"},
		{"clamp(x, 1, 0)", "1:1", "above its high end"},
		{"normal(0, -1)", "1:1", "at least 0"},
		{"randint(0, 1.5)", "1:1", "whole numbers"},
		{"each_step(x)", "1:1", "needs a distribution"},
		{"2*brownian()", "1:3", "whole formula"},
	} {
		_, err := testEnv().read(c.text)
		if !errors.Is(err, fault.Input) || !strings.HasPrefix(err.Error(), "f:"+c.place+":") || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s: got %v, want %q at %s", c.text, err, c.says, c.place)
		}
	}
}

func TestSeparableKernelsNeedNoPairs(t *testing.T) {
	for text, separates := range map[string]bool{
		"pair_mean(sin(other.x - x))":     true,
		"pair_mean(other.y*(other.x-x))":  true,
		"pair_mean((other.x - x)^2)":      false,
		"pair_mean(exp(-abs(other.x-x)))": false,
	} {
		v, err := testEnv().read(text)
		if err != nil {
			t.Fatal(err)
		}
		if got := len(graph.Find(graph.Pair, v.Nodes...)) == 0; got != separates {
			t.Errorf("%s separates: %v", text, got)
		}
	}
}

func TestQuotedColumnNamesAreNotFormulas(t *testing.T) {
	for _, name := range []string{"# of cars", "kW/m²", "a=b|c@d", "price {net} − tax", "http://x", "x == y == z", "[kW]", "driver's age"} {
		quote, env := "'", testEnv()
		if strings.Contains(name, quote) {
			quote = `"`
		}
		env.Lookup = func(asked string, _ func() Place) (Value, bool) {
			return Scalar(env.Graph.Const(7), 0), asked == "start."+name
		}
		column := "start[ " + quote + name + quote + " ]"
		if v, err := env.read("2*" + column); err != nil || !v.Nodes[0].Is(14) {
			t.Errorf("%s: got %v, %v", column, v.Nodes, err)
		}
		if _, err := env.read(column + " = 1"); err == nil || !strings.Contains(err.Error(), "compare with ==") {
			t.Errorf("%s = 1: got %v", column, err)
		}
	}
}
