package trace

import (
	"slices"

	"gonum.org/v1/gonum/floats"
)

// Active returns a trace of the agents who have not stopped, in which all particles count alike. At each step it resamples
// each population by the survival probabilities, so a particle's place holds no one path. Where nobody is left, it keeps all.
func (t *Trace) Active() *Trace {
	if t.Survival == nil {
		return t
	}
	active := *t
	active.Survival = nil
	var chosen []int
	for weights := range slices.Chunk(t.Survival.Values, t.Particles) {
		chosen = append(chosen, resample(weights)...)
	}
	for _, paths := range []*[]Path{&active.States, &active.Controls, &active.Draws} {
		*paths = slices.DeleteFunc(slices.Clone(*paths), func(p Path) bool { return p.Value == t.Survival.Value })
		for i, p := range *paths {
			if !p.Common() {
				(*paths)[i] = p.taking(chosen, len(t.Times))
			}
		}
	}
	return &active
}

// resample returns as many indices as there are weights, each about in proportion to its weight (systematic resampling).
func resample(weights []float64) []int {
	sums := floats.CumSum(make([]float64, len(weights)), weights)
	total, indices := sums[len(sums)-1], make([]int, len(weights))
	for i := range indices {
		if indices[i] = i; total > 0 {
			indices[i], _ = slices.BinarySearch(sums, total*(float64(i)+0.5)/float64(len(weights)))
		}
	}
	return indices
}

// taking returns the path of the chosen particles, given for each time and population. A draw at time 0 gets all the times.
func (p Path) taking(chosen []int, times int) Path {
	q := p
	if q.Values = nil; p.Times == 1 {
		q.Times = times
	}
	for row := range q.Times * p.Populations {
		values := p.At(row/p.Populations, row%p.Populations)
		for _, i := range chosen[row*p.Particles:][:p.Particles] {
			q.Values = append(q.Values, values[i])
		}
	}
	return q
}
