// Package report writes a run, or a comparison of runs, as an HTML page that needs no other file.
//
// Every figure draws a bounded number of points, so a page's size does not grow with the population,
// the steps or the iterations.
package report

import (
	"context"
	"fmt"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/deploy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/exact"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/output"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/trace"
)

const (
	// maxParticles is the largest population that the figures simulate, if the policy accepts any size.
	maxParticles = 2000
	// The figures show 4 populations of particles, or only one if 4 would take more than maxWork particle steps.
	populations, maxWork = 4, 1 << 21
)

// Write saves a run's page, and its figures in a folder beside it.
func Write(ctx context.Context, r *policy.Stored, hardware engine.Options, to Destination) error {
	if err := to.Check(output.Report); err != nil {
		return err
	}
	metrics, err := r.Metrics()
	if err != nil {
		return err
	}
	p := page{Purpose: "report", Title: r.Problem.Name, Lead: r.Problem.Description, Tables: summary(r)}
	var optimum *float64
	if r.Result != nil {
		optimum = r.Result.Evaluation.Optimal
	} else {
		p.Notes = append(p.Notes, "Training has not finished. The figures show the best policy so far.")
	}
	if len(metrics) > 0 {
		p.Figures = append(p.Figures, trainingFigure(metrics, optimum))
	}
	if err := p.addSimulation(ctx, r, hardware); err != nil {
		return err
	}
	if r.Result != nil && len(r.Result.Evaluation.Terms) > 0 {
		p.Figures = append(p.Figures, termsFigure(r.Result.Evaluation.Terms))
	}
	return p.write(ctx, to, output.Report)
}

// addSimulation runs the policy once more, and adds the figures of what it does.
func (p *page) addSimulation(ctx context.Context, r *policy.Stored, hardware engine.Options) error {
	size, trained := graph.Size{Populations: 1, Particles: r.Method.Policy().Particles}, r.Manifest.Settings.Particles
	if size.Particles == 0 {
		size.Particles = min(trained, maxParticles)
	}
	if size.Particles < trained {
		p.Notes = append(p.Notes, fmt.Sprintf("The costs are those of %d particles. The figures of the population simulate %d.", trained, size.Particles))
	}
	if trained > 0 && populations*size.Particles*r.Problem.Steps*max(r.Method.Program().Substeps, 1) <= maxWork {
		size.Populations = populations
	}
	feedback, err := exactFeedback(r.Problem, r.Manifest.Settings.Game(), size.Particles)
	if err != nil {
		return err
	}
	t, err := trace.Record(ctx, r, hardware, trace.Request{
		Size: size, Seed: r.Manifest.Settings.SeedOrZero(), Series: slices.Concat(r.Problem.Report, feedback),
	})
	if err != nil {
		return err
	}
	series, optimal := t.Series[:len(r.Problem.Report)], t.Series[len(r.Problem.Report):]
	if r.Problem.Control != nil {
		if t.Survival != nil {
			t = t.Active()
			p.Notes = append(p.Notes, "The figures of the population show the agents who have not stopped.")
		}
		p.Figures = append(p.Figures, controlFigures(t, optimal)...)
		if err := p.addSlices(ctx, r, t); err != nil {
			return err
		}
	} else {
		p.Figures = append(p.Figures, stoppingFigures(r.Problem.Stopping, t)...)
	}
	if len(series) > 0 {
		f := pathsFigure(t, series)
		f.Name, f.Title = "series", "Reported series"
		p.Figures = append(p.Figures, f)
	}
	if len(t.Prices) > 0 {
		f := pathsFigure(t, t.Prices)
		f.Name, f.Title = "prices", "Shadow prices over time"
		f.Caption = "How fast the optimal cost falls as a running constraint is loosened, per unit of time. " + f.Caption
		p.Figures = append(p.Figures, f)
	}
	return nil
}

func (p *page) addSlices(ctx context.Context, r *policy.Stored, t *trace.Trace) error {
	return r.Use(ctx, deploy.Acting, func(e *engine.Engine, w plain.Weights) error {
		if f := slicesFigure(e.Engine, w, deploy.New(r.Problem, r.Method), t); len(f.Panels) > 0 {
			p.Figures = append(p.Figures, f)
		}
		return nil
	})
}

// exactFeedback returns the formula of the optimum or the equilibrium for each component of the controls, or nothing if it is not known.
func exactFeedback(p *problem.Problem, game bool, particles int) (formulas []problem.Named, err error) {
	if p.Control == nil {
		return nil, nil
	}
	solution, _, err := exact.Solution(p, game, particles)
	if solution == nil {
		return nil, err
	}
	feedback := solution.Feedback(p.Graph.Fork())
	for _, a := range p.Control.Controls {
		for _, v := range a.Vars {
			formulas = append(formulas, problem.Named{Name: v.Name, Value: feedback[v]})
		}
	}
	return formulas, nil
}
