package torchmfc

import (
	"io/fs"

	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
)

// Kind says which family a problem belongs to.
type Kind string

// The kinds of problem.
const (
	Control  Kind = Kind(problem.KindControl)
	Stopping Kind = Kind(problem.KindStopping)
)

// Problem is a problem whose names, scopes and shapes have been checked.
type Problem struct{ problem *problem.Problem }

// Bundled returns the names of the problems that come with the package.
func Bundled() []string { return problem.Bundled() }

// LoadProblem reads a bundled problem by its name, or else a problem file by its path. Each change is
// NAME=VALUE, for a parameter such as "rho=0.7" or a field such as "time.steps=200".
func LoadProblem(nameOrPath string, changes ...string) (*Problem, error) {
	source, err := problem.Read(nameOrPath)
	if err != nil {
		return nil, err
	}
	return load(source, changes)
}

// ParseProblem reads the text of a problem file. Its data files come from data and from nowhere
// else; data may be nil. The changes are as for [LoadProblem].
func ParseProblem(text string, data fs.FS, changes ...string) (*Problem, error) {
	return load(problem.FromFS("problem.toml", []byte(text), data), changes)
}

func load(source problem.Source, changes []string) (*Problem, error) {
	p, err := problem.Load(source, changes)
	if err != nil {
		return nil, err
	}
	if err := p.CheckTrainKeys(trainKeys()); err != nil {
		return nil, err
	}
	return &Problem{p}, nil
}

// Name returns the problem's name.
func (p *Problem) Name() string { return p.problem.Name }

// Description returns the problem's description, which may be empty.
func (p *Problem) Description() string { return p.problem.Description }

// Kind returns the problem's family.
func (p *Problem) Kind() Kind { return Kind(p.problem.Kind) }

// Steps returns the number of time steps.
func (p *Problem) Steps() int { return p.problem.Steps }

// Endless reports whether the horizon is infinite. The policy is then stationary, and Steps counts those that are simulated.
func (p *Problem) Endless() bool { return p.problem.Endless() }
