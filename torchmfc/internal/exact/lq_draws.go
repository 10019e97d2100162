package exact

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// maxDrawNoises is the most noises that one random draw, such as a jump times its size, may read.
const maxDrawNoises = 8

// draws splits the randomness of formulas into independent draws of known mean and variance.
type draws struct {
	traits  map[*graph.Node]drawTraits
	claimed map[*graph.Node]bool // the noises that some draw reads
}

// drawTraits describes an elementwise formula of constants and noises. Any other has the zero value.
type drawTraits struct {
	pure, polynomial bool
	noises           []*graph.Node
}

func newDraws() draws { return draws{map[*graph.Node]drawTraits{}, map[*graph.Node]bool{}} }

func (d draws) describe(n *graph.Node) drawTraits {
	t, ok := d.traits[n]
	if ok {
		return t
	}
	switch {
	case n.Op == graph.Const:
		t = drawTraits{true, true, nil}
	case n.Op == graph.Noise:
		t = drawTraits{true, true, []*graph.Node{n}}
	case n.Op.Elementwise():
		t = drawTraits{true, slices.Contains([]graph.Op{graph.Add, graph.Sub, graph.Mul, graph.Neg}, n.Op) || isIdentity(n), nil}
		for _, a := range n.Args {
			arg := d.describe(a)
			t.pure, t.polynomial = t.pure && arg.pure, t.polynomial && arg.polynomial
			for _, noise := range arg.noises {
				if !slices.Contains(t.noises, noise) {
					t.noises = append(t.noises, noise)
				}
			}
		}
		if !t.pure || len(t.noises) > maxDrawNoises {
			t = drawTraits{}
		}
	}
	d.traits[n] = t
	return t
}

// independent reports whether n has two arguments that share no noise.
func (d draws) independent(n *graph.Node) bool {
	return len(n.Args) == 2 && len(d.describe(n.Args[0]).noises)+len(d.describe(n.Args[1]).noises) == len(d.describe(n).noises)
}

// indivisible reports whether n is random, and is to be taken as one draw and not as a polynomial of smaller ones.
func (d draws) indivisible(n *graph.Node) bool {
	t := d.describe(n)
	switch {
	case len(t.noises) == 0 || isIdentity(n) || n.Op == graph.Neg:
		return false
	case n.Op == graph.Noise:
		return true
	case n.Op == graph.Add || n.Op == graph.Sub:
		return !d.independent(n) && !t.polynomial && len(t.noises) == 1
	case n.Op == graph.Mul:
		return n.Args[1].Op != graph.Const && d.independent(n)
	}
	return true
}

// claim returns the draw n, unless it shares a noise with another, mixes noises of different
// scopes, or has no known variance.
func (d draws) claim(n *graph.Node) (s source, ok bool) {
	for _, noise := range d.describe(n).noises {
		if d.claimed[noise] || noise.Axes != n.Axes {
			return s, false
		}
		d.claimed[noise] = true
	}
	expectation, variance := d.moments(n)
	return source{n, expectation, variance}, graph.Finite(variance)
}

// moments returns the expectation and variance of a formula of noises, or NaN.
func (d draws) moments(n *graph.Node) (expectation, variance float64) {
	switch noises := d.describe(n).noises; {
	case n.Op == graph.Const:
		return n.Value, 0
	case n.Law == graph.Normal:
		return 0, 1
	case n.Law == graph.Uniform:
		return 0.5, 1.0 / 12
	case isIdentity(n):
		return d.moments(n.Args[0])
	case n.Op == graph.Neg:
		m, v := d.moments(n.Args[0])
		return -m, v
	case wholeNumbers(n) > 0:
		count := wholeNumbers(n)
		return (count - 1) / 2, (count*count - 1) / 12
	case (n.Op == graph.Add || n.Op == graph.Sub || n.Op == graph.Mul) && d.independent(n):
		m, v := d.moments(n.Args[0])
		k, w := d.moments(n.Args[1])
		if n.Op == graph.Mul {
			return m * k, v*w + v*k*k + w*m*m
		}
		return n.Compute(m, k), v + w
	case len(noises) == 1 && (noises[0].Law == graph.Normal || noises[0].Law == graph.Uniform):
		return integrated(n, noises[0].Law)
	}
	return math.NaN(), math.NaN()
}

// wholeNumbers returns k if n is randint(0, k - 1), and otherwise 0. A wide range has too many jumps to integrate.
func wholeNumbers(n *graph.Node) float64 {
	if n.Op != graph.Min || n.Args[0].Op != graph.Floor {
		return 0
	}
	count, scaled := n.Args[1].Value+1, n.Args[0].Args[0]
	if n.Args[1].Op != graph.Const || count != math.Floor(count) || scaled.Op != graph.Mul || scaled.Args[0].Law != graph.Uniform || !scaled.Args[1].Is(count) {
		return 0
	}
	return count
}

// integrated returns the expectation and variance of a formula of one normal or uniform noise by quadrature, or NaN.
func integrated(n *graph.Node, law *graph.Law) (expectation, variance float64) {
	const panels, reach, margin = 256, 12, 1e-14
	low, high, beyond, density := margin, 1-margin, margin, func(float64) float64 { return 1 }
	if law == graph.Normal {
		low, high, beyond, density = -reach, reach, 1, distuv.UnitNormal.Prob
	}
	f := graph.NewCurve(n)
	knots, complete := f.Knots(low, high, panels)
	if !complete {
		return math.NaN(), math.NaN()
	}
	expectation = integral(func(x float64) float64 { return f.At(x) * density(x) }, knots, beyond)
	return expectation, integral(func(x float64) float64 { return math.Pow(f.At(x)-expectation, 2) * density(x) }, knots, beyond)
}

// integral applies Simpson's rule adaptively between successive knots. The integrand must be smooth between them, since jumps
// can fool the rule's estimate of its error. It returns NaN if the rule does not converge, or if the integrand's values at
// the two ends, held over the further length beyond, would matter.
func integral(integrand func(float64) float64, knots []float64, beyond float64) float64 {
	const deepest, mostValues, tolerance = 40, 1 << 17, 1e-13
	low, high, size, values := knots[0], knots[len(knots)-1], 0.0, 0
	var integrate func(a, b, fa, fm, fb float64, depth int) float64
	integrate = func(a, b, fa, fm, fb float64, depth int) float64 {
		m := (a + b) / 2
		left, right := integrand((a+m)/2), integrand((m+b)/2)
		coarse, fine := (b-a)*(fa+4*fm+fb)/6, (b-a)*(fa+4*left+2*fm+4*right+fb)/12
		switch values += 2; {
		case math.Abs(fine-coarse) <= tolerance*size || m == a || m == b:
			return fine
		case depth == deepest && math.Abs(fine) <= 1e4*tolerance*size:
			return fine
		case depth == deepest || values > mostValues:
			return math.NaN()
		}
		return integrate(a, m, fa, left, fm, depth+1) + integrate(m, b, fm, right, fb, depth+1)
	}
	// A first pass finds the integral's size, to which the tolerance is relative.
	for i, b := range knots[1:] {
		size += math.Abs(integrand((knots[i]+b)/2)) * (b - knots[i])
	}
	sum, bulk := 0.0, 0.0
	for i, b := range knots[1:] {
		a := knots[i]
		panel := integrate(a, b, integrand(a), integrand((a+b)/2), integrand(b), 0)
		sum, bulk = sum+panel, bulk+math.Abs(panel)
	}
	if tails := (math.Abs(integrand(low)) + math.Abs(integrand(high))) * beyond; tails > 1e-7*bulk {
		return math.NaN()
	}
	return sum
}
