package torchmfc

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"

	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/export"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// ExportOptions configure [Run.Export].
type ExportOptions struct {
	// Format is "onnx" for the whole policy, "safetensors" for its weights, or "npz" for its
	// trajectories. The default is the file's extension.
	Format string
	// Force allows replacing a file other than an earlier export of the same format.
	Force bool
	// EvalOptions are for "npz" alone, and as for [Run.Trajectories].
	EvalOptions
}

// Export writes the policy or its trajectories to a file, whole or not at all.
func (r *Run) Export(ctx context.Context, path string, o ExportOptions) error {
	format := cmp.Or(o.Format, strings.TrimPrefix(filepath.Ext(path), "."))
	return export.ToFile(ctx, r.run, path, format, o.Force, export.Simulation{Hardware: engine.Options(o.Hardware), Size: o.size(), Seed: o.Seed})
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
		t.Arrays[name] = Array(a)
	}
	return t, nil
}

func (o EvalOptions) size() graph.Size {
	return graph.Size{Populations: o.Populations, Particles: o.Particles}
}
