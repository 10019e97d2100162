package train

import (
	"context"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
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
		State: &State{}, Engine: e, Schedule: method.Fixed(stages...), Weights: m.list, mostQueued: 1,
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
		if got := m.value(l.Starts[0].weights); math.Abs(got-y) > 1e-5 {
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
			l := m.loop(e, &rows, method.Stage{Train: m.sample(m.bowl()), Validation: m.sample(m.nanWhere(bad)), Iterations: 600, Rate: 0.004, FinalRate: 0.004})
			must(t, l.Run(t.Context()))
			rows = slices.DeleteFunc(rows, func(m result.Metric) bool { return !m.Validated })
			finiteRows := slices.DeleteFunc(slices.Clone(rows), func(m result.Metric) bool { return math.IsNaN(m.Validation) })
			best := slices.MinFunc(finiteRows, func(a, b result.Metric) int { return int(math.Copysign(1, a.Validation-b.Validation)) })
			if len(finiteRows) == len(rows) || l.BestIteration() != best.Iteration || math.Abs(m.value(l.Policy())-1) > 0.05 {
				t.Errorf("%s: kept y = %g of iteration %d, from %+v", name, m.value(l.Policy()), l.BestIteration(), rows)
			}
			_, _, err := l.Encode()
			must(t, err)
		})
	}
}

// starts returns starts at the given values of y.
func (m toy) starts(values ...float32) (starts []method.Start) {
	for id, y := range values {
		starts = append(starts, method.Start{ID: id, Pace: 1, Shift: map[*graph.Weight][]float32{m.list[0]: {y}}})
	}
	return starts
}

func TestAStageThatDidHarmIsUndoneUnlessItKeepsTheLast(t *testing.T) {
	m := newToy()
	good := method.Stage{Train: m.sample(m.bowl()), Validation: m.sample(m.bowl()), Iterations: 5, Rate: 0.1, FinalRate: 0.1, Keep: method.KeepImproved}
	astray := good
	astray.Train, astray.Iterations = m.sample(m.y), 60
	testbed.Engine(t, torch.Float32, func(e *plain.Engine) {
		for keep, at := range map[method.Keep]int{method.KeepImproved: 4, method.KeepLast: 64} {
			var rows []result.Metric
			astray.Keep = keep
			l := m.loop(e, &rows, good, astray)
			must(t, l.Run(t.Context()))
			if want := 1 - math.Sqrt(rows[at].Validation); math.Abs(m.value(l.Policy())-want) > 1e-5 {
				t.Errorf("the policy is %g, want %g", m.value(l.Policy()), want)
			}
			if got, want := l.Outcomes[1].Scores[0].Gain.Mean, rows[4].Validation-rows[64].Validation; got != want {
				t.Errorf("the gain is %g, want %g", got, want)
			}
		}
	})
}

func TestStartsAreRankedAndOneThatIsNotFiniteIsDropped(t *testing.T) {
	m := newToy()
	cost := m.sample(m.nanWhere(m.Apply(graph.Less, m.Const(5), m.y)))
	testbed.Engine(t, torch.Float32, func(e *plain.Engine) {
		l := m.loop(e, new([]result.Metric), method.Stage{Train: cost, Validation: cost, Iterations: 20, Starts: m.starts(-2, 9, 2), Keep: method.KeepImproved})
		must(t, l.Run(t.Context()))
		want := []method.Score{{ID: 2, Cost: result.Estimate{Mean: 1}}, {ID: 0, Cost: result.Estimate{Mean: 9}, Behind: result.Estimate{Mean: 8}}}
		if got := l.Outcomes[0].Scores; !reflect.DeepEqual(got, want) || m.value(l.Policy()) != 2 {
			t.Errorf("got %+v and y = %g", got, m.value(l.Policy()))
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
		if good == 40 || !reflect.DeepEqual(l.Starts[0].weights, clean.Starts[0].weights) {
			t.Errorf("%d good batches gave %v, want %v", good, l.Starts[0].weights, clean.Starts[0].weights)
		}

		rows = nil
		cliff := m.nanWhere(m.Apply(graph.Less, m.Const(0.25), m.y))
		err := m.loop(e, &rows, method.Stage{Train: m.sample(cliff), Iterations: 100, Rate: 0.1, FinalRate: 0.1}).Run(t.Context())
		if wantError(t, err, fault.Diverged, "not finite"); len(rows) != 3+maxSkipped {
			t.Errorf("it gave up after %d iterations", len(rows))
		}
	})
}

// On a GPU the loop reads outcomes in batches, and a signal can come between queueing and validating.
func TestQueueingAndStoppingAnywhereChangeNothing(t *testing.T) {
	m := newToy()
	noisy := m.sample(m.Square(m.Sub(m.y, m.Noise("target", graph.Population, graph.Uniform))))
	stage := method.Stage{Train: noisy, Validation: m.sample(m.bowl()), Iterations: 90, Rate: 0.01}
	race := stage
	race.Optimiser, race.Keep, race.Beta1, race.Beta2, race.Probe, race.Starts = method.SOAP, method.KeepImproved, 0.9, 0.95, true, m.starts(0, 0.7, -3)
	testbed.Engine(t, torch.Float32, func(e *plain.Engine) {
		var want []result.Metric
		unbroken := m.loop(e, &want, race, stage)
		must(t, unbroken.Run(t.Context()))
		for _, at := range []int{1, 20, 48, 89, 90, 91, 139, 140} {
			var got []result.Metric
			ctx, cancel := context.WithCancel(t.Context())
			l := m.loop(e, &got, race, stage)
			record := l.Record
			if at%2 == 0 {
				e.Session.SetThreads(2)
				l.Fork = func(_ int, f func(*plain.Engine) error) (err error) {
					testbed.Engine(t, torch.Float32, func(e *plain.Engine) { err = f(e) })
					return err
				}
			}
			l.mostQueued, l.Record = MaxQueued, func(p Progress) error {
				if p.Iteration == at {
					cancel()
				}
				return record(p)
			}
			wantError(t, l.Run(ctx), context.Canceled, "")
			text, arrays, err := l.Encode()
			must(t, err)
			l.State, _, err = Decode(text, arrays)
			must(t, err)
			must(t, l.Run(t.Context()))
			if cancel(); !reflect.DeepEqual(got, want) || !reflect.DeepEqual(l.Starts[0].weights, unbroken.Starts[0].weights) {
				t.Errorf("stopping at %d changed the run", at)
			}
		}
	})
}
