package policy

import (
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/run"
)

// DescribeProblem returns a manifest from which StoredProblem loads p again.
func DescribeProblem(p *problem.Problem) *run.Manifest {
	m := &run.Manifest{Name: p.Name, Problem: run.File{Content: p.Source.Text}, Data: map[string]run.File{}, Set: p.Sets}
	for written, content := range p.Source.Files {
		m.Data[written] = run.File{Name: problem.StoredName(written), Content: content}
	}
	return m
}

// StoredProblem loads the problem that a run folder keeps.
func StoredProblem(f run.Folder, m *run.Manifest) (*problem.Problem, error) {
	source := problem.Source{Name: f.ProblemPath(m.Problem), Text: m.Problem.Content, Files: map[string][]byte{}, Format1: m.Format == 1}
	for written, file := range m.Data {
		source.Files[written] = file.Content
	}
	p, err := problem.Load(source, m.Set)
	if err != nil {
		return nil, err
	}
	p.Name = m.Name // which may have come from the name of the original file
	return p, nil
}
