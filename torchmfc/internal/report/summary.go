package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

// summary returns the tables at the top of a run's page.
func summary(r *policy.Stored) []table {
	if r.Result == nil {
		return []table{settingsTable(r)}
	}
	return []table{resultTable(r.Problem, r.Result.Evaluation), settingsTable(r)}
}

func resultTable(p *problem.Problem, v *result.Evaluation) (t table) {
	t.add("Cost", Estimate(v.Cost))
	if v.Optimal != nil && v.Gap != nil {
		gap := Estimate(*v.Gap)
		if *v.Optimal != 0 {
			gap += fmt.Sprintf(" (%.2g%%)", 100*v.Gap.Mean/math.Abs(*v.Optimal))
		}
		t.add("Exact optimum", Estimate(result.Estimate{Mean: *v.Optimal}))
		t.add("Gap to it", gap)
	}
	for _, c := range v.Constraints {
		t.add("Constraint "+c.Name, c.String())
	}
	if v.Equilibrium != nil && v.Gap != nil {
		t.add("Cost of the exact equilibrium", Estimate(result.Estimate{Mean: *v.Equilibrium}))
		t.add("Distance from it", Estimate(*v.Gap))
	}
	if x := v.Exploitability; x != nil {
		t.add("Exploitability", Estimate(x.Estimate)+" ("+x.Kind()+")")
	}
	if v.Baseline != nil && v.Gain != nil {
		idle := "Zero control"
		if p.Stopping != nil {
			idle = "Never stopping early"
		}
		t.add(idle, Estimate(*v.Baseline))
		t.add("Gain over that", Estimate(*v.Gain))
	}
	if r := v.Refinement; r != nil {
		t.add(fmt.Sprintf("Change in the cost with %d substeps", r.Substeps), Estimate(r.Estimate))
	}
	for _, constant := range v.Constants {
		t.add("Constant control "+constant.Name, Estimate(constant.Estimate))
	}
	for _, series := range v.LongRun {
		t.add("Long-run mean of "+series.Name, Estimate(series.Estimate))
	}
	for _, extra := range v.Extra {
		t.add(extra.Name, Estimate(extra.Estimate))
	}
	t.add("Measured on", Batch(v.Populations, v.Particles))
	return t
}

func settingsTable(r *policy.Stored) (t table) {
	s := r.Manifest.Settings
	policy := s.Embedding + " embedding"
	if r.Problem.Stopping != nil {
		policy = s.Policy + ", " + s.Algorithm + " algorithm"
	}
	if s.Game() {
		t.add("Solution", "an equilibrium of agents who compete")
	}
	t.add("Policy", fmt.Sprintf("%s; %d × %d %s", policy, s.Depth, s.Width, s.Activation))
	t.add("Settings", fmt.Sprintf("%s preset, learning rate %.3g, seed %d", s.Preset, s.LearningRate, s.SeedOrZero()))
	if result := r.Result; result != nil {
		t.add("Training", fmt.Sprintf("%d iterations in %.1f s on %s: %s. The policy is that of iteration %d.",
			result.Iterations, result.Seconds, result.Device, result.Stopped.Explanation(), result.BestIteration))
		if result.Evidence != nil {
			t.add("Evidence", strings.TrimSuffix(result.Evidence.String()+"; "+result.Advice, "; "))
		}
	}
	var params []string
	for _, p := range r.Problem.Params {
		value := strings.ReplaceAll(fmt.Sprintf("%.6g", p.Value), " ", ",\u00a0")
		if short := fmt.Sprintf("%.60s", value); short != value {
			value = short + "…"
		}
		params = append(params, p.Name+"\u00a0=\u00a0"+value)
	}
	if shown, note := first(params, 40, "parameters"); len(shown) > 0 {
		t.add("Parameters", strings.Join(shown, "; ")+"."+note)
	}
	return t
}

// Batch describes the size of an evaluation, where no particles stands for the mean field.
func Batch(populations, particles int) string {
	switch {
	case particles > 0:
		return fmt.Sprintf("%d populations of %d", populations, particles)
	case populations > 1:
		return fmt.Sprintf("%d paths of the mean field", populations)
	default:
		return "the mean field"
	}
}

// Estimate writes a mean with the digits that its standard error supports.
func Estimate(e result.Estimate) string {
	if !(e.Stderr > 0) {
		return strconv.FormatFloat(e.Mean, 'g', 6, 64)
	}
	exponent := func(v float64) int { return int(math.Floor(math.Log10(v))) }
	digits := 2 + exponent(max(math.Abs(e.Mean), e.Stderr)) - exponent(e.Stderr)
	keepingZeros := func(v float64, digits int) string { return strings.TrimSuffix(fmt.Sprintf("%#.*g", digits, v), ".") }
	return keepingZeros(e.Mean, min(digits, 7)) + " ± " + keepingZeros(e.Stderr, 2)
}
