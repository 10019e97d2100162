package fused

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// The relative errors that TF32 products may cause.
const (
	lossTolerance     = 1e-3
	gradientTolerance = 3e-3
)

// ErrMismatch says that the kernels do not compute what the plain engine does.
var ErrMismatch = errors.New("the fused engine disagrees with the plain one")

// Errors are the relative errors of a loss and, in the L2 norm, of its gradient.
type Errors struct{ Loss, Gradient float64 }

// Check compares one loss and gradient at the initial weights with the plain engine's in float64.
// It runs the very kernels that a batch of the given size takes, on a small batch and a few steps.
// Kernels that have passed are not run again.
func (b *Backend) Check(p *graph.Program, size graph.Size) (Errors, error) {
	const mostSteps, mostRows = 24, 1 << 16
	l, err := b.loopFor(p.Partition(), size)
	if err != nil {
		return Errors{}, err
	}
	code := [2]string{l.program.kernels[forward].source, l.program.kernels[backward].source}
	if found, ok := b.checked[code]; ok {
		return found, nil
	}
	// Two blocks for each population, with two tiles each if they take many, the last not full.
	small := graph.Size{Populations: min(size.Populations, 2), Particles: size.Particles}
	if !fixesParticles(p.Roots()...) {
		small.Particles = min(size.Particles, 3*l.layout.tile+5)
	}
	short, limit := *p, 2*small.Populations
	short.Steps = min(p.Steps, p.First+min(max(mostRows/small.Particles/small.Populations, 2), mostSteps))
	if small.Particles > 8*l.layout.tile {
		limit = 0
	}
	got, want, err := b.compare(&short, small, limited{b, l, limit})
	if err != nil {
		return Errors{}, err
	}
	found, err := judge(got, want)
	if err == nil {
		b.checked[code] = found
	}
	return found, err
}

// limited runs one loop on at most so many blocks.
type limited struct {
	*Backend
	loop  *loop
	limit int
}

func (b limited) Loop(plan *graph.Partition, size graph.Size) plain.Loop {
	return b.loop.bind(plan, size, b.limit)
}

// compare runs a program on a back end and on the plain engine.
func (b *Backend) compare(p *graph.Program, size graph.Size, on plain.Backend) (got, want outcome, err error) {
	fused := &plain.Engine{Session: b.session, Options: b.options, Backend: on}
	exact := &plain.Engine{Session: b.session, Options: torch.Options{Device: b.options.Device, DType: torch.Float64}}
	defer fused.Close()
	defer exact.Close()
	err = b.session.Try(func() {
		ours := fused.Bind(p, size)
		defer ours.Free()
		theirs := exact.Bind(p, size)
		defer theirs.Free()
		ours.Draw(key.Key{Purpose: key.Pilot})
		for _, n := range graph.Find(graph.Noise, p.Roots()...) {
			theirs.Noise(n).CopyFrom(ours.Noise(n))
		}
		got, want = differentiate(fused, ours, p), differentiate(exact, theirs, p)
	})
	return got, want, err
}

func judge(got, want outcome) (Errors, error) {
	found := Errors{
		Loss:     relative(math.Abs(got.loss-want.loss), want.magnitude),
		Gradient: relative(floats.Distance(got.gradient, want.gradient, 2), floats.Norm(want.gradient, 2)),
	}
	if !(found.Loss <= lossTolerance && found.Gradient <= gradientTolerance) {
		return found, fmt.Errorf("%w: the relative error is %.2g in the loss and %.2g in its gradient, where %g and %g are allowed",
			ErrMismatch, found.Loss, found.Gradient, lossTolerance, gradientTolerance)
	}
	return found, nil
}

type outcome struct {
	// magnitude is the loss with its terms' signs left out. Terms that cancel keep their rounding errors.
	loss, magnitude float64
	gradient        []float64
}

func differentiate(e *plain.Engine, sim *plain.Simulation, p *graph.Program) (o outcome) {
	s, list := e.Session, graph.Weights(p.Roots()...)
	weights := e.NewWeights(list, key.Key{Purpose: key.Weights})
	defer weights.Free()
	var leaves []torch.Tensor
	for _, w := range list {
		leaves = append(leaves, weights[w])
	}
	s.Scope(func() {
		s.WithGrad(func() {
			result := sim.Run(weights)
			o.loss = result.Loss.Item()
			for _, term := range result.Terms {
				o.magnitude += term.Abs().Mean().Item()
			}
			for i, gradient := range s.Grad([]torch.Tensor{result.Loss}, leaves, nil) {
				if gradient.Defined() {
					o.gradient = append(o.gradient, gradient.Float64s()...)
				} else {
					o.gradient = append(o.gradient, slices.Repeat([]float64{0}, list[i].Size())...)
				}
			}
		})
	})
	return o
}

func relative(difference, size float64) float64 {
	if difference == 0 {
		return 0
	}
	return difference / size
}
