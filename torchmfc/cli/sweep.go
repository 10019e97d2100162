package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/sweep"
)

func init() { register(sweepCommand) }

// indexVariables name a task's place in a Slurm array and in a Kubernetes Indexed Job.
var indexVariables = []string{"SLURM_ARRAY_TASK_ID", "JOB_COMPLETION_INDEX"}

type sweepFlags struct {
	out, index    string
	device        string
	jobs, threads int
	maxTime       time.Duration
	list, chain   bool
	force         *bool
}

func sweepCommand(a *app) *cobra.Command {
	var f sweepFlags
	cmd := &cobra.Command{
		Use:   "sweep SWEEP.toml --out DIR",
		Short: "Train every point of a grid of parameters, flags and seeds",
		Long: `Train every point of a grid of parameters, flags and seeds.

    problem = "price-impact"
    [params]                         # as for --set
    gamma = [0.2, 1.0]               # a list is an axis
    [flags]                          # any flag of train
    embedding = ["none", "moments"]
    seed = [1, 2, 3]

Each point gets a run folder in DIR, and a row in DIR/summary.csv. The same command resumes.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return a.sweep(cmd, args[0], f) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.out, "out", "", "the sweep's folder")
	flags.StringVar(&f.index, "index", "", "train only point `I`, counted from 0, or all (default: this task's index in a Slurm array or Kubernetes Indexed Job, else all)")
	flags.BoolVar(&f.list, "list", false, "print one line for each point, and train nothing")
	flags.BoolVar(&f.chain, "chain", false, "start each point from the policy of the one before it on an axis of [params]")
	flags.StringVar(&f.device, "device", "auto", "cpu, cuda:I, or auto or cuda for every GPU")
	flags.IntVar(&f.jobs, "jobs", 0, "points that run at once (default: one for each GPU, or 1)")
	flags.IntVar(&f.threads, "threads", 0, "CPU threads for each point (default: an equal share)")
	flags.DurationVar(&f.maxTime, "max-time", 0, "save and exit with code 75 after this long, such as 3h50m")
	f.force = forceFlag(flags)
	cmd.MarkFlagsOneRequired("out", "list")
	return cmd
}

func (a *app) sweep(cmd *cobra.Command, path string, f sweepFlags) error {
	if f.jobs < 0 || f.threads < 0 || f.maxTime < 0 {
		return fault.Input.Errorf("--jobs, --threads and --max-time cannot be negative")
	}
	train, _, err := cmd.Root().Find([]string{"train"})
	if err != nil {
		return err
	}
	// This process never runs train, so setting its flags only checks the values.
	grid, err := sweep.Load(path, train.Flags().Set)
	if err != nil {
		return err
	}
	if f.list {
		return a.listPoints(grid)
	}
	points, err := f.choose(grid)
	if err != nil {
		return err
	}
	if f.chain && len(points) < len(grid.Points) {
		return fault.Input.Errorf("--chain trains the points in order, so one command must have them all; add --index all")
	}
	workers, err := f.workers(len(points))
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	ctx := cmd.Context()
	if f.maxTime > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeoutCause(ctx, f.maxTime, fault.TimeUp.Errorf("--max-time is used; the same command resumes"))
		defer cancel()
	}
	rows, failure := grid.Run(ctx, points, sweep.Options{Out: f.out, Train: []string{self, "train"}, Workers: workers, Force: *f.force, Chain: f.chain})
	if rows != nil {
		if err := a.printSweep(rows[points[0].Index:][:len(points)], filepath.Join(f.out, sweep.SummaryFile)); err != nil {
			return err
		}
	}
	return failure
}

// choose returns the one point that this task has, or all.
func (f sweepFlags) choose(grid *sweep.Grid) ([]sweep.Point, error) {
	source, text := "--index", f.index
	for _, name := range indexVariables {
		if text == "" {
			source, text = name, os.Getenv(name)
		}
	}
	if text == "" || text == "all" {
		return grid.Points, nil
	}
	index, err := strconv.Atoi(text)
	if err != nil || index < 0 || index >= len(grid.Points) {
		return nil, fault.Input.Errorf("%s is %s, but the sweep's points are 0 to %d", source, text, len(grid.Points)-1)
	}
	return grid.Points[index : index+1], nil
}

// workers returns each worker's flags. It assigns the GPUs and the CPU's threads to the points that run at once.
func (f sweepFlags) workers(points int) ([][]string, error) {
	devices := []string{f.device}
	if points > 1 && (f.device == "auto" || f.device == "cuda") {
		gpus, err := sweep.GPUs(f.device == "cuda")
		if err != nil {
			return nil, err
		} else if gpus != nil {
			devices = gpus
		}
	}
	workers := make([][]string, min(points, cmp.Or(f.jobs, len(devices))))
	threads := cmp.Or(f.threads, max(1, runtime.GOMAXPROCS(0)/len(workers)))
	for i := range workers {
		workers[i] = []string{"--device=" + devices[i%len(devices)], "--threads=" + strconv.Itoa(threads)}
	}
	return workers, nil
}

func (a *app) listPoints(grid *sweep.Grid) error {
	return a.print(grid.Points, func(w io.Writer) {
		for _, p := range grid.Points {
			fmt.Fprintf(w, "%d\t%s\n", p.Index, p.Name)
		}
	})
}

func (a *app) printSweep(rows []sweep.Row, summary string) error {
	return a.print(map[string]any{"summary": summary, "points": rows}, func(w io.Writer) {
		fmt.Fprintln(w, "index\trun\tstatus\tcost\tstderr\tgap")
		for _, row := range rows {
			fmt.Fprintf(w, "%d\t%s\t%s", row.Index, row.Run, row.Status)
			for _, field := range []string{"cost", "stderr", "gap"} {
				text := "-"
				if value, ok := row.Result[field].(float64); ok {
					text = strconv.FormatFloat(value, 'g', 6, 64)
				}
				fmt.Fprint(w, "\t", text)
			}
			fmt.Fprintln(w)
		}
		fmt.Fprintln(w, "\nThe whole table is in", summary)
	})
}
