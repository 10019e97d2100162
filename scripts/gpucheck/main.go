// Command gpucheck tries torchmfc on a GPU, and writes what happened as one JSON file.
// It runs in the root of a clone whose bin/ comes from `make gpu-tests`, and needs no Go there.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"
)

const (
	// budget leaves the whole check within 8 minutes.
	budget = 470 * time.Second
	// mostGap is how far a trained policy may be from the optimum, as a share of it.
	mostGap = 1e-3
	// mostLog is how many bytes from the end of a step's log the file keeps.
	mostLog = 200_000
)

// step is a command that must succeed in its time.
type step struct {
	name    string
	limit   time.Duration
	command []string
	// judge, if set, is called for each JSON object that the command must then print.
	judge func(printed) error
}

// printed is what the check reads of a command's JSON.
type printed struct {
	Engine       string
	Optimal, Gap *float64
}

type outcome struct {
	Name    string            `json:"name"`
	Command []string          `json:"command"`
	Passed  bool              `json:"passed"`
	Error   string            `json:"error,omitempty"`
	Seconds float64           `json:"seconds"`
	Output  []json.RawMessage `json:"output,omitempty"`
	Log     string            `json:"log"`
}

type report struct {
	// Passed is true only once every step has run and passed.
	Passed bool      `json:"passed"`
	Steps  []outcome `json:"steps"`
}

func main() {
	path := flag.String("json", "gpu-check.json", "the file to write")
	flag.Parse()
	if err := check(*path); err != nil {
		fmt.Fprintln(os.Stderr, "gpu-check:", err)
		os.Exit(1)
	}
}

func check(path string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, budget)
	defer cancel()
	runs, err := os.MkdirTemp("", "gpu-check")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(runs) }() // The results are in the report.
	const binary = "bin/torchmfc"
	train := func(problem string) step {
		command := []string{binary, "train", problem, "--engine", "fused", "--no-report", "--json", "--out", filepath.Join(runs, problem)}
		return step{"train " + problem, time.Minute, command, nearOptimum}
	}
	return runAll(ctx, os.Stdout, path, []step{
		{"doctor", time.Minute, []string{binary, "doctor", "--json"}, onKernels},
		train("systemic-risk"),
		train("die"),
		{"bench", time.Minute, []string{binary, "bench", "systemic-risk/moments", "crowd-motion/symmetric", "drones/mlp/128", "--engine", "fused", "--json"}, onKernels},
		{"tests", budget, []string{"scripts/gpu-tests.sh", "run", "-test.short"}, nil},
	})
}

func onKernels(p printed) error {
	if p.Engine != "fused" {
		return fmt.Errorf("the engine is %q, and not fused", p.Engine)
	}
	return nil
}

func nearOptimum(p printed) error {
	if p.Gap == nil || p.Optimal == nil || math.Abs(*p.Gap) > mostGap*math.Abs(*p.Optimal) {
		return fmt.Errorf("the cost is not within %g%% of the optimum", 100*mostGap)
	}
	return onKernels(p)
}

// runAll goes on after a failure. It writes the file after each step, in case a later one takes the machine down.
func runAll(ctx context.Context, out io.Writer, path string, steps []step) error {
	var r report
	failed := 0
	for i, s := range steps {
		o, verdict := s.run(ctx), "passed"
		if !o.Passed {
			failed, verdict = failed+1, "FAILED: "+o.Error
		}
		fmt.Fprintf(out, "%-20s %6.1f s  %s\n", o.Name, o.Seconds, verdict)
		r = report{failed == 0 && i == len(steps)-1, append(r.Steps, o)}
		text, err := json.MarshalIndent(r, "", "  ")
		if err == nil {
			err = os.WriteFile(path, append(text, '\n'), 0o666)
		}
		if err != nil {
			return err
		}
	}
	fmt.Fprintln(out, "wrote", path)
	if failed > 0 {
		return fmt.Errorf("%d of %d steps failed", failed, len(steps))
	}
	return nil
}

func (s step) run(ctx context.Context) outcome {
	ctx, cancel := context.WithTimeout(ctx, s.limit)
	defer cancel()
	var stdout, log bytes.Buffer
	command := exec.CommandContext(ctx, s.command[0], s.command[1:]...)
	if command.Stdout, command.Stderr = &log, &log; s.judge != nil {
		command.Stdout = &stdout
	}
	// A step that runs out of time is ended with its children, which may hold the GPU.
	command.SysProcAttr, command.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, time.Second
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	start := time.Now()
	err := errors.Join(command.Run(), ctx.Err())
	o := outcome{Name: s.name, Command: s.command, Seconds: time.Since(start).Seconds(), Log: log.String()[max(log.Len()-mostLog, 0):]}
	for decoder := json.NewDecoder(&stdout); ; {
		var object json.RawMessage
		if decoder.Decode(&object) != nil {
			break
		}
		var p printed
		o.Output = append(o.Output, object)
		if failure := json.Unmarshal(object, &p); err == nil {
			err = errors.Join(failure, s.judge(p))
		}
	}
	if err == nil && s.judge != nil && o.Output == nil {
		err = errors.New("it printed no JSON")
	}
	if o.Passed = err == nil; !o.Passed {
		o.Error = err.Error()
	}
	return o
}
