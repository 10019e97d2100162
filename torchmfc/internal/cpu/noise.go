package cpu

import (
	"math"
	"math/rand/v2"

	"github.com/torchmfc/torchmfc/torchmfc/internal/cpu/simd"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// noiseBlock is how many pairs of draws share a generator. Each block has its own, so any thread can fill it.
const noiseBlock = 1024

// Normal fills a tensor with standard normal draws. It is Box and Muller's transform on SIMD kernels, and on all threads.
func (b *backend) Normal(to torch.Tensor, k key.Key, name string) {
	draws, seeds := to.Data(), k.Rand(name)
	sources := make([]rand.PCG, (len(draws)+2*noiseBlock-1)/(2*noiseBlock))
	for i := range sources {
		sources[i].Seed(seeds.Uint64(), seeds.Uint64())
	}
	split := b.team.Cut(len(sources), 1)
	b.team.Run(split.Chunks, func(chunk, member int) {
		for block, end := split.Range(chunk); block < end; block++ {
			rest := draws[2*noiseBlock*block:]
			boxMuller(b.kernels, rest[:min(len(rest), 2*noiseBlock)], sources[block], &b.polar[member])
		}
	})
}

// polar is one thread's memory for a block.
type polar struct{ radius, angle [noiseBlock]float32 }

var minusTwo = []float32{-2}

func boxMuller(k *simd.Kernels, draws []float32, source rand.PCG, p *polar) {
	pairs := (len(draws) + 1) / 2
	radius, angle := p.radius[:pairs], p.angle[:pairs]
	for i := range radius {
		bits := source.Uint64()
		// With 31 bits for the radius, a draw can reach 6.6 standard deviations.
		radius[i], angle[i] = float32(int32(bits>>33))*0x1p-31+0x1p-32, float32(int32(bits))*(math.Pi*0x1p-31)
	}
	k.Map(simd.Log, radius, radius, nil, nil)
	k.Map(simd.Mul, radius, radius, minusTwo, nil)
	k.Map(simd.Sqrt, radius, radius, nil, nil)
	for i, half := range [][]float32{draws[:pairs], draws[pairs:]} {
		k.Map([]simd.Op{simd.Cos, simd.Sin}[i], half, angle, nil, nil)
		k.Map(simd.Mul, half, half, radius, nil)
	}
}
