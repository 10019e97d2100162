package main

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"

	"codeberg.org/sbinet/npyio/npz"
	"gonum.org/v1/gonum/floats"
)

// embeddings are those that see the population.
var embeddings = []string{"moments", "empirical", "symmetric", "histogram", "histogram-cnn"}

// control runs the experiments of "Deep Learning for Population-Dependent Controls in Mean Field
// Control Problems with Common Noise".
func (l *lab) control() []*section {
	systemic, crowd := l.sweep("systemic-risk"), l.sweep("crowd-motion")
	return []*section{
		l.systemicRisk(systemic), l.learningRates(systemic.where("embedding=histogram")), l.priceImpact(l.sweep("price-impact")),
		l.crowdMotion(crowd), l.crowdOverTime(crowd.where("embedding=symmetric")), l.particles(),
	}
}

// byEmbedding starts a section with a row for each embedding, and returns their costs.
func (l *lab) byEmbedding(title, page string, all runs) (*section, map[string]sample) {
	s, costs := newSection(title, "Embedding", "Cost", "Above the optimum, %", "Iterations", "Converged"), map[string]sample{}
	var settings []runs
	for _, name := range append([]string{"none"}, embeddings...) {
		seeds := all.where("embedding=" + name)
		costs["`"+name+"`"], settings = s.addPolicy("`"+name+"`", seeds), append(settings, seeds)
	}
	l.page(page, settings...)
	return s, costs
}

// addPolicy adds a row to a section that byEmbedding started, and returns the cost.
func (s *section) addPolicy(name string, seeds runs) sample {
	s.figures.add(name, seeds.each(cost), seeds.each(func(r run) float64 {
		if r.Optimal == nil {
			return math.NaN()
		}
		return excess(r)
	}), seeds.each(iterations), convergence(seeds))
	return seeds.each(cost)
}

// seeing returns a figure for each embedding that sees the population.
func seeing(all runs, figure func(run) float64) (samples []sample) {
	for _, name := range embeddings {
		samples = append(samples, all.where("embedding="+name).each(figure))
	}
	return samples
}

func (l *lab) systemicRisk(all runs) *section {
	s, _ := l.byEmbedding("Systemic risk", "systemic-risk-embeddings", all)
	l.page("systemic-risk-histogram", all.where("embedding=histogram"))
	apart, worst := across(spread, seeing(all, excess)...), across(floats.Max, seeing(all, excess)...)
	s.claims.add("The five embeddings reach similar costs (Figure 1, left)", "Highest less lowest, under 1% of the optimum", apart, apart.below(1))
	s.claims.add("The learned control matches the exact one (Figure 1, right)", "The worst embedding is under 1% above the optimum", worst, worst.below(1))
	return s
}

// learningRates is given the runs at the preset's own rate, which its sweep need not repeat.
func (l *lab) learningRates(usual runs) *section {
	s := newSection("Learning rates, on systemic risk with a histogram", "Rate", "Above the optimum, %", "Iterations to within 5%", "Iterations", "Converged")
	others := l.sweep("learning-rates")
	var settings []runs
	var excesses, waits []sample
	for _, rate := range []float64{1e-2, 1e-3, 1e-4} {
		seeds := usual
		if rate != usual[0].Settings.LearningRate {
			seeds = others.where(fmt.Sprint("learning-rate=", rate))
		}
		wait := seeds.each(func(r run) float64 { return r.reaches(1.05 * *r.Optimal) })
		settings, excesses, waits = append(settings, seeds), append(excesses, seeds.each(excess)), append(waits, wait)
		s.figures.add(rate, seeds.each(excess), wait, seeds.each(iterations), convergence(seeds))
	}
	l.page("learning-rates", settings...)
	apart, delay := across(spread, excesses...), waits[2].minus(across(floats.Max, waits[:2]...))
	s.claims.add("The three rates reach about the same cost (Figure 4)", "Highest less lowest, under 1% of the optimum", apart, apart.below(1))
	s.claims.add("The lowest rate is the slowest (Figure 4)", "Its further iterations to within 5%, above 0", delay, delay.above(0))
	return s
}

func (l *lab) priceImpact(all runs) *section {
	s, costs := l.byEmbedding("Price impact", "price-impact-embeddings", all)
	blind := all.where("embedding=none")
	l.page("price-impact-none", blind)
	l.page("price-impact-empirical", all.where("embedding=empirical"))
	for _, name := range []string{"`empirical`", "`symmetric`", "`moments`"} {
		s.beats(name+" beats a state-dependent control (Figures 2 and 5)", name, "`none`", costs)
	}
	costs["the better histogram"] = across(floats.Min, costs["`histogram`"], costs["`histogram-cnn`"])
	for _, name := range []string{"`empirical`", "`moments`"} {
		s.beats(name+" beats the histograms (Appendix B)", name, "the better histogram", costs)
	}
	level, _ := costs["`none`"].estimate()
	waits := seeing(all, func(r run) float64 { return r.reaches(level) })
	i := slices.Index(embeddings, "empirical")
	lead := across(floats.Min, slices.Concat(waits[:i], waits[i+1:])...).minus(waits[i])
	s.claims.add("`empirical` improves first (Figure 2)", "Iterations by which it is the first to beat `none`, above 0", lead, lead.above(0))
	return s
}

func (l *lab) crowdMotion(all runs) *section {
	s, costs := l.byEmbedding("Crowd motion", "crowd-motion-embeddings", all)
	bins := l.sweep("bins")
	l.page("bins", bins.where("bins=2"), all.where("embedding=histogram"), bins.where("bins=16"))
	costs["2 bins"], costs["16 bins"] = s.addPolicy("`histogram`, 2 bins", bins.where("bins=2")), s.addPolicy("`histogram`, 16 bins", bins.where("bins=16"))
	costs["4 bins"], costs["the worst embedding"] = costs["`histogram`"], across(floats.Max, seeing(all, cost)...)
	s.beats("Population-dependent controls beat a state-dependent one (Figure 3, left)", "the worst embedding", "`none`", costs)
	s.beats("Convolutions beat a plain network on a histogram (Figure 3, left)", "`histogram-cnn`", "4 bins", costs)
	s.beats("The same when both have 16 bins (our own check)", "`histogram-cnn`", "16 bins", costs)
	s.beats("A symmetric network beats a plain one on the particles (Figure 3, left)", "`symmetric`", "`empirical`", costs)
	s.beats("It beats a plain one on a histogram too (Section 6)", "`symmetric`", "4 bins", costs)
	s.beats("4 bins beat 2 (Figure 3, right)", "4 bins", "2 bins", costs)
	s.beats("16 bins beat 4 (Figure 3, right)", "16 bins", "4 bins", costs)
	return s
}

func (l *lab) crowdOverTime(seeds runs) *section {
	s := newSection("The crowd over time, with `symmetric`", "t", "Distance from the crowd's centre to the target")
	l.page("crowd-motion", seeds)
	paths := map[string][]float64{}
	for _, r := range seeds {
		if r.done {
			paths[r.dir] = l.distances(r)
		}
	}
	var distances []sample
	for _, t := range []float64{0, 0.5, 1} {
		distance := seeds.each(func(r run) float64 { return paths[r.dir][int(t*float64(len(paths[r.dir])-1))] })
		distances = append(distances, distance)
		s.figures.add(t, distance)
	}
	approach := across(func(d []float64) float64 { return min(d[0]-d[1], d[1]-d[2]) }, distances...)
	s.claims.add("The crowd moves towards the target (Figure 6)", "The smaller of the two halves' approaches, above 0", approach, approach.above(0))
	return s
}

// distances returns how far the crowd's centre is from the target at each step, on average over the scenarios.
func (l *lab) distances(r run) (means []float64) {
	const scenarios = 64
	target, path := []float64{2, 2}, filepath.Join(r.dir, "paths.npz")
	l.call(new(any), "export", r.dir, "--out="+path, fmt.Sprint("--populations=", scenarios), fmt.Sprint("--seed=", *r.Settings.Seed))
	archive, err := npz.Open(path)
	check(err)
	var x []float32 // [time, scenario, particle, axis]
	check(errors.Join(archive.Read("x.npy", &x), archive.Close()))
	n := r.Settings.Particles
	for crowds := range slices.Chunk(x, scenarios*n*2) {
		mean := 0.0
		for crowd := range slices.Chunk(crowds, n*2) {
			centre := make([]float64, 2)
			for i, v := range crowd {
				centre[i%2] += float64(v) / float64(n)
			}
			mean += floats.Distance(centre, target, 2) / scenarios
		}
		means = append(means, mean)
	}
	return means
}

func (l *lab) particles() *section {
	const many = 16384 // stands for the mean field
	s := newSection("The error against N, on systemic risk", "Trained with N", "Its cost's distance to the mean field optimum",
		fmt.Sprintf("Above the optimum among %d particles, %%", many), "Converged")
	all, sizes := l.sweep("particles"), []int{4, 16, 64, 256}
	var misses []sample
	for _, n := range sizes {
		seeds := all.where(fmt.Sprint("particles=", n))
		large := l.eval(seeds, fmt.Sprint("--particles=", many), "--populations=4")
		miss := across(spread, seeds.each(cost), large.each(func(r run) float64 { return *r.Optimal }))
		misses = append(misses, miss)
		s.figures.add(n, miss, large.each(excess), convergence(seeds))
	}
	exponent := slope(sizes, misses)
	s.claims.add("The N-particle optimum approaches the mean field's at least as N^-1/2 (Corollary 3.4)", "Exponent of the distance, under -0.5", exponent, exponent.below(-0.5))
	return s
}
