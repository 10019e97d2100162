package torchmfc

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"

	"github.com/torchmfc/torchmfc/torchmfc/internal/deploy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/trace"
)

// Columns is a table of numbers by column name. A vector's components are named like "x[0]".
type Columns map[string][]float64

// MassStopped is the one input that [Run.Act] does not require.
const MassStopped = "mass_stopped"

// Inputs returns the names of the columns that [Run.Act] reads.
func (r *Run) Inputs() []string { return inputNames(r.run.Problem, r.deployed().Policy) }

// Outputs returns the names of the columns that [Run.Act] returns: the controls, and "stop" if agents may stop.
func (r *Run) Outputs() []string { return names(r.deployed().Outputs) }

// Act is [Run.ActIn] for rows that are the whole population.
func (r *Run) Act(ctx context.Context, t float64, observed Columns) (Columns, error) {
	return r.ActIn(ctx, t, observed, Population{})
}

// ActIn returns what the policy does at time t for each row of agents, in a population. It runs on the CPU.
//
// In a control problem a row is a particle. A value that the population shares may be given once.
// If all controls are common or constant, the result has one row. If the problem is [Problem.Endless],
// t only picks the typical population, and +Inf picks that of the long run.
// The controls are those of the time step that holds t. Rows or a population far from all that the
// policy meets are an [ErrInput]. To know them, the first call simulates the policy.
// If agents may stop, the rows are those who have not, and the result has "stop", a probability that is 1 at the horizon.
//
// In a stopping problem t is the step's number, and a row is a cell, named by its coordinates. The
// population's rows have "mass_active" too and, unless nobody has stopped, "mass_stopped". The masses
// may be counts, since they are divided by their total, and a cell with no row is empty. The result is
// the probability of stopping.
func (r *Run) ActIn(ctx context.Context, t float64, agents Columns, population Population) (Columns, error) {
	p, policy := r.run.Problem, r.deployed()
	step, err := stepAt(p, t)
	if err != nil {
		return nil, err
	}
	o, err := observe(p, policy, agents, r.AgentInputs(population))
	if err != nil {
		return nil, err
	}
	members, err := r.members(ctx, step, o, population)
	if err != nil {
		return nil, err
	}
	if step == p.Steps { // where a stopping problem ends, everybody stops
		return Columns{policy.Outputs[0].Name: slices.Repeat([]float64{1}, len(o.rows))}, nil
	}
	var sample *trace.Trace
	if members == nil {
		if sample, _, err = r.sample(ctx); err != nil {
			return nil, err
		}
	}
	actions := Columns{}
	err = r.run.Use(ctx, deploy.Acting, func(e *engine.Engine, w plain.Weights) error {
		var around deploy.Population
		if members == nil {
			around = r.typical(e.Engine, w, sample, step)
		} else {
			around = policy.Summarise(e.Engine, w, step, members)
		}
		if p.Stopping != nil {
			maps.DeleteFunc(o.values, func(n *graph.Node, _ []float64) bool { return n.Axes.Has(graph.Particle) })
		}
		for i, values := range policy.Act(e.Engine, w, step, o.values, around) {
			actions[policy.Outputs[i].Name] = o.byRow(values)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if stop := p.ForcedStop(); stop != "" && t >= p.Control.Horizon*(1-1e-9) {
		actions[stop] = slices.Repeat([]float64{1}, len(o.rows))
	}
	shared := p.Control != nil && !slices.ContainsFunc(p.Control.Controls, func(a problem.Action) bool { return a.Scope == problem.Own })
	for _, output := range policy.Outputs {
		if shared {
			actions[output.Name] = actions[output.Name][:1]
		}
		if row := slices.IndexFunc(actions[output.Name], notFinite); row >= 0 {
			return nil, fault.Input.Errorf("row %d: %s is not finite for these observations", row+1, output.Name)
		}
	}
	return actions, nil
}

func stepAt(p *problem.Problem, t float64) (int, error) {
	if p.Stopping != nil {
		if !(0 <= t && t <= float64(p.Steps)) || t != math.Floor(t) {
			return 0, fault.Input.Errorf("the time is %g; it must be a step's number, from 0 to %d", t, p.Steps)
		}
		return int(t), nil
	}
	if p.Control.Endless && t >= p.Control.Horizon {
		return p.Steps - 1, nil
	}
	if p.Control.Endless && !(t >= 0) {
		return 0, fault.Input.Errorf("the time is %g; it must be at least 0", t)
	}
	if !(0 <= t && t <= p.Control.Horizon) {
		return 0, fault.Input.Errorf("the time is %g; it must be from 0 to the horizon, %g", t, p.Control.Horizon)
	}
	const rounding = 1e-6 // so that 0.29 is step 29 of 100
	return min(int(t/p.Control.Horizon*float64(p.Steps)+rounding), p.Steps-1), nil
}

// observation is a caller's table as the values of a policy's inputs.
type observation struct {
	values deploy.Values // one for each particle or cell, or a single one
	rows   []int         // each row's particle or cell
}

func (o observation) byRow(values []float64) []float64 {
	column := make([]float64, len(o.rows))
	for i, index := range o.rows {
		column[i] = values[index%len(values)]
	}
	return column
}

// observe reads the needed columns, which are some of the policy's inputs.
func observe(p *problem.Problem, policy *deploy.Policy, observed Columns, needed []string) (observation, error) {
	t, err := newTable(observed, needed)
	if err != nil {
		return observation{}, err
	}
	inputs := slices.DeleteFunc(slices.Clone(policy.Inputs), func(n problem.Named) bool { return !slices.Contains(needed, n.Name) })
	o := observation{deploy.Values{}, make([]int, t.rows)}
	if p.Stopping != nil {
		return o.readCells(p, t, inputs)
	}
	return o.readParticles(p, t, inputs)
}

func (o observation) readParticles(p *problem.Problem, t table, inputs []problem.Named) (_ observation, err error) {
	for i := range o.rows {
		o.rows[i] = i
	}
	for _, input := range inputs {
		if o.values[input.Value], err = t.input(input); err != nil {
			return o, err
		}
		if x, v := p.Control.Exit, o.values[input.Value][0]; x != nil && input.Value == x.Active && (v < 0 || v > 1) {
			return o, fault.Input.Errorf("%s is %g; it is the share of the agents who have not stopped, from 0 to 1", input.Name, v)
		}
		for _, f := range slices.Concat(p.Control.Observe, p.Control.Embed) {
			if f.Value == input.Value && f.Levels > 0 {
				if _, err := t.integers(input.Name, 0, f.Levels-1); err != nil {
					return o, err
				}
			}
		}
	}
	return o, nil
}

func (o observation) readCells(p *problem.Problem, t table, inputs []problem.Named) (_ observation, err error) {
	for _, axis := range p.Stopping.Space {
		coordinates, err := t.integers(axis.Name, axis.Low, axis.High)
		if err != nil {
			return o, err
		}
		for i, v := range coordinates {
			o.rows[i] = o.rows[i]*(axis.High-axis.Low+1) + int(v) - axis.Low
		}
	}
	var masses [][]float64
	total := 0.0
	for _, input := range inputs {
		if input.Value != p.Stopping.Active && input.Value != p.Stopping.Stopped {
			if o.values[input.Value], err = t.input(input); err != nil {
				return o, err
			}
			continue
		}
		mass := make([]float64, p.Stopping.Cells)
		for i, v := range t.column(input.Name) {
			if v < 0 {
				return o, fault.Input.Errorf("row %d: %s is %g, and a mass cannot be negative", i+1, input.Name, v)
			}
			mass[o.rows[i]] += v
			total += v
		}
		o.values[input.Value], masses = mass, append(masses, mass)
	}
	if len(masses) > 0 && (total == 0 || notFinite(total)) {
		return o, fault.Input.Errorf("the masses add up to %g", total)
	}
	for _, mass := range masses {
		floats.Scale(1/total, mass)
	}
	return o, nil
}

// table is columns of finite numbers, each as long as the others or of one value.
type table struct {
	Columns
	rows int
}

func newTable(columns Columns, needed []string) (table, error) {
	t := table{Columns: columns}
	for _, values := range columns {
		t.rows = max(t.rows, len(values))
	}
	if t.rows == 0 {
		return t, fault.Input.Errorf("there are no rows; the policy reads %s", strings.Join(needed, ", "))
	}
	for _, name := range needed {
		values, ok := columns[name]
		switch row := slices.IndexFunc(values, notFinite); {
		case !ok && name == MassStopped:
		case !ok:
			return t, fault.Input.Errorf("there is no column %s; the policy reads %s", name, strings.Join(needed, ", "))
		case len(values) != t.rows && len(values) != 1:
			return t, fault.Input.Errorf("column %s has %d rows, and another has %d", name, len(values), t.rows)
		case row >= 0:
			return t, fault.Input.Errorf("row %d: %s is %g", row+1, name, values[row])
		}
	}
	return t, nil
}

// column returns a value for each row, or nothing if the column is absent.
func (t table) column(name string) []float64 {
	values := t.Columns[name]
	if len(values) == 1 {
		return slices.Repeat(values, t.rows)
	}
	return values
}

// input returns a value for each particle or, if the population shares the input, a single one.
func (t table) input(input problem.Named) ([]float64, error) {
	values := t.column(input.Name)
	if input.Value.Axes.Has(graph.Particle) {
		return values, nil
	}
	if row := slices.IndexFunc(values, func(v float64) bool { return v != values[0] }); row >= 0 {
		return nil, fault.Input.Errorf("row %d: %s is %g, and %g in row 1, but the whole population shares it", row+1, input.Name, values[row], values[0])
	}
	return values[:1], nil
}

func (t table) integers(name string, low, high int) ([]float64, error) {
	values := t.column(name)
	for i, v := range values {
		if v != math.Floor(v) || v < float64(low) || v > float64(high) {
			return nil, fault.Input.Errorf("row %d: %s is %g; it must be a whole number from %d to %d", i+1, name, v, low, high)
		}
	}
	return values, nil
}

func inputNames(p *problem.Problem, policy method.Policy) []string {
	list := []string{}
	if p.Stopping != nil {
		for _, axis := range p.Stopping.Space {
			list = append(list, axis.Name)
		}
	}
	return append(list, names(policy.Inputs)...)
}

func names(values []problem.Named) []string {
	list := make([]string, len(values))
	for i, v := range values {
		list[i] = v.Name
	}
	return list
}

// notFinite reports whether v is NaN or too large for the float32 that policies compute in.
func notFinite(v float64) bool { return !(math.Abs(v) <= math.MaxFloat32) }
