package fused

import (
	"fmt"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// Compare is the check with a gradient, over all of a program's steps.
func (b *Backend) Compare(p *graph.Program, size graph.Size) (Errors, error) {
	plan := p.Partition()
	code, err := b.programFor(plan, size, true)
	if err != nil {
		return Errors{}, err
	}
	l := b.newLoop(code, true)
	return judge(l.compare(p, size, l.stretch(plan, size), true))
}

// Generated describes a program's kernels.
type Generated struct {
	Layout  string
	Sources map[string]string // by the kernel's name
}

func Generate(p *graph.Program, gpu torch.GPU, size graph.Size) (Generated, error) {
	code, err := choose(p.Partition(), gpu, size, true)
	if err != nil {
		return Generated{}, err
	}
	g := Generated{fmt.Sprintf("%+v", code.layout), map[string]string{}}
	g.Sources["pack"] = packSource()
	for _, k := range code.kernels {
		g.Sources[k.pass.name] = k.source
	}
	return g, nil
}

var Compile = compile

// Sources returns the kernels that have been asked for, as keys.
func (b *Backend) Sources() map[string]bool {
	sources := map[string]bool{}
	for source := range b.compiler.images {
		sources[source] = true
	}
	return sources
}
