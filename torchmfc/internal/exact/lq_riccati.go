package exact

import (
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// regulator is an ordinary linear-quadratic problem. With z the states, controls and noises of a
// step, the next states are move·z and the step costs z'·running·z.
type regulator struct {
	part            part
	states          []source
	steps, controls int

	move, running func(step int) *mat.Dense
	final, start  *mat.Dense // the last states' cost, and the first states' second moments
	noise         []float64  // variances

	// After solve, the best controls at a step are -gains·x, and an error r in them costs r'·curvatures·r.
	gains, curvatures []*mat.Dense
}

// unbounded names a control through which the cost falls without limit.
type unbounded struct{ step, control int }

// solve runs Riccati's recursion, and returns the least cost.
func (r *regulator) solve() (cost float64, _ *unbounded) {
	n, k := len(r.states), len(r.states)+r.controls
	r.gains, r.curvatures = make([]*mat.Dense, r.steps), make([]*mat.Dense, r.steps)
	// sizes is the recursion in absolute values. An entry of the value that is tiny beside its size is only rounding error.
	value, sizes := r.final, absolute(r.final)
	for step := r.steps - 1; step >= 0; step-- {
		move, running := r.move(step), r.running(step)
		total, totalSizes := pullBack(running, move, value), pullBack(absolute(running), absolute(move), sizes)
		if !graph.Finite(mat.Sum(totalSizes)) {
			return math.NaN(), nil
		}
		for i, variance := range r.noise {
			cost += total.At(k+i, k+i) * variance
		}
		curvature, slope := mat.DenseCopyOf(total.Slice(n, k, n, k)), total.Slice(n, k, 0, n)
		gain, control := minimise(curvature, slope, totalSizes.Slice(n, k, n, k), totalSizes.Slice(n, k, 0, n))
		if gain == nil {
			return 0, &unbounded{step, control}
		}
		r.gains[step], r.curvatures[step] = gain, curvature
		var saved mat.Dense
		saved.Mul(slope.T(), gain)
		value, sizes = &mat.Dense{}, absolute(&saved)
		value.Sub(total.Slice(0, n, 0, n), &saved)
		sizes.Add(sizes, absolute(total.Slice(0, n, 0, n)))
	}
	var weighted mat.Dense
	weighted.MulElem(value, r.start)
	return cost + mat.Sum(&weighted), nil
}

// pullBack returns the symmetric part of cost + move'·value·move. Rounding leaves an antisymmetric part, which would grow.
func pullBack(cost, move, value *mat.Dense) *mat.Dense {
	var later, total mat.Dense
	later.Product(move.T(), value, move)
	total.Apply(func(i, j int, c float64) float64 { return c + (later.At(i, j)+later.At(j, i))/2 }, cost)
	return &total
}

func absolute(m mat.Matrix) *mat.Dense {
	var result mat.Dense
	result.Apply(func(_, _ int, v float64) float64 { return math.Abs(v) }, m)
	return &result
}

// minimise returns the gain for which u = -gain·x minimises u'·curvature·u + 2u'·slope·x. A
// direction that changes nothing gets no control. If there is no minimum, it returns nil and the
// control that is most to blame.
func minimise(curvature, slope, curvatureSizes, slopeSizes mat.Matrix) (gain *mat.Dense, control int) {
	const rounding = 1e-10
	controls, states := slope.Dims()
	units, scaled := make([]float64, controls), mat.NewSymDense(controls, nil)
	for i := range units {
		if units[i] = 1 / math.Sqrt(curvatureSizes.At(i, i)); !graph.Finite(units[i]) {
			units[i] = 1
		}
		for j := range i + 1 {
			scaled.SetSym(i, j, curvature.At(i, j)*units[i]*units[j])
		}
	}
	var eigen mat.EigenSym
	var vectors mat.Dense
	if !eigen.Factorize(scaled, true) {
		return nil, 0
	}
	eigen.VectorsTo(&vectors)
	gain = mat.NewDense(controls, states, nil)
	for i, value := range eigen.Values(nil) {
		column := mat.Col(nil, i, &vectors)
		direction := mat.NewVecDense(controls, floats.MulTo(make([]float64, controls), column, units))
		var along, size mat.VecDense
		along.MulVec(slope.T(), direction)
		if value > rounding {
			gain.RankOne(gain, 1/value, direction, &along)
			continue
		}
		size.MulVec(slopeSizes.T(), absolute(direction).ColView(0))
		falls := value < -rounding
		for j := range states {
			falls = falls || math.Abs(along.AtVec(j)) > math.Sqrt(rounding)*size.AtVec(j)
		}
		if falls {
			floats.Mul(column, column)
			return nil, floats.MaxIdx(column)
		}
	}
	return gain, 0
}
