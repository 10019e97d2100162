package torchmfc

import (
	"cmp"
	"context"

	"github.com/torchmfc/torchmfc/torchmfc/internal/control"
	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
	"github.com/torchmfc/torchmfc/torchmfc/internal/train"
)

// EvalOptions size a measurement. The zero value is a good one.
type EvalOptions struct {
	// Particles is the size of a population; zero is the size trained with. For a stopping problem
	// it is a number of real agents, and zero is the mean field.
	Particles int
	// Populations is the number of independent samples; zero is as many as take a few seconds.
	Populations int
	// Seed keys the noise, which training never sees whatever its own seed. Two measurements with
	// the same seed and sizes meet the same noise.
	Seed int64
	// Exploitability asks for that figure too, which takes the training of a reply. [Compare] ignores it.
	Exploitability bool
	// Solution, which only [Problem.Simulate] reads, says whether Gap is to the planner's optimum or to the equilibrium. It is as in [Settings].
	Solution string
	Hardware
}

// Evaluation is the quality of a policy. Costs are minimised, and every number is finite.
type Evaluation struct {
	// Cost is the mean over populations, and Stderr its standard error, which is widened for few
	// populations and for heavy tails. One population gives none, and Stderr is then 0.
	Cost   float64  `json:"cost"`
	Stderr float64  `json:"stderr"`
	Terms  []Figure `json:"terms"`

	// Optimal is the exact optimum, and Gap the cost above it. They are nil where it is not known.
	// For a control problem, Gap is estimated with far less noise than Cost - Optimal has.
	Optimal   *float64 `json:"optimal,omitempty"`
	Gap       *float64 `json:"gap,omitempty"`
	GapStderr *float64 `json:"gap_stderr,omitempty"`

	// Equilibrium is the exact cost of a linear-quadratic game. Optimal is then nil, and Gap is a distance from that equilibrium.
	Equilibrium *float64 `json:"equilibrium,omitempty"`
	// Exploitability is what one agent can save by leaving the policy, while all others keep to it. The [Result] of a game has it.
	// It comes from a trained reply and is a lower bound, unless ExploitabilityExact is set.
	Exploitability       *float64 `json:"exploitability,omitempty"`
	ExploitabilityStderr *float64 `json:"exploitability_stderr,omitempty"`
	ExploitabilityExact  bool     `json:"exploitability_exact,omitempty"`

	// Baseline is the cost of zero control, or of never stopping early, and Gain is Baseline - Cost
	// on the same noise. They are nil if the baseline is not finite, or breaks a constraint.
	Baseline       *float64 `json:"baseline,omitempty"`
	BaselineStderr *float64 `json:"baseline_stderr,omitempty"`
	Gain           *float64 `json:"gain,omitempty"`
	GainStderr     *float64 `json:"gain_stderr,omitempty"`

	// Constraints says how well each of the problem's constraints is kept. The cost holds no penalty for them.
	Constraints []Constraint `json:"constraints,omitempty"`

	// Refinement is how far the cost moves on shorter Euler steps. It is nil unless a state is written with d.
	Refinement *Refinement `json:"refinement,omitempty"`

	// Constants are the values of the controls that have constant = true.
	Constants []Figure `json:"constants,omitempty"`
	// LongRun has the long-run mean of each [report] series, if the horizon is infinite. One that does not settle is left out.
	LongRun []Figure `json:"long_run,omitempty"`

	// Extras are what only some problems have, such as the distance to the mean field.
	Extras []Figure `json:"extras,omitempty"`

	Particles   int    `json:"particles"`
	Populations int    `json:"populations"`
	Device      string `json:"device"`
	Engine      string `json:"engine"`
	// Float64 says that float32 was too coarse for the problem, so the plain engine ran it in float64.
	Float64 bool `json:"float64,omitempty"`
}

// Refinement is the change in the cost, with its standard error, when each step is divided into
// Substeps Euler steps. The policy and the noise stay the same.
type Refinement struct {
	Substeps int     `json:"substeps"`
	Mean     float64 `json:"mean"`
	Stderr   float64 `json:"stderr"`
}

// Constraint is how well a policy keeps one constraint, in the constraint's own units. It has a Name, and Holds if its
// Violation is within its Tolerance. Worst is the largest excess, and Share the share of the cases beyond the tolerance.
// Price, which is nil for a typed feedback, is how fast the optimal cost falls as the constraint is loosened.
type Constraint = result.Constraint

// Figure is a named mean with its standard error.
type Figure struct {
	Name   string  `json:"name"`
	Mean   float64 `json:"mean"`
	Stderr float64 `json:"stderr"`
}

// Evaluate measures the policy on fresh noise.
func (r *Run) Evaluate(ctx context.Context, o EvalOptions) (result *Evaluation, err error) {
	err = engine.With(ctx, engine.Options(o.Hardware), func(e *engine.Engine) error {
		v, err := r.run.Evaluate(ctx, e, graph.Size{Populations: o.Populations, Particles: o.Particles}, o.Seed)
		if err == nil && o.Exploitability {
			v.Exploitability, err = r.run.Exploitability(ctx, e, train.InMemory, o.size(), o.Seed)
		}
		if err == nil {
			result = publicEvaluation(v, e.Device(), e.Name())
		}
		return err
	})
	return result, err
}

// Simulate measures a feedback for a control problem, given as assignments such as "u=-2*x". It is
// cut off at the control's bounds, and a control that is left out is zero.
func (p *Problem) Simulate(ctx context.Context, feedback []string, o EvalOptions) (result *Evaluation, err error) {
	if p.Kind() != Control {
		return nil, fault.Input.Errorf("%s is a stopping problem, and only a control problem takes a typed feedback", p.Name())
	}
	if o.Engine == engine.Fused {
		return nil, fault.Input.Errorf("--engine fused runs only networks, and a typed feedback has none")
	}
	defaults, err := p.complete(ctx, request{Settings: Settings{Solution: o.Solution}})
	if err != nil {
		return nil, err
	}
	size := graph.Size{Populations: o.Populations, Particles: cmp.Or(o.Particles, defaults.Particles)}
	err = engine.With(ctx, engine.Options(o.Hardware), func(e *engine.Engine) error {
		if err := policy.CheckSize(e, p.problem, size); err != nil {
			return err
		}
		simulate := control.Simulate
		if defaults.Game() {
			simulate = control.SimulateGame
		}
		v, err := simulate(ctx, e.Engine, p.problem, feedback, size, o.Seed)
		if err == nil && o.Exploitability {
			v.Exploitability, err = control.Exploitability(ctx, e.Engine, train.InMemory, p.problem, feedback, size, o.Seed)
		}
		if err != nil {
			return err
		}
		result = publicEvaluation(v, e.Device(), e.Name())
		return nil
	})
	return result, err
}

func split(e *result.Estimate) (mean, stderr *float64) {
	if e == nil {
		return nil, nil
	}
	return new(e.Mean), new(e.Stderr)
}

func publicEvaluation(v *result.Evaluation, device, engine string) *Evaluation {
	figures := func(list []result.Figure) []Figure {
		public := []Figure{}
		for _, f := range list {
			public = append(public, Figure{f.Name, f.Mean, f.Stderr})
		}
		return public
	}
	result := &Evaluation{
		Cost: v.Cost.Mean, Stderr: v.Cost.Stderr, Terms: figures(v.Terms), Extras: figures(v.Extra),
		Constants: figures(v.Constants), LongRun: figures(v.LongRun),
		Particles: v.Particles, Populations: v.Populations, Device: device, Engine: engine,
	}
	if result.Float64 = v.Float64; v.Float64 {
		result.Engine = plain.Reference.Name()
	}
	if r := v.Refinement; r != nil {
		result.Refinement = &Refinement{r.Substeps, r.Mean, r.Stderr}
	}
	for _, c := range v.Constraints {
		if c.Price != nil {
			c.Price = new(*c.Price)
		}
		result.Constraints = append(result.Constraints, c)
	}
	if v.Optimal != nil {
		result.Optimal = new(*v.Optimal)
	}
	if v.Equilibrium != nil {
		result.Equilibrium = new(*v.Equilibrium)
	}
	if x := v.Exploitability; x != nil {
		result.Exploitability, result.ExploitabilityStderr, result.ExploitabilityExact = new(x.Mean), new(x.Stderr), x.Exact
	}
	result.Gap, result.GapStderr = split(v.Gap)
	result.Baseline, result.BaselineStderr = split(v.Baseline)
	result.Gain, result.GainStderr = split(v.Gain)
	return result
}
