package control

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

const (
	// heldShare is the share of the cases that must be within the tolerance.
	heldShare = 0.99
	// mostCases is about how many cases of one constraint a measurement keeps.
	mostCases = 1 << 20
	// noiseAllowance is how many standard deviations of sampling noise are added to a tolerance.
	noiseAllowance = 4
)

// atEachStep returns a formula of a constraint so that it can be recorded. That of a terminal one counts at the last step only.
func (m *model) atEachStep(p *graph.Program, c problem.Constraint, n *graph.Node) *graph.Node {
	if c.OfStates {
		return m.after(p, n)
	}
	return n
}

// counted returns the steps of such a recording that count.
func counted(c problem.Constraint, recorded torch.Tensor) torch.Tensor {
	if c.Final {
		return recorded.Narrow(0, recorded.Size(0)-1, 1)
	}
	return recorded
}

func cases(c problem.Constraint, recorded torch.Tensor) []float64 {
	return counted(c, recorded).Float64s()
}

// gauge collects one constraint's excesses and prices, batch by batch.
type gauge struct {
	problem.Constraint
	excesses [][]float64 // by step
	// prices holds each step's mean price in each batch. jitters holds each batch's variance of the excess
	// under the particles' own noise in the step before it, which no policy can offset.
	prices  [][]float64
	jitters []float64
}

// gauges returns a gauge for each constraint, and three nodes to record for each: see [gauge.add].
// prices is nil for a feedback that has none.
func (m *model) gauges(p *graph.Program, prices []*graph.Node) (gauges []*gauge, record []*graph.Node) {
	g := m.g
	redrawn := feedback{}
	for _, n := range graph.Find(graph.Noise, p.Nexts()...) {
		if n.Axes == graph.Own {
			redrawn[n] = g.Noise(n.Name+"'", n.Axes, n.Law)
		}
	}
	for i, c := range m.Constraints {
		h, price, jitter := m.atEachStep(p, c, p.Constraints[i].Value), g.Const(0), g.Const(0)
		if c.OfStates && scope(c) == graph.Common {
			jitter = g.Scale(g.Square(g.Sub(h, g.Substitute(redrawn, h)[0])), 0.5)
		}
		if prices != nil {
			if price = m.Discounted(g, prices[i]); c.Final {
				price = m.after(p, price)
			}
			if c.Equal {
				price = g.Apply(graph.Abs, price)
			}
		}
		gauges, record = append(gauges, &gauge{Constraint: c}), append(record, h, g.Mean(price), jitter)
	}
	return gauges, record
}

// add takes one batch's recordings of the excess, the price and the jitter.
func (u *gauge) add(recorded []torch.Tensor) {
	steps := counted(u.Constraint, recorded[0]).Size(0)
	if u.excesses == nil {
		u.excesses, u.prices = make([][]float64, steps), make([][]float64, steps)
	}
	if steps*len(u.excesses[0]) < mostCases {
		values := cases(u.Constraint, recorded[0])
		for step, row := range slices.Collect(slices.Chunk(values, len(values)/steps)) {
			u.excesses[step] = append(u.excesses[step], row...)
		}
	}
	for step, price := range cases(u.Constraint, recorded[1].Mean(1)) {
		u.prices[step] = append(u.prices[step], price)
	}
	u.jitters = append(u.jitters, mean(cases(u.Constraint, recorded[2])))
}

// reading returns the violation, and the sum over the steps of the price.
func (u *gauge) reading(tolerance float64) (r result.Constraint, price float64) {
	var all []float64
	noise := math.Sqrt(mean(u.jitters))
	for step, row := range u.excesses {
		if scope(u.Constraint) == graph.Time && len(row) > 1 { // each batch estimates the same number
			center, spread := stat.MeanStdDev(row, nil)
			row, noise = []float64{center}, max(noise, stat.StdErr(spread, float64(len(row))))
		}
		if u.Equal || floats.Max(row) > -20*(tolerance+noise) { // a limit that is not even near has no price
			price += max(mean(u.prices[step]), 0)
		}
		for i, h := range row {
			if row[i] = max(h, 0); u.Equal {
				row[i] = math.Abs(h)
			}
			if !graph.Finite(h) {
				row[i] = math.MaxFloat32
			}
		}
		all, r.Violation = append(all, row...), max(r.Violation, mean(row))
	}
	slices.Sort(all)
	if r.Name, r.Tolerance, r.Worst = u.Name, tolerance, all[len(all)-1]; graph.Finite(noise) {
		r.Tolerance += noiseAllowance * noise
	}
	r.Violation = max(r.Violation, stat.Quantile(heldShare, stat.Empirical, all, nil))
	r.Share = float64(floats.Count(func(h float64) bool { return h > r.Tolerance }, all)) / float64(len(all))
	r.Holds = r.Violation <= r.Tolerance
	return r, price
}

// gauged is a program under a feedback, with the scales of its constraints and, if it has any, their prices.
type gauged struct {
	program graph.Program
	prices  []*graph.Node
	limits  map[string]settings.Limit
}

func (l *learner) gauged() gauged {
	return gauged{*l.Lagrangian(), l.multipliers.prices, l.settings.Scales.Limits}
}

// measureConstraints runs a program, and returns how well it keeps the constraints.
func (m *model) measureConstraints(ctx context.Context, e *plain.Engine, of gauged, w plain.Weights, size graph.Size, k key.Key) (readings []result.Constraint, err error) {
	if len(m.Constraints) == 0 {
		return nil, nil
	}
	p, prices, limits := of.program, of.prices, of.limits
	p.Costs, p.Float64, p.Sampling.Rare, p.Sampling.Stratified = nil, m.open.Float64, nil, true
	gauges, record := m.gauges(&p, prices)
	err = e.Record(ctx, &p, w, size, k, record, func(_ *plain.Simulation, r plain.Result) {
		for i, u := range gauges {
			u.add(r.Recorded[3*i:])
		}
	})
	if err != nil {
		return nil, err
	}
	for _, u := range gauges {
		r, price := u.reading(limits[u.Name].Tolerance)
		if price *= m.stepLength(u.Constraint); prices != nil && graph.Finite(price) {
			r.Price = &price
		}
		readings = append(readings, r)
	}
	return readings, nil
}

// addConstraints completes an evaluation. Zero control is no baseline if it breaks a constraint.
func (m *model) addConstraints(ctx context.Context, e *plain.Engine, v *result.Evaluation, of gauged, w plain.Weights, size graph.Size, seed int64) (err error) {
	k := key.Key{Seed: seed, Purpose: key.Evaluation}
	if v.Constraints, err = m.measureConstraints(ctx, e, of, w, size, k); err != nil || v.Constraints == nil {
		return err
	}
	size.Populations = min(size.Populations, 16)
	idle, err := m.measureConstraints(ctx, e, gauged{*m.under(m.bounded(nil)), nil, of.limits}, nil, size, k)
	if result.Broken(idle) != "" {
		v.Baseline, v.Gain = nil, nil
	}
	return err
}

// addTypedConstraints does the same for a feedback that the user typed.
func (m *model) addTypedConstraints(ctx context.Context, e *plain.Engine, v *result.Evaluation, f feedback, size graph.Size, seed int64) error {
	limits, _, err := m.measureLimits(ctx, e.Session, settings.Settings{Particles: size.Particles})
	if err != nil {
		return err
	}
	return m.addConstraints(ctx, e, v, gauged{*m.under(f), nil, limits}, nil, size, seed)
}

// check returns what measures the constraints after a round, or nil if there are none. Common noise needs many
// populations, so they are then smaller and stand for those of the full size.
func (l *learner) check() method.Check {
	if len(l.Constraints) == 0 {
		return nil
	}
	particles := l.settings.Particles
	if len(l.commonNoises()) > 0 || plain.Coupled(l.open) {
		particles = min(particles, 4*l.fewestParticles())
	}
	size := l.sizeFor(particles, evaluationWork/8/l.networkCost(), 16)
	of := l.gauged()
	of.program.Sampling.StandsFor = l.settings.Particles
	return func(ctx context.Context, e *plain.Engine, w plain.Weights, k key.Key) ([]result.Constraint, error) {
		return l.measureConstraints(ctx, e, of, w, size, k)
	}
}
