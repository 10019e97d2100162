package search

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

// world says what a start costs after so many iterations of its own, and how noisy that is.
type world struct {
	cost               func(id int, iterations float64) float64
	stderr, noise, own float64
}

func (w world) run(t *testing.T, s Search, warm bool) (v result.Verdict, stages []method.Stage) {
	t.Helper()
	s.Stage = func(r Round) method.Stage { return method.Stage{Train: method.Sample{Size: r.Batch}} }
	s.Work = func(batch graph.Size) float64 { return 1e4 * float64(batch.Populations*batch.Particles) }
	s.Grow = func(batch graph.Size, own float64) graph.Size {
		if own > 0.5 {
			return graph.Size{Populations: batch.Populations, Particles: 2 * batch.Particles}
		}
		return graph.Size{Populations: 2 * batch.Populations, Particles: batch.Particles}
	}
	s.First, s.Kinds, s.Gain, s.Aim = graph.Size{Populations: 1, Particles: 1}, make([]map[*graph.Weight][]float32, 4), 1e9, 1e-5
	age := map[int]float64{}
	v, err := s.Schedule().Run(warm, func(stage method.Stage) (o method.Outcome, _ error) {
		if stages = append(stages, stage); stage.Starts == nil {
			stage.Starts = []method.Start{{}}
		}
		for _, start := range stage.Starts {
			before := w.cost(start.ID, age[start.ID])
			age[start.ID] += float64(stage.Iterations)
			now := w.cost(start.ID, age[start.ID])
			o.Scores = append(o.Scores, method.Score{ID: start.ID, Cost: result.Estimate{Mean: now}, Gain: &result.Estimate{Mean: before - now, Stderr: w.stderr}})
		}
		slices.SortStableFunc(o.Scores, func(a, b method.Score) int { return cmp.Compare(a.Cost.Mean, b.Cost.Mean) })
		for i, score := range o.Scores {
			o.Scores[i].Behind = result.Estimate{Mean: score.Cost.Mean - o.Scores[0].Cost.Mean, Stderr: w.stderr}
		}
		o.Noise, o.OwnNoise = w.noise, w.own
		return o, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return v, stages
}

func fast(_ int, iterations float64) float64 { return 1 + 1e6*math.Exp(-iterations/10) }

func TestVerdicts(t *testing.T) {
	for name, c := range map[string]struct {
		world
		optimum *float64
		warm    bool
		want    result.Reason
		advice  string
	}{
		"easy, from a huge cost":          {world: world{cost: fast}, want: result.Converged},
		"a slow descent":                  {world: world{cost: func(_ int, k float64) float64 { return 1 + 1e6/(1+k*k*k) + 1/math.Pow(1+k, 0.2) }}, want: result.Unsettled, advice: "still falling"},
		"noise":                           {world: world{cost: fast, stderr: 0.01}, want: result.Unsettled, advice: "too noisy"},
		"one lucky start":                 {world: world{cost: func(id int, k float64) float64 { return fast(id, k) + float64(min(id, 1)) }}, want: result.Unsettled, advice: "local optima"},
		"one lucky kind":                  {world: world{cost: func(id int, k float64) float64 { return fast(id, k) + math.Abs(float64(id%4-2)) }}, want: result.Converged},
		"agreement above a known optimum": {world: world{cost: fast}, optimum: new(0.9), want: result.Unsettled, advice: "gap"},
		"a known optimum":                 {world: world{cost: fast}, optimum: new(1.0), want: result.Converged},
		"a warm start":                    {world: world{cost: fast}, warm: true, want: result.Settled},
	} {
		v, _ := c.run(t, Search{Optimum: c.optimum}, c.warm)
		if v.Stopped != c.want || !strings.Contains(v.Advice, c.advice) || (v.Advice == "") != (c.advice == "") {
			t.Errorf("%s: got %s (%s; %s)", name, v.Stopped, v.Evidence, v.Advice)
		}
	}
}

func TestALargerBudgetOnlyAddsRounds(t *testing.T) {
	w := world{cost: fast, stderr: 1}
	_, short := w.run(t, Search{Budget: 0.1}, false)
	_, long := w.run(t, Search{}, false)
	if len(long) <= len(short) || !slices.EqualFunc(short, long[:len(short)], func(a, b method.Stage) bool { return a.Iterations == b.Iterations }) {
		t.Errorf("the stages are %+v and %+v", short, long)
	}
}

func TestBatchesFollowTheNoise(t *testing.T) {
	for _, w := range []world{{}, {noise: 0.8, own: 0.1}, {noise: 0.8, own: 0.7}} {
		w.cost, w.stderr = fast, 1
		_, stages := w.run(t, Search{}, false)
		last := stages[len(stages)-1].Train.Size
		if (last.Populations > 1) != (w.own == 0.1) || (last.Particles > 1) != (w.own == 0.7) {
			t.Errorf("noise %g, own %g: the last batch is %+v", w.noise, w.own, last)
		}
	}
}

func TestGivenIterationsAreRunExactly(t *testing.T) {
	for _, want := range []int{1, 2, 73, 320, 1001, 100_000} {
		v, stages := world{cost: fast}.run(t, Search{Iterations: want}, false)
		total := 0
		for _, stage := range stages {
			total += stage.Iterations
		}
		if total != want || v.Stopped != result.Completed {
			t.Errorf("%d iterations became %d, and %s", want, total, v.Stopped)
		}
	}
}
