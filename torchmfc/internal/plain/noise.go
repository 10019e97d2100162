package plain

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/mathext"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// Draw fills the noise in place, so that a captured CUDA graph reads the new values. It follows the program's
// [graph.Sampling]. Go draws the common noise, which is thus the same on every device, and the engine the particles' own.
func (sim *Simulation) Draw(k key.Key) {
	common := map[*graph.Node][]float32{}
	for n, buffer := range sim.noise {
		if n.Axes.Has(graph.Particle) {
			continue
		}
		if n.Law == graph.Progress || n.Law == graph.Lean {
			buffer.Fill(sim.Given[n.Law])
		} else if r := k.Rand(n.Name); sim.plan.Sampling.Stratified && n.Law.Draw == nil {
			common[n] = stratified(n.Law, r, buffer.Numel(), sim.size.Populations, math.Inf(1))
		} else {
			common[n] = drawInGo(n.Law, r, buffer.Numel(), 1)
		}
	}
	if sim.likelihood.Defined() {
		sim.Likelihood = forceRareEvents(sim.plan.Sampling.Rare, common, sim.size.Populations, k.Rand("rare events"))
		sim.likelihood.Load(sim.Likelihood)
	}
	for n, values := range common {
		sim.noise[n].Load(values)
		sim.mirror(n)
	}
	sim.DrawOwn(k)
}

// DrawOwn draws the particles' own noise anew, and leaves the common noise as it is.
func (sim *Simulation) DrawOwn(k key.Key) {
	particles, whole := sim.size.Particles, sim.plan.Sampling.StandsFor
	small := 1 < particles && particles < whole
	for n, buffer := range sim.noise {
		switch {
		case !n.Axes.Has(graph.Particle):
		case n.Law.Draw != nil:
			buffer.Load(drawInGo(n.Law, k.Rand(n.Name), buffer.Numel(), particles))
		case small && !n.Axes.Has(graph.Time):
			buffer.Load(stratified(n.Law, k.Rand(n.Name), buffer.Numel(), particles, float64(whole)))
		case n.Law == graph.Uniform:
			buffer.Uniform(k.Bits(n.Name))
		default:
			if sim.normal(buffer, k, n.Name); small {
				sim.engine.Inference(func() { shrinkMean(buffer, float64(particles), float64(whole)) })
			}
		}
		if n.Axes.Has(graph.Particle) {
			sim.mirror(n)
		}
	}
}

// Drawer is a [Backend] that draws normal noise faster than libtorch.
type Drawer interface {
	Normal(to torch.Tensor, k key.Key, name string)
}

// normal leaves an evaluation's noise to libtorch, so that a policy's figures are the same on every engine of a device.
func (sim *Simulation) normal(buffer torch.Tensor, k key.Key, name string) {
	if drawer, ok := sim.engine.backend().(Drawer); ok && k.Purpose.Trains() {
		drawer.Normal(buffer, k, name)
	} else {
		buffer.Normal(k.Bits(name))
	}
}

// mirror carries out [graph.Sampling.Mirrored] for one noise. It leaves the uniform draws of a step or of a whole population
// independent, since rare events are made of them.
func (sim *Simulation) mirror(n *graph.Node) {
	half, sign := sim.size.Populations/2, 1.0
	if n.Axes.Has(graph.Time) {
		sign = -1
	}
	if sim.plan.Sampling.Mirrored && half > 0 && (n.Law == graph.Normal || n.Axes == graph.Population|graph.Particle) {
		draws := sim.noise[n]
		sim.engine.Inference(func() {
			draws.Narrow(populationDim, half, half).CopyFrom(draws.Narrow(populationDim, 0, half).MulScalar(sign))
		})
	}
}

// Noise returns the tensor that Draw fills for a Noise node, from step 0 on.
func (sim *Simulation) Noise(n *graph.Node) torch.Tensor { return sim.noise[n] }

func drawInGo(law *graph.Law, r *rand.Rand, count, particles int) []float32 {
	values := make([]float32, count)
	for i := 0; i < count; i += particles {
		switch law {
		case graph.Normal:
			values[i] = float32(r.NormFloat64())
		case graph.Uniform:
			values[i] = r.Float32()
		default:
			law.Draw(r, values[i:i+particles])
		}
	}
	return values
}

// shrinkMean gives the mean of n standard normals the variance that the mean of whole would have.
// Each stays a standard normal.
func shrinkMean(draws torch.Tensor, n, whole float64) {
	apart, together := math.Sqrt((1-1/whole)*n/(n-1)), math.Sqrt(n/whole)
	draws.CopyFrom(draws.MulScalar(apart).AddScaled(draws.Mean(particleDim), together-apart))
}

// stratified returns count draws, in groups of n. A group is what one would get by sorting whole independent
// draws, cutting them into n equal runs and taking one at random from each. So every draw has the law, and
// a group's distribution strays from the law as little as that of whole draws does.
func stratified(law *graph.Law, r *rand.Rand, count, n int, whole float64) []float32 {
	values, levels := make([]float32, count), make([]float64, n)
	for first := 0; first < count; first += n {
		for i := range levels {
			levels[i] = (float64(i) + r.Float64()) / float64(n)
		}
		if !math.IsInf(whole, 1) {
			// The kth smallest of N uniform draws is a sum of k exponential draws over a sum of N + 1.
			rank, sum := 0.0, 0.0
			advance := func(to float64) float64 {
				if to > rank {
					rank, sum = to, sum+distuv.Gamma{Alpha: to - rank, Beta: 1, Src: r}.Rand()
				}
				return sum
			}
			for i, level := range levels {
				levels[i] = advance(math.Floor(level*whole) + 1)
			}
			total := advance(whole + 1)
			for i := range levels {
				levels[i] /= total
			}
		}
		for i, at := range r.Perm(n) {
			if values[first+at] = belowOne(levels[i]); law == graph.Normal {
				values[first+at] = float32(mathext.NormalQuantile(min(max(levels[i], 1e-16), 1-1e-16)))
			}
		}
	}
	return values
}

func belowOne(x float64) float32 { return min(float32(x), math.Nextafter32(1, 0)) }

// forceRareEvents makes one of the events happen, at a random step, in a quarter of the populations. It returns
// each population's likelihood ratio against that mixture. Costs that are weighted by it have no bias.
func forceRareEvents(events []graph.RareEvent, draws map[*graph.Node][]float32, populations int, r *rand.Rand) []float32 {
	forced, first := (populations+2)/4, r.IntN(len(events))
	when := stratified(graph.Uniform, r, forced, max(forced, 1), math.Inf(1))
	for i, population := range r.Perm(populations)[:forced] {
		e := events[(first+i)%len(events)]
		if values := draws[e.Noise]; values != nil {
			values[int(float64(when[i])*float64(len(values)/populations))*populations+population] = belowOne(e.Low + (e.High-e.Low)*(0.001+0.998*r.Float64()))
		}
	}
	share, density := float64(forced)/float64(populations), make([]float64, populations)
	for _, e := range events {
		values := draws[e.Noise]
		for i := range density {
			if values == nil { // this program does not read the noise, so forcing it changes nothing
				density[i] += 1 / float64(len(events))
			}
		}
		for i, u := range values {
			if e.Low <= float64(u) && float64(u) < e.High {
				density[i%populations] += float64(populations) / (float64(len(values)*len(events)) * (e.High - e.Low))
			}
		}
	}
	ratios := make([]float32, populations)
	for i, d := range density {
		ratios[i] = float32(1 / (1 - share + share*d))
	}
	return ratios
}
