package main

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/torchmfc/torchmfc/torchmfc"
)

// lab drives the torchmfc command.
type lab struct {
	binary, form, out, device string
	jobs                      int
	// pages holds the command line of each page to draw at the end.
	pages [][]string
}

// call runs a subcommand and decodes its result. A sweep in which a run diverged still has one.
func (l *lab) call(result any, args ...string) {
	const diverged = 3
	command := exec.Command(l.binary, append(args, "--json", "--device="+l.device)...)
	if command.Stderr = os.Stderr; args[0] != "sweep" {
		command.Args = append(command.Args, "--quiet")
	}
	output, err := command.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && args[0] == "sweep" && exit.ExitCode() == diverged {
		err = nil
	}
	if err != nil {
		log.Fatalf("%s: %v", command, err)
	}
	check(json.Unmarshal(output, result))
}

// workers returns how many runs train at once, where 0 leaves it to sweep. Small runs use a CPU best one to a core.
func (l *lab) workers() int {
	if l.jobs == 0 {
		var plan torchmfc.Plan
		if l.call(&plan, "check", "die"); plan.Device == "cpu" {
			l.jobs = runtime.GOMAXPROCS(0)
		}
	}
	return l.jobs
}

// sweep trains what is left of one sweep file, and returns its runs.
func (l *lab) sweep(name string) (all runs) {
	var summary struct {
		Points []struct {
			Run, Status string
			Result      run
		}
	}
	dir := filepath.Join(l.out, name)
	log.Printf("sweep %s", name)
	l.call(&summary, "sweep", filepath.Join(l.form, name+".toml"), "--out="+dir, "--index=all", fmt.Sprint("--jobs=", l.workers()))
	for _, point := range summary.Points {
		r := point.Result
		if r.dir, r.done = filepath.Join(dir, point.Run), point.Status == "done"; r.done {
			r.validations = readValidations(filepath.Join(r.dir, "metrics.csv"))
		}
		all = append(all, r)
	}
	return all
}

// eval returns the runs with their evaluations replaced by those under further flags.
func (l *lab) eval(some runs, flags ...string) runs {
	changed := slices.Clone(some)
	for i := range changed {
		if r := &changed[i]; r.done {
			r.Evaluation = torchmfc.Evaluation{}
			l.call(&r.Evaluation, append([]string{"eval", r.dir, fmt.Sprint("--seed=", *r.Settings.Seed)}, flags...)...)
		}
	}
	return changed
}

// page asks for the report of the first seed of one setting, or the comparison of several settings.
func (l *lab) page(name string, settings ...runs) {
	args := []string{"report"}
	if len(settings) > 1 {
		args = []string{"compare", "--populations=256"}
	}
	for _, seeds := range settings {
		if !seeds[0].done {
			return
		}
		args = append(args, seeds[0].dir)
	}
	l.pages = append(l.pages, append(args, "--out="+filepath.Join(l.out, "pages", name+".html")))
}

func (l *lab) drawPages() {
	for _, args := range l.pages {
		l.call(new(any), args...)
	}
}

// run is one point of a sweep.
type run struct {
	torchmfc.Result
	Settings torchmfc.Settings

	dir         string
	done        bool
	validations []validation
}

type validation struct{ iteration, cost float64 }

func readValidations(path string) (list []validation) {
	text, err := os.ReadFile(path)
	check(err)
	rows, err := csv.NewReader(bytes.NewReader(text)).ReadAll()
	check(err)
	iteration, cost := slices.Index(rows[0], "iteration"), slices.Index(rows[0], "validation")
	for _, row := range rows[1:] {
		if row[cost] != "" {
			i, err := strconv.ParseFloat(row[iteration], 64)
			check(err)
			c, err := strconv.ParseFloat(row[cost], 64)
			check(err)
			list = append(list, validation{i, c})
		}
	}
	return list
}

// converged is the trainer's own verdict, with one addition. A policy that cannot reach a known optimum, as one that does not see
// its population, has converged once a round gains nothing. A schedule of fixed length has converged if it is within 0.2% of its gain
// over doing nothing from the exact optimum, or if it has 8 validations and the last quarter of them added less than that.
func (r run) converged() bool {
	if e := r.Evidence; e != nil && e.Gap != nil && e.Gain != nil && math.Abs(e.Gain.Mean)+2*e.Gain.Stderr <= e.Tolerance {
		return true
	}
	if r.Stopped != "completed" || r.Gain == nil {
		return r.Stopped == "converged"
	}
	little := 0.002 * *r.Gain
	if r.Gap != nil && *r.Gap < little {
		return true
	}
	lowest := func(list []validation) float64 {
		cost := math.Inf(1)
		for _, v := range list {
			cost = min(cost, v.cost)
		}
		return cost
	}
	n := len(r.validations)
	return n >= 8 && lowest(r.validations[:n*3/4])-lowest(r.validations) < little
}

// reaches returns the first iteration whose validation is under a cost, or NaN.
func (r run) reaches(cost float64) float64 {
	if i := slices.IndexFunc(r.validations, func(v validation) bool { return v.cost < cost }); i >= 0 {
		return r.validations[i].iteration
	}
	return math.NaN()
}

// runs are the points of a sweep, with the seed varying fastest.
type runs []run

// where returns the runs that have each of the values, written AXIS=VALUE.
func (all runs) where(values ...string) runs {
	some := slices.DeleteFunc(slices.Clone(all), func(r run) bool {
		axes := strings.Split(filepath.Base(r.dir), ",")
		return slices.ContainsFunc(values, func(v string) bool { return !slices.Contains(axes, v) })
	})
	if len(some) < fewestSeeds {
		log.Fatalf("the sweep has %d runs with %s, and an experiment needs %d seeds", len(some), values, fewestSeeds)
	}
	return some
}

// each returns a figure of each run.
func (all runs) each(figure func(run) float64) sample {
	s := sample{converged: true}
	for _, r := range all {
		v := math.NaN()
		if r.done {
			v = figure(r)
		}
		s.values, s.converged = append(s.values, v), s.converged && r.converged()
	}
	return s
}

// cost is the optimum plus the gap where those are known, which has far less noise than the mean cost.
func cost(r run) float64 {
	if r.Optimal != nil && r.Gap != nil {
		return *r.Optimal + *r.Gap
	}
	return r.Cost
}

// excess is the cost above the exact optimum, in percent.
func excess(r run) float64 { return 100 * *r.Gap / *r.Optimal }

func iterations(r run) float64 { return float64(r.Iterations) }

// extra returns the figure of that name.
func extra(name string) func(run) float64 {
	return func(r run) float64 {
		return r.Extras[slices.IndexFunc(r.Extras, func(f torchmfc.Figure) bool { return f.Name == name })].Mean
	}
}
