package torchmfc

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"

	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/export"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// ExportOptions configure [Run.Export].
type ExportOptions struct {
	// Format is "onnx" for the whole policy, "safetensors" for its weights, "npz" for its trajectories,
	// or "csv" for their means and quantiles over time. The default is the file's extension.
	Format string
	// Force allows replacing a file other than an earlier export of the same format.
	Force bool
	// Population is for "onnx" alone, and says where the model takes its population from. Where that is
	// its rows, it answers NaN for a population that [Run.Act] refuses, unless Extrapolate is set.
	Population Population
	// PopulationInput gives the model further inputs instead, such as "population.x".
	PopulationInput bool
	// EvalOptions are for "npz" and "csv" alone, and as for [Run.Trajectories].
	EvalOptions
}

// Export writes the policy or its trajectories to a file, whole or not at all.
func (r *Run) Export(ctx context.Context, path string, o ExportOptions) (err error) {
	format := cmp.Or(o.Format, strings.TrimPrefix(filepath.Ext(path), "."))
	var model export.Model
	if format == "onnx" {
		if model, err = r.model(ctx, o); err != nil {
			return err
		}
	} else if o.Population.apart() || o.PopulationInput {
		return fault.Input.Errorf("--population is for the model of --format onnx; --populations counts those that are simulated")
	}
	return export.ToFile(ctx, r.run, path, format, o.Force, export.Simulation{Hardware: engine.Options(o.Hardware), Size: o.size(), Seed: o.Seed}, model)
}

// model gathers what an ONNX model needs to know of its population.
func (r *Run) model(ctx context.Context, o ExportOptions) (m export.Model, err error) {
	p := o.Population
	m = export.Model{Typical: p.Typical, Input: o.PopulationInput}
	switch {
	case p.apart() && m.Input || p.Typical && p.Members != nil:
		return m, errOnePopulation
	case r.run.Problem.Stopping != nil && (m.Input || p.Members != nil):
		return m, fault.Input.Errorf("--population: the model of a stopping problem already takes its population as inputs; leave it out, or give typical")
	case len(r.deployed().Summary) == 0 || m.Input:
	case p.Typical:
		m.Sample, _, err = r.sample(ctx)
	case p.Members != nil:
		m.Members, err = r.fixedMembers(ctx, p)
	case !p.Extrapolate && r.run.Problem.Control != nil:
		_, m.Limits, err = r.sample(ctx)
	}
	return m, err
}

// Trajectories are simulated paths under a policy.
type Trajectories struct {
	// Times holds the time, or in a stopping problem the step's number, at each step and at the horizon.
	Times []float64
	// Arrays have the names and shapes of an npz export. A state, for one, is [steps + 1, populations, particles].
	Arrays map[string]Array
}

// Array is an array in row-major order.
type Array struct {
	Shape  []int
	Values []float32
}

// Trajectories simulates the policy. The default is one population, of the size trained with.
func (r *Run) Trajectories(ctx context.Context, o EvalOptions) (*Trajectories, error) {
	times, arrays, err := export.Trajectories(ctx, r.run, export.Simulation{Hardware: engine.Options(o.Hardware), Size: o.size(), Seed: o.Seed})
	if err != nil {
		return nil, err
	}
	t := &Trajectories{times, map[string]Array{}}
	for name, a := range arrays {
		t.Arrays[name] = Array(a.Array)
	}
	return t, nil
}

func (o EvalOptions) size() graph.Size {
	return graph.Size{Populations: o.Populations, Particles: o.Particles}
}
