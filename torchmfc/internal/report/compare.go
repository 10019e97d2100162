package report

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

// Verdict says how a run stands against the best of its group.
type Verdict string

// The verdicts.
const (
	Best  Verdict = "best"
	Worse Verdict = "worse"
	Noise Verdict = "noise" // the evaluation cannot tell the two apart
	// Equilibrium marks the run of a game, which its cost does not rank.
	Equilibrium Verdict = "equilibrium"
	// Violates is the verdict on a run that breaks a constraint, whatever its cost.
	Violates Verdict = "violates"
)

const (
	// falseAlarm is the family-wise error rate: the chance that any run of a group of equally good ones is called worse.
	falseAlarm = 0.05
	// rounding is the relative error of a float32 cost. A smaller difference counts as noise.
	rounding = 1e-6
)

// Group is the runs of one problem, evaluated on the same noise and listed from the lowest cost up, planners first.
type Group struct {
	Problem     string
	Set         []string
	Particles   int
	Populations int
	// Threshold is the number of standard errors beyond which a difference is not noise.
	Threshold float64
	Entries   []Entry

	hardware engine.Options
}

// Entry is one run of a group.
type Entry struct {
	*policy.Stored
	*result.Evaluation
	// Difference is the cost less the best run's, paired by population.
	Difference result.Estimate
	Verdict    Verdict
	// Anarchy is an equilibrium's price of anarchy against the best planner, or nil where that has no meaning.
	Anarchy *result.Estimate
}

// Compare evaluates the runs of each problem on the same noise. Zero sizes stand for the defaults.
func Compare(ctx context.Context, runs []*policy.Stored, hardware engine.Options, size graph.Size, seed int64) (groups []Group, err error) {
	var byProblem [][]*policy.Stored
	for _, r := range runs {
		i := slices.IndexFunc(byProblem, func(same []*policy.Stored) bool { return same[0].Problem.Identity() == r.Problem.Identity() })
		if i < 0 {
			i, byProblem = len(byProblem), append(byProblem, nil)
		}
		byProblem[i] = append(byProblem[i], r)
	}
	if len(runs) > 1 && len(byProblem) == len(runs) {
		return nil, fault.Input.Errorf("no two of these runs are of the same problem, so their costs cannot be compared; " +
			"if they differ only in parameters, --set evaluates them all at the same values")
	}
	sizes := make([]graph.Size, len(byProblem))
	for i, same := range byProblem {
		if sizes[i], err = commonSize(same, size); err != nil {
			return nil, err
		}
	}
	err = engine.With(ctx, hardware, func(e *engine.Engine) error {
		for i, same := range byProblem {
			g, err := evaluate(ctx, e, same, sizes[i], seed)
			if err != nil {
				return err
			}
			g.hardware = hardware
			groups = append(groups, g)
		}
		return nil
	})
	return groups, err
}

// commonSize fills in the particles: those that an empirical embedding demands, or else the most that any run was trained with.
func commonSize(runs []*policy.Stored, size graph.Size) (graph.Size, error) {
	p := runs[0].Problem
	if size.Populations == 1 && (size.Particles > 0 || len(graph.Find(graph.Noise, runs[0].Method.Program().Roots()...)) > 0) {
		return size, fault.Input.Errorf("--populations is 1, and a standard error needs at least 2")
	}
	if p.Stopping != nil {
		return size, nil
	}
	most := 0
	for _, r := range runs {
		most = max(most, r.Manifest.Settings.Particles)
		if fixed := r.Method.Policy().Particles; fixed > 0 {
			if size.Particles = cmp.Or(size.Particles, fixed); size.Particles != fixed {
				return size, fault.Input.Errorf("%s has the empirical embedding, which takes only its own %d particles, and the comparison is at %d", r.Folder, fixed, size.Particles)
			}
		}
	}
	size.Particles = cmp.Or(size.Particles, most)
	return size, nil
}

func evaluate(ctx context.Context, e *engine.Engine, runs []*policy.Stored, size graph.Size, seed int64) (Group, error) {
	g := Group{Problem: runs[0].Problem.Name, Set: runs[0].Problem.Sets}
	for _, r := range runs {
		v, err := r.Evaluate(ctx, e, size, seed)
		if err != nil {
			return g, fmt.Errorf("%s: %w", r.Folder, err)
		}
		size.Populations = v.Populations
		g.Particles, g.Populations, g.Entries = v.Particles, v.Populations, append(g.Entries, Entry{Stored: r, Evaluation: v})
	}
	competes := func(e Entry) bool { return e.Manifest.Settings.Game() }
	games := slices.DeleteFunc(slices.Clone(g.Entries), func(e Entry) bool { return !competes(e) })
	if g.Entries = slices.DeleteFunc(g.Entries, competes); len(g.Entries) > 0 {
		g.rank()
	}
	g.rankGames(games)
	return g, nil
}

// rank sorts the entries and judges each by a paired t test. The best run is picked from the
// same samples, so the test has Bonferroni's correction for all pairs of runs.
func (g *Group) rank() {
	slices.SortStableFunc(g.Entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.violations(), b.violations()), cmp.Compare(a.Cost.Mean, b.Cost.Mean))
	})
	best := &g.Entries[0]
	best.Verdict = Best
	if n, k := len(best.Samples), len(g.Entries); n > 1 && k > 1 {
		g.Threshold = distuv.StudentsT{Sigma: 1, Nu: float64(n - 1)}.Quantile(1 - falseAlarm/float64(k*(k-1)))
		g.Threshold /= result.Student(float64(n - 1)) // the errors are widened by this already
	}
	for i := 1; i < len(g.Entries); i++ {
		e := &g.Entries[i]
		e.Difference, e.Verdict = result.Estimated(floats.SubTo(make([]float64, len(best.Samples)), e.Samples, best.Samples)), Noise
		if e.Difference.Mean > max(g.Threshold*e.Difference.Stderr, rounding*math.Abs(best.Cost.Mean)) {
			e.Verdict = Worse
		}
	}
	for i, e := range g.Entries {
		if e.violations() > 0 {
			g.Entries[i].Verdict = Violates
		}
	}
}

// violations counts the constraints that do not hold. A run with fewer ranks higher.
func (e Entry) violations() (count int) {
	for _, c := range e.Constraints {
		if !c.Holds {
			count++
		}
	}
	return count
}
