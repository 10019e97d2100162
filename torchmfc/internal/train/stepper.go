package train

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/rs/zerolog"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

const (
	beta1, defaultBeta2, epsilon = 0.9, 0.999, 1e-8

	// eagerSteps run before a CUDA graph is captured, so that libraries and caches start up outside it.
	eagerSteps = 2
	// MaxQueued is how many steps' outcomes a stepper remembers.
	MaxQueued = 32
)

// Stepper does one stage's iterations: draw the noise, simulate, differentiate, and update the
// weights by Adam. It never waits for a GPU, where it replays all but the draw as a CUDA graph.
type Stepper struct {
	log     *zerolog.Logger
	session *torch.Session
	stage   method.Stage
	sim     *plain.Simulation

	weights   plain.Weights // with no gradient
	trainable []*graph.Weight
	adam      torch.AdamStep

	latest   torch.Tensor // the loss and the gradient's norm
	outcomes torch.Tensor // [MaxQueued, 2]
	queued   int

	// UntilCapture counts the steps that run operator by operator before a GPU captures one.
	UntilCapture int
	graph        *torch.Graph
	kept         []torch.Tensor
}

// Outcome is what one step saw. If either number is not finite, the step changed nothing.
type Outcome struct{ Loss, GradientNorm float64 }

// Skipped reports whether the step changed nothing.
func (o Outcome) Skipped() bool { return !graph.Finite(o.Loss) || !graph.Finite(o.GradientNorm) }

// NewStepper prepares to train w in place, with a fresh Adam. The caller frees the result.
func NewStepper(ctx context.Context, e *plain.Engine, stage method.Stage, w plain.Weights) *Stepper {
	s := e.Session
	st := &Stepper{log: zerolog.Ctx(ctx), session: s, stage: stage, weights: plain.Weights{}, trainable: trainable(stage), UntilCapture: eagerSteps}
	if tooShortToCapture(stage, e) {
		st.UntilCapture = -1
	}
	st.sim = e.Bind(stage.Train.Program, stage.Train.Size)
	keep := func(t torch.Tensor) torch.Tensor {
		st.kept = append(st.kept, t.Keep())
		return st.kept[len(st.kept)-1]
	}
	s.Scope(func() {
		for weight, t := range w {
			st.weights[weight] = keep(t.Detach())
		}
		counter := torch.Options{Device: e.Options.Device}
		st.adam = torch.AdamStep{
			LearningRate: keep(s.Zeros(counter)), Beta1: beta1, Beta2: cmp.Or(stage.Beta2, defaultBeta2), Epsilon: epsilon,
			WeightDecay: stage.WeightDecay, Decoupled: true,
		}
		for _, weight := range st.trainable {
			st.adam.Params = append(st.adam.Params, st.weights[weight])
			st.adam.Mean = append(st.adam.Mean, keep(s.Zeros(e.Options, weight.Shape...)))
			st.adam.Square = append(st.adam.Square, keep(s.Zeros(e.Options, weight.Shape...)))
			st.adam.Steps = append(st.adam.Steps, keep(s.Zeros(counter)))
		}
		st.latest, st.outcomes = keep(s.Zeros(e.Options, 2)), keep(s.Zeros(e.Options, MaxQueued, 2))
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
	return stage.Follow == 0 && stage.Iterations > 0 && stage.Iterations < fewest
}

func trainable(stage method.Stage) []*graph.Weight {
	if stage.Trainable != nil {
		return stage.Trainable
	}
	return graph.Weights(stage.Train.Program.Roots()...)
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
func (st *Stepper) Step(k key.Key, rate float64) {
	s := st.session
	if st.UntilCapture == 0 && st.latest.Options().Device.IsCUDA() {
		if err := s.Try(func() { st.graph = s.Capture(st.iterate) }); err != nil {
			st.log.Warn().Err(err).Msg("cannot capture a CUDA graph; each operator is launched by itself, which is slower")
		}
	}
	s.Scope(func() {
		st.sim.Draw(k)
		st.adam.LearningRate.Fill(rate)
		if st.graph != nil {
			st.graph.Replay()
		} else {
			st.iterate()
		}
		st.outcomes.Select(0, st.queued%MaxQueued).CopyFrom(st.latest)
	})
	st.UntilCapture--
	st.queued++
}

// Wait waits for the steps since it was last called, and returns the outcomes of the last [MaxQueued].
func (st *Stepper) Wait() (outcomes []Outcome) {
	values := st.outcomes.Float64s()
	for i := max(0, st.queued-MaxQueued); i < st.queued; i++ {
		row := values[2*(i%MaxQueued):]
		outcomes = append(outcomes, Outcome{row[0], row[1]})
	}
	st.queued = 0
	return outcomes
}

func (st *Stepper) iterate() {
	s := st.session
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
		update := st.adam
		var norm torch.Tensor
		update.Grads, norm = st.gather(grads)
		st.latest.CopyFrom(torch.Stack([]torch.Tensor{loss, norm}, 0))
		counter := update.LearningRate.Options()
		update.FoundInf = loss.Add(norm).IsFinite().To(counter).RSubScalar(1)
		if st.stage.ClipNorm > 0 {
			update.GradScale = norm.MulScalar(1 / st.stage.ClipNorm).ClampMin(1).To(counter)
		}
		s.Adam(update)
	})
}

// gather copies the gradients into one vector, which makes their norm a single operator and gives
// Adam the contiguous, separate memory that it needs.
func (st *Stepper) gather(grads []torch.Tensor) (views []torch.Tensor, norm torch.Tensor) {
	for i, weight := range st.trainable {
		if grads[i].Defined() {
			grads[i] = grads[i].Reshape(-1)
		} else {
			grads[i] = st.session.Zeros(st.latest.Options(), weight.Size())
		}
	}
	all, offset := torch.Cat(grads, 0), 0
	for _, weight := range st.trainable {
		views = append(views, all.Narrow(0, offset, weight.Size()).View(weight.Shape...))
		offset += weight.Size()
	}
	return views, all.Norm()
}

// moments is Adam's memory on the host.
type moments struct{ Mean, Square, Steps graph.Arrays }

func (st *Stepper) saveMoments() moments {
	m := moments{graph.Arrays{}, graph.Arrays{}, graph.Arrays{}}
	for i, w := range st.trainable {
		m.Mean[w.Name], m.Square[w.Name] = download(st.adam.Mean[i]), download(st.adam.Square[i])
		m.Steps[w.Name] = graph.Array{Shape: []int{1}, Values: st.adam.Steps[i].Float32s()}
	}
	return m
}

func download(t torch.Tensor) graph.Array { return graph.Array{Shape: t.Shape(), Values: t.Float32s()} }

// forget starts Adam afresh.
func (st *Stepper) forget() {
	for _, t := range slices.Concat(st.adam.Mean, st.adam.Square, st.adam.Steps) {
		t.Fill(0)
	}
}

// loadMoments restores Adam's memory, unless it is of other weights than this stage trains.
func (st *Stepper) loadMoments(m moments) {
	if len(m.Mean) != len(st.trainable) || m.Mean.Match(st.trainable) != nil {
		return
	}
	for i, w := range st.trainable {
		st.adam.Mean[i].Load(m.Mean[w.Name].Values)
		st.adam.Square[i].Load(m.Square[w.Name].Values)
		st.adam.Steps[i].Load(m.Steps[w.Name].Values)
	}
}
