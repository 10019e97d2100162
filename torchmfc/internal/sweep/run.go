package sweep

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"github.com/rs/zerolog"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch/libtorch"
)

// The files beside each run folder, by their extension.
const (
	logFile    = ".log"  // train's standard error, from every attempt
	recordFile = ".json" // how the last attempt ended
)

var sideFiles = []string{logFile, recordFile}

// Options says how to run a sweep.
type Options struct {
	Out     string     // the sweep's folder
	Train   []string   // the command that trains a point, before its arguments
	Workers [][]string // for each point that may run at once, the flags that place it, such as its --device
	Force   bool       // allows replacing a summary or a record that no sweep wrote
	Chain   bool       // starts each point from the policy of its neighbour; the points must be the whole grid
}

// Run trains the given points of the grid, and writes the summary of all its points, which it also
// returns. The error says whether all the given points are done. When ctx ends, the running ones save and stop.
func (g *Grid) Run(ctx context.Context, points []Point, o Options) (rows []Row, err error) {
	if o.Out, err = filepath.Abs(o.Out); err == nil {
		err = os.MkdirAll(o.Out, 0o755)
	}
	if err != nil {
		return nil, fault.Storage.Wrap(err)
	}
	if err := o.checkFiles(points); err != nil {
		return nil, err
	}
	queue, outcomes := make(chan int, len(points)), make([]outcome, len(points))
	for i := range points {
		queue <- i
		outcomes[i].done = make(chan struct{})
	}
	close(queue)
	var workers sync.WaitGroup
	for _, placement := range o.Workers {
		workers.Go(func() {
			for i := range queue {
				var from []string
				var err error
				if o.Chain {
					from, err = g.chained(points[i], outcomes, o.Out)
				}
				if err = cmp.Or(context.Cause(ctx), err); err == nil {
					err = g.train(ctx, points[i], slices.Concat(placement, from), o)
				}
				outcomes[i].err = err
				close(outcomes[i].done)
			}
		})
	}
	done := make(chan struct{})
	go func() { workers.Wait(); close(done) }()
	for {
		select {
		case <-done:
			rows, err = g.summarise(ctx, o)
			return rows, cmp.Or(err, verdict(ctx, outcomes))
		case <-time.After(time.Minute):
			_, _ = g.summarise(ctx, o) // A lasting failure is reported at the end.
		}
	}
}

// verdict returns the sweep's error. In order of priority that is its own interruption, a point that
// can be resumed, or the first other failure.
func verdict(ctx context.Context, outcomes []outcome) error {
	var failures []error
	for _, o := range outcomes {
		if o.err != nil {
			failures = append(failures, o.err)
		}
	}
	if len(failures) == 0 {
		return nil
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	first := max(0, slices.IndexFunc(failures, func(err error) bool { return errors.Is(err, fault.TimeUp) }))
	return fmt.Errorf("%d of %d points are not done; %w", len(failures), len(outcomes), failures[first])
}

// maxAttempts is how often a point is started if it keeps crashing. Each attempt resumes from the last checkpoint.
const maxAttempts = 3

// train runs one point to its end, and records how that went.
func (g *Grid) train(ctx context.Context, p Point, placement []string, o Options) error {
	log := zerolog.Ctx(ctx).With().Int("index", p.Index).Str("run", p.Name).Logger()
	folder := filepath.Join(o.Out, p.Name)
	logs, err := os.OpenFile(folder+logFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return fault.Storage.Wrap(err)
	}
	defer func() { _ = logs.Close() }()
	// A requeued task may start while its earlier self is still saving.
	lock := flock.New(folder+logFile, flock.SetFlag(os.O_RDWR))
	defer func() { _ = lock.Close() }()
	if locked, _ := lock.TryLock(); !locked {
		log.Info().Msg("waiting for another sweep, which is training this point")
		if _, err := lock.TryLockContext(ctx, 200*time.Millisecond); err != nil {
			return fault.Storage.Wrap(err)
		}
	}

	for attempt := 1; ; attempt++ {
		log.Info().Strs("with", placement).Msg("training")
		r, err := g.attempt(ctx, p, slices.Concat(o.Train, []string{"--json", "--out=" + folder}, placement), logs)
		if err != nil {
			return err
		}
		text, err := json.Marshal(r)
		if err != nil {
			return err
		}
		if err := o.record(p).WriteBytes(context.WithoutCancel(ctx), text); err != nil {
			return err
		}
		if r.ExitCode == 0 {
			log.Info().Interface("cost", r.Result["cost"]).Msg(r.status())
			return nil
		}
		log.Warn().Int("exit_code", r.ExitCode).Interface("error", r.Result["error"]).Msg(r.status())
		if r.kind() != fault.Internal || attempt == maxAttempts || ctx.Err() != nil {
			return r.kind().Errorf("%s: %v (see %s)", p.Name, r.Result["error"], folder+logFile)
		}
	}
}

// attempt runs the command once, with the point's arguments added.
func (g *Grid) attempt(ctx context.Context, p Point, train []string, logs *os.File) (record, error) {
	var out bytes.Buffer
	command := exec.CommandContext(ctx, train[0], slices.Concat(train[1:], p.Args)...)
	command.Dir, command.Stdout, command.Stderr = g.dir, &out, logs
	command.Env = append(command.Environ(), libtorch.AbsolutePaths()...)
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	// If the sweep is killed, the run saves and stops. Linux sends this signal when the thread that
	// started the child ends, so the goroutine stays on its thread until the child has exited.
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	runtime.LockOSThread()
	err := command.Run()
	runtime.UnlockOSThread()
	if command.ProcessState == nil {
		return record{}, err
	}

	r := record{Args: p.Args, ExitCode: exitCode(command.ProcessState)}
	if json.Unmarshal(out.Bytes(), &r.Result) != nil || r.Result == nil {
		r.Result = map[string]any{"error": "no result: " + command.ProcessState.String()}
		r.ExitCode = cmp.Or(r.ExitCode, int(fault.Internal))
	}
	return r, nil
}

// exitCode is 128 + n for a process that signal n killed, as in a shell.
func exitCode(state *os.ProcessState) int {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}

// GPUs names this machine's GPUs. If they are required, it is an error that the first is not usable.
func GPUs(required bool) (devices []string, err error) {
	err = torch.Run(func(s *torch.Session) error {
		if err := s.CheckGPU(torch.CUDA(0)); err != nil && required {
			return err
		}
		for i := range s.DeviceCount() {
			devices = append(devices, string(torch.CUDA(i)))
		}
		return nil
	})
	return devices, err
}
