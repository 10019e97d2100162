package export

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/deploy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/export/onnx"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/trace"
)

// Model says where an ONNX model takes its population from. In the zero value it is the rows that the model answers for.
type Model struct {
	// Typical stores the summary of the typical population of Sample at each step.
	Typical bool
	// Input gives the population inputs of its own, and Members stores one population for all steps.
	Input   bool
	Members deploy.Values
	// Limits, if set, makes the model answer NaN where the rows are far from them as a population.
	Limits *deploy.Limits
	Sample *trace.Trace
}

// writeONNX writes the whole policy as a model.
func writeONNX(ctx context.Context, r *policy.Stored, m Model, w io.Writer) error {
	if err := checkResolution(r.Manifest.Settings.Scales); err != nil {
		return err
	}
	d := deploy.New(r.Problem, r.Method)
	model := onnx.Policy{
		Name: "policy", Doc: fmt.Sprintf("The policy for %s, trained by torchmfc.", r.Problem.Name),
		Inputs: problem.Vectors(d.Inputs), Outputs: problem.Vectors(d.Outputs),
		Particles: d.Particles, Clock: onnx.Clock{Steps: r.Problem.Steps}, Stopping: r.Problem.Stopping != nil, ForcedStop: r.Problem.ForcedStop(),
	}
	if !r.Problem.Endless() {
		model.Clock.Name, model.Clock.Dt = trace.Clock(r.Problem)
	}
	switch {
	case len(d.Summary) == 0:
	case m.Typical:
		stored, err := typicalSummaries(ctx, r, d, m.Sample)
		if err != nil {
			return err
		}
		model.Population = &onnx.Population{Summary: d.Summary, Stored: stored}
		model.Inputs = slices.DeleteFunc(model.Inputs, func(v problem.Vector) bool { return stored[v.Values[0]] != nil })
	case m.Input || m.Members != nil:
		members := slices.DeleteFunc(slices.Clone(model.Inputs), func(v problem.Vector) bool {
			return !slices.ContainsFunc(d.Members, func(member problem.Named) bool { return slices.Contains(v.Values, member.Value) })
		})
		model.Population = &onnx.Population{Summary: d.Summary, Members: members, Fixed: m.Members}
	case m.Limits != nil:
		g := graph.New()
		near := m.Limits.Near(g)
		for _, output := range model.Outputs {
			for i, n := range output.Values {
				output.Values[i] = g.Apply(graph.Where, near, n, g.Const(math.NaN()))
			}
		}
	}
	weights := map[string][]float32{}
	for name, array := range r.Weights {
		weights[name] = array.Values
	}
	encoded, err := onnx.Encode(model, weights)
	if err != nil {
		return err
	}
	_, err = w.Write(encoded)
	return err
}

// typicalSummaries returns the values of each node of the summary, step after step.
func typicalSummaries(ctx context.Context, r *policy.Stored, d *deploy.Policy, sample *trace.Trace) (deploy.Values, error) {
	stored := deploy.Values{}
	return stored, r.Use(ctx, deploy.Acting, func(e *engine.Engine, w plain.Weights) error {
		for step := range r.Problem.Steps {
			for n, values := range d.Typical(e.Engine, w, sample, step).Summary {
				stored[n] = append(stored[n], values...)
			}
		}
		return context.Cause(ctx)
	})
}
