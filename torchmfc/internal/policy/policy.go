// Package policy reads a trained policy from its run folder, and evaluates it.
package policy

import (
	"cmp"
	"context"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
	"github.com/torchmfc/torchmfc/torchmfc/internal/run"
)

// Stored is a run folder with its policy in memory. Nothing changes it, so goroutines may share it.
type Stored struct {
	run.Folder
	Manifest *run.Manifest
	Problem  *problem.Problem
	Method   method.Method
	Weights  graph.Arrays
	// Result is nil until training has finished.
	Result *run.Result
}

// Open reads a run folder. It does not load libtorch.
func Open(dir string) (*Stored, error) {
	r := &Stored{Folder: run.Folder(dir)}
	var err error
	if r.Manifest, err = r.Folder.Manifest(); err != nil {
		return nil, err
	}
	if err := r.Manifest.Settings.Check(""); err != nil {
		return nil, fault.Storage.Errorf("the settings of %s are damaged: %w", dir, err)
	}
	if r.Result, err = r.Folder.Result(); err != nil {
		return nil, err
	}
	if r.Result != nil && r.Result.Segments <= len(r.Manifest.Extensions) {
		r.Result = nil // the schedule has grown since
	}
	if r.Weights, err = r.Policy(); err != nil {
		return nil, err
	}
	p, err := StoredProblem(r.Folder, r.Manifest)
	if err != nil {
		return nil, err
	}
	return r.In(p)
}

// With returns the same policy in the problem with further changes, each NAME=VALUE.
func (r *Stored) With(sets []string) (*Stored, error) {
	if len(sets) == 0 {
		return r, nil
	}
	p, err := r.Problem.With(sets...)
	if err != nil {
		return nil, err
	}
	if err := misfit(r.Problem, p); err != nil {
		return nil, fault.Input.Errorf("the policy in %s does not fit this problem: %w", r.Folder, err)
	}
	p.Name = r.Problem.Name
	return r.In(p)
}

// In returns the same policy in a problem.
func (r *Stored) In(p *problem.Problem) (_ *Stored, err error) {
	changed := *r
	changed.Problem = p
	if changed.Method, err = NewMethod(p, r.Manifest.Settings); err != nil {
		return nil, err
	}
	if err := r.Weights.Match(method.Weights(changed.Method)); err != nil {
		return nil, fault.Input.Errorf("the policy in %s does not fit this problem: %w", r.Folder, err)
	}
	return &changed, nil
}

// Use calls f with an engine that holds the policy's weights.
func (r *Stored) Use(ctx context.Context, o engine.Options, f func(*engine.Engine, plain.Weights) error) error {
	return engine.With(ctx, o, func(e *engine.Engine) error { return f(e, r.Upload(e.Engine)) })
}

// Upload copies the policy's weights to an engine. They live until they are freed or the session ends.
func (r *Stored) Upload(e *plain.Engine) plain.Weights {
	return e.Upload(method.Weights(r.Method), r.Weights)
}

// Evaluate measures the policy on noise that training never saw. Zero sizes stand for the defaults.
func (r *Stored) Evaluate(ctx context.Context, e *engine.Engine, size graph.Size, seed int64) (*result.Evaluation, error) {
	if err := CheckSize(e, r.Problem, graph.Size{Populations: size.Populations, Particles: cmp.Or(size.Particles, r.Manifest.Settings.Particles)}); err != nil {
		return nil, err
	}
	// A method adds nodes to its graph as it evaluates, so each caller gets its own.
	m, err := NewMethod(r.Problem, r.Manifest.Settings)
	if err != nil {
		return nil, err
	}
	w := e.Upload(method.Weights(m), r.Weights)
	defer w.Free()
	evaluation, err := m.Evaluate(ctx, e.Engine, w, size, seed)
	if err != nil {
		return nil, err
	}
	return evaluation, dropNotFinite(evaluation)
}

// dropNotFinite removes the side figures that are not finite, and fails if the cost itself is not.
func dropNotFinite(v *result.Evaluation) error {
	sound := func(e result.Estimate) bool { return graph.Finite(e.Mean) && graph.Finite(e.Stderr) }
	if !sound(v.Cost) {
		return fault.Diverged.Errorf("the policy's cost is not finite on fresh noise")
	}
	for _, estimate := range []**result.Estimate{&v.Baseline, &v.Gain, &v.Gap} {
		if *estimate != nil && !sound(**estimate) {
			*estimate = nil
		}
	}
	v.Extra = slices.DeleteFunc(v.Extra, func(f result.Figure) bool { return !sound(f.Estimate) })
	return nil
}
