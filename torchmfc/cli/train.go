package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/torchmfc/torchmfc/torchmfc"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
)

func init() { register(trainCommand) }

func trainCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "train PROBLEM",
		Short: "Train a policy, or resume its training",
		Long: `Train a policy for PROBLEM, a bundled name or a file, and evaluate it.

The same command starts a run, resumes it, or prints its result if it is finished.
A larger --iterations carries on. Settings that are not given come from the
problem's [train] section, and failing that from the preset.`,
		Example: `  torchmfc train systemic-risk
  torchmfc train systemic-risk --set rho=0.7 --embedding moments --out runs/moments
  torchmfc train die --algorithm dynamic`,
		Args: exactArgs("PROBLEM"),
	}
	var o torchmfc.TrainOptions
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&o.Dir, "out", "o", "", "run folder (default runs/NAME, or runs/NAME-HASH if another run has that)")
	sets, settings, hardware := setFlag(flags), settingsFlags(flags), hardwareFlags(flags)
	flags.IntVar(&o.ValidateEvery, "validate-every", 0, "record a validation every so many iterations too; this changes no weight")
	flags.IntVar(&o.CheckpointEvery, "checkpoint-every", 0, "iterations between checkpoints (default: about every 10 s)")
	flags.DurationVar(&o.MaxTime, "max-time", 0, "save and exit with code 75 after this long, such as 90s or 3h50m")
	flags.BoolVar(&o.NoReport, "no-report", false, "do not write report.html")
	flags.BoolVar(&o.Force, "force", false, "rename files that are in a new run's way, and let the report replace any")
	flags.BoolVar(&o.TensorBoard, "tensorboard", false, "write TensorBoard logs too, in the run folder")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		start := time.Now()
		o.Settings, err = settings()
		if err := cmp.Or(err, requirePositive(flags, "validate-every", "checkpoint-every")); err != nil {
			return err
		}
		if flags.Changed("out") && o.Dir == "" {
			return fault.Input.Errorf("--out is empty; it must name a folder")
		}
		p, err := torchmfc.LoadProblem(args[0], *sets...)
		if err != nil && isRun(args[0]) {
			return fault.Input.Errorf("%s is a run, and train needs a problem; to resume, repeat the command that began the run", args[0])
		} else if err != nil {
			return err
		}
		progress := a.newProgress()
		o.Hardware, o.Progress = givenHardware(flags, hardware), progress.update
		r, err := torchmfc.Train(progress.attach(cmd.Context()), p, o)
		progress.clear()
		if r == nil {
			return err
		}
		return cmp.Or(a.printResult(r, time.Since(start)), err)
	}
	return cmd
}

func (a *app) printResult(r *torchmfc.Run, took time.Duration) error {
	v := r.Result()
	if a.json {
		return a.printJSON(struct {
			*torchmfc.Result
			Seconds      float64           `json:"seconds"`
			TrainSeconds float64           `json:"train_seconds"`
			Problem      string            `json:"problem"`
			Run          string            `json:"run"`
			Settings     torchmfc.Settings `json:"settings"`
			Inputs       []string          `json:"inputs"`
			Outputs      []string          `json:"outputs"`
		}{v, took.Seconds(), v.Elapsed.Seconds(), r.Problem().Name(), r.Dir(), r.Settings(), r.Inputs(), r.Outputs()})
	}
	return a.printTable(func(w io.Writer) {
		fmt.Fprintf(w, "run\t%s\n", r.Dir())
		if page := r.ReportPath(); exists(page) {
			fmt.Fprintf(w, "report\t%s\n", page)
		}
		fmt.Fprintf(w, "training\t%d iterations in %s: %s\n", v.Iterations,
			v.Elapsed.Round(10*time.Millisecond), v.Explanation())
		if v.Evidence != nil {
			fmt.Fprintf(w, "evidence\t%s\n", v.Evidence)
		}
		if v.Advice != "" {
			fmt.Fprintf(w, "advice\t%s\n", v.Advice)
		}
		writeEvaluation(w, r.Problem(), &v.Evaluation)
	})
}

func isRun(dir string) bool {
	_, err := torchmfc.OpenRun(dir)
	return !errors.Is(err, torchmfc.ErrNoRun)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
