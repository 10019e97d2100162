package cli

import (
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/torchmfc/torchmfc/torchmfc"
)

func init() { register(evalCommand) }

func evalCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "eval RUN",
		Short: "Measure a trained policy on fresh noise",
		Example: `  torchmfc eval runs/systemic-risk --particles 100
  torchmfc eval runs/systemic-risk --set rho=0.5 --set time.steps=200`,
		Args: exactArgs("RUN"),
	}
	sets := setFlag(cmd.Flags())
	options := evalFlags(cmd.Flags(), "particles in a population (default: as trained); stopping: real agents in place of the mean field")
	exploitability := exploitabilityFlag(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		start := time.Now()
		o, err := options()
		if err != nil {
			return err
		}
		o.Exploitability = *exploitability
		r, err := a.openRun(args[0])
		if err != nil {
			return err
		}
		if r, err = r.With(*sets...); err != nil {
			return err
		}
		result, err := r.Evaluate(cmd.Context(), o)
		if err != nil {
			return err
		}
		return a.printEvaluation(r.Problem(), result, time.Since(start))
	}
	return cmd
}

func (a *app) openRun(dir string) (*torchmfc.Run, error) {
	r, err := torchmfc.OpenRun(dir)
	if other := filepath.Join("runs", dir); errors.Is(err, torchmfc.ErrNoRun) && isRun(other) {
		return nil, fmt.Errorf("%w; did you mean %s?", err, other)
	}
	if err == nil && r.Result() == nil {
		a.log.Warn().Str("run", dir).Msg("training has not finished, so this is the best policy so far")
	}
	return r, err
}

func (a *app) printEvaluation(p *torchmfc.Problem, v *torchmfc.Evaluation, took time.Duration) error {
	if v.Populations == 1 && v.Particles > 0 && p.Kind() == torchmfc.Stopping {
		a.log.Warn().Msg("one population gives no standard error")
	}
	if a.json {
		return a.printJSON(struct {
			*torchmfc.Evaluation
			Seconds float64 `json:"seconds"`
			Problem string  `json:"problem"`
		}{v, took.Seconds(), p.Name()})
	}
	return a.printTable(func(w io.Writer) { writeEvaluation(w, p, v) })
}

func writeEvaluation(w io.Writer, p *torchmfc.Problem, v *torchmfc.Evaluation) {
	digits, precision := 6, ""
	if v.Float64 {
		digits, precision = 12, ", in float64"
	}
	row := func(name string, mean, stderr float64, note string) {
		shown := digits
		if stderr > 0 { // no more than the error leaves room for
			shown = min(digits, max(6, 3+int(math.Log10(max(math.Abs(mean)/stderr, 1)))))
		}
		fmt.Fprintf(w, "%s\t%.*g", name, shown, mean)
		if stderr > 0 {
			fmt.Fprintf(w, " ± %.2g", stderr)
		}
		fmt.Fprintln(w, note)
	}
	size := "the mean field"
	if v.Particles > 0 {
		size = fmt.Sprintf("%d particles", v.Particles)
	}
	fmt.Fprintf(w, "evaluation\t%d x %s, on %s with the %s engine%s\n", v.Populations, size, v.Device, v.Engine, precision)
	row("cost", v.Cost, v.Stderr, "")
	for _, term := range v.Terms {
		if len(v.Terms) > 1 {
			row("  "+term.Name, term.Mean, term.Stderr, "")
		}
	}
	for _, c := range v.Constraints {
		fmt.Fprintf(w, "constraint %s\t%s\n", c.Name, c)
	}
	if v.Baseline != nil && v.Gain != nil {
		baseline := "zero control"
		if p.Kind() == torchmfc.Stopping {
			baseline = "never stopping early"
		}
		row("baseline", *v.Baseline, *v.BaselineStderr, " ("+baseline+")")
		row("gain", *v.Gain, *v.GainStderr, "")
	}
	if v.Optimal != nil && v.Gap != nil {
		share := ""
		if *v.Optimal != 0 {
			share = fmt.Sprintf(" (%.3g%% of the optimum)", 100**v.Gap/math.Abs(*v.Optimal))
		}
		row("optimum", *v.Optimal, 0, "")
		row("gap", *v.Gap, *v.GapStderr, share)
	}
	if v.Equilibrium != nil && v.Gap != nil {
		row("equilibrium", *v.Equilibrium, 0, " (its exact cost)")
		row("gap", *v.Gap, *v.GapStderr, " (the distance from it)")
	}
	if v.Exploitability != nil {
		row("exploitability", *v.Exploitability, *v.ExploitabilityStderr, " ("+v.ExploitabilityKind()+")")
	}
	if r := v.Refinement; r != nil {
		fmt.Fprintf(w, "step error\t%+.3g ± %.2g (the change in the cost with time.substeps = %d)\n", r.Mean, r.Stderr, r.Substeps)
	}
	for _, constant := range v.Constants {
		row(constant.Name, constant.Mean, 0, " (a constant control)")
	}
	for _, series := range v.LongRun {
		row(series.Name, series.Mean, series.Stderr, " (the long-run mean)")
	}
	for _, extra := range v.Extras {
		row(extra.Name, extra.Mean, extra.Stderr, "")
	}
}
