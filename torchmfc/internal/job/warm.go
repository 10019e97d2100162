package job

import (
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// source returns the policy that a warm start begins from, placed in the new problem.
func source(p *problem.Problem, s settings.Settings) (*policy.Stored, error) {
	from, err := policy.Open(s.From)
	if err == nil && from.Problem.Kind != p.Kind {
		err = fault.Input.Errorf("it is a run of a %s problem", from.Problem.Kind)
	}
	if err == nil {
		from, err = from.In(p)
	}
	if err != nil {
		return nil, fault.Of(err).Errorf("--from %s: %w", s.From, err)
	}
	return from, nil
}

// inherit gives a warm start the structure and the scales of its source, which the weights depend on.
func inherit(p *problem.Problem, s settings.Settings) (settings.Settings, error) {
	from, err := source(p, s)
	if err != nil {
		return s, err
	}
	was := from.Manifest.Settings
	if was.Embedding != "" && from.Method.Policy().Particles != 0 && s.Particles != 0 && s.Particles != was.Particles {
		return s, fault.Input.Errorf("--from %s: its embedding takes only the %d particles that it was trained with", s.From, was.Particles)
	}
	is, wanted := fields(was), fields(s)
	was.Populations, was.Iterations, was.Budget, was.LearningRate, was.Seed = 0, 0, 0, 0, nil
	was.Solution, was.Start = "", ""
	for name := range fields(was) {
		if name != "particles" && name != "seed" && name != "from" && wanted[name] != "" && wanted[name] != is[name] {
			return s, fault.Input.Errorf("--from %s: its policy has --%s %s, and a warm start cannot change that to %s", s.From, name, is[name], wanted[name])
		}
	}
	s = s.Or(was)
	s.Scales = was.Scales
	return s, nil
}
