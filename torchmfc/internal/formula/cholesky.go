package formula

import (
	"math"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// chol returns the lower triangular L with L L' = A. Unlike LAPACK's routine it accepts a singular A, since a
// correlation of 1 or a variance of 0 is an ordinary value of a parameter.
func (c call) chol() Value {
	const tolerance = 1e-12 // relative to the diagonal
	v := c.args[0]
	a := v.Numbers()
	if len(v.Shape) != 2 || v.Shape[0] != v.Shape[1] || a == nil {
		c.failf("chol takes a square matrix of numbers and parameters")
	}
	n := v.Shape[0]
	c.spend(n * n * n / 256)
	factor := make([]float64, n*n)
	for i := range n {
		for j := range i + 1 {
			rest, scale := a[i*n+j], math.Sqrt(math.Abs(a[i*n+i]*a[j*n+j]))
			if !(math.Abs(rest-a[j*n+i]) <= tolerance*scale) {
				c.failf("chol needs a symmetric matrix, but entry [%d][%d] is %v and entry [%[2]d][%[1]d] is %[4]v", i, j, rest, a[j*n+i])
			}
			for k := range j {
				rest -= factor[i*n+k] * factor[j*n+k]
			}
			switch pivot := factor[j*n+j]; {
			case j < i && pivot > 0:
				factor[i*n+j] = rest / pivot
			case j == i && rest > tolerance*scale:
				factor[i*n+j] = math.Sqrt(rest)
			case j == i && rest < -tolerance*scale, j < i && math.Abs(rest) > math.Sqrt(tolerance)*scale:
				c.failf("chol needs a positive semidefinite matrix, and its first %d rows and columns are not: no variables have such covariances", i+1)
			}
		}
	}
	return Build(v.Shape, 0, func(i int) *graph.Node { return c.g.Const(factor[i]) }).from(v)
}
