package cli

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/torchmfc/torchmfc/torchmfc/internal/run"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
)

// process is a train command, run as a process of its own.
type process struct {
	*testing.T
	dir  string
	args []string
}

func newJob(t *testing.T, args ...string) process {
	dir := t.TempDir()
	return process{t, dir, slices.Concat([]string{"torchmfc", "train", "--out", dir, "--no-report", "--device=cpu", "--threads=1"}, args)}
}

// run returns the command's exit code and log. Any words of prefix stand before the command.
func (j process) run(prefix ...string) (int, string) {
	j.Helper()
	args := slices.Concat(prefix, j.args)
	cmd := exec.CommandContext(j.Context(), args[0], args[1:]...)
	log, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		j.Fatal(err)
	}
	return cmd.ProcessState.ExitCode(), string(log)
}

func (j process) want(code int, text string, prefix ...string) {
	j.Helper()
	if got, log := j.run(prefix...); got != code || !strings.Contains(log, text) {
		j.Fatalf("exit code %d, want %d and %q:\n%s", got, code, text, log)
	}
}

// signal starts the command, signals it a while after it has logged the cue, and returns its exit code.
func (j process) signal(cue string, delay time.Duration, signal syscall.Signal) int {
	j.Helper()
	cmd := exec.CommandContext(j.Context(), j.args[0], j.args[1:]...)
	pipe, err := cmd.StderrPipe()
	j.must(errors.Join(err, cmd.Start()))
	for lines := bufio.NewScanner(pipe); cue != "" && lines.Scan() && !strings.Contains(lines.Text(), cue); {
	}
	time.Sleep(delay)
	j.must(cmd.Process.Signal(signal))
	_, err = io.Copy(io.Discard, pipe)
	j.must(err)
	_ = cmd.Wait() // the exit code tells
	return cmd.ProcessState.ExitCode()
}

func (j process) must(err error) {
	j.Helper()
	if err != nil {
		j.Fatal(err)
	}
}

func (j process) read(names ...string) []byte {
	j.Helper()
	content, err := os.ReadFile(run.Folder(j.dir).Path(names...))
	j.must(err)
	return content
}

func (j process) checkpoints() []string {
	paths, err := filepath.Glob(filepath.Join(j.dir, "checkpoints", "[0-9]*"))
	j.must(err)
	return paths
}

// wantSameAs compares the policy and, but for the last column with the times, the metrics.
func (j process) wantSameAs(unbroken process) {
	j.Helper()
	untimed := func(j process) (rows []string) {
		for row := range strings.Lines(string(j.read("metrics.csv"))) {
			rows = append(rows, row[:strings.LastIndex(row, ",")])
		}
		return rows
	}
	if !bytes.Equal(j.read(run.PolicyFile), unbroken.read(run.PolicyFile)) || !slices.Equal(untimed(j), untimed(unbroken)) {
		j.Error("the policy or the metrics differ from those of an unbroken run")
	}
}

func TestSignalsSave(t *testing.T) {
	j, saved := newJob(t, "die", "--iterations=1000000"), 0
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGUSR1} {
		if code := j.signal("progress", 0, signal); code != 128+int(signal) {
			t.Errorf("%v gave exit code %d", signal, code)
		}
		rows, err := run.Folder(j.dir).Metrics()
		j.must(err)
		if newest := slices.Max(j.checkpoints()); len(rows) <= saved || !strings.Contains(newest, "0"+strconv.Itoa(len(rows))+".") {
			t.Errorf("%v left %d rows after %d, and the checkpoint %s", signal, len(rows), saved, newest)
		}
		saved = len(rows)
	}
}

// survivesKills kills a process that spends most of its time on checkpoints.
func survivesKills(t *testing.T, kills int, args ...string) {
	unbroken, j := newJob(t, args...), newJob(t, append(args, "--checkpoint-every=1")...)
	unbroken.want(0, "cost")
	random := rand.New(rand.NewPCG(1, 2))
	for i := range kills {
		cue, within := "progress", 40*time.Millisecond
		if i%5 == 0 { // while it starts
			cue, within = "", 300*time.Millisecond
		}
		if code := j.signal(cue, time.Duration(random.Int64N(int64(within))), syscall.SIGKILL); code != -1 {
			t.Fatalf("attempt %d ended by itself, with exit code %d", i+1, code)
		}
	}
	j.args = j.args[:len(j.args)-1]
	j.want(0, "resuming")
	j.wantSameAs(unbroken)
}

func TestResumeAfterSIGKILL(t *testing.T) {
	survivesKills(t, 5, "die", "--algorithm=dynamic", "--iterations=200", "--width=8", "--populations=4")
}

func TestAcceptResumeAfterFiftySIGKILLs(t *testing.T) {
	testbed.Accept(t)
	survivesKills(t, 50, "../testdata/herd.toml", "--iterations=3000")
	survivesKills(t, 50, "die", "--algorithm=dynamic", "--iterations=600", "--width=8", "--populations=4")
}

func TestADiskThatTakesNoMoreLosesNothing(t *testing.T) {
	args := []string{"die", "--iterations=30", "--checkpoint-every=5"}
	unbroken, j := newJob(t, args...), newJob(t, args...)
	unbroken.want(0, "cost")
	first := j
	first.args = append(slices.Clip(j.args), "--max-time=1ns")
	first.want(75, "is saved")
	newest := filepath.Base(slices.Max(j.checkpoints()))
	before := j.read("checkpoints", newest)

	// A limit on the size of files fails a write partway, as a full disk does.
	j.want(5, "cannot write", "sh", "-c", `ulimit -f 8; exec "$@"`, "sh")

	var unprivileged []string
	if os.Geteuid() == 0 {
		unprivileged = []string{"setpriv", "--bounding-set=-dac_override"}
	}
	if len(unprivileged) == 0 || exec.Command(unprivileged[0], unprivileged[1], "true").Run() == nil {
		j.must(exec.Command("chmod", "-R", "a-w", j.dir, unbroken.dir).Run())
		t.Cleanup(func() { j.must(exec.Command("chmod", "-R", "u+w", j.dir, unbroken.dir).Run()) })
		j.want(5, "permission denied", unprivileged...)
		unbroken.want(0, "already finished", unprivileged...)
		j.must(exec.Command("chmod", "-R", "u+w", j.dir).Run())
	}

	if !bytes.Equal(j.read("checkpoints", newest), before) {
		t.Error("the checkpoint has changed")
	}
	j.must(os.Truncate(slices.Max(j.checkpoints()), 1000))
	j.want(0, "WRN a checkpoint is damaged")
	j.wantSameAs(unbroken)
}
