package job

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/run"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

var unsafeInName = regexp.MustCompile(`[^\pL\pN_-]+`)

// folder returns the job's folder. The default is runs/NAME. If another run has that, it is
// runs/NAME-HASH, where the hash is of the problem and the settings.
func (j Job) folder() run.Folder {
	if j.Dir != "" {
		return run.Folder(j.Dir)
	}
	name := filepath.Join("runs", unsafeInName.ReplaceAllString(fmt.Sprintf("%.50s", j.Problem.Name), "-"))
	hashed := func(settings settings.Settings) run.Folder {
		sum := sha256.Sum256(fmt.Appendln(nil, j.Problem.Identity(), fields(settings)))
		return run.Folder(fmt.Sprintf("%s-%x", name, sum[:3]))
	}
	anyLength := j.Settings
	anyLength.Iterations, anyLength.Budget = 0, 0
	var vacant []run.Folder
	for _, f := range []run.Folder{hashed(j.Settings), hashed(anyLength), run.Folder(name)} {
		if m, err := f.Manifest(); errors.Is(err, run.ErrNoRun) {
			vacant = append(vacant, f)
		} else if err == nil && j.sameRun(f, m) == nil {
			return f
		}
	}
	if len(vacant) == 0 {
		return hashed(j.Settings)
	}
	return vacant[len(vacant)-1]
}

// sameRun returns an error that says how the job differs from a stored run, if it does.
func (j Job) sameRun(f run.Folder, m *run.Manifest) error {
	stored, err := policy.StoredProblem(f, m)
	if err != nil {
		return err
	}
	if stored.Identity() != j.Problem.Identity() {
		return fault.Input.Errorf("%s holds a run of a different problem (%s); choose another folder with --out",
			f, strings.Join(append([]string{m.Name}, m.Set...), " --set "))
	}
	differences := differences(j.Settings, m.Requested, m.Settings)
	switch asked, last := j.Settings.Iterations, lastTotal(f, m); {
	case knownTotal(m, asked):
	case asked == 0:
		differences = append(differences, fmt.Sprintf("--iterations was %d and is now not given", last))
	case last == 0:
		differences = append(differences, "validation decides its length, and --iterations can carry on only once it has finished")
	case asked < last:
		differences = append(differences, fmt.Sprintf("it has %d iterations, and --iterations can only grow", last))
	}
	if differences != nil {
		return fault.Input.Errorf("%s holds a run with different settings: %s; repeat its settings, or choose another folder with --out",
			f, strings.Join(differences, "; "))
	}
	return nil
}

// differences lists the settings, but for the iterations and the budget, that are neither as requested before nor as resolved then.
func differences(now, requested, resolved settings.Settings) (list []string) {
	is, was, became := fields(now), fields(requested), fields(resolved)
	names := maps.Clone(is)
	maps.Copy(names, was)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		switch {
		case name == "iterations" || name == "budget" || is[name] == was[name] || is[name] == became[name]:
		case is[name] == "":
			list = append(list, fmt.Sprintf("--%s was %s and is now not given", name, was[name]))
		case became[name] == "":
			list = append(list, fmt.Sprintf("--%s was not given and is now %s", name, is[name]))
		default:
			list = append(list, fmt.Sprintf("--%s was %s and is now %s", name, became[name], is[name]))
		}
	}
	return list
}

// fields returns the settings that are set, as JSON by their flags' names.
func fields(settings settings.Settings) map[string]string {
	settings.Seed = cmp.Or(settings.Seed, new(int64))
	var raw map[string]json.RawMessage
	text, _ := json.Marshal(settings) // settings arrive as JSON, so it can hold them
	_ = json.Unmarshal(text, &raw)
	values := map[string]string{}
	for name, value := range raw {
		values[name] = string(value)
	}
	return values
}

// knownTotal reports whether a number of iterations asks for nothing new.
func knownTotal(m *run.Manifest, total int) bool {
	return total == m.Requested.Iterations || total > 0 && total == m.Settings.Iterations ||
		slices.ContainsFunc(m.Extensions, func(e run.Extension) bool { return e.Total == total })
}

// lastTotal returns the iterations of the whole schedule, or 0 while validation has yet to decide that.
func lastTotal(f run.Folder, m *run.Manifest) int {
	if n := len(m.Extensions); n > 0 {
		return m.Extensions[n-1].Total
	}
	if result, _ := f.Result(); m.Settings.Iterations == 0 && result != nil { // a damaged result is written again
		return result.Iterations
	}
	return m.Settings.Iterations
}

// moreBudget reports whether the job raises the budget of a run whose length that decides.
func (j Job) moreBudget(m *run.Manifest) bool {
	return j.Settings.Budget > cmp.Or(m.Settings.Budget, 1) && m.Settings.Iterations == 0 && len(m.Extensions) == 0 && m.Format > 1
}

// extend gives the schedule the larger budget that the job asks for, or a segment for its further iterations.
func (t *trainer) extend() error {
	m, total := t.manifest, t.Settings.Iterations
	if t.moreBudget(m) {
		if t.state.Ended { // the checkpoint goes first, so that the run is never finished under a budget that it did not have
			t.state.Reopen()
			if err := cmp.Or(t.writer.Reopen(), t.save(t.state)); err != nil {
				return err
			}
		}
		m.Requested.Budget, m.Settings.Budget = t.Settings.Budget, t.Settings.Budget
		return t.writer.SaveManifest(m)
	}
	last := lastTotal(t.writer.Folder, m)
	if total <= last {
		return nil
	}
	m.Extensions = append(m.Extensions, run.Extension{Total: total, Added: total - last})
	return t.writer.SaveManifest(m)
}
