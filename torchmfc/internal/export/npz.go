package export

import (
	"archive/zip"
	"bufio"
	"cmp"
	"context"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"

	"codeberg.org/sbinet/npyio/npy"

	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/trace"
)

// Simulation says which trajectories to simulate. A zero size stands for the format's default.
type Simulation struct {
	Hardware engine.Options
	graph.Size
	Seed int64
}

// size fills in the defaults. If those have no number of particles either, it is the one trained with.
func (s Simulation) size(r *policy.Stored, defaults graph.Size) (graph.Size, error) {
	fixed := r.Method.Policy().Particles
	switch {
	case s.Particles != 0 && r.Problem.Stopping != nil:
		return s.Size, fault.Input.Errorf("--particles: the trajectories of a stopping problem are those of its mean field")
	case s.Particles != 0 && fixed != 0 && s.Particles != fixed:
		return s.Size, fault.Input.Errorf("--particles is %d, and a policy with the empirical embedding takes only the %d that it was trained with", s.Particles, fixed)
	}
	return graph.Size{
		Populations: cmp.Or(s.Populations, defaults.Populations), Particles: cmp.Or(fixed, s.Particles, defaults.Particles, r.Manifest.Settings.Particles),
	}, nil
}

// coordinates returns one coordinate of each cell.
func coordinates(p *problem.Stopping, c problem.Coordinate) []float64 {
	if c.Value.Values == nil { // an axis of one cell has no table
		return slices.Repeat([]float64{float64(c.Low)}, p.Cells)
	}
	return c.Value.Values
}

// spacePrefix begins the names of the arrays that hold each cell's coordinates.
const spacePrefix = "space."

// Array is an array with the names of its axes, such as "time population particle component".
type Array struct {
	graph.Array
	Axes string
}

// Trajectories simulates the policy, and returns the times and the arrays that docs/export.md lists.
func Trajectories(ctx context.Context, r *policy.Stored, s Simulation) (times []float64, arrays map[string]Array, err error) {
	size, err := s.size(r, graph.Size{Populations: 1})
	if err != nil {
		return nil, nil, err
	}
	arrays = map[string]Array{}
	if p := r.Problem.Stopping; p != nil {
		for _, c := range p.Space {
			values := make([]float32, p.Cells)
			for cell, v := range coordinates(p, c) {
				values[cell] = float32(v)
			}
			arrays[spacePrefix+c.Name] = Array{graph.Array{Shape: []int{p.Cells}, Values: values}, "particle"}
		}
	}
	t, err := trace.Record(ctx, r, s.Hardware, trace.Request{Size: size, Seed: s.Seed, Series: r.Problem.Report, Costs: true})
	if err != nil {
		return nil, nil, err
	}
	for _, v := range trace.Vectors(slices.Concat(t.States, t.Draws)) {
		arrays[v.Name] = joined(t, v, v.Axes())
	}
	for _, v := range trace.Vectors(t.Controls) {
		arrays[v.Name] = joined(t, v, graph.Own)
	}
	for _, v := range trace.Vectors(t.Series) {
		arrays["report."+v.Name] = joined(t, v, graph.Common)
	}
	for _, v := range trace.Vectors(t.Prices) {
		arrays["price."+v.Name] = joined(t, v, graph.Common)
	}
	for name, paid := range t.Costs {
		arrays["cost."+name] = Array{graph.Array{Shape: []int{len(paid)}, Values: paid}, "population"}
	}
	return t.Times, arrays, nil
}

// writeNPZ simulates the policy and writes the trajectories as a NumPy archive.
func writeNPZ(ctx context.Context, r *policy.Stored, s Simulation, w io.Writer) error {
	times, arrays, err := Trajectories(ctx, r, s)
	if err != nil {
		return err
	}
	clock, _ := trace.Clock(r.Problem)
	entries, axes := map[string]any{clock: times}, map[string]string{clock: "time"}
	for name, a := range arrays {
		if entries[name], axes[name] = shaped(a.Array), a.Axes; strings.HasPrefix(name, spacePrefix) {
			whole := make([]int64, len(a.Values))
			for i, v := range a.Values {
				whole[i] = int64(v)
			}
			entries[name] = whole
		}
	}
	return writeArchive(w, entries, axes)
}

// joined lays a vector out as [time, population, particle, component]. It leaves out time and
// particle if the axes lack them, and the component if the vector is a scalar.
func joined(t *trace.Trace, v trace.Vector, axes graph.Axes) Array {
	times, particles, shape, names := 1, 1, []int{t.Populations}, "population"
	if axes.Has(graph.Time) {
		times = slices.MinFunc(v.Paths, func(a, b trace.Path) int { return a.Times - b.Times }).Times
		shape, names = []int{times, t.Populations}, "time population"
	}
	if axes.Has(graph.Particle) {
		particles, shape, names = t.Particles, append(shape, t.Particles), names+" particle"
	}
	if v.Indexed {
		shape, names = append(shape, len(v.Paths)), names+" component"
	}
	values := make([]float32, 0, times*t.Populations*particles*len(v.Paths))
	for row := range times * t.Populations {
		for i := range particles {
			for _, p := range v.Paths {
				values = append(values, float32(p.Values[row*p.Particles+i%p.Particles]))
			}
		}
	}
	return Array{graph.Array{Shape: shape, Values: values}, names}
}

// shaped returns the values as a Go array of arrays, whose type tells npy the shape.
func shaped(a graph.Array) any {
	array := reflect.TypeFor[float32]()
	for _, length := range slices.Backward(a.Shape) {
		array = reflect.ArrayOf(length, array)
	}
	return reflect.NewAt(array, reflect.ValueOf(a.Values).UnsafePointer()).Elem().Interface()
}

// writeArchive stores the arrays uncompressed, as numpy.savez does: noise does not compress.
func writeArchive(w io.Writer, arrays map[string]any, comments map[string]string) error {
	archive := zip.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(arrays)) {
		entry, err := archive.CreateHeader(&zip.FileHeader{Name: name + ".npy", Comment: comments[name]})
		if err != nil {
			return err
		}
		buffered := bufio.NewWriter(entry)
		if err := cmp.Or(npy.Write(buffered, arrays[name]), buffered.Flush()); err != nil {
			return err
		}
	}
	return cmp.Or(archive.SetComment(npzComment), archive.Close())
}
