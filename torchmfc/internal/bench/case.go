// Package bench times whole training iterations, and writes what another library needs to compute the same.
package bench

import (
	"cmp"
	"context"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/job"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/stopping"
)

// Case is a problem with a network and a batch.
type Case struct {
	Name     string
	problem  *problem.Problem
	settings settings.Settings
	scales   *settings.Scales // of a control problem, once Stage has measured them
}

// Changes make a case differ from the papers'. The zero value changes nothing.
type Changes struct {
	Sets []string
	// Preset and Populations are for control problems, whose cases do not name them.
	Preset      string
	Populations int
}

const defaultBatch = 128

// stoppingPresets gives the preset that has each stopping network.
var stoppingPresets = map[string]string{"mlp": settings.Tuned, "residual": settings.Paper}

// Parse reads PROBLEM/EMBEDDING[/PARTICLES] or, for a stopping problem, PROBLEM/NETWORK[/POPULATIONS].
// PROBLEM is a bundled name, or a path that ends in .toml.
func Parse(name string, changes Changes) (*Case, error) {
	source, rest, _ := strings.Cut(name, "/")
	if path, after, ok := strings.Cut(name+"/", ".toml/"); ok {
		source, rest = path+".toml", strings.TrimSuffix(after, "/")
	}
	variant, digits, sized := strings.Cut(rest, "/")
	size, err := strconv.Atoi(digits)
	if variant == "" || sized && (err != nil || size < 1) {
		return nil, fault.Input.Errorf("the case %q must be PROBLEM/EMBEDDING[/PARTICLES], such as systemic-risk/moments, "+
			"or PROBLEM/NETWORK[/POPULATIONS], such as drones/mlp/128", name)
	}
	text, err := problem.Read(source)
	if err != nil {
		return nil, err
	}
	c := &Case{Name: name}
	if c.problem, err = problem.Load(text, changes.Sets); err != nil {
		return nil, err
	}
	if c.problem.Control != nil {
		return c, c.control(variant, size, changes)
	}
	c.settings = settings.Settings{Preset: stoppingPresets[variant], Populations: cmp.Or(size, defaultBatch)}
	switch {
	case c.settings.Preset == "":
		return nil, fault.Input.Errorf("the case %q: a stopping problem's network is mlp or residual", name)
	case changes.Preset != "" || changes.Populations != 0:
		return nil, fault.Input.Errorf("the case %q names its own network and populations: leave out --preset and --populations", name)
	}
	return c, nil
}

// control starts from the problem's [train] section, which has the papers' sizes and histograms.
func (c *Case) control(embedding string, particles int, changes Changes) error {
	s, preset := &c.settings, cmp.Or(changes.Preset, settings.Paper)
	defaults, err := json.Marshal(c.problem.TrainDefaults(preset))
	if err == nil {
		err = json.Unmarshal(defaults, s)
	}
	if err != nil {
		return fault.Input.Errorf("the [train] section of %s: %w", c.problem.Name, err)
	}
	s.Preset, s.Embedding, s.Particles, s.Populations = preset, embedding, cmp.Or(particles, s.Particles), cmp.Or(changes.Populations, 1)
	return nil
}

// Stage returns the training that is timed, and tells e to expect it.
// It is Adam on the problem's own cost and independent noise, whatever the preset, as in the peers.
func (c *Case) Stage(ctx context.Context, e *engine.Engine) (method.Stage, error) {
	if c.problem.Control != nil {
		plan, err := job.Prepare(ctx, e, c.problem, c.settings)
		if err != nil {
			return method.Stage{}, err
		}
		s := plan.Settings
		c.scales = s.Scales
		size := graph.Size{Populations: s.Populations, Particles: s.Particles}
		return method.Stage{Name: "bench", Train: method.Sample{Program: plan.Method.Program(), Size: size}, Rate: s.LearningRate, FinalRate: s.LearningRate, LossScale: 1}, nil
	}
	m, err := stopping.Benchmark(c.problem, c.settings.Preset, c.settings.Populations)
	if err != nil {
		return method.Stage{}, err
	}
	stage := m.Schedule().Outline[0]
	if err := e.Expect(stage); err != nil {
		return stage, err
	}
	return stage, e.Fits(e.Memory(stage.Train.Program, stage.Train.Size), "the case's populations")
}
