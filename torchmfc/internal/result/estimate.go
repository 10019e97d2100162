package result

import (
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

// Estimated returns the estimate from independent samples. With one sample the error is 0.
//
// The samples' own spread is uncertain when they are few, or when a few of them make up most of it. So the error is
// widened, by Student's factor and for skew, so that the mean lies within two errors of the truth about 19 times in 20.
func Estimated(samples []float64) Estimate {
	if len(samples) == 1 {
		return Estimate{Mean: samples[0]}
	}
	mean, deviation := stat.MeanStdDev(samples, nil)
	stderr := stat.StdErr(deviation, float64(len(samples)))
	if freedom := Freedom(samples); freedom > 0 {
		// The second term is the shift of the quantile in the Edgeworth expansion. The skew of a few samples says nothing.
		n, widening := float64(len(samples)), Student(freedom)
		if skew := math.Abs(stat.Skew(samples, nil)); n >= 16 && skew <= n { // equal samples have no finite skew
			widening += skew * (2*z*z + 1) / (6 * z * math.Sqrt(n))
		}
		stderr *= widening
	}
	return Estimate{mean, stderr}
}

// z is the normal quantile of a two-sided 95% interval.
const z = 1.959963984540054

// Student returns how many times wider Student's 95% interval is than the normal one.
func Student(freedom float64) float64 {
	return distuv.StudentsT{Sigma: 1, Nu: freedom}.Quantile(0.975) / z
}

// Freedom returns the degrees of freedom of the samples' variance: one less than their number, or fewer if their tails
// are heavy (Satterthwaite's approximation, from their kurtosis). It is NaN if they are all equal or not all finite.
func Freedom(samples []float64) float64 {
	n := float64(len(samples))
	mean, deviation := stat.PopMeanStdDev(samples, nil)
	kurtosis := 0.0
	for _, x := range samples {
		kurtosis += math.Pow((x-mean)/deviation, 4) / n
	}
	return max(1, min(n-1, 2*n/(kurtosis-(n-3)/(n-1))))
}

// Refinement is how far a cost moves when each step is divided into Substeps Euler steps, under the same policy.
type Refinement struct {
	Substeps int `json:"substeps"`
	Estimate
}

// Paired returns the mean of a less b, whose samples met the same noise.
func Paired(a, b []float64) Estimate { return Estimated(floats.SubTo(make([]float64, len(a)), a, b)) }

// Finite reports whether both numbers are.
func (e Estimate) Finite() bool { return !math.IsNaN(e.Mean-e.Mean) && !math.IsNaN(e.Stderr-e.Stderr) }
