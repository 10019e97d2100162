package formula

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/combin"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

const (
	populations, particles = 2, 4
	agents                 = populations * particles
	drawn                  = 0.3 // the value of every noise
)

// meaning is a formula's value in plain Go, for agent i and its partner j. The batch holds every agent's x, then y.
type meaning func(batch []float64, i, j int) float64

// pointwise are the formulas of up to three scalars of one agent or pair, with their definitions.
var pointwise = []struct {
	text  string
	value func(a, b, c float64) float64
}{
	{"$a + $b", func(a, b, _ float64) float64 { return a + b }},
	{"$a - $b", func(a, b, _ float64) float64 { return a - b }},
	{"-$a*$b", func(a, b, _ float64) float64 { return -a * b }},
	{"$a/(1 + $b^2)", func(a, b, _ float64) float64 { return a / (1 + b*b) }},
	{"(1 + abs($a))^tanh($b)", func(a, b, _ float64) float64 { return math.Pow(1+math.Abs(a), math.Tanh(b)) }},
	{"sin($a)^3 + cos($b)^4", func(a, b, _ float64) float64 { return math.Pow(math.Sin(a), 3) + math.Pow(math.Cos(b), 4) }},
	{"(2 + sin($a))^-2 + (2 + cos($b))^-0.5", func(a, b, _ float64) float64 { return math.Pow(2+math.Sin(a), -2) + 1/math.Sqrt(2+math.Cos(b)) }},
	{"sin($a - $b)", func(a, b, _ float64) float64 { return math.Sin(a - b) }},
	{"cos($a + $b)", func(a, b, _ float64) float64 { return math.Cos(a + b) }},
	{"tan(sin($a))", func(a, _, _ float64) float64 { return math.Tan(math.Sin(a)) }},
	{"exp(-$a^2)", func(a, _, _ float64) float64 { return math.Exp(-a * a) }},
	{"log(1 + $a^2)", func(a, _, _ float64) float64 { return math.Log(1 + a*a) }},
	{"sqrt(1 + $a^2)", func(a, _, _ float64) float64 { return math.Hypot(1, a) }},
	{"sigmoid($a)", func(a, _, _ float64) float64 { return (1 + math.Tanh(a/2)) / 2 }},
	{"softplus($a)", func(a, _, _ float64) float64 { return math.Log(1 + math.Exp(a)) }},
	{"log1p($a^2)", func(a, _, _ float64) float64 { return math.Log(1 + a*a) }},
	{"erf($a)", func(a, _, _ float64) float64 { return 2*distuv.UnitNormal.CDF(math.Sqrt2*a) - 1 }},
	{"normal_cdf($a)", func(a, _, _ float64) float64 { return (1 + math.Erf(a/math.Sqrt2)) / 2 }},
	{"atan2($a + 0.1, $b)", func(a, b, _ float64) float64 { return 2 * math.Atan((math.Hypot(a+0.1, b)-b)/(a+0.1)) }},
	{"matmul(chol([[4, 2], [2, 10]]), [$a, $b])[1]", func(a, b, _ float64) float64 { return a + 3*b }},
	{"min($a, $b, $c)", func(a, b, c float64) float64 { return min(a, b, c) }},
	{"max(0.1, $a, $b)", func(a, b, _ float64) float64 { return max(0.1, a, b) }},
	{"pos($a)", func(a, _, _ float64) float64 { return max(a, 0) }},
	{"sqrt(pos($a - 0.1))", func(a, _, _ float64) float64 { return math.Sqrt(max(a-0.1, 0)) }},
	{"clamp($a, -0.3, 0.2 + $b^2)", func(a, b, _ float64) float64 { return min(max(a, -0.3), 0.2+b*b) }},
	{"floor($a + 0.1)*$b", func(a, b, _ float64) float64 { return math.Floor(a+0.1) * b }},
	{"sign($a - 0.1)*$b", func(a, b, _ float64) float64 { return choose(a > 0.1, b, 0) - choose(a < 0.1, b, 0) }},
	{"($a + 0.1) % 0.7", func(a, _, _ float64) float64 { return math.Mod(math.Mod(a+0.1, 0.7)+0.7, 0.7) }},
	{"where($a > 0.1, log($a) + sqrt($a)*$b, $c)", func(a, b, c float64) float64 { return choose(a > 0.1, math.Log(a)+math.Sqrt(a)*b, c) }},
	{"($a <= 0.1 and not ($b > 0.2) or $c >= 1.1)*$c", func(a, b, c float64) float64 { return choose(a <= 0.1 && b <= 0.2 || c >= 1.1, c, 0) }},
	{"[$a, $b][$c > 0.1]", func(a, b, c float64) float64 { return choose(c > 0.1, b, a) }},
	{"A[$a > 0.1][$b > 0.1]*$c", func(a, b, c float64) float64 { return choose(a > 0.1, 3, 1)*c + choose(b > 0.1, c, 0) }},
	{"sum([$a, $b]*v + repeat($c, 2))", func(a, b, c float64) float64 { return a + 2*b + 2*c }},
	{"sumsq([$a, $b])", func(a, b, _ float64) float64 { return a*a + b*b }},
	{"norm([$a, $b])", func(a, b, _ float64) float64 { return math.Hypot(a, b) }},
	{"dot([$a, $b], [$b, $c])", func(a, b, c float64) float64 { return a*b + b*c }},
	{"matmul([[1, $a], [$b, 2]], [$c, 1])[1]", func(_, b, c float64) float64 { return b*c + 2 }},
	{"normal($a, 1 + $b^2)", func(a, b, _ float64) float64 { return a + (1+b*b)*drawn }},
	{"each_step(uniform($a, $a + $b^2))", func(a, b, _ float64) float64 { return a + b*b*drawn }},
	{"exponential(1 + $a^2)", func(a, _, _ float64) float64 { return -math.Log(1-drawn) / (1 + a*a) }},
	{"bernoulli(0.5)*$a + randint(1, 6)*$b", func(a, b, _ float64) float64 { return a + 2*b }},
}

func choose(condition bool, a, b float64) float64 {
	if condition {
		return a
	}
	return b
}

// reductions are the formulas over many agents. Their definitions get the values of $a and $b over those.
var reductions = []struct {
	text, over string
	value      func(a, b []float64) float64
}{
	{"mean($a)", "population", mean},
	{"mean($a, 1 + $b^2)", "population", func(a, b []float64) float64 { return stat.Mean(a, weights(b)) }},
	{"var($a)", "population", variance},
	{"var($a, 1 + $b^2)", "population", func(a, b []float64) float64 { return stat.PopVariance(a, weights(b)) }},
	{"std($a + x)", "population and x", func(a, x []float64) float64 { return stat.PopStdDev(floats.AddTo(a, a, x), nil) }},
	{"cov($a, $b)", "population", covariance},
	{"cov([$a, $b])[1][0]", "population", covariance},
	{"log(mean(exp($a)))", "population", func(a, _ []float64) float64 { return floats.LogSumExp(a) - math.Log(particles) }},
	{"log(1 + 2*mean(exp($a), 1 + $b^2))", "population", func(a, b []float64) float64 { return math.Log1p(2 * stat.Mean(exps(a), weights(b))) }},
	{"log(overall_mean(exp($a)))", "batch", func(a, _ []float64) float64 { return floats.LogSumExp(a) - math.Log(agents) }},
	{"overall_mean($a)", "batch", mean},
	{"overall_var($a)", "batch", variance},
	{"quantile($a + x, 0.5)", "population and x", func(a, x []float64) float64 { s := sortedSum(a, x); return (s[1] + s[2]) / 2 }},
	{"cvar($a + x, 0.6)", "population and x", func(a, x []float64) float64 { return shortfall(sortedSum(a, x), 0.6) }},
	{"overall_cvar($a + x, 0.7)", "batch and x", func(a, x []float64) float64 { return shortfall(sortedSum(a, x), 0.7) }},
	{"wasserstein2($a + x, x)", "population and x", func(a, x []float64) float64 { return transport(floats.AddTo(a, a, x), x) }},
	{"mmd2($a, $b, 0.8)", "population", discrepancy},
	{"mean(density($a, 0.8))", "population", func(a, _ []float64) (mean float64) {
		for _, center := range a {
			for _, at := range a {
				mean += distuv.Normal{Mu: center, Sigma: 0.8}.Prob(at) / particles / particles
			}
		}
		return mean
	}},
	{"pair_mean($a)", "pairs", mean},
	{"others_mean($a)", "others", mean},
}

func mean(a, _ []float64) float64     { return stat.Mean(a, nil) }
func variance(a, _ []float64) float64 { return stat.PopVariance(a, nil) }
func covariance(a, b []float64) float64 {
	return stat.Covariance(a, b, nil) * (particles - 1) / particles
}

func sortedSum(a, b []float64) []float64 { return slices.Sorted(slices.Values(floats.AddTo(a, a, b))) }

// shortfall is Rockafellar and Uryasev's form of the CVaR: the least of w + mean(pos(x - w))/(1 - level), which is at one of the values.
func shortfall(values []float64, level float64) float64 {
	least := math.Inf(1)
	for _, w := range values {
		sum := w
		for _, x := range values {
			sum += max(x-w, 0) / (1 - level) / float64(len(values))
		}
		least = min(least, sum)
	}
	return least
}

// transport tries every way to pair a with b.
func transport(a, b []float64) float64 {
	least := math.Inf(1)
	for _, partners := range combin.Permutations(len(a), len(a)) {
		sum := 0.0
		for i, j := range partners {
			sum += (a[i] - b[j]) * (a[i] - b[j]) / float64(len(a))
		}
		least = min(least, sum)
	}
	return least
}

// discrepancy is the unbiased estimate of Gretton and others (2012), equation 4.
func discrepancy(a, b []float64) (sum float64) {
	k := func(x, y float64) float64 { return math.Exp(-(x - y) * (x - y) / (2 * 0.8 * 0.8)) }
	for i := range a {
		for j := range a {
			if i != j {
				sum += k(a[i], a[j]) + k(b[i], b[j]) - k(a[i], b[j]) - k(a[j], b[i])
			}
		}
	}
	return sum / (particles * (particles - 1))
}

func exps(a []float64) []float64 {
	for i := range a {
		a[i] = math.Exp(a[i])
	}
	return a
}

func weights(b []float64) []float64 {
	floats.Mul(b, b)
	floats.AddConst(1, b)
	return b
}

func ownX(batch []float64, i, _ int) float64 { return batch[i] }

// randomFormula returns the form of the given number, on random arguments. inPair lets it read the partner.
func randomFormula(r *rand.Rand, form, depth int, inPair bool) (string, meaning) {
	if depth == 0 {
		factor, variable, partner := float64(r.IntN(1000)+500)/1000, r.IntN(2), inPair && r.IntN(2) == 0
		name := []string{"x", "y"}[variable]
		if partner {
			return fmt.Sprintf("(%v*other.%s)", factor, name), func(batch []float64, _, j int) float64 { return factor * batch[variable*agents+j] }
		}
		return fmt.Sprintf("(%v*%s)", factor, name), func(batch []float64, i, _ int) float64 { return factor * batch[variable*agents+i] }
	}
	fill := func(text string, inPair bool) (filled string, args [3]meaning) {
		var replacements []string
		for k, name := range []string{"$a", "$b", "$c"} {
			filled, args[k] = randomFormula(r, r.IntN(len(pointwise)+len(reductions)), depth-1, inPair)
			replacements = append(replacements, name, filled)
		}
		return "(" + strings.NewReplacer(replacements...).Replace(text) + ")", args
	}
	if form < len(pointwise) {
		text, args := fill(pointwise[form].text, inPair)
		return text, func(batch []float64, i, j int) float64 {
			return pointwise[form].value(args[0](batch, i, j), args[1](batch, i, j), args[2](batch, i, j))
		}
	}
	reduction := reductions[form-len(pointwise)]
	overPairs := reduction.over == "pairs" || reduction.over == "others"
	text, args := fill(reduction.text, overPairs)
	if strings.HasSuffix(reduction.over, " and x") {
		args[1] = ownX
	}
	return text, func(batch []float64, i, _ int) float64 {
		var a, b []float64
		for k := range agents {
			if !strings.HasPrefix(reduction.over, "batch") && k/particles != i/particles || reduction.over == "others" && k == i {
				continue
			}
			own := k
			if overPairs {
				own = i
			}
			a, b = append(a, args[0](batch, own, k)), append(b, args[1](batch, own, k))
		}
		return reduction.value(a, b)
	}
}

// onEngine returns a formula's value for each agent, and the gradient of the weighted sum of those.
func onEngine(t *testing.T, text string, batch, weights []float64) (values, gradient []float64) {
	t.Helper()
	env := testEnv()
	v, err := env.read(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	if err := torch.Run(func(s *torch.Session) error {
		s.SetThreads(1)
		e := &plain.Engine{Session: s, Options: torch.Options{Device: torch.CPU, DType: torch.Float64}}
		leaf := s.FromFloat64s(e.Options, batch, 2, populations, particles, 1).Leaf()
		given := map[*graph.Node]torch.Tensor{
			env.Graph.Variable("x", graph.Own): leaf.Narrow(0, 0, 1), env.Graph.Variable("y", graph.Own): leaf.Narrow(0, 1, 1),
		}
		for _, n := range graph.Find(graph.Noise, v.Nodes...) {
			given[n] = s.Full(e.Options, drawn, 1, populations, particles, 1)
		}
		result := e.Evaluate(0, given, nil, v.Nodes...)[0].Add(leaf.Narrow(0, 0, 1).Mul(s.Zeros(e.Options, 1)))
		sum := result.Mul(s.FromFloat64s(e.Options, weights, 1, populations, particles, 1)).SumAll()
		values, gradient = result.Float64s(), s.Grad([]torch.Tensor{sum}, []torch.Tensor{leaf}, nil)[0].Float64s()
		return nil
	}); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return values, gradient
}

func normals(r *rand.Rand, count int) []float64 {
	values := make([]float64, count)
	for i := range values {
		values[i] = r.NormFloat64()
	}
	return values
}

func TestRandomFormulasMatchTheirDefinitionsAndFiniteDifferences(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for form := range len(pointwise) + len(reductions) {
		for _, depth := range []int{1, 2, 2, 2, 2, 2, 3, 3, 3} {
			text, value := randomFormula(r, form, depth, false)
			batch, weights := normals(r, 2*agents), normals(r, agents)
			all := func(batch []float64) []float64 {
				values := make([]float64, agents)
				for i := range values {
					values[i] = value(batch, i, i)
				}
				return values
			}
			want := fd.Gradient(nil, func(batch []float64) float64 { return floats.Dot(all(batch), weights) }, batch, &fd.Settings{Formula: fd.Central})
			values, gradient := onEngine(t, text, batch, weights)
			if !floats.EqualApprox(values, all(batch), 1e-10) {
				t.Errorf("%s\n is %v,\n want %v", text, values, all(batch))
			} else if !floats.EqualApprox(gradient, want, 1e-5) {
				t.Errorf("%s\n has the gradient %v,\n want %v", text, gradient, want)
			}
		}
	}
}

func TestRandomFormulasUseEveryFunction(t *testing.T) {
	all := fmt.Sprint(pointwise, reductions)
	for name := range functions {
		// total is the mean of a stopping problem.
		if !strings.Contains(all, name+"(") && name != "total" {
			t.Errorf("no random formula calls %s", name)
		}
	}
}

// All agents stand at 0, where a careless formula has an infinite or undefined derivative.
func TestGradientsAreZeroAtSingularPoints(t *testing.T) {
	for _, text := range []string{
		"atan2(y, x)", "atan2(-y, -x)", "where(x > 1, log1p(x - 1), 0)", "norm([x, y])", "std(x)", "abs(x)", "abs(x)^1.5", "mean(x, y)", "pair_mean(norm([x - other.x, y - other.y]))",
		"where(x > 0, 1/x + log(x) + sqrt(x), 0)", "where(x == 0, 0, x^-1.5)", "where(mean(x) > 0, mean(log(x)), 0)",
		"pair_mean(where(x != other.x, 1/(x - other.x), 0))", "sqrt(pos(x))", "sqrt(max(x, 0))", "sqrt(abs(x))", "pos(x)^0.5", "pos(x)^0.7",
	} {
		values, gradient := onEngine(t, text, make([]float64, 2*agents), slices.Repeat([]float64{1}, agents))
		if slices.ContainsFunc(slices.Concat(values, gradient), func(v float64) bool { return v != 0 }) {
			t.Errorf("%s is %v with the gradient %v", text, values, gradient)
		}
	}
}
