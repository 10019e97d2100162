package plain

import (
	"cmp"
	"context"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
)

// coupledBatches is how many batches are measured when the cost couples a batch's populations.
const coupledBatches = 16

// Samples holds independent samples of each term of a cost, as [term][sample].
type Samples [][]float64

// Total returns the samples of the sum of the terms.
func (s Samples) Total() []float64 {
	if len(s) == 0 {
		return []float64{0}
	}
	total := make([]float64, len(s[0]))
	for _, term := range s {
		floats.Add(total, term)
	}
	return total
}

// Coupled reports whether the cost reads all populations of a batch at once.
func Coupled(p *graph.Program) bool { return len(graph.Find(graph.OverallMean, p.Roots()...)) > 0 }

// Measure samples a program's cost without gradients, one sample for each population. If the
// program is Coupled, a sample is the mean over a whole batch of the given size instead.
//
// It runs in batches, whose keys count up from k. They depend only on the size and the number of
// steps, so that two policies meet the same noise. If ctx ends, it returns the cause.
func (e *Engine) Measure(ctx context.Context, p *graph.Program, w Weights, size graph.Size, k key.Key) (Samples, error) {
	coupled := Coupled(p)
	samples := make(Samples, len(p.Costs))
	var likelihood []float64
	err := e.Record(ctx, p, w, size, k, nil, func(sim *Simulation, r Result) {
		for _, ratio := range sim.Likelihood {
			likelihood = append(likelihood, float64(ratio))
		}
		for i, term := range r.Terms {
			if values := term.Float64s(); coupled {
				samples[i] = append(samples[i], stat.Mean(values, nil))
			} else {
				samples[i] = append(samples[i], values[:min(len(values), size.Populations-len(samples[i]))]...)
			}
		}
	})
	for _, term := range samples {
		if likelihood != nil && err == nil {
			reweight(term, likelihood[:len(term)])
		}
	}
	return samples, err
}

// Record runs the batches of [Engine.Measure], records the given nodes, and has read look at each result.
func (e *Engine) Record(ctx context.Context, p *graph.Program, w Weights, size graph.Size, k key.Key, record []*graph.Node, read func(*Simulation, Result)) error {
	batches, batch := e.batches(p, size)
	return e.Session.Try(func() {
		sim := e.Bind(p, batch, record...)
		defer sim.Free()
		for range batches {
			if ctx.Err() != nil {
				e.Session.Fail(context.Cause(ctx))
			}
			sim.Draw(k)
			k.Index++
			e.Inference(func() { read(sim, sim.Run(w)) })
		}
	})
}

// reweight turns samples with likelihood ratios into ones whose plain mean and variance can be used.
// Only their distances from the weighted mean are scaled, so that a constant in the cost adds no noise.
func reweight(samples, ratios []float64) {
	mean, typical := stat.Mean(samples, ratios), stat.Mean(ratios, nil)
	for i, x := range samples {
		samples[i] = mean + (x-mean)*ratios[i]/typical
	}
}

func (e *Engine) batches(p *graph.Program, size graph.Size) (count int, batch graph.Size) {
	if Coupled(p) {
		return coupledBatches, size
	}
	fit := max(1, 2*e.blockElements()/(size.Particles*max(p.Steps*max(p.Substeps, 1), 64)))
	count = (size.Populations + fit - 1) / fit
	return count, graph.Size{Populations: (size.Populations + count - 1) / count, Particles: size.Particles}
}

// DiagnoseMeasure explains why one of the samples from [Engine.Measure] is not finite.
func (e *Engine) DiagnoseMeasure(p *graph.Program, w Weights, size graph.Size, k key.Key, sample int) error {
	_, batch := e.batches(p, size)
	if !Coupled(p) {
		sample /= batch.Populations
	}
	k.Index += max(sample, 0)
	sim := e.Bind(p, batch)
	defer sim.Free()
	sim.Draw(k)
	return cmp.Or(sim.Diagnose(w), fault.Input.Errorf("the cost is too large for float32: restate the problem in larger units"))
}

// Inference calls f without gradients, and frees the tensors that it makes.
func (e *Engine) Inference(f func()) { e.Session.Scope(func() { e.Session.NoGrad(f) }) }
