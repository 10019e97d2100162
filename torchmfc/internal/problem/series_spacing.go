package problem

import (
	"math"
	"slices"
)

// spacing describes the gaps between the times of a series.
type spacing struct {
	usual             float64 // the mean of the commonest gaps
	narrowest, widest float64 // of those
	even              bool    // they are at least three, and more than half of all
}

// commonGaps finds the gaps that are alike by Boyer and Moore's majority vote.
func commonGaps(times []float64, alike func(a, b float64) bool) spacing {
	candidate, votes := 0.0, 0
	for i := 1; i < len(times); i++ {
		if gap := times[i] - times[i-1]; votes == 0 {
			candidate, votes = gap, 1
		} else if alike(gap, candidate) {
			votes++
		} else {
			votes--
		}
	}
	s, count := spacing{narrowest: math.Inf(1)}, 0
	for i := 1; i < len(times); i++ {
		if gap := times[i] - times[i-1]; alike(gap, candidate) {
			s.usual, s.narrowest, s.widest = s.usual+gap, min(s.narrowest, gap), max(s.widest, gap)
			count++
		}
	}
	s.usual, s.even = s.usual/float64(max(count, 1)), count >= 3 && 2*count >= len(times)
	return s
}

// measureSpacing takes gaps as alike if they differ no more than the lengths of months do.
func measureSpacing(times []float64) spacing {
	return commonGaps(times, func(a, b float64) bool { return math.Abs(a-b) <= 0.12*b })
}

func (s spacing) isHole(gap float64) bool { return s.even && gap > 1.5*s.usual }

// undoRounding moves times that were rounded to multiples of digit, such as 0.17 for ten minutes,
// back to where they were: on the steps, or on an even grid that is a simple fraction of a step.
func undoRounding(times []float64, digit, dt float64) {
	if digit == 0 {
		return
	}
	off := func(grid float64) func(float64) bool {
		return func(t float64) bool { return math.Abs(t-math.Round(t/grid)*grid) > 0.501*digit }
	}
	// On a grid that is hardly coarser than the rounding, any time would find a place.
	coarse := func(grid float64) bool { return grid >= 1.5*digit }
	fits := func(grid float64) bool {
		return coarse(grid) && !off(grid)(times[len(times)-1]) && !slices.ContainsFunc(times, off(grid))
	}
	snap := func(grid float64) {
		isOff := off(grid)
		for i, t := range times {
			if exact := math.Round(t/grid) * grid; !isOff(t) && math.Abs(exact-t) > 1e-9*grid {
				times[i] = exact
			}
		}
	}
	if fits(dt) {
		snap(dt)
		return
	}
	s := commonGaps(times, func(a, b float64) bool { return math.Abs(a-b) <= 1.01*digit })
	if s.even && s.widest-s.narrowest < digit/2 {
		return // Gaps that are all the same were not rounded.
	}
	const finest = 360
	for parts := 1.0; parts <= finest && s.even; parts++ {
		if grid := math.Round(s.usual/dt*parts) * dt / parts; math.Abs(grid-s.usual) < digit && fits(grid) {
			snap(grid)
			return
		}
	}
	if dt >= 10*digit {
		snap(dt)
	}
}
