package problem

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/torchmfc/torchmfc/torchmfc/internal/formula"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// noise is one entry of [noise] or [common_noise].
type noise struct {
	*entry
	formula formula.Formula
	axes    graph.Axes // graph.Particle, or 0 for common noise
}

func (l *loader) declareNoises() {
	for _, e := range l.root.child("noise").children() {
		l.declareNoise(noise{entry: e, axes: graph.Particle})
	}
	for _, e := range l.root.child("common_noise").children() {
		l.declareNoise(noise{entry: e})
	}
}

func (l *loader) declareNoise(n noise) {
	if text, ok := n.value.(string); ok {
		n.formula = formula.Parse(text, n.at)
	}
	process := n.formula.Function()
	if slices.Contains(formula.Processes, process) && l.Kind == KindStopping {
		n.at.Failf("a stopping problem has no %s noise; draw from a distribution inside each_step(...)", process)
	}
	switch process {
	case "brownian", "poisson":
		l.define(n.name, n.key, nil).refusal = fmt.Sprintf(
			"a formula sees only the increment d%[1]s; for %[1]s itself, add a state with d = \"d%[1]s\"", n.name)
		if rest, ok := strings.CutPrefix(n.name, "d"); ok && rest != strings.ToLower(rest) {
			l.definitions[n.name].refusal = fmt.Sprintf("the increment of the noise %[1]s is d%[1]s; name the noise %[2]s to write %[1]s", n.name, rest)
		}
		l.define("d"+n.name, n.key, func() formula.Value {
			v := map[string]func(noise) formula.Value{"brownian": l.brownian, "poisson": l.poisson}[process](n)
			v.Degree = formula.Linear
			return v
		}).passesUse = true
	case "markov":
		l.define(n.name, n.key, func() formula.Value { return l.markov(n) }).observed = always
	default:
		var d *definition
		d = l.define(n.name, n.key, func() formula.Value {
			v := l.distribution(n)
			if d.passesUse = v.Uses&formula.StepDraw != 0; !d.passesUse {
				d.observed = ifUsed
			}
			return v
		})
	}
}

func (l *loader) checkNoise(n noise, v formula.Value, c context) {
	c.checkSingle(n.at, v, l.Kind)
	if n.axes == 0 && v.Axes().Has(graph.Particle) {
		n.at.Failf("common noise can use only values that the whole population shares")
	}
}

const atStart = future | summaries | formula.State | formula.Time

func (l *loader) distribution(n noise) formula.Value {
	v := l.eval(n.entry, &formula.Sampler{Name: n.name, Axes: n.axes})
	switch {
	case v.Uses&formula.StepDraw != 0:
		l.checkNoise(n, v, context{"a noise", summaries})
	case v.Uses&formula.StartDraw != 0:
		l.checkNoise(n, v, context{"a draw at time 0, outside each_step(...),", atStart})
		v.Nodes = slices.Clone(v.Nodes)
		for i, x := range v.Nodes {
			// A trained policy is fed this node, so the graph must not merge its factor into a later one.
			if x.Op == graph.Mul || x.Op == graph.Neg {
				v.Nodes[i] = l.g.Apply(graph.Max, x, x)
			}
		}
	default:
		n.at.Failf("a noise must draw something, as brownian() or normal(0, 1) does; a fixed value belongs in [params] or [let]")
	}
	return v
}

func (l *loader) stepNoise(n noise, shape []int, i int, law *graph.Law) *graph.Node {
	defer func(origin string) { l.g.Origin = origin }(l.g.Origin)
	l.g.Origin = n.at.String()
	return l.g.Noise(formula.Component(n.name, shape, i), n.axes|graph.Time, law)
}

func (l *loader) dt() float64 { return l.get("dt").Nodes[0].Value }

func (l *loader) brownian(n noise) formula.Value {
	var shape []int
	isFraction := func(x float64) bool { return x < 1 }
	switch args := l.env.Arguments(n.formula, nil); {
	case len(args) == 0:
	case len(args) == 1 && !slices.ContainsFunc(args[0].Numbers(), isFraction):
		shape = []int{whole(n.at, args[0], 1, formula.MaxDim)}
	default:
		n.at.Failf("write brownian(), or brownian(k) for k components; a volatility goes in the state's d")
	}
	root := math.Sqrt(l.dt())
	return formula.Build(shape, formula.Brownian, func(i int) *graph.Node {
		z := l.stepNoise(n, shape, i, graph.Normal)
		l.Control.scheme.brownians = append(l.Control.scheme.brownians, z)
		return l.g.Scale(z, root)
	})
}

const maxRegimes = 100

// markov adds a state that moves by the exact transition matrix of one step, exp(Q dt).
func (l *loader) markov(n noise) formula.Value {
	args := l.env.Arguments(n.formula, &formula.Sampler{Name: n.name + ".init", Axes: n.axes})
	if len(args) != 2 {
		n.at.Failf("write markov(Q, start), with the matrix of rates and the first regime, counted from 0")
	}
	transition := transitionMatrix(n.at, args[0], l.dt())
	levels := len(transition)
	l.checkNoise(n, args[1], context{"the first regime", atStart})
	start := scalar(n.at, args[1])
	if start.Op == graph.Const {
		start = l.g.Const(float64(whole(n.at, args[1], 0, levels-1)))
	}
	z, u := l.g.Variable(n.name, graph.Common|n.axes), l.stepNoise(n, nil, 0, graph.Uniform)
	// Where each regime would go depends on the noise alone, so the time loop only selects.
	next := formula.Build([]int{levels}, 0, func(from int) *graph.Node {
		to, tail := l.g.Const(0), 0.0
		for _, p := range slices.Backward(transition[from][1:]) {
			tail += p
			to = l.g.Add(to, l.g.Apply(graph.Less, u, l.g.Const(tail)))
		}
		return to
	})
	l.levels[z] = levels
	l.regimes = append(l.regimes, State{State: graph.State{Var: z, Init: start, Next: formula.Select(l.g, z, next)}, Regime: true})
	return formula.Scalar(z, formula.State)
}

func transitionMatrix(at formula.Place, generator formula.Value, dt float64) [][]float64 {
	rates := generator.Numbers()
	if len(generator.Shape) != 2 || generator.Shape[0] != generator.Shape[1] || generator.Shape[0] > maxRegimes || rates == nil {
		at.Failf("markov needs a constant square matrix of rates, with at most %d regimes", maxRegimes)
	}
	finite(at, generator)
	size := generator.Shape[0]
	q := mat.NewDense(size, size, rates)
	for i := range size {
		leaving := 0.0
		for j, rate := range q.RawRowView(i) {
			if j == i {
				continue
			}
			if leaving += rate; rate < 0 {
				at.Failf("the rate from regime %d to regime %d is negative", i, j)
			}
		}
		if sum := leaving + q.At(i, i); math.Abs(sum) > 1e-6*leaving {
			at.Failf("row %d of the matrix of rates sums to %.6g, not 0; its diagonal is minus the rate of leaving", i, sum)
		}
		if !(leaving*dt < 1e6) {
			at.Failf("regime %d would change %.3g times a step", i, leaving*dt)
		}
		q.Set(i, i, -leaving)
	}
	var p mat.Dense
	q.Scale(dt, q)
	p.Exp(q)
	return slices.Collect(slices.Chunk(p.RawMatrix().Data, size))
}
