package chart

import (
	"math"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
)

// Axis is a labelled range.
type Axis struct {
	Label string
	// Min and Max are taken from the marks if they are equal.
	Min, Max float64
	// Log is a logarithmic scale for y, Whole has ticks at integers only, and Reverse runs from Max to Min.
	Log, Whole, Reverse bool
	// Names, if set, label the positions 0, 1, ... instead of numbers.
	Names []string
}

// Covering returns the axis with a range that holds all the values, and a little more.
func (a Axis) Covering(values ...[]float64) Axis {
	low, high := math.Inf(1), math.Inf(-1)
	for _, some := range values {
		for _, v := range some {
			if v = a.scaled(v); finite(v) {
				low, high = min(low, v), max(high, v)
			}
		}
	}
	if low > high {
		low, high = 0, 1
	}
	room := 0.04 * (high - low)
	if size := max(-low, high); high-low <= 1e-6*size { // equal but for float32 rounding
		if room = 0.1 * size; size == 0 {
			room = 1
		}
	}
	if a.Min, a.Max = low-room, high+room; a.Log {
		a.Min, a.Max = math.Exp(a.Min), math.Exp(a.Max)
	}
	return a
}

// scaled returns the coordinate that gonum plots for a value. We take logarithms ourselves, because gonum's
// logarithmic scale reserves the wrong space for the axis's label.
func (a Axis) scaled(v float64) float64 {
	if a.Log {
		return math.Log(v)
	}
	return v
}

// axes returns the panel's axes with their ranges filled in.
func (panel Panel) axes() (x, y Axis) {
	var xs, ys [][]float64
	for _, m := range panel.Marks {
		mx, my := m.extent()
		xs, ys = append(xs, mx), append(ys, my)
	}
	if x = panel.X; x.Min == x.Max {
		x = x.Covering(xs...)
	}
	if y = panel.Y; y.Min == y.Max {
		y = y.Covering(ys...)
	}
	return x, y
}

func (a Axis) configure(axis *plot.Axis, length vg.Length, across bool) {
	axis.Min, axis.Max, axis.Padding = a.scaled(a.Min), a.scaled(a.Max), 0
	axis.Label.Text, axis.Label.Padding = fitted(a.Label, length), 2
	axis.Label.TextStyle.Font, axis.Label.TextStyle.Color = labelFont, ink
	axis.Tick.Label.Font, axis.Tick.Label.Color = tickFont, ink
	if axis.Tick.Length = 3; across {
		axis.Tick.Length = 5 // which keeps the labels clear of the lowest one on the other axis
	}
	axis.Tick.Marker = plot.ConstantTicks(a.ticks(length, across))
	if a.Reverse {
		axis.Scale = plot.InvertedScale{Normalizer: axis.Scale}
	}
}

// ticks returns as many round ticks as leave room between their labels.
func (a Axis) ticks(length vg.Length, across bool) (ticks []plot.Tick) {
	if a.Names != nil {
		for i, name := range a.Names {
			ticks = append(ticks, plot.Tick{Value: float64(i), Label: fitted(name, FullWidth/3)})
		}
		return ticks
	}
	for most := min(max(float64(length)/20, 5), 8); ; most-- {
		values, widest := a.roundValues(most), vg.Length(0)
		ticks = nil
		for _, v := range values {
			label := strconv.FormatFloat(v, 'g', 7, 64)
			ticks, widest = append(ticks, plot.Tick{Value: a.scaled(v), Label: label}), max(widest, labels.Width(label))
		}
		if !across || most <= 3 || (widest+6)*vg.Length(len(ticks)) <= length {
			return ticks
		}
	}
}

// roundValues returns round numbers within the range, no more than about the given count.
func (a Axis) roundValues(most float64) (values []float64) {
	if !a.Log || a.Max < 10*a.Min {
		return multiples(a.Min, a.Max, most, a.Whole)
	}
	low, high := math.Log10(a.Min), math.Log10(a.Max)
	factors := []float64{1}
	if high-low < 2.5 {
		factors, low, most = []float64{1, 3}, low-1, 4
	}
	for _, exponent := range multiples(low, high, most, true) {
		for _, factor := range factors {
			if v := factor * math.Pow(10, exponent); a.Min <= v && v <= a.Max {
				values = append(values, v)
			}
		}
	}
	return values
}

// multiples returns the multiples between low and high of a step that is 1, 2 or 5 times a power of ten.
func multiples(low, high, most float64, whole bool) (values []float64) {
	least := (high - low) / most
	if whole {
		least = max(least, 1)
	}
	step := math.Pow(10, math.Floor(math.Log10(least)))
	for _, factor := range []float64{2, 2.5, 2} {
		if step < least {
			step *= factor
		}
	}
	for i := range int(most) + 1 {
		if v := (math.Ceil(low/step) + float64(i)) * step; v <= high+1e-9*step {
			values = append(values, v)
		}
	}
	return values
}

func finite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }

// Share returns how far along a linear axis a value lies: 0 at Min and 1 at Max.
func (a Axis) Share(v float64) float64 { return (v - a.Min) / (a.Max - a.Min) }
