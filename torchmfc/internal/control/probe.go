package control

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// probeSize is enough populations for a standard error, each large enough for a mean.
var probeSize = graph.Size{Populations: 32, Particles: 8}

// probe runs small simulations that test whether a problem's numbers can be trusted. All meet the same noise.
// Its methods run inside [torch.Session.Try], and fail the session if the context ends.
type probe struct {
	*model
	ctx     context.Context
	e       *plain.Engine // in float32
	weights plain.Weights
	size    graph.Size
	key     key.Key
	// narrow says that float32 has been found to be enough, for a problem that is too large to probe in float64.
	narrow bool
}

// newProbe returns a probe on the CPU, so that its findings are the same on every device. The caller closes its engine.
func (m *model) newProbe(ctx context.Context, session *torch.Session, w plain.Weights, particles int) *probe {
	return &probe{
		model: m, ctx: ctx, weights: w, e: &plain.Engine{Session: session, Options: torch.Options{Device: torch.CPU}, Context: ctx},
		size: m.trialSize(graph.Size{Populations: probeSize.Populations, Particles: min(particles, probeSize.Particles)}, graph.Size{Populations: 16, Particles: 4}),
		key:  key.Key{Purpose: key.Pilot, Index: 1},
	}
}

// errFloat32 says that a pilot ran in float32, and that the problem needs float64.
var errFloat32 = errors.New("the pilot needs float64")

// vet refuses a problem that training would solve to no purpose, and notes in the scales whether it needs float64.
// rough is any feedback that does much better than zero control, before the bounds. It runs inside [torch.Session.Try].
func (m *model) vet(ctx context.Context, session *torch.Session, rough feedback, w plain.Weights, particles int, scales *settings.Scales) {
	p := m.newProbe(ctx, session, w, particles)
	e, free := m.trialEngine(ctx, session, torch.Float32)
	defer free()
	f := m.bounded(rough)
	if p.e, p.narrow = e, m.inFloat32(); p.narrow && p.needsFloat64(f) {
		session.Fail(errFloat32)
	}
	if err := cmp.Or(p.checkStep(f, scales), p.checkLowerBound(f), p.checkClamps(f)); err != nil {
		session.Fail(err)
	}
	scales.Float64 = !p.narrow && p.needsFloat64(f)
}

// run returns each term's cost in each population.
func (p *probe) run(open *graph.Program, f feedback) (terms plain.Samples) {
	program := open.Substitute(p.g, f)
	for _, program.Float64 = range []bool{!p.narrow, true} {
		p.rollout(program, nil, func(r plain.Result) { terms = termsOf(r) })
		if program.Float64 || !slices.Contains(terms.Total(), math.Inf(-1)) { // a cost that falls without limit soon leaves float32
			break
		}
	}
	return terms
}

// costs returns each population's cost under a feedback.
func (p *probe) costs(f feedback) []float64 { return p.run(p.open, f).Total() }

func (p *probe) rollout(program *graph.Program, record []*graph.Node, read func(plain.Result)) {
	if p.ctx.Err() != nil {
		p.e.Session.Fail(context.Cause(p.ctx))
	}
	sim := p.e.Bind(program, p.size, record...)
	defer sim.Free()
	sim.Draw(p.key)
	p.e.Inference(func() { read(sim.Run(p.weights)) })
}

func stateVars(p *graph.Program) (vars []*graph.Node) {
	for _, s := range p.States {
		vars = append(vars, s.Var)
	}
	return vars
}

func termsOf(r plain.Result) (terms plain.Samples) {
	for _, term := range r.Terms {
		terms = append(terms, term.Float64s())
	}
	return terms
}

// surely returns how far an estimate is above 0 even if its error is large.
func surely(e result.Estimate) float64 { return e.Mean - 3*e.Stderr }

func mean(values []float64) float64 { return stat.Mean(values, nil) }

// medianDistance returns the median of |a - b|. A pair that is not finite counts as infinitely far apart.
func medianDistance(a, b []float64) float64 {
	distances := make([]float64, len(a))
	for i := range a {
		if distances[i] = math.Abs(a[i] - b[i]); math.IsNaN(distances[i]) {
			distances[i] = math.Inf(1)
		}
	}
	slices.SortFunc(distances, cmp.Compare)
	return distances[len(distances)/2]
}
