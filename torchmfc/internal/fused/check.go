package fused

import (
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// The relative errors that are allowed. TF32 products cause about a tenth of each.
const (
	lossTolerance     = 1e-3
	gradientTolerance = 3e-3 // of all weights together
	arrayTolerance    = 1e-2 // of each output of the loop, and of each weight's gradient
	// An untrained network's output is a small sum of larger terms, so TF32 leaves errors of up to 5e-3 in it.
	// This finds a value in the wrong place, and the loss finds smaller errors.
	tf32OutputTolerance = 5e-2
	// An array smaller than this share of all of its kind may be rounding noise, so its error is taken relative to that share.
	negligible = 1e-3
)

// tensorCores is the first compute capability whose products are TF32.
const tensorCores = 80

// A check runs the whole batch, but only as many steps as make about mostRows steps of one particle.
const fewestSteps, mostSteps, mostRows = 3, 24, 1 << 13

// ErrMismatch says that the kernels do not compute what the plain engine does.
var ErrMismatch = errors.New("the fused engine disagrees with the plain one")

// Errors are the relative errors that a check found.
type Errors struct {
	Loss, Gradient float64
	// Worst is the error of the array that comes nearest to its tolerance, and In names that array.
	Worst float64
	In    string
}

func (e Errors) String() string {
	return fmt.Sprintf("%.1e in the loss, %.1e in its gradient and %.1e in %s", e.Loss, e.Gradient, e.Worst, e.In)
}

// Check compiles and checks the kernels of some work now, and not when it first runs.
func (b *Backend) Check(w Work) {
	if plan := w.Program.Partition(); repaysCompiling(plan) {
		b.trustedLoop(plan, w.Size, w.Gradient)
	}
}

// check compares a few steps at the initial weights with the plain engine in float64. The batch has
// its real size, so that the kernels are launched on the same grid of blocks as they will be later.
func (l *loop) check(plan *graph.Partition, size graph.Size, gradient bool) (Errors, error) {
	short := *plan.Program
	steps := min(plan.Steps-plan.First, max(min(mostRows/size.Particles/size.Populations, mostSteps), fewestSteps))
	short.Steps = short.First + steps
	stretch := steps
	if real := l.stretch(plan, size); real < plan.Steps-plan.First {
		stretch = min(real, max(steps-1, 1)) // The real rollout recomputes activations, so this one does too.
	}
	return judge(l.compare(&short, size, stretch, gradient))
}

// unchecked is the back end that a check runs: one loop, with everything else on the plain engine.
type unchecked struct {
	plain.Backend
	loop    *loop
	stretch int
}

func (u unchecked) Loop(plan *graph.Partition, size graph.Size) plain.Loop {
	return u.loop.bind(plan, size, u.stretch)
}

// compare runs a program on the same noise with the loop's kernels, and on the plain engine.
func (l *loop) compare(p *graph.Program, size graph.Size, stretch int, gradient bool) (got, want outcome) {
	fused := &plain.Engine{Session: l.session, Options: l.options, Backend: unchecked{plain.Reference, l, stretch}}
	exact := &plain.Engine{Session: l.session, Options: torch.Options{Device: l.options.Device, DType: torch.Float64}}
	defer fused.Close()
	defer exact.Close()
	outputs := p.Partition().Outputs
	ours := fused.Bind(p, size, outputs...)
	defer ours.Free()
	theirs := exact.Bind(p, size, outputs...)
	defer theirs.Free()
	ours.Draw(key.Key{Purpose: key.Pilot})
	for _, n := range graph.Find(graph.Noise, p.Roots()...) {
		theirs.Noise(n).CopyFrom(ours.Noise(n))
	}
	got, want = observe(fused, ours, p, gradient), observe(exact, theirs, p, gradient)
	if l.device.GPU().Arch >= tensorCores {
		want.tf32, want.scales = true, biasScales(p, want.gradients)
	}
	return got, want
}

// biasScales returns, by the name of each bias's gradient, the norm of the gradient of its layer's matrix.
// A bias's gradient is a plain sum over particles, which a symmetric problem cancels. The errors of TF32
// do not cancel, and are as large as in any column of the matrix.
func biasScales(p *graph.Program, gradients []named) map[string]float64 {
	norms, scales := map[string]float64{}, map[string]float64{}
	for _, array := range gradients {
		norms[array.name] = floats.Norm(array.numbers, 2)
	}
	for _, n := range graph.Order(p.Roots()...) {
		for _, net := range n.Nets {
			for _, layer := range net.Layers {
				if layer.B != nil {
					scales[gradientOf(layer.B)] = norms[gradientOf(layer.W)]
				}
			}
		}
	}
	return scales
}

func gradientOf(w *graph.Weight) string { return "the gradient of " + w.Name }

// outcome is what one engine computed.
type outcome struct {
	// magnitude is the sum of the terms' absolute values. It is the loss's scale even if they cancel.
	loss, magnitude   float64
	values, gradients []named
	// scales holds, for some arrays, the least size against which an error is measured.
	scales map[string]float64
	tf32   bool // the kernels that it is compared with multiply in TF32
}

type named struct {
	name    string
	numbers []float64
}

// numbersOf reads a gradient, which is undefined if it is zero.
func numbersOf(gradient torch.Tensor, count int) []float64 {
	if !gradient.Defined() {
		return make([]float64, count)
	}
	return gradient.Float64s()
}

func observe(e *plain.Engine, sim *plain.Simulation, p *graph.Program, gradient bool) (o outcome) {
	s, list := e.Session, graph.Weights(p.Roots()...)
	weights := e.NewWeights(list, key.Key{Purpose: key.Weights})
	defer weights.Free()
	var leaves []torch.Tensor
	for _, w := range list {
		leaves = append(leaves, weights[w])
	}
	mode := s.NoGrad
	if gradient {
		mode = s.WithGrad
	}
	s.Scope(func() {
		mode(func() {
			result := sim.Run(weights)
			o.loss = result.Loss.Item()
			for _, term := range result.Terms {
				o.magnitude += term.Abs().Mean().Item()
			}
			for i, t := range result.Last {
				o.values = append(o.values, named{"the last " + p.States[i].Var.Name, t.Float64s()})
			}
			for i, t := range result.Recorded {
				o.values = append(o.values, named{fmt.Sprint("output ", i+1, " of the time loop"), t.Float64s()})
			}
			if !gradient {
				return
			}
			found := make([]torch.Tensor, len(list))
			if result.Loss.RequiresGrad() {
				found = s.Grad([]torch.Tensor{result.Loss}, leaves, nil)
			}
			for i, w := range list {
				o.gradients = append(o.gradients, named{gradientOf(w), numbersOf(found[i], w.Size())})
			}
		})
	})
	return o
}

// judge measures values in the L1 norm, in which a rare particle that rounding sends to the other
// side of a threshold counts for little, and gradients in the L2 norm.
func judge(got, want outcome) (found Errors, err error) {
	finite, scales := graph.Finite(want.loss), want.scales
	allowed, outputTolerance := arrayTolerance, arrayTolerance
	if want.tf32 {
		outputTolerance = tf32OutputTolerance
	}
	measure := func(got, want []named, norm, tolerance float64) float64 {
		var sizes, differences []float64
		for i, array := range want {
			sizes, differences = append(sizes, floats.Norm(array.numbers, norm)), append(differences, floats.Distance(got[i].numbers, array.numbers, norm))
		}
		total := floats.Norm(sizes, norm)
		finite = finite && graph.Finite(total)
		for i, array := range want {
			if wrong := relative(differences[i], max(sizes[i], negligible*total, scales[array.name])); wrong/tolerance >= found.Worst/allowed {
				found.Worst, found.In, allowed = wrong, array.name, tolerance
			}
		}
		return relative(floats.Norm(differences, norm), total)
	}
	measure(got.values, want.values, 1, outputTolerance)
	found.Loss, found.Gradient = relative(math.Abs(got.loss-want.loss), want.magnitude), measure(got.gradients, want.gradients, 2, arrayTolerance)
	switch {
	case !finite:
		err = fmt.Errorf("%w a program that is not finite on the plain engine, since its kernels cannot be checked", ErrNotCovered)
	case found.Loss > lossTolerance || found.Gradient > gradientTolerance || found.Worst > allowed:
		err = fmt.Errorf("%w: the relative error is %s, where %g, %g and %g are allowed", ErrMismatch, found, lossTolerance, gradientTolerance, allowed)
	}
	return found, err
}

// relative is never NaN.
func relative(difference, size float64) float64 {
	switch {
	case difference == 0:
		return 0
	case math.IsNaN(difference / size):
		return math.Inf(1)
	}
	return difference / size
}
