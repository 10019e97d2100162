package bench

import (
	"cmp"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// Sample returns the first iteration that [Time] runs, as the arrays weight/NAME, noise/NAME, loss
// and gradient/NAME. A noise is [steps, populations, particles, 1], with 1 where it does not vary.
func Sample(e *plain.Engine, stage method.Stage) graph.Arrays {
	s, p, arrays := e.Session, stage.Train.Program, graph.Arrays{}
	put := func(name string, t torch.Tensor) { arrays[name] = graph.Array{Shape: t.Shape(), Values: t.Float32s()} }
	w := firstWeights(e, stage)
	defer w.Free()
	sim := e.Bind(p, stage.Train.Size)
	defer sim.Free()
	s.Scope(func() {
		sim.Draw(key.Key{Purpose: key.Training})
		for _, n := range graph.Find(graph.Noise, p.Roots()...) {
			put("noise/"+n.Name, sim.Noise(n))
		}
		list := graph.Weights(p.Roots()...)
		leaves := make([]torch.Tensor, len(list))
		for i, weight := range list {
			leaves[i] = w[weight]
			put("weight/"+weight.Name, leaves[i])
		}
		loss := sim.Run(w).Loss.MulScalar(cmp.Or(stage.LossScale, 1))
		put("loss", loss.View(1))
		for i, gradient := range s.Grad([]torch.Tensor{loss}, leaves, nil) {
			if !gradient.Defined() {
				gradient = s.Zeros(e.Options, list[i].Shape...)
			}
			put("gradient/"+list[i].Name, gradient)
		}
	})
	return arrays
}

// withScales adds the units of the networks' inputs and outputs, if there are any. The array scale/NAME
// holds the center, the spread and the spread within a population of a feature or a control.
func withScales(arrays graph.Arrays, scales *settings.Scales) graph.Arrays {
	if scales == nil {
		return arrays
	}
	for _, named := range []map[string]settings.Scale{scales.Features, scales.Controls} {
		for name, s := range named {
			arrays["scale/"+name] = graph.Array{Shape: []int{3, 1}, Values: []float32{float32(s.Center), float32(s.Spread), float32(s.Within)}}
		}
	}
	return arrays
}
