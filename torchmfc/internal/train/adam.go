package train

import (
	"cmp"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// The sets of Adam's memory.
const adamMean, adamSquare, adamSteps = "adam.mean", "adam.square", "adam.steps"

// sharedWeights is the fewest weights whose update repays waking a CPU's other threads.
const sharedWeights = 1 << 17

// adam is AdamW on the engine's device. It never waits for a GPU.
type adam struct {
	*Stepper
	update torch.AdamStep

	latest   torch.Tensor // the loss and the gradient's norm
	outcomes torch.Tensor // [MaxQueued, 2]
	queued   int
}

func newAdam(st *Stepper) *adam {
	s, values, counter := st.engine.Session, st.engine.Options, torch.Options{Device: st.engine.Options.Device}
	a := &adam{Stepper: st, latest: st.keep(s.Zeros(values, 2)), outcomes: st.keep(s.Zeros(values, MaxQueued, 2)), update: torch.AdamStep{
		LearningRate: st.keep(s.Zeros(counter)), Beta1: cmp.Or(st.stage.Beta1, 0.9), Beta2: cmp.Or(st.stage.Beta2, 0.999), Epsilon: 1e-8,
		WeightDecay: st.stage.WeightDecay, Decoupled: true,
	}}
	for _, weight := range st.trainable {
		a.update.Params = append(a.update.Params, st.weights[weight])
		a.update.Mean = append(a.update.Mean, st.keep(s.Zeros(values, weight.Shape...)))
		a.update.Square = append(a.update.Square, st.keep(s.Zeros(values, weight.Shape...)))
		a.update.Steps = append(a.update.Steps, st.keep(s.Zeros(counter)))
	}
	return a
}

func (a *adam) step(k key.Key, rate float64) {
	a.engine.Session.Scope(func() {
		a.sim.Draw(k)
		a.update.LearningRate.Fill(rate)
		a.differentiate()
		a.outcomes.Select(0, a.queued%MaxQueued).CopyFrom(a.latest)
	})
	a.queued++
}

func (a *adam) wait() (steps []Step) {
	values := a.outcomes.Float64s()
	for i := max(0, a.queued-MaxQueued); i < a.queued; i++ {
		row := values[2*(i%MaxQueued):]
		steps = append(steps, Step{row[0], row[1]})
	}
	a.queued = 0
	return steps
}

func (a *adam) consume(loss, gradient torch.Tensor) {
	update, norm, offset := a.update, gradient.Norm(), 0
	for _, weight := range a.trainable {
		update.Grads = append(update.Grads, gradient.Narrow(0, offset, weight.Size()).View(weight.Shape...))
		offset += weight.Size()
	}
	a.latest.CopyFrom(torch.Stack([]torch.Tensor{loss, norm}, 0))
	counter := update.LearningRate.Options()
	update.FoundInf = loss.Add(norm).IsFinite().To(counter).RSubScalar(1)
	if a.stage.ClipNorm > 0 {
		update.GradScale = norm.MulScalar(1 / a.stage.ClipNorm).ClampMin(1).To(counter)
	}
	if s := a.engine.Session; offset < sharedWeights {
		s.Serially(func() { s.Adam(update) })
	} else {
		s.Adam(update)
	}
}

func (a *adam) tensors() map[string][]torch.Tensor {
	return map[string][]torch.Tensor{adamMean: a.update.Mean, adamSquare: a.update.Square, adamSteps: a.update.Steps}
}

func (a *adam) memory() memory {
	m := memory{}
	for group, tensors := range a.tensors() {
		m[group] = graph.Arrays{}
		for i, w := range a.trainable {
			array := graph.Array{Shape: w.Shape, Values: tensors[i].Float32s()}
			if group == adamSteps {
				array.Shape = []int{1}
			}
			m[group][w.Name] = array
		}
	}
	return m
}

func (a *adam) restore(m memory) {
	if len(m[adamMean]) != len(a.trainable) || m[adamMean].Match(a.trainable) != nil {
		return
	}
	for group, tensors := range a.tensors() {
		for i, w := range a.trainable {
			tensors[i].Load(m[group][w.Name].Values)
		}
	}
}
