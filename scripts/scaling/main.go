// Scaling times each feature at a small size and at ten times that, through the command, the Go package and the Python
// package, and prints the table of docs/performance.md. It runs from the repository's root.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/torchmfc/torchmfc/torchmfc"
)

// iterations fit in one round, so that the batch does not grow.
const iterations = 200

// task is one call of train or, on the run that it gives, of sensitivity.
type task struct {
	Problem     string   `json:"problem"`
	Solution    string   `json:"solution"`
	Sensitivity bool     `json:"sensitivity"`
	Set         []string `json:"set"`
	Particles   int      `json:"particles"`
	Dir         string   `json:"dir"`
}

// feature is a task at its small size. Its axis is a name for --set, and size that name's value.
type feature struct {
	name string
	task
	axis string
	size int
}

const steps, planner, game = "time.steps", "planner", "equilibrium"

var features = []feature{
	{"Constraints", task{Problem: "torchmfc/testdata/constraints/noisy-battery.toml"}, steps, 48},
	{"A planner", task{Problem: "portfolio"}, steps, 25},
	{"Its game", task{Problem: "portfolio", Solution: game}, steps, 25},
	{"Stopping", task{Problem: "market-exit"}, steps, 20},
	{"Stopping, on k stocks", task{Problem: "scripts/scaling/stocks.toml"}, "k", 5},
	{"`mmd2`", task{Problem: "steer"}, steps, 25},
	{"`wasserstein2`", task{Problem: "steer", Set: []string{"cost.terminal.distance=lam*l*wasserstein2(x, target)/5"}}, steps, 25},
	{"`cvar`", task{Problem: "hedge"}, steps, 30},
	{"`sensitivity`", task{Problem: "execution", Sensitivity: true}, steps, 20},
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("scaling: ")
	binary := pflag.String("torchmfc", "bin/torchmfc", "the torchmfc command")
	python := pflag.String("python", "python3", "a Python that has the torchmfc package")
	child := pflag.String("task", "", "do this task through the Go package, as the script asks of itself")
	pflag.Parse()
	if *child != "" {
		var t task
		check(json.Unmarshal([]byte(*child), &t))
		t.inGo()
		return
	}
	fmt.Println("| Feature | Size | An iteration | Command | Go | Python | Memory |\n| --- | --- | --- | --- | --- | --- | --- |")
	for _, f := range features {
		if pflag.NArg() > 0 && !slices.Contains(pflag.Args(), f.name) {
			continue
		}
		for _, times := range [][2]int{{1, 1}, {10, 1}, {1, 10}} {
			t, size := f.task, fmt.Sprintf("%s=%d", f.axis, times[0]*f.size)
			t.Set, t.Particles = append(slices.Clone(t.Set), size), times[1]*1000
			if t.Solution == "" {
				t.Solution = planner
			}
			fmt.Printf("| %s | %s, N=%d | %s |\n", f.name, strings.TrimPrefix(size, "time."), t.Particles, t.row(*binary, *python))
		}
	}
}

// row does the task in each of the three ways, in a new process and a new folder.
func (t task) row(binary, python string) string {
	self, err := os.Executable()
	check(err)
	work, err := os.MkdirTemp("", "scaling")
	check(err)
	defer func() { check(os.RemoveAll(work)) }()
	in := func(folder string) task {
		if t.Dir = filepath.Join(work, folder); t.Sensitivity {
			measure(binary, t.trainArguments()...)
		}
		return t
	}
	arguments := in("command").trainArguments()
	if t.Sensitivity {
		arguments = []string{"sensitivity", t.Dir, "--quiet"}
	}
	command, peak, _ := measure(binary, arguments...)
	library, _, iteration := measure(self, "--task", in("go").encoded())
	client, _, _ := measure(python, "-c", inPython, in("python").encoded(), strconv.Itoa(iterations))
	return fmt.Sprintf("%s | %.1f s | %.1f s | %.1f s | %d MB", iteration, command, library, client, peak/1e6)
}

func (t task) encoded() string {
	text, err := json.Marshal(t)
	check(err)
	return string(text)
}

func (t task) trainArguments() []string {
	arguments := []string{
		"train", t.Problem, "--out", t.Dir, "--solution", t.Solution, "--quiet",
		"--particles", strconv.Itoa(t.Particles), "--iterations", strconv.Itoa(iterations),
	}
	for _, change := range t.Set {
		arguments = append(arguments, "--set", change)
	}
	return arguments
}

const inPython = `import json, sys, torchmfc
t = json.loads(sys.argv[1])
if t["sensitivity"]:
    torchmfc.load(t["dir"]).sensitivity()
else:
    changes = dict(change.split("=", 1) for change in t["set"])
    torchmfc.train(t["problem"], set=changes, solution=t["solution"], particles=t["particles"], iterations=int(sys.argv[2]), out=t["dir"])`

// inGo does the task, and prints the median time of an iteration if it trains.
func (t task) inGo() {
	if t.Sensitivity {
		run, err := torchmfc.OpenRun(t.Dir)
		check(err)
		_, err = run.Sensitivity(context.Background(), torchmfc.SensitivityOptions{})
		check(err)
		return
	}
	p, err := torchmfc.LoadProblem(t.Problem, t.Set...)
	check(err)
	var times []time.Duration
	var last time.Duration
	_, err = torchmfc.Train(context.Background(), p, torchmfc.TrainOptions{
		Settings: torchmfc.Settings{Solution: t.Solution, Particles: t.Particles, Iterations: iterations}, Dir: t.Dir,
		Progress: func(p torchmfc.Progress) { times, last = append(times, p.Elapsed-last), p.Elapsed },
	})
	check(err)
	slices.Sort(times)
	fmt.Printf("%.2f ms", times[len(times)/2].Seconds()*1e3)
}

// measure runs a program, and returns its seconds, its peak of resident bytes and its output.
func measure(program string, arguments ...string) (seconds float64, peak int64, output string) {
	var printed, logged strings.Builder
	cmd, start := exec.CommandContext(context.Background(), program, arguments...), time.Now()
	cmd.Stdout, cmd.Stderr = &printed, &logged
	if err := cmd.Run(); err != nil {
		log.Fatalf("%s: %v\n%s", program, err, logged.String())
	}
	if usage, ok := cmd.ProcessState.SysUsage().(*syscall.Rusage); ok {
		peak = 1024 * usage.Maxrss
	}
	return time.Since(start).Seconds(), peak, printed.String()
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
