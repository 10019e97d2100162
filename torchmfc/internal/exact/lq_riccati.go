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

// stage is the solution from one step on: the cost is x'·value·x + noise.
type stage struct {
	// sizes is the recursion in absolute values. An entry of the value that is tiny beside its size is only rounding error.
	value, sizes    *mat.Dense
	noise           float64
	gain, curvature *mat.Dense
}

// back is one step of Riccati's recursion. If it fails, the gain is nil, and control is the one to blame, or -1 after an overflow.
func (r *regulator) back(later stage, move, running *mat.Dense) (s stage, control int) {
	n, k := len(r.states), len(r.states)+r.controls
	total, totalSizes := pullBack(running, move, later.value), pullBack(absolute(running), absolute(move), later.sizes)
	if !graph.Finite(mat.Sum(totalSizes)) {
		return s, -1
	}
	s.noise = later.noise
	for i, variance := range r.noise {
		s.noise += total.At(k+i, k+i) * variance
	}
	s.curvature = mat.DenseCopyOf(total.Slice(n, k, n, k))
	slope := total.Slice(n, k, 0, n)
	if s.gain, control = minimise(s.curvature, slope, totalSizes.Slice(n, k, n, k), totalSizes.Slice(n, k, 0, n)); s.gain == nil {
		return s, control
	}
	var saved mat.Dense
	saved.Mul(slope.T(), s.gain)
	s.value, s.sizes = &mat.Dense{}, absolute(&saved)
	s.value.Sub(total.Slice(0, n, 0, n), &saved)
	s.sizes.Add(s.sizes, absolute(total.Slice(0, n, 0, n)))
	return s, 0
}

// failure is the result of a solver whose recursion failed at a step.
func failure(step, control int) (float64, *unbounded) {
	if control < 0 {
		return math.NaN(), nil
	}
	return 0, &unbounded{step, control}
}

// cost returns the expected cost if the stage is the first.
func (r *regulator) cost(first stage) float64 {
	var weighted mat.Dense
	weighted.MulElem(first.value, r.start)
	return first.noise + mat.Sum(&weighted)
}

// solve runs Riccati's recursion, and returns the least cost.
func (r *regulator) solve() (float64, *unbounded) {
	r.gains, r.curvatures = make([]*mat.Dense, r.steps), make([]*mat.Dense, r.steps)
	s := stage{value: r.final, sizes: absolute(r.final)}
	for step := r.steps - 1; step >= 0; step-- {
		var control int
		if s, control = r.back(s, r.move(step), r.running(step)); s.gain == nil {
			return failure(step, control)
		}
		r.gains[step], r.curvatures[step] = s.gain, s.curvature
	}
	return r.cost(s), nil
}

// solveStationary finds the recursion's fixed point for an infinite horizon, where each step discounts by the factor.
// The cost is NaN if there is none. That is also so if a last step alone would have no lower bound, as where a state can be sold
// at a profit: an infinite horizon has no last step, so the problem may still be well-posed.
func (r *regulator) solveStationary(factor float64) (float64, *unbounded) {
	const tolerance, mostStretches = 1e-13, 20
	move, running := r.move(0), r.running(0)
	move.Scale(math.Sqrt(factor), move)
	s := stage{value: r.final, sizes: r.final}
	for range mostStretches * r.steps {
		later := stage{value: s.value, sizes: s.sizes}
		if s, _ = r.back(later, move, running); s.gain == nil {
			break
		}
		var excess mat.Dense
		excess.Apply(func(i, j int, v float64) float64 {
			return math.Abs(v-later.value.At(i, j)) - tolerance*s.sizes.At(i, j)
		}, s.value)
		if mat.Max(&excess) <= 0 {
			r.gains, r.curvatures, s.noise = []*mat.Dense{s.gain}, []*mat.Dense{s.curvature}, s.noise/(1-factor)
			return r.cost(s), nil
		}
		s.sizes = absolute(s.value) // carried along, the sizes would grow without limit
	}
	return math.NaN(), nil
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
