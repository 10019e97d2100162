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

	"codeberg.org/sbinet/npyio/npy"

	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/trace"
)

// Trajectories simulates the policy and writes the paths as a NumPy archive. A zero size stands for
// one population of the size trained with.
func Trajectories(ctx context.Context, r *policy.Stored, hardware engine.Options, size graph.Size, seed int64, w io.Writer) error {
	fixed := r.Method.Policy().Particles
	switch {
	case r.Problem.Stopping != nil && size.Particles != 0:
		return fault.Input.Errorf("--particles: the trajectories of a stopping problem are those of its mean field")
	case fixed != 0 && size.Particles != 0 && size.Particles != fixed:
		return fault.Input.Errorf("--particles is %d, and a policy with the empirical embedding takes only the %d that it was trained with", size.Particles, fixed)
	}
	size = graph.Size{Populations: cmp.Or(size.Populations, 1), Particles: cmp.Or(fixed, size.Particles, r.Manifest.Settings.Particles)}
	t, err := trace.Record(ctx, r, hardware, trace.Request{Size: size, Seed: seed, Series: r.Problem.Report, Costs: true})
	if err != nil {
		return err
	}

	arrays := map[string]any{t.Clock: t.Times}
	for _, v := range trace.Vectors(slices.Concat(t.States, t.Draws)) {
		arrays[v.Name] = joined(t, v, v.Axes())
	}
	for _, v := range trace.Vectors(t.Controls) {
		arrays[v.Name] = joined(t, v, graph.Own)
	}
	for _, v := range trace.Vectors(t.Series) {
		arrays["report."+v.Name] = joined(t, v, graph.Common)
	}
	for name, paid := range t.Costs {
		arrays["cost."+name] = paid
	}
	if p := r.Problem.Stopping; p != nil {
		for _, c := range p.Space {
			coordinates := slices.Repeat([]int64{int64(c.Low)}, p.Cells) // an axis of one cell has no table
			for cell, v := range c.Value.Values {
				coordinates[cell] = int64(v)
			}
			arrays["space."+c.Name] = coordinates
		}
	}
	return fault.Storage.Wrap(writeArchive(w, arrays))
}

// joined lays a vector out as [time, population, particle, component]. It leaves out time and
// particle if the axes lack them, and the component if the vector is a scalar.
func joined(t *trace.Trace, v trace.Vector, axes graph.Axes) any {
	times, particles, shape := 1, 1, []int{t.Populations}
	if axes.Has(graph.Time) {
		times = slices.MinFunc(v.Paths, func(a, b trace.Path) int { return a.Times - b.Times }).Times
		shape = []int{times, t.Populations}
	}
	if axes.Has(graph.Particle) {
		particles, shape = t.Particles, append(shape, t.Particles)
	}
	if v.Indexed {
		shape = append(shape, len(v.Paths))
	}
	values := make([]float32, 0, times*t.Populations*particles*len(v.Paths))
	for row := range times * t.Populations {
		for i := range particles {
			for _, p := range v.Paths {
				values = append(values, p.Values[row*p.Particles+i%p.Particles])
			}
		}
	}
	return shaped(values, shape)
}

// shaped returns the values as a Go array of arrays, whose type tells npy the shape.
func shaped(values []float32, shape []int) any {
	array := reflect.TypeFor[float32]()
	for _, length := range slices.Backward(shape) {
		array = reflect.ArrayOf(length, array)
	}
	return reflect.NewAt(array, reflect.ValueOf(values).UnsafePointer()).Elem().Interface()
}

// writeArchive stores the arrays uncompressed, as numpy.savez does: noise does not compress.
func writeArchive(w io.Writer, arrays map[string]any) error {
	archive := zip.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(arrays)) {
		entry, err := archive.CreateHeader(&zip.FileHeader{Name: name + ".npy"})
		if err != nil {
			return err
		}
		buffered := bufio.NewWriter(entry)
		if err := cmp.Or(npy.Write(buffered, arrays[name]), buffered.Flush()); err != nil {
			return err
		}
	}
	return archive.Close()
}
