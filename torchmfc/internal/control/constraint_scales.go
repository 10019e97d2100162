package control

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// toleratedShare is the violation that counts as none, as a share of the constraint's size.
const toleratedShare = 0.005

// checkConstraintPaths refuses a constraint that no gradient leads from to a control.
func (m *model) checkConstraintPaths(smooth *graph.Program) error {
	moved := smooth.Downstream(true, m.vars()...)
	for _, c := range smooth.Constraints {
		if !moved[c.Value] {
			return fault.Input.Errorf("%s: training cannot move constraint %s: no control reaches it, or only through rounding, an index or ==",
				c.Value.Origin, c.Name)
		}
	}
	return nil
}

// measureLimits finds each constraint's scales. It moves the excess by steepest descent, on the violation if zero control
// has one and then on the cost alone, and takes the change in the cost over that in the excess as a first price.
// It also returns the program that it descends on, whose comparisons have gradients.
func (m *model) measureLimits(ctx context.Context, session *torch.Session, s settings.Settings) (limits map[string]settings.Limit, smooth *graph.Program, err error) {
	if len(m.Constraints) == 0 {
		return nil, nil, nil
	}
	limits = map[string]settings.Limit{}
	err = m.withPilot(ctx, session, s, func(p *pilot) {
		finite := *m // the start must give each excess a value too
		finite.open = m.charged(m.open, func(_ int, _ problem.Constraint, h *graph.Node) *graph.Node { return m.g.Square(h) })
		p.model = &finite
		p.begin()
		p.model = m
		smooth = p.smooth()
		idle, start := p.survey(), maps.Clone(p.sum)
		if slices.Max(idle.violations) > 0 {
			free := *m.apportioned(smooth)
			free.Costs = nil
			p.descendOn(m.charged(&free, func(i int, c problem.Constraint, h *graph.Node) *graph.Node {
				return m.g.Square(m.g.Scale(m.force(c, m.g.Const(0), m.g.Const(1), h), 1/cmp.Or(idle.violations[i], rms(idle.excesses[i]), 1)))
			}))
			// Any step that is long enough removes a violation, so the descent may have gone much too far.
			p.retreat(start, func() bool {
				now := p.survey()
				for i, was := range idle.violations {
					if was > 0 && now.violations[i] > was/4 {
						return graph.Finite(now.cost)
					}
				}
				return false
			})
		}
		feasible, start := p.survey(), maps.Clone(p.sum)
		p.descendOn(smooth)
		var greedy survey
		p.retreat(start, func() bool { // without its constraints the cost may have no lower bound
			greedy = p.survey()
			for i := range m.Constraints {
				if near := max(rms(idle.excesses[i]), feasible.moved(idle, i)); near > 0 && !(greedy.violations[i] <= 3*near) {
					return false
				}
			}
			return true
		})
		for i, c := range m.Constraints {
			moved := feasible.moved(idle, i) + greedy.moved(feasible, i)
			// A few linear steps may move the excess too little, so its distance from the limit counts too.
			reach, distance := max(feasible.moved(idle, i), greedy.moved(feasible, i), idle.violations[i]), rms(idle.excesses[i])
			reach = cmp.Or(max(reach, min(distance, 5*reach)), distance, 1)
			spent := math.Abs(feasible.cost-idle.cost) + math.Abs(greedy.cost-feasible.cost)
			limit := settings.Limit{Reach: reach, Price: cmp.Or(spent, math.Abs(idle.cost), 1) / max(moved, reach), Knots: m.knots(c)}
			limit.Price /= m.duration(c)
			limit.Tolerance = toleratedShare * min(max(cmp.Or(idle.limits[i], reach), reach/10), 3*reach)
			limits[c.Name] = limit
		}
	})
	return limits, smooth, err
}

// duration returns the discounted time for which a constraint's price is paid.
func (m *model) duration(c problem.Constraint) float64 {
	weights := m.source.Weights(m.open.Steps)
	if c.Final {
		return weights[m.open.Steps]
	}
	return floats.Sum(weights[:m.open.Steps]) * m.stepLength(c)
}

// smooth returns the open program with gradients for its comparisons, as the pilot's feedback meets them.
func (p *pilot) smooth() *graph.Program {
	if len(p.steered()) == 0 {
		return p.open
	}
	return p.smoothed(p.measure(p.open.Steps).Margins, 0)
}

// descendOn adds linear feedbacks that lower a program's cost.
func (p *pilot) descendOn(open *graph.Program) {
	own, other := p.model, *p.model
	other.open = open
	for _, reads := range []reading{openLoop, everything} {
		scales := p.measure(open.Steps)
		p.model = &other
		p.descend(reads, scales)
		p.model = own
	}
}

// retreat moves the pilot's feedback towards an earlier one until it is acceptable.
func (p *pilot) retreat(to feedback, acceptable func() bool) {
	from := maps.Clone(p.sum)
	for share := 1.0; !acceptable() && share > 1e-30; {
		share = min(share/2, math.Pow(share, 1.2)) // ever faster, since an unbounded descent goes very far
		for v, x := range from {
			p.sum[v] = p.g.Add(to[v], p.g.Scale(p.g.Sub(x, to[v]), share))
		}
	}
}

// survey is the pilot's batch under one feedback.
type survey struct {
	cost     float64
	excesses [][]float64 // of each constraint, in every case
	// violations and limits are root mean squares over the cases.
	violations, limits []float64
}

// moved returns how far a constraint's excess is from that in another survey.
func (s survey) moved(from survey, i int) float64 {
	if distance := floats.Distance(s.excesses[i], from.excesses[i], 2); graph.Finite(distance) {
		return distance / math.Sqrt(float64(len(s.excesses[i])))
	}
	return 0
}

func rms(values []float64) float64 { return floats.Norm(values, 2) / math.Sqrt(float64(len(values))) }

func (p *pilot) survey() (s survey) {
	var record []*graph.Node
	for _, c := range p.Constraints {
		h := p.atEachStep(p.open, c, c.Value)
		record = append(record, h, p.force(c, p.g.Const(0), p.g.Const(1), h), p.atEachStep(p.open, c, c.Limit))
	}
	sim := p.bind(p.sum, record...)
	defer sim.Free()
	p.e.Inference(func() {
		r := sim.Run(p.weights)
		s.cost = r.Loss.Item()
		for i, c := range p.Constraints {
			excess := r.Recorded[3*i].Expand(p.open.Steps, p.size.Populations, p.size.Particles, 1)
			s.excesses = append(s.excesses, cases(c, excess))
			s.violations, s.limits = append(s.violations, rms(cases(c, r.Recorded[3*i+1]))), append(s.limits, rms(cases(c, r.Recorded[3*i+2])))
		}
	})
	return s
}

// reprice revises the constraints' typical prices from those that a briefly trained policy feels. The pilot holds its weights.
func (p *pilot) reprice(l *learner) map[string]settings.Limit {
	limits := maps.Clone(l.settings.Scales.Limits)
	if len(limits) == 0 {
		return nil
	}
	program := l.Lagrangian()
	var record []*graph.Node
	for i, c := range l.Constraints {
		force := l.force(c, l.multipliers.prices[i], l.g.Const(softest(limits[c.Name])), l.excess(program, i))
		if c.Final {
			force = l.after(program, force)
		}
		record = append(record, force)
	}
	sim := p.e.Bind(program, p.size, record...)
	defer sim.Free()
	sim.Draw(p.key)
	p.e.Inference(func() {
		for i, recorded := range sim.Run(p.weights).Recorded {
			c := l.Constraints[i]
			limit, forces := limits[c.Name], cases(c, recorded)
			// This mean leaves out the cases in which the constraint does not bind. It is NaN if there is no other.
			if typical := floats.Dot(forces, forces) / floats.Norm(forces, 1); graph.Finite(typical) {
				limit.Price = max(typical, limit.Price/4)
				limits[c.Name] = limit
			}
		}
	})
	return limits
}

// repriced reports whether a typical price has changed by much.
func repriced(from, to map[string]settings.Limit) bool {
	for name, was := range from {
		if is := to[name]; max(is.Price/was.Price, was.Price/is.Price) > steady {
			return true
		}
	}
	return false
}
