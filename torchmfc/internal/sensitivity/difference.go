package sensitivity

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

const (
	// firstStep is the widest change of a parameter, as a share of its size. It is not round, so that the loader
	// refuses it for a parameter that must be whole. A wide step keeps the noise low where a parameter moves discrete events.
	firstStep = 0.0937541
	// Each further step is a quarter of the one before.
	shrink, steps = 4, 9
	// tolerance is the share of the derivative that the cost's higher derivatives may make up over a step.
	tolerance = 0.01
)

// stencil is a difference formula. Its points are shares of the step.
type stencil struct {
	points []float64
	// slope weights the costs at the points to give the derivative times the step.
	// Each of bends gives a term of higher order, which must be small for the step to be short enough.
	slope []float64
	bends [][]float64
}

var (
	central = stencil{
		[]float64{-1, 1, -0.5, 0.5, 0}, []float64{1. / 6, -1. / 6, -8. / 6, 8. / 6, 0},
		[][]float64{{-1. / 6, 1. / 6, 1. / 3, -1. / 3, 0}, {1. / 6, 1. / 6, -4. / 6, -4. / 6, 1}},
	}
	oneSided = stencil{[]float64{1, 2. / 3, 1. / 3, 0}, []float64{1, -4.5, 9, -5.5}, [][]float64{{1, -3, 3, -1}}}
)

// costs returns samples of the cost with a parameter changed by an amount, always on the same noise.
// It returns a [fault.Input] if the problem does not allow that value.
type costs func(change float64) ([]float64, error)

// quotient is one stencil at one step.
type quotient struct {
	result.Estimate
	step float64
	// straight says that the step is short enough, and flat that no sample changed at all.
	straight, flat bool
}

// apply evaluates the stencil. Rounding is the relative error of a cost.
func (s stencil) apply(f costs, step, rounding float64) (q quotient, err error) {
	samples := make([][]float64, len(s.points))
	for i, point := range s.points {
		if samples[i], err = f(point * step); err != nil {
			return q, err
		}
	}
	base := samples[len(samples)-1]
	combine := func(weights []float64) result.Estimate {
		sum := make([]float64, len(base))
		for i, weight := range weights {
			for j := range sum {
				sum[j] += weight * (samples[i][j] - base[j]) / step
			}
		}
		return result.Estimated(sum)
	}
	q = quotient{combine(s.slope), math.Abs(step), true, true}
	for _, costs := range samples {
		q.flat = q.flat && floats.Equal(costs, base)
	}
	if q.flat {
		return q, nil
	}
	lost := rounding * floats.Norm(base, 1) / float64(len(base)) * floats.Norm(s.slope, 2) / q.step
	for _, weights := range s.bends {
		bend := combine(weights)
		q.straight = q.straight && math.Abs(bend.Mean) <= max(tolerance*math.Abs(q.Mean), 3*bend.Stderr, 3*lost)
	}
	q.Stderr = math.Hypot(q.Stderr, lost)
	return q, nil
}

// derivative is the outcome for one parameter: a quotient, or in none the reason why there is no derivative.
type derivative struct {
	quotient
	note, none string
}

// differentiate finds the widest step over which the cost is nearly a parabola. At the end of a parameter's
// range, such as a rate of 0, it steps to one side. Size is the parameter's.
func differentiate(f costs, size, rounding float64) (d derivative, err error) {
	var refusal error
	for _, side := range []struct {
		stencil
		sign float64
		note string
	}{{central, 1, ""}, {oneSided, 1, "from above"}, {oneSided, -1, "from below"}} {
		var widest *quotient
		for level := range steps {
			step := firstStep * size / math.Pow(shrink, float64(level))
			q, err := side.apply(f, side.sign*step, rounding)
			if errors.Is(err, fault.Input) {
				// Much shorter steps would only pass within the tolerance of the check that refused this one.
				if refusal = cmp.Or(refusal, err); level == 3 {
					break
				}
				continue
			} else if err != nil {
				return d, err
			}
			if q.straight && (!q.flat || widest == nil) {
				return derivative{quotient: q, note: side.note}, nil
			}
			if widest == nil {
				widest = &q
			}
			if q.flat {
				break
			}
		}
		if widest != nil {
			d.none = fmt.Sprintf("the cost changes in steps; over a change of %.3g its slope is %.4g", widest.step, widest.Mean)
			return d, nil
		}
	}
	d.none = "it cannot change a little: " + refusal.Error()
	return d, errRefused
}

var errRefused = errors.New("the problem refuses every change")
