package cli

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/torchmfc/torchmfc/torchmfc"
	"github.com/torchmfc/torchmfc/torchmfc/internal/bench"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
)

func init() { register(benchCommand) }

const maxBenchSeconds = 3600

// benchJob is what the flags of bench ask for.
type benchJob struct {
	bench.Changes
	hardware *torchmfc.Hardware
	seconds  float64
	sample   string
	force    *bool
}

func benchCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench CASE...",
		Short: "Time a training iteration",
		Long: `Time whole training iterations: noise, rollout, gradient and Adam's update.

A control CASE is PROBLEM/EMBEDDING[/PARTICLES], with the paper's networks and one population.
A stopping CASE is PROBLEM/mlp[/POPULATIONS] or PROBLEM/residual[/POPULATIONS].
PROBLEM is a bundled name, or a path that ends in .toml.`,
		Example: `  torchmfc bench systemic-risk/moments crowd-motion/symmetric/4000 drones/mlp/128
  torchmfc bench my-model.toml/symmetric/32 --preset tuned --populations 16`,
		Args: cobra.MinimumNArgs(1),
	}
	var job benchJob
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Float64Var(&job.seconds, "seconds", 2, "time spent on each case")
	flags.StringVar(&job.Preset, "preset", "", "control: paper (the default) or tuned")
	flags.IntVar(&job.Populations, "populations", 0, "control: populations in one iteration (default 1)")
	flags.StringVar(&job.sample, "sample", "", "write the first iteration's weights, noise, loss and gradient to a safetensors `FILE`")
	job.force = forceFlag(flags)
	sets := setFlag(flags)
	job.hardware = hardwareFlags(flags)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		if err := requirePositive(flags, "seconds", "populations"); err != nil {
			return err
		}
		job.Sets = *sets
		return job.run(cmd.Context(), a, names)
	}
	return cmd
}

func (job *benchJob) run(ctx context.Context, a *app, names []string) (err error) {
	switch {
	case job.seconds > maxBenchSeconds:
		return fault.Input.Errorf("--seconds is %g; it must be at most %d", job.seconds, maxBenchSeconds)
	case job.sample != "" && len(names) > 1:
		return fault.Input.Errorf("--sample holds one case, and %d are given", len(names))
	}
	cases, rows := make([]*bench.Case, len(names)), make([]bench.Row, len(names))
	for i, name := range names {
		if cases[i], err = bench.Parse(name, job.Changes); err != nil {
			return err
		}
	}
	for i, c := range cases {
		if rows[i], err = c.Measure(ctx, bench.Hardware(*job.hardware), time.Duration(job.seconds*float64(time.Second)), job.sample, *job.force); err != nil {
			return fmt.Errorf("%s: %w", c.Name, err)
		}
		if !a.json {
			a.log.Info().Str("case", c.Name).Float64("ms", rows[i].Milliseconds).Msg("timed")
		} else if err := a.printJSON(rows[i]); err != nil {
			return err
		}
	}
	if a.json {
		return nil
	}
	return a.printTable(func(w io.Writer) {
		fmt.Fprintln(w, "case\tms\tbatch\tsteps\tdevice\tengine")
		for _, r := range rows {
			fmt.Fprintf(w, "%s\t%.2f\t%d x %d\t%d\t%s\t%s\n", r.Case, r.Milliseconds, r.Populations, r.Particles, r.Steps, r.Device, r.Engine)
		}
	})
}
