package torchmfc

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/rs/zerolog"

	"github.com/torchmfc/torchmfc/torchmfc/internal/control"
	"github.com/torchmfc/torchmfc/torchmfc/internal/deploy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/trace"
)

// Population says in which population agents act. In the zero value they are the whole population themselves.
// Otherwise they do not affect it or each other, so they may be one device, or a grid of states for a plot.
type Population struct {
	// Members is an observed population, with the columns that [Run.PopulationInputs] names.
	Members Columns
	// Typical stands for the population that the policy typically leads to at that time, in a simulation.
	Typical bool
	// Extrapolate allows agents and populations far from all that the policy meets.
	Extrapolate bool
}

func (p Population) apart() bool { return p.Typical || p.Members != nil }

var errOnePopulation = fault.Input.Errorf("the population is given in two ways; choose one")

// AgentInputs returns the names of the columns that [Run.ActIn] reads of the agents.
func (r *Run) AgentInputs(p Population) []string {
	list := r.Inputs()
	if r.run.Problem.Stopping != nil && p.apart() {
		masses := names(r.deployed().Members)
		return slices.DeleteFunc(list, func(name string) bool { return slices.Contains(masses, name) })
	}
	return list
}

// PopulationInputs returns the names of the columns that [Run.ActIn] reads of a population's members.
func (r *Run) PopulationInputs() []string {
	return inputNames(r.run.Problem, method.Policy{Inputs: r.deployed().Members})
}

// experience holds what acting needs to know of a run. Each part is computed at its first use.
type experience struct {
	once   sync.Once
	policy *deploy.Policy

	lock    sync.Mutex
	sample  *trace.Trace
	limits  *deploy.Limits // nil in a stopping problem, whose policy is trained on all laws
	typical sync.Map       // a deploy.Population for each step
}

func (r *Run) deployed() *deploy.Policy {
	r.met.once.Do(func() { r.met.policy = deploy.New(r.run.Problem, r.run.Method) })
	return r.met.policy
}

// sample returns a simulation of the policy, and the limits of what it met there.
func (r *Run) sample(ctx context.Context) (_ *trace.Trace, _ *deploy.Limits, err error) {
	m := &r.met
	m.lock.Lock()
	defer m.lock.Unlock()
	if m.sample == nil {
		t, err := trace.Record(ctx, r.run, deploy.Sampling, trace.Request{Size: trace.SampleSize(r.run)})
		if err != nil {
			return nil, nil, err
		}
		t = t.Active()
		if m.sample, t.Controls = t, nil; r.run.Problem.Control != nil {
			m.limits = r.deployed().Limits(t)
		}
	}
	return m.sample, m.limits, nil
}

func (r *Run) typical(e *plain.Engine, w plain.Weights, sample *trace.Trace, step int) deploy.Population {
	p, known := r.met.typical.Load(step)
	if !known {
		p, _ = r.met.typical.LoadOrStore(step, r.deployed().Typical(e, w, sample, step))
	}
	return p.(deploy.Population)
}

const wayOut = "; --extrapolate answers all the same, though the policy was never trained there"

// members checks the agents and their population, and returns the population's inputs. They are nil for the typical one.
func (r *Run) members(ctx context.Context, step int, agents observation, p Population) (members deploy.Values, err error) {
	const apart = "for one agent or a grid of states, add --population typical or --population FILE"
	policy := r.deployed()
	switch members = maps.Clone(agents.values); {
	case p.Typical && p.Members != nil:
		return nil, errOnePopulation
	case p.Typical && len(policy.Summary) > 0:
		members = nil
	case p.Members != nil:
		given, err := r.readMembers(p.Members)
		if err != nil {
			return nil, err
		}
		maps.DeleteFunc(members, func(n *graph.Node, _ []float64) bool { return n.Axes.Has(graph.Particle) })
		maps.Copy(members, given)
	default:
		if err := r.checkCount(len(agents.rows)); err != nil {
			return nil, fmt.Errorf("%w; %s", err, apart)
		}
	}
	if p.Extrapolate || r.run.Problem.Control == nil {
		return members, nil
	}
	_, limits, err := r.sample(ctx)
	if err != nil {
		return nil, err
	}
	if err := limits.CheckRows(agents.values); err != nil {
		return nil, fault.Input.Errorf("%w; check its unit%s", err, wayOut)
	}
	if members == nil {
		return nil, nil
	}
	switch excess, how := limits.Unusual(step, members); {
	case excess > 1 && p.apart():
		return nil, fault.Input.Errorf("in the population, %s%s", how, wayOut)
	case excess > 1:
		return nil, fault.Input.Errorf("the rows are taken as the whole population, but %s; %s%s", how, apart, wayOut)
	case excess > 0.4 && !p.apart():
		zerolog.Ctx(ctx).Warn().Msgf("the rows are taken as the whole population, though %s; %s", how, apart)
	}
	return members, nil
}

func (r *Run) readMembers(members Columns) (deploy.Values, error) {
	o, err := observe(r.run.Problem, r.deployed(), members, r.PopulationInputs())
	if err == nil {
		err = r.checkCount(len(o.rows))
	}
	if err != nil {
		return nil, fmt.Errorf("the population: %w", err)
	}
	return o.values, nil
}

func (r *Run) checkCount(rows int) error {
	if fixed := r.deployed().Particles; r.run.Problem.Kind == problem.KindControl && fixed != 0 && rows != fixed {
		return fault.Input.Errorf("there are %d rows, and a policy with the empirical embedding takes only the %d particles that it was trained with", rows, fixed)
	}
	return nil
}

// fixedMembers reads a population that is to serve at every time. It must be near those that the policy meets at some time.
func (r *Run) fixedMembers(ctx context.Context, p Population) (deploy.Values, error) {
	members, err := r.readMembers(p.Members)
	if err != nil || p.Extrapolate {
		return members, err
	}
	_, limits, err := r.sample(ctx)
	if err != nil {
		return nil, err
	}
	least, nearest := math.Inf(1), ""
	for step := range r.run.Problem.Steps {
		if excess, how := limits.Unusual(step, members); excess <= least {
			least, nearest = excess, fmt.Sprintf("at step %d, where it comes nearest, %s", step, how)
		}
	}
	if least > 1 {
		return nil, fault.Input.Errorf("the population is far from those of every time: %s%s", nearest, wayOut)
	}
	return members, nil
}

// describeReads lists what a policy reads besides its inputs.
func (plan *Plan) describeReads(p *problem.Problem, m method.Method) {
	plan.PopulationInputs = names(deploy.New(p, m).Members)
	if p.Control == nil {
		return
	}
	for _, f := range p.Control.Observe {
		plan.Observes = append(plan.Observes, f.Name)
	}
	for _, f := range p.Control.Embed {
		if plan.Settings.Embedding != control.None {
			plan.Embeds = append(plan.Embeds, f.Name)
		}
	}
}
