package exact_test

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/torchmfc/torchmfc/torchmfc/internal/exact"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
)

func optimum(t *testing.T, text string, particles int, sets ...string) float64 {
	t.Helper()
	lq, err := exact.Solve(testbed.Load(t, text, sets...), particles)
	if err != nil || lq == nil {
		t.Fatalf("%v: got %v, %v", sets, lq, err)
	}
	return lq.Optimal
}

// algebraicRiccati solves P = Q + A'PA - A'PB (R + B'PB)^-1 B'PA from the stable eigenvectors of the symplectic matrix.
// The eigenvalues must be real.
func algebraicRiccati(a, b, q mat.Matrix, r float64) *mat.Dense {
	n, _ := a.Dims()
	var inverse, reach, p mat.Dense
	_ = inverse.Inverse(a.T())
	reach.Product(b, b.T(), &inverse)
	reach.Scale(1/r, &reach)
	var corner, priced, top, bottom, z mat.Dense
	corner.Mul(&reach, q)
	corner.Add(&corner, a)
	reach.Scale(-1, &reach)
	top.Augment(&corner, &reach)
	priced.Mul(&inverse, q)
	priced.Scale(-1, &priced)
	bottom.Augment(&priced, &inverse)
	z.Stack(&top, &bottom)
	var eigen mat.Eigen
	var vectors mat.CDense
	eigen.Factorize(&z, mat.EigenRight)
	eigen.VectorsTo(&vectors)
	stable, column := mat.NewDense(2*n, n, nil), 0
	for j, value := range eigen.Values(nil) {
		if math.Abs(real(value)) < 1 {
			for i := range 2 * n {
				stable.Set(i, column, real(vectors.At(i, j)))
			}
			column++
		}
	}
	_ = p.Solve(stable.Slice(0, n, 0, n).T(), stable.Slice(n, 2*n, 0, n).T())
	return &p
}

func TestStationaryOptimumSolvesTheAlgebraicRiccatiEquation(t *testing.T) {
	const text = `kind = "control"
time = { horizon = inf, dt = 0.25, discount = 0.2 }
noise.W = "brownian()"
common_noise.B = "brownian()"
state.x = { init = "normal(1, 0.5)", d = "(0.4*x + v - 0.1*mean(x))*dt + 0.3*dB" }
state.v = { init = 0, d = "(u - 3*v)*dt + 0.6*dW" }
control.u = {}
cost.running = "x^2 + 2*mean(x)^2 + 0.5*u^2"
`
	const dt, n = 0.25, 10.0
	beta := math.Exp(-0.2 * dt)
	part := func(growth, weight, start, noiseX, noiseV float64) float64 {
		a, b := mat.NewDense(2, 2, []float64{1 + growth*dt, dt, 0, 1 - 3*dt}), mat.NewDense(2, 1, []float64{0, dt})
		a.Scale(math.Sqrt(beta), a)
		b.Scale(math.Sqrt(beta), b)
		p := algebraicRiccati(a, b, mat.NewDiagDense(2, []float64{weight * dt, 0}), 0.5*dt)
		return p.At(0, 0)*start + beta/(1-beta)*dt*(p.At(0, 0)*noiseX+p.At(1, 1)*noiseV)
	}
	want := part(0.3, 3, 1+0.25/n, 0.09, 0.36/n) + part(0.4, 1, 0.25*(1-1/n), 0, 0.36*(1-1/n))
	if got := optimum(t, text, n); math.Abs(got-want) > 1e-9*want {
		t.Errorf("got %v, want %v", got, want)
	}
	// No control holds a state that grows faster than it is discounted.
	if lq, err := exact.Solve(testbed.Load(t, text, "state.x.d=0.4*x*dt", "state.v.d=(u + v)*dt"), n); lq != nil || err != nil {
		t.Errorf("an infinite cost gives %v, %v", lq, err)
	}
}

const taxed = `kind = "control"
time = { horizon = 2, steps = 8, substeps = 2 }
noise.W = "brownian()"
common_noise.B = "brownian()"
let = { rate = "r", weight = 1 }
state.x = { init = "normal(1, 0.5)", d = "(u + rate - x)*dt + 0.5*dW + 0.3*dB" }
control = { u = {}, r = { common = true } }
cost = { running = "weight*(x^2 + u^2 + 0.3*rate^2 + 0.2*u*rate)", terminal = "weight*(x - 2)^2" }
`

func TestACommonControlHasTheOptimumOfTheMeanOfOwnOnes(t *testing.T) {
	got, want := optimum(t, taxed, 5), optimum(t, taxed, 5, "control.r.common=false", "let.rate=mean(r)")
	if math.Abs(got-want) > 1e-10 {
		t.Errorf("got %v, want %v", got, want)
	}
	if lq, err := exact.Solve(testbed.Load(t, taxed, "control.r.constant=true"), 5); lq != nil || err != nil {
		t.Errorf("a constant control gives %v, %v", lq, err)
	}
}

func TestADiscountIsAFactorOfEveryCost(t *testing.T) {
	got, want := optimum(t, taxed, 5, "time.discount=0.7"), optimum(t, taxed, 5, "let.weight=exp(-0.7*t)")
	if math.Abs(got-want) > 1e-10 {
		t.Errorf("got %v, want %v", got, want)
	}
}
