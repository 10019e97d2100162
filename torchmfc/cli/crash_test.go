package cli

import (
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spf13/cobra"
)

func bottomless(n int) int { return bottomless(n+1) + 1 } //nolint:staticcheck // it is meant to overflow the stack

// crashes are what the command "crash", which only the tests have, can do.
var crashes = map[string]func(){
	"panic":       func() { panic("in another goroutine") },
	"fatal error": func() { debug.SetMaxStack(1 << 16); os.Exit(bottomless(0)) },
	"SIGABRT":     func() { _ = syscall.Kill(os.Getpid(), syscall.SIGABRT) },
	"SIGSEGV":     func() { _ = syscall.Kill(os.Getpid(), syscall.SIGSEGV) },
}

func init() {
	register(func(*app) *cobra.Command {
		return &cobra.Command{Use: "crash", Hidden: true, Run: func(_ *cobra.Command, args []string) {
			go crashes[args[0]]()
			time.Sleep(time.Minute)
		}}
	})
}

func TestACrashIsNotTakenForBadInput(t *testing.T) {
	for name, prefix := range map[string][]string{"ordinary": nil, "first process": {"unshare", "--map-root-user", "--pid", "--fork"}} {
		t.Run(name, func(t *testing.T) {
			if prefix != nil {
				if out, err := exec.Command(prefix[0], slices.Concat(prefix[1:], []string{"true"})...).CombinedOutput(); err != nil {
					t.Skipf("no PID namespace can be made here: %v: %s", err, strings.TrimSpace(string(out)))
				}
			}
			for crash := range crashes {
				process{T: t, args: []string{"torchmfc", "crash", crash}}.want(1, crash, prefix...)
			}
			process{T: t, args: []string{"torchmfc", "eval"}}.want(2, "needs RUN", prefix...)
		})
	}
}

func TestTrainingOutlivesTheReaderOfItsLog(t *testing.T) {
	j := newJob(t, "die", "--iterations=20")
	for _, c := range []struct {
		resultToo bool
		code      int
	}{{false, 0}, {true, 128 + int(syscall.SIGPIPE)}} {
		reader, writer, err := os.Pipe()
		j.must(err)
		j.must(reader.Close())
		cmd := exec.CommandContext(t.Context(), j.args[0], j.args[1:]...)
		if cmd.Stderr = writer; c.resultToo {
			cmd.Stdout = writer
		}
		if err := cmd.Run(); cmd.ProcessState.ExitCode() != c.code || len(j.read("result.json")) == 0 {
			t.Errorf("training ended with %v, want exit code %d", err, c.code)
		}
		j.must(writer.Close())
	}
}
