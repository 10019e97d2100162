package run

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

// These tests change a run folder from outside, as its user might.

func contents(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

// record adds the rows from first to last, and a checkpoint.
func record(t *testing.T, w *Writer, first, last int) {
	t.Helper()
	for i := first; i <= last; i++ {
		must(t, w.Record(result.Metric{Iteration: i, Stage: "main", Loss: 0.5, Rate: 1e-5, GradientNorm: 2, Seconds: 1.25}))
	}
	must(t, w.SaveCheckpoint(last, checkpointOf(1)))
}

func TestMetricsThatASpreadsheetSavedKeepTheirRows(t *testing.T) {
	w := newRun(t)
	must(t, w.OpenMetrics(0))
	record(t, w, 1, 3)
	want := contents(t, w.Path(metricsFile))
	two := strings.Join(strings.SplitAfter(want, "\n")[:3], "")
	lines := strings.Fields(two)
	for name, saved := range map[string]string{
		"Windows":     "\ufeff" + strings.ReplaceAll(two, "\n", "\r\n"),
		"German":      strings.NewReplacer(",", ";", "1e-05", "1,00E-05", ".", ",").Replace(two),
		"Macintosh":   strings.ReplaceAll(two, "\n", "\r"),
		"reordered":   "Seconds, Stage, Loss, Validation, Learning_rate, Gradient_norm, Iteration\n1.25, main, 0.5, , 1e-5, 2, 1\n1.25, main, 0.5, , 1e-5, 2, 2\n",
		"tabs":        strings.ReplaceAll(two, ",", "\t"),
		"quoted":      strings.TrimSuffix(`"`+strings.NewReplacer(",", `","`, "\n", "\"\n\"").Replace(two), `"`),
		"sorted":      lines[0] + "\n" + lines[2] + "\n" + lines[1],
		"with notes":  "My run\nnote," + lines[0] + "\ngood," + lines[1] + "\n,,\n," + lines[2] + "\n",
		"with totals": two + "sum,,1,,,,\n",
	} {
		must(t, os.WriteFile(w.Path(metricsFile), []byte(saved), 0o666))
		must(t, w.OpenMetrics(2))
		record(t, w, 3, 3)
		if got := contents(t, w.Path(metricsFile)); got != want || contents(t, w.Path("metrics.old-1.csv")) != saved {
			t.Errorf("%s: the metrics are\n%s", name, got)
		}
		must(t, os.Remove(w.Path("metrics.old-1.csv")))
	}

	// During training, a spreadsheet saves the rows that there were when it opened the file.
	must(t, os.WriteFile(w.Path(metricsFile), []byte(two), 0o666))
	record(t, w, 4, 4)
	if rows, err := w.Metrics(); err != nil || len(rows) != 4 || contents(t, w.Path("metrics.old-1.csv")) != two {
		t.Errorf("the rows are %v, %v", rows, err)
	}
}

func TestAWriterFollowsItsFolder(t *testing.T) {
	w := newRun(t)
	must(t, w.OpenMetrics(0))
	record(t, w, 1, 2)
	old, moved := w.Path(), Folder(filepath.Join(t.TempDir(), "moved"))
	must(t, errors.Join(os.Rename(old, string(moved)), os.Mkdir(old, 0o777)))
	record(t, w, 3, 4)
	must(t, w.SavePolicy(checkpointOf(7).Groups["weights"]))
	rows, _ := moved.Metrics()
	policy, _ := moved.Policy()
	if left, _ := os.ReadDir(old); len(left) > 0 || len(rows) != 4 || !reflect.DeepEqual(policy, checkpointOf(7).Groups["weights"]) {
		t.Errorf("the old place has %v, and the new one %d rows and the policy %v", left, len(rows), policy)
	}

	must(t, os.RemoveAll(string(moved)))
	wantError(t, w.SaveCheckpoint(5, checkpointOf(1)), fault.Storage, "was deleted")
	if _, err := os.Stat(string(moved)); err == nil {
		t.Error("the deleted folder was made again")
	}
}

func TestARunRefusesAnothersWeights(t *testing.T) {
	w := newRun(t)
	other, err := Folder(t.TempDir()).Lock(t.Context(), false)
	must(t, err)
	must(t, other.Create(&Manifest{Problem: File{Content: []byte("text")}, Set: []string{"a=1"}}))
	must(t, errors.Join(other.SaveCheckpoint(1, checkpointOf(1)), other.SavePolicy(checkpointOf(1).Groups["weights"]), other.Close()))
	must(t, w.SaveCheckpoint(0, checkpointOf(2)))
	for _, name := range []string{PolicyFile, "checkpoints/0000000001.safetensors"} {
		must(t, os.Rename(other.Path(name), w.Path(name)))
		if _, err := w.Policy(); name == PolicyFile {
			wantError(t, err, fault.Input, "another run")
		}
		_, err = w.LoadCheckpoint(t.Context())
		wantError(t, err, fault.Input, name+" holds the weights of another run")
		must(t, os.Remove(w.Path(name)))
	}
}

// NFS grants an exclusive lock only on a file that is open for writing. Linux shows how a file
// is open in the permissions of its link under /proc.
func TestTheLockFileIsOpenForWriting(t *testing.T) {
	lock, err := os.Stat(newRun(t).Path(lockFile))
	must(t, err)
	links, _ := filepath.Glob("/proc/self/fd/*")
	if !slices.ContainsFunc(links, func(link string) bool {
		file, _ := os.Stat(link)
		info, err := os.Lstat(link)
		return err == nil && os.SameFile(file, lock) && info.Mode()&0o200 != 0
	}) {
		t.Error("no descriptor of the lock file can write")
	}
}

func TestARunKeepsAnotherProgramsManifest(t *testing.T) {
	f, mine := Folder(t.TempDir()), []byte(`{"format": "mine"}`)
	must(t, os.WriteFile(f.Path(manifestFile), mine, 0o666))
	_, err := f.Lock(t.Context(), true)
	wantError(t, err, fault.Input, "not a file that torchmfc wrote")
	if got, _ := os.ReadFile(f.Path(manifestFile)); !bytes.Equal(got, mine) || f.has(lockFile) {
		t.Error("the folder has changed")
	}
}
