package train

import (
	"cmp"
	"context"
	"maps"

	"github.com/rs/zerolog"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

const (
	// eagerSteps run before a CUDA graph is captured, so that libraries and caches start up outside it.
	eagerSteps = 2
	// MaxQueued is how many steps' outcomes a stepper remembers.
	MaxQueued = 32
)

// Stepper does one stage's iterations: draw the noise, simulate, differentiate, and update the weights.
// On a GPU it replays all that runs there, but for the draw, as a CUDA graph.
type Stepper struct {
	log    *zerolog.Logger
	engine *plain.Engine
	stage  method.Stage
	sim    *plain.Simulation

	weights   plain.Weights // with no gradient
	trainable []*graph.Weight
	optimiser optimiser

	// UntilCapture counts the rollouts that run operator by operator before a GPU captures one.
	UntilCapture int
	graph        *torch.Graph
	kept         []torch.Tensor
}

// optimiser is the part of a stepper that updates the weights.
type optimiser interface {
	// step queues one iteration, through [Stepper.differentiate], and wait returns the outcomes since it was last called.
	step(k key.Key, rate float64)
	wait() []Step
	// consume is given the loss and the gradient as one vector. It may be captured, so it must not wait for the device.
	consume(loss, gradient torch.Tensor)

	memory() memory
	// restore ignores the memory of another optimiser, or of other weights.
	restore(memory)
}

// memory is what an optimiser remembers, on the host, in named sets.
type memory map[string]graph.Arrays

func (m memory) finite() bool {
	for _, arrays := range m {
		if !arrays.Finite() {
			return false
		}
	}
	return true
}

// Step is what one iteration saw. If either number is not finite, it changed nothing.
type Step struct{ Loss, GradientNorm float64 }

// Skipped reports whether the iteration changed nothing.
func (s Step) Skipped() bool { return !graph.Finite(s.Loss) || !graph.Finite(s.GradientNorm) }

// NewStepper prepares to train w in place, with a fresh optimiser. The caller frees the result.
func NewStepper(ctx context.Context, e *plain.Engine, stage method.Stage, w plain.Weights) *Stepper {
	st := &Stepper{log: zerolog.Ctx(ctx), engine: e, stage: stage, weights: plain.Weights{}, trainable: stage.Trainable, UntilCapture: eagerSteps}
	if st.trainable == nil {
		st.trainable = graph.Weights(stage.Train.Program.Roots()...)
	}
	if tooShortToCapture(stage, e) {
		st.UntilCapture = -1
	}
	st.sim = e.Bind(stage.Train.Program, stage.Train.Size)
	e.Session.Scope(func() {
		for weight, t := range w {
			st.weights[weight] = st.keep(t.Detach())
		}
		if stage.Optimiser == method.SOAP {
			st.optimiser = newSOAP(st)
		} else {
			st.optimiser = newAdam(st)
		}
	})
	return st
}

// tooShortToCapture reports whether a CUDA graph would cost more than its replays save. A capture waits
// for the GPU and empties the allocator's cache, and a replay saves least where the time loop is one kernel already.
// The limits are estimates.
func tooShortToCapture(stage method.Stage, e *plain.Engine) bool {
	fewest := 24
	if e.Name() == plain.Reference.Name() {
		fewest = 8
	}
	return stage.Iterations > 0 && stage.Iterations < fewest
}

// keep makes a tensor live as long as the stepper.
func (st *Stepper) keep(t torch.Tensor) torch.Tensor {
	st.kept = append(st.kept, t.Keep())
	return st.kept[len(st.kept)-1]
}

// Free gives up the stepper's tensors and graph.
func (st *Stepper) Free() {
	st.graph.Free()
	st.sim.Free()
	for _, t := range st.kept {
		t.Free()
	}
}

// Captured reports whether the steps are replayed as a CUDA graph.
func (st *Stepper) Captured() bool { return st.graph != nil }

// Step queues one iteration on the noise of k.
func (st *Stepper) Step(k key.Key, rate float64) { st.optimiser.step(k, rate) }

// Wait waits for the steps since it was last called, and returns the outcomes of at least the last [MaxQueued].
func (st *Stepper) Wait() []Step { return st.optimiser.wait() }

// differentiate runs the batch on the noise that was last drawn, and has the optimiser consume the gradient.
func (st *Stepper) differentiate() {
	s := st.engine.Session
	if st.UntilCapture == 0 && st.engine.Options.Device.IsCUDA() {
		if err := s.Try(func() { st.graph = s.Capture(st.rollout) }); err != nil {
			st.log.Warn().Err(err).Msg("cannot capture a CUDA graph; each operator is launched by itself, which is slower")
		}
	}
	if st.UntilCapture--; st.graph != nil {
		st.graph.Replay()
	} else {
		s.Scope(st.rollout)
	}
}

func (st *Stepper) rollout() {
	s := st.engine.Session
	w, leaves := maps.Clone(st.weights), make([]torch.Tensor, len(st.trainable))
	for i, weight := range st.trainable {
		leaves[i] = w[weight].Leaf()
		w[weight] = leaves[i]
	}
	loss := st.sim.Run(w).Loss
	grads := make([]torch.Tensor, len(leaves))
	if loss.RequiresGrad() {
		grads = s.Grad([]torch.Tensor{loss.MulScalar(cmp.Or(st.stage.LossScale, 1))}, leaves, nil)
	}
	s.NoGrad(func() {
		for i, weight := range st.trainable {
			if grads[i].Defined() {
				grads[i] = grads[i].Reshape(-1)
			} else {
				grads[i] = s.Zeros(st.engine.Options, weight.Size())
			}
		}
		st.optimiser.consume(loss, torch.Cat(grads, 0))
	})
}
