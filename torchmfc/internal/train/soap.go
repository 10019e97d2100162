package train

import (
	"math"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/soap"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

const (
	soapMemory = "soap"
	// probes names the array, in that memory, of the sum and the count of each of the two kinds of probe.
	probes = "probes"
	// probeEvery is the number of iterations between two measurements of the gradient's noise. Each costs a rollout.
	probeEvery = 24
	// largestGradient clips a gradient, in units of the recent ones. It is for accidents alone: a tight clip
	// would drop the rare large gradients that stand for rare large losses.
	largestGradient = 20
)

// hostSOAP reads each gradient back from the device, and sends it the new weights.
type hostSOAP struct {
	*Stepper
	soap   *soap.Optimiser
	vector []float32    // the trainable weights
	result torch.Tensor // the loss, and then the gradient
	probes []float32
	level  []float32 // the logarithm of the recent gradients' typical norm, once there has been one
	steps  []Step
}

func newSOAP(st *Stepper) *hostSOAP {
	h := &hostSOAP{Stepper: st, soap: soap.New(st.trainable, st.stage.Beta1, st.stage.Beta2), probes: make([]float32, 4), level: []float32{0}}
	for _, w := range st.trainable {
		h.vector = append(h.vector, st.weights[w].Float32s()...)
	}
	h.result = st.keep(st.engine.Session.Zeros(st.engine.Options, 1+len(h.vector)))
	return h
}

func (h *hostSOAP) consume(loss, gradient torch.Tensor) {
	h.result.CopyFrom(torch.Cat([]torch.Tensor{loss.View(1), gradient}, 0))
}

// gradient returns the gradient on the noise that was last drawn, in units of the recent ones' norm. When a cost
// falls by orders of magnitude, the optimiser's memory of the first gradients would otherwise stall it.
func (h *hostSOAP) gradient() (Step, []float32) {
	h.differentiate()
	values := h.result.Float64s()
	step, gradient := Step{Loss: values[0]}, make([]float32, len(h.vector))
	for _, x := range values[1:] {
		step.GradientNorm += x * x
	}
	step.GradientNorm = math.Sqrt(step.GradientNorm)
	if h.soap.Updates() == 0 && step.GradientNorm > 0 && !step.Skipped() {
		h.level[0] = float32(math.Log(step.GradientNorm))
	}
	shrink := 1 / max(math.Exp(float64(h.level[0])), step.GradientNorm/largestGradient)
	for i, x := range values[1:] {
		gradient[i] = float32(shrink * x)
	}
	return step, gradient
}

func (h *hostSOAP) step(k key.Key, rate float64) {
	h.sim.Draw(k)
	step, gradient := h.gradient()
	if h.steps = append(h.steps, step); step.Skipped() {
		return
	}
	if h.stage.Probe && k.Index%probeEvery == 0 && h.soap.Updates() > probeEvery/2 {
		h.probe(k, gradient)
	}
	if step.GradientNorm > 0 {
		h.level[0] += (float32(math.Log(step.GradientNorm)) - h.level[0]) / 10
	}
	h.soap.Update(h.vector, gradient, rate)
	rest := h.vector
	for _, w := range h.trainable {
		h.weights[w].Load(rest[:w.Size()])
		rest = rest[w.Size():]
	}
}

// probe compares the gradient with another at the same weights. By turns, all the noise is new, or the particles' own.
func (h *hostSOAP) probe(k key.Key, gradient []float32) {
	kind := k.Index / probeEvery % 2
	if k.Purpose = key.Probe; kind == 0 {
		h.sim.Draw(k)
	} else {
		h.sim.DrawOwn(k)
	}
	if step, other := h.gradient(); !step.Skipped() {
		h.probes[2*kind] += float32(h.soap.NoiseShare(gradient, other))
		h.probes[2*kind+1]++
	}
}

// noiseShares returns the means of the two kinds of probe in an optimiser's memory, or 0 where there was none.
func noiseShares(m memory) (all, own float64) {
	sums := m[soapMemory][probes].Values
	if sums == nil {
		return 0, 0
	}
	return float64(sums[0] / max(sums[1], 1)), float64(sums[2] / max(sums[3], 1))
}

func (h *hostSOAP) wait() (steps []Step) {
	steps, h.steps = h.steps, nil
	return steps
}

func (h *hostSOAP) views() graph.Arrays {
	return h.soap.Memory().With(probes, graph.Array{Shape: []int{len(h.probes)}, Values: h.probes}).With("level", graph.Array{Shape: []int{1}, Values: h.level})
}

func (h *hostSOAP) memory() memory {
	arrays := h.views()
	for name, a := range arrays {
		arrays[name] = graph.Array{Shape: a.Shape, Values: slices.Clone(a.Values)}
	}
	return memory{soapMemory: arrays}
}

func (h *hostSOAP) restore(m memory) {
	for name, view := range h.views() {
		copy(view.Values, m[soapMemory][name].Values)
	}
}
