package export

import (
	"cmp"
	"context"
	"encoding/csv"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/trace"
)

// series is one column of the table. It has a value for each step, and one for the horizon if it is defined there.
type series struct {
	name   string
	values []float64
}

// percentiles are the quantiles that a distribution is described by, after its mean.
var percentiles = []int{10, 50, 90}

// distribution describes a sample at each of the times. Its weights are nil if they are all equal.
func distribution(name string, times int, sample func(step int) (values, weights []float64)) []series {
	columns := []series{{name: name + ".mean"}}
	for _, percent := range percentiles {
		columns = append(columns, series{name: fmt.Sprintf("%s.q%d", name, percent)})
	}
	for step := range times {
		values, weights := sample(step)
		values, weights = slices.Clone(values), slices.Clone(weights)
		stat.SortWeighted(values, weights)
		for i := range columns {
			v := math.NaN()
			switch {
			case weights != nil && !(floats.Sum(weights) > 0):
			case i == 0:
				v = stat.Mean(values, weights)
			default:
				v = stat.Quantile(float64(percentiles[i-1])/100, stat.Empirical, values, weights)
			}
			columns[i].values = append(columns[i].values, v)
		}
	}
	return columns
}

// pooled describes a path over all particles of all populations. Survival, if it is not nil, weights the particles.
func pooled(name string, p trace.Path, survival *trace.Path) []series {
	return distribution(name, p.Times, func(step int) (values, weights []float64) {
		if survival != nil && !p.Common() {
			weights = survival.Pooled(step)
		}
		return p.Pooled(step), weights
	})
}

// overMass describes a stopping problem: the shares that move and have stopped, where each part is, and how likely a moving agent is to stop.
func overMass(p *problem.Stopping, t *trace.Trace) (columns []series) {
	for _, mass := range t.States {
		total := series{name: mass.Name}
		for step := range mass.Times {
			total.values = append(total.values, floats.Sum(mass.Pooled(step))/float64(t.Populations))
		}
		columns = append(columns, total)
		for _, c := range p.Space {
			cells := slices.Repeat(coordinates(p, c), t.Populations)
			columns = append(columns, distribution(mass.Name+"."+c.Name, mass.Times, func(step int) (values, weights []float64) {
				return cells, mass.Pooled(step)
			})...)
		}
	}
	stop, active := t.Controls[0], t.Path(p.Active)
	return append(columns, distribution(stop.Name, stop.Times, func(step int) (values, weights []float64) {
		for _, v := range stop.Pooled(step) {
			values = append(values, slices.Repeat([]float64{v}, p.Cells/stop.Particles)...) // a synchronous policy has one for all cells
		}
		return values, active.Pooled(step)
	})...)
}

// table simulates the policy, and returns the columns that docs/export.md lists.
func table(ctx context.Context, r *policy.Stored, s Simulation) ([]series, error) {
	// The default has the particles that were trained with, on which the series may depend, and as many in all as a sample.
	sample := trace.SampleSize(r)
	particles := max(sample.Particles, cmp.Or(s.Particles, r.Manifest.Settings.Particles))
	size, err := s.size(r, graph.Size{Populations: max(1, sample.Populations*sample.Particles/particles)})
	if err != nil {
		return nil, err
	}
	t, err := trace.Record(ctx, r, s.Hardware, trace.Request{Size: size, Seed: s.Seed, Series: r.Problem.Report})
	if err != nil {
		return nil, err
	}
	columns := []series{{t.Clock, t.Times}}
	if p := r.Problem.Stopping; p != nil {
		columns = append(columns, overMass(p, t)...)
	} else {
		for _, path := range slices.Concat(t.States, t.Controls) {
			if t.Survival == nil || path.Value != t.Survival.Value {
				columns = append(columns, pooled(path.Name, path, t.Survival)...)
			}
		}
	}
	for _, path := range t.Series {
		columns = append(columns, pooled("report."+path.Name, path, nil)...)
	}
	for _, path := range t.Prices {
		columns = append(columns, pooled("price."+path.Name, path, nil)...)
	}
	return columns, nil
}

// writeCSV writes the table with a row for each time. A value that is not defined is an empty cell.
func writeCSV(ctx context.Context, r *policy.Stored, s Simulation, w io.Writer) error {
	columns, err := table(ctx, r, s)
	if err != nil {
		return err
	}
	digits := 7
	if r.Method.Program().Float64 {
		digits = 15
	}
	rows := make([][]string, 1+len(columns[0].values))
	for _, c := range columns {
		rows[0] = append(rows[0], c.name)
		for step := range rows[1:] {
			cell := ""
			if step < len(c.values) && graph.Finite(c.values[step]) {
				cell = strconv.FormatFloat(c.values[step], 'g', digits, 64)
			}
			rows[1+step] = append(rows[1+step], cell)
		}
	}
	return csv.NewWriter(w).WriteAll(rows)
}
