package simd

import "golang.org/x/sys/cpu"

var avx2 = &Kernels{
	Name: "AVX2", Lanes: 8, siluBack: siluBackAVX2, addSums: addSumsAVX2, spread: spreadAVX2,
	dots: dotsAVX2, combine: [2]combiner{combine1AVX2, combine2AVX2},
	panels: []panel{{8, product1AVX2}, {6, product2AVX2}, {4, product3AVX2}},
	functions: [opCount]function{
		Copy: copyAVX2, Abs: absAVX2, Sqrt: sqrtAVX2, Exp: expAVX2,
		Log: logAVX2, Sin: sinAVX2, Cos: cosAVX2, Tanh: tanhAVX2,
		Sigmoid: sigmoidAVX2, SiLU: siluAVX2, ReLU: reluAVX2, Add: addAVX2,
		Sub: subAVX2, Mul: mulAVX2, Div: divAVX2, Min: minAVX2,
		Max: maxAVX2, Less: lessAVX2, LessEqual: lessEqualAVX2, Equal: equalAVX2,
		SigmoidBack: sigmoidBackAVX2, TanhBack: tanhBackAVX2, ReLUBack: reluBackAVX2,
		MulAdd: mulAddAVX2, Where: whereAVX2, Floor: floorAVX2, Weigh: weighAVX2,
	},
}

var avx512 = &Kernels{
	Name: "AVX-512", Lanes: 16, siluBack: siluBackAVX512, addSums: addSumsAVX512, spread: spreadAVX512,
	dots: dotsAVX512, combine: [2]combiner{combine1AVX512, combine2AVX512},
	panels: []panel{{8, product1AVX512}, {8, product2AVX512}, {8, product3AVX512}, {6, product4AVX512}},
	functions: [opCount]function{
		Copy: copyAVX512, Abs: absAVX512, Sqrt: sqrtAVX512, Exp: expAVX512,
		Log: logAVX512, Sin: sinAVX512, Cos: cosAVX512, Tanh: tanhAVX512,
		Sigmoid: sigmoidAVX512, SiLU: siluAVX512, ReLU: reluAVX512, Add: addAVX512,
		Sub: subAVX512, Mul: mulAVX512, Div: divAVX512, Min: minAVX512,
		Max: maxAVX512, Less: lessAVX512, LessEqual: lessEqualAVX512, Equal: equalAVX512,
		SigmoidBack: sigmoidBackAVX512, TanhBack: tanhBackAVX512, ReLUBack: reluBackAVX512,
		MulAdd: mulAddAVX512, Where: whereAVX512, Floor: floorAVX512, Weigh: weighAVX512,
	},
}

func assembled() []*Kernels {
	var all []*Kernels
	if cpu.X86.HasAVX2 && cpu.X86.HasFMA {
		if cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512VL {
			all = append(all, avx512)
		}
		all = append(all, avx2)
	}
	return all
}

// FlushDenormals makes this thread treat numbers below 1.2e-38 as zero, since they can cost a hundred
// cycles each, and returns the mode for Restore. The goroutine must be locked to its thread.
func FlushDenormals() (previous uint32) {
	const flushToZero, denormalsAreZero = 1 << 15, 1 << 6
	previous = controlWord()
	setControlWord(previous | flushToZero | denormalsAreZero)
	return previous
}

// Restore undoes FlushDenormals.
func Restore(previous uint32) { setControlWord(previous) }

// Pause tells the processor that this thread is spinning.
func Pause() { pause() }
