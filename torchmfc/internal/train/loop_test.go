package train

import (
	"context"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/plain"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
)

var must, wantError = testbed.Must, testbed.WantError

// toy has one weight y, which starts at 0.
type toy struct {
	*graph.Graph
	y    *graph.Node
	list []*graph.Weight
}

func newToy() toy {
	g, net := graph.New(), graph.NewNet("y", graph.Linear, 1, 1)
	net.Last().W.Init.Spread, net.Last().B = 0, nil
	return toy{g, g.Dense([]*graph.Net{net}, g.Table(graph.Time, 1, []float64{1, 1})), net.Weights()}
}

func (m toy) sample(cost *graph.Node) method.Sample {
	return method.Sample{Program: &graph.Program{Steps: 1, Costs: []graph.Term{{Value: cost}}}, Size: graph.Size{Populations: 1, Particles: 1}}
}

// bowl is (y - 1)².
func (m toy) bowl() *graph.Node { return m.Square(m.Shift(m.y, -1)) }

// nanWhere is the bowl, but NaN where the condition holds.
func (m toy) nanWhere(condition *graph.Node) *graph.Node {
	return m.Apply(graph.Where, condition, m.Const(math.NaN()), m.bowl())
}

// loop returns a loop that adds its metrics to rows.
func (m toy) loop(e *plain.Engine, rows *[]result.Metric, stages ...method.Stage) *Loop {
	return &Loop{
		State: &State{weights: graph.FirstValues(m.list, key.Key{})}, Engine: e, Stages: stages, Weights: m.list, mostQueued: 1,
		Save: func(*State) error { return nil },
		Record: func(p Progress) error {
			p.Seconds = 0
			*rows = append(*rows, p.Metric)
			return nil
		},
	}
}

func (m toy) value(a graph.Arrays) float64 { return float64(a[m.list[0].Name].Values[0]) }

func TestTheLoopIsClippedAdamW(t *testing.T) {
	m := newToy()
	stage := method.Stage{Train: m.sample(m.bowl()), Iterations: 20, Warmup: 4, Rate: 0.2, FinalRate: 0.02, LossScale: 3, ClipNorm: 2, Beta2: 0.9, WeightDecay: 0.1}
	var y, mean, square float64
	for i := 1.0; i <= 20; i++ {
		rate := (0.02 + 0.18*math.Pow(math.Cos(math.Pi*(i-1)/40), 2)) * min(i/4, 1)
		gradient := min(max(3*2*(y-1), -2), 2)
		mean, square = 0.9*mean+0.1*gradient, 0.9*square+0.1*gradient*gradient
		unbias := 1 - math.Pow(0.9, i)
		y -= rate * (0.1*y + mean/unbias/(math.Sqrt(square/unbias)+1e-8))
	}
	testbed.Engine(t, torch.Float32, func(e *plain.Engine) {
		l := m.loop(e, new([]result.Metric), stage)
		must(t, l.Run(t.Context()))
		if got := m.value(l.weights); math.Abs(got-y) > 1e-5 {
			t.Errorf("the weight is %g, want %g", got, y)
		}
	})
}

func TestANaNValidationBlocksNoLaterBest(t *testing.T) {
	m := newToy()
	for name, bad := range map[string]*graph.Node{
		"at the start":  m.Apply(graph.Less, m.y, m.Const(0.3)),
		"in the middle": m.Apply(graph.Less, m.Square(m.Shift(m.y, -0.5)), m.Const(0.04)),
	} {
		testbed.Engine(t, torch.Float32, func(e *plain.Engine) {
			var rows []result.Metric
			l := m.loop(e, &rows, method.Stage{Train: m.sample(m.bowl()), Validation: m.sample(m.nanWhere(bad)), Iterations: 30, Rate: 0.1, FinalRate: 0.1,
				Plateau: &method.Plateau{Every: 1, Patience: 30}})
			must(t, l.Run(t.Context()))
			finiteRows := slices.DeleteFunc(slices.Clone(rows), func(m result.Metric) bool { return math.IsNaN(m.Validation) })
			best := slices.MinFunc(finiteRows, func(a, b result.Metric) int { return int(math.Copysign(1, a.Validation-b.Validation)) })
			if len(finiteRows) == len(rows) || l.BestIteration != best.Iteration || math.Abs(m.value(l.Policy())-1) > 0.05 {
				t.Errorf("%s: kept y = %g of iteration %d, from %+v", name, m.value(l.Policy()), l.BestIteration, rows)
			}
			_, _, err := l.Encode()
			must(t, err)
		})
	}
}

func TestAStageGoesOnFromTheBestWithAFreshAdam(t *testing.T) {
	m := newToy()
	good := method.Stage{Train: m.sample(m.bowl()), Validation: m.sample(m.bowl()), Iterations: 5, Rate: 0.1, FinalRate: 0.1}
	astray, back := good, good
	astray.Train, astray.Iterations = m.sample(m.y), 60
	back.FromBest, back.Iterations = true, 1
	testbed.Engine(t, torch.Float32, func(e *plain.Engine) {
		var rows []result.Metric
		l := m.loop(e, &rows, good, astray, back)
		must(t, l.Run(t.Context()))
		// Adam's first step is as long as the rate.
		if want := 1 - math.Sqrt(rows[4].Validation) + 0.1; math.Abs(m.value(l.weights)-want) > 1e-5 {
			t.Errorf("the weight is %g, want %g", m.value(l.weights), want)
		}
	})
}

func TestABatchThatIsNotFiniteIsSkipped(t *testing.T) {
	m := newToy()
	testbed.Engine(t, torch.Float32, func(e *plain.Engine) {
		var rows []result.Metric
		cost := m.nanWhere(m.Apply(graph.Less, m.Noise("luck", graph.Population, graph.Uniform), m.Const(0.2)))
		l := m.loop(e, &rows, method.Stage{Train: m.sample(cost), Iterations: 40, Rate: 0.01, FinalRate: 0.01})
		must(t, l.Run(t.Context()))
		good := len(slices.DeleteFunc(rows, func(m result.Metric) bool { return math.IsNaN(m.Loss) }))
		clean := m.loop(e, &rows, method.Stage{Train: m.sample(m.bowl()), Iterations: good, Rate: 0.01, FinalRate: 0.01})
		must(t, clean.Run(t.Context()))
		if good == 40 || !reflect.DeepEqual(l.weights, clean.weights) {
			t.Errorf("%d good batches gave %v, want %v", good, l.weights, clean.weights)
		}

		rows = nil
		cliff := m.nanWhere(m.Apply(graph.Less, m.Const(0.25), m.y))
		err := m.loop(e, &rows, method.Stage{Train: m.sample(cliff), Iterations: 100, Rate: 0.1, FinalRate: 0.1}).Run(t.Context())
		if wantError(t, err, fault.Diverged, "not finite"); len(rows) != 3+maxSkipped {
			t.Errorf("it gave up after %d iterations", len(rows))
		}
	})
}

func TestWhyTrainingStopped(t *testing.T) {
	m := newToy()
	for rate, want := range map[float64]result.Reason{0.1: result.Converged, 1e-4: result.Limit} {
		testbed.Engine(t, torch.Float32, func(e *plain.Engine) {
			l := m.loop(e, new([]result.Metric), method.Stage{
				Train: m.sample(m.bowl()), Validation: m.sample(m.bowl()), Iterations: 200, Rate: rate, FinalRate: rate,
				Plateau: &method.Plateau{Every: 10, Patience: 2, Tolerance: 0.01},
			})
			must(t, l.Run(t.Context()))
			if l.Reason != want || (l.Iteration < 200) != (want == result.Converged) {
				t.Errorf("at rate %g it stopped at %d as %s", rate, l.Iteration, l.Reason)
			}
		})
	}
}

// On a GPU the loop reads outcomes in batches, and a signal can come between queueing and validating.
func TestQueueingAndStoppingAnywhereChangeNothing(t *testing.T) {
	m := newToy()
	noisy := m.sample(m.Square(m.Sub(m.y, m.Noise("target", graph.Population, graph.Uniform))))
	stage := method.Stage{Train: noisy, Validation: m.sample(m.bowl()), Iterations: 90, Rate: 0.01, Plateau: &method.Plateau{Every: 40, Patience: 9}}
	testbed.Engine(t, torch.Float32, func(e *plain.Engine) {
		var want []result.Metric
		unbroken := m.loop(e, &want, stage, stage)
		must(t, unbroken.Run(t.Context()))
		for _, at := range []int{1, 20, 39, 40, 89, 90, 91} {
			var got []result.Metric
			ctx, cancel := context.WithCancel(t.Context())
			l := m.loop(e, &got, stage, stage)
			record := l.Record
			l.mostQueued, l.Record = MaxQueued, func(p Progress) error {
				if p.Iteration == at {
					cancel()
				}
				return record(p)
			}
			wantError(t, l.Run(ctx), context.Canceled, "")
			text, arrays, err := l.Encode()
			must(t, err)
			l.State, err = Decode(text, arrays)
			must(t, err)
			must(t, l.Run(t.Context()))
			if cancel(); !reflect.DeepEqual(got, want) || !reflect.DeepEqual(l.weights, unbroken.weights) {
				t.Errorf("stopping at %d changed the run", at)
			}
		}
	})
}
