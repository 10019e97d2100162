package simd

// AddSums adds to each[g] the sum of group g, where all holds groups of so many adjacent numbers.
func (k *Kernels) AddSums(each, all []float32, size int) {
	if all = all[:len(each)*size]; len(all) > 0 && k.addSums != nil {
		k.addSums(len(each), size, &all[0], &each[0])
		return
	}
	for g := range each {
		total := 0.0
		for _, x := range all[g*size:][:size] {
			total += float64(x)
		}
		each[g] += float32(total)
	}
}

// Spread fills group g with each[g], where all holds groups of so many adjacent numbers.
func (k *Kernels) Spread(all, each []float32, size int) {
	if all = all[:len(each)*size]; len(all) > 0 && k.spread != nil {
		k.spread(len(each), size, &all[0], &each[0])
		return
	}
	for i := range all {
		all[i] = each[i/size]
	}
}
