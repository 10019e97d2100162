package fused

import (
	"fmt"

	"gonum.org/v1/gonum/floats"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

// Compare is Check at the full size. It also returns the error of each weight's gradient, relative
// to that gradient or, where it all but vanishes, to a thousandth of the whole.
func (b *Backend) Compare(p *graph.Program, size graph.Size) (Errors, map[string]float64, error) {
	got, want, err := b.compare(p, size, b)
	if err != nil {
		return Errors{}, nil, err
	}
	each, first, floor := map[string]float64{}, 0, 1e-3*floats.Norm(want.gradient, 2)
	for _, w := range graph.Weights(p.Roots()...) {
		ours, theirs := got.gradient[first:][:w.Size()], want.gradient[first:][:w.Size()]
		each[w.Name] = relative(floats.Distance(ours, theirs, 2), max(floats.Norm(theirs, 2), floor))
		first += w.Size()
	}
	found, err := judge(got, want)
	return found, each, err
}

// Generated describes a program's kernels.
type Generated struct {
	Layout  string
	Sources map[string]string // by the kernel's name
}

func Generate(p *graph.Program, gpu torch.GPU, size graph.Size) (Generated, error) {
	code, err := generate(p.Partition(), gpu, size, layouts(gpu, size))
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
