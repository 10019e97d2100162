package run

import (
	"bytes"
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, kind fault.Kind, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want %v with %q", err, kind, text)
	}
}

func newRun(t *testing.T) *Writer {
	t.Helper()
	w, err := Folder(t.TempDir()).Lock(t.Context(), false)
	must(t, err)
	t.Cleanup(func() { must(t, w.Close()) })
	must(t, w.Create(&Manifest{
		Problem: File{Content: []byte("text")},
		Data:    map[string]File{"../prices.csv": {Name: "a/prices.csv", Content: []byte("1")}, "/else/prices.csv": {Name: "b/prices.csv", Content: []byte("2")}},
	}))
	return w
}

func checkpointOf(v float32) *Checkpoint {
	return &Checkpoint{State: []byte(`{"a":1}`), Groups: map[string]graph.Arrays{"weights": {"a/b": {Shape: []int{1, 2}, Values: []float32{v, -1}}}}}
}

func TestManifestSurvivesAMove(t *testing.T) {
	moved := Folder(filepath.Join(t.TempDir(), "moved"))
	must(t, os.Rename(string(newRun(t).Folder), string(moved)))
	m, err := moved.Manifest()
	must(t, err)
	if got := string(m.Problem.Content) + string(m.Data["../prices.csv"].Content) + string(m.Data["/else/prices.csv"].Content); got != "text12" {
		t.Errorf("the stored files hold %q", got)
	}

	must(t, os.WriteFile(moved.Path(problemDir, "problem.toml"), []byte("edited"), 0o666))
	_, err = moved.Manifest()
	wantError(t, err, fault.Storage, "has changed")

	must(t, os.WriteFile(moved.Path(manifestFile), []byte(`{"format": 3, "name": []}`), 0o666))
	_, err = moved.Manifest()
	wantError(t, err, fault.Input, "format 3")
}

func TestLockRefusesOthers(t *testing.T) {
	_, err := newRun(t).Lock(t.Context(), false)
	wantError(t, err, fault.Input, "another process")

	foreign := Folder(t.TempDir())
	must(t, os.WriteFile(foreign.Path(metricsFile), []byte("mine"), 0o666))
	_, err = foreign.Lock(t.Context(), false)
	wantError(t, err, fault.Input, "would overwrite")
	if entries, _ := os.ReadDir(string(foreign)); len(entries) != 1 {
		t.Errorf("the refused folder now has %v", entries)
	}
}

func TestAnyDamageToACheckpointIsSeen(t *testing.T) {
	var whole bytes.Buffer
	want := checkpointOf(3).Groups["weights"]
	must(t, Encode(&whole, want, Labels{State: "state", Run: "id"}))
	for i := range whole.Len() {
		if _, _, err := decodeArrays(whole.Bytes()[:i]); err == nil {
			t.Errorf("a file cut at byte %d was read", i)
		}
		for bit := range 8 {
			flipped := bytes.Clone(whole.Bytes())
			flipped[i] ^= 1 << bit
			if got, labels, err := decodeArrays(flipped); err == nil && (labels != Labels{State: "state", Run: "id"} || !reflect.DeepEqual(got, want)) {
				t.Errorf("flipping bit %d of byte %d gave %v and %q", bit, i, got, labels)
			}
		}
	}
}

func TestDamagedCheckpointFallsBackLoudly(t *testing.T) {
	w := newRun(t)
	for i := range 4 {
		must(t, w.SaveCheckpoint(10*i, checkpointOf(float32(i))))
	}
	paths, err := w.checkpoints()
	must(t, err)
	if len(paths) != 2 {
		t.Fatalf("kept %v, want two", paths)
	}
	must(t, os.Truncate(paths[0], 40))
	var log bytes.Buffer
	got, err := w.LoadCheckpoint(zerolog.New(&log).WithContext(context.Background()))
	must(t, err)
	if !reflect.DeepEqual(got, checkpointOf(2)) || !strings.Contains(log.String(), `"warn"`) {
		t.Errorf("loaded %v and logged %q", got, &log)
	}

	must(t, os.Truncate(paths[1], 0))
	_, err = w.LoadCheckpoint(t.Context())
	wantError(t, err, fault.Storage, "no checkpoint can be read")
}

func TestNoNaNIsSaved(t *testing.T) {
	w := newRun(t)
	must(t, w.SavePolicy(checkpointOf(1).Groups["weights"]))
	for _, bad := range []float64{math.NaN(), math.Inf(-1)} {
		wantError(t, w.SavePolicy(checkpointOf(float32(bad)).Groups["weights"]), fault.Diverged, "not finite")
		wantError(t, w.SaveCheckpoint(1, checkpointOf(float32(bad))), fault.Diverged, "not finite")
	}
	if got, err := w.Policy(); err != nil || !reflect.DeepEqual(got, checkpointOf(1).Groups["weights"]) {
		t.Errorf("the policy is now %v, %v", got, err)
	}
}

// A killed writer may leave the metrics cut at any byte after the checkpoint's rows.
func TestMetricsResumeFromAnyCut(t *testing.T) {
	w := newRun(t)
	write := func(after, last int) []byte {
		must(t, w.OpenMetrics(after))
		for i := after + 1; i <= last; i++ {
			must(t, w.Record(result.Metric{Iteration: i, Stage: "step 1, soft", Loss: math.NaN(), Validation: 0.5, Validated: i%2 == 0, Seconds: 12.5}))
		}
		must(t, w.flushMetrics(false))
		text, err := os.ReadFile(w.Path(metricsFile))
		must(t, err)
		return text
	}
	saved, whole := len(write(0, 2)), write(0, 4)
	for cut := saved; cut <= len(whole); cut++ {
		must(t, os.WriteFile(w.Path(metricsFile), whole[:cut], 0o666))
		if got := write(2, 4); !bytes.Equal(got, whole) {
			t.Fatalf("after a cut at byte %d the file is\n%s", cut, got)
		}
	}
	if w.has("metrics.old-1.csv") {
		t.Error("a cut was taken for an edit")
	}
	rows, err := w.Metrics()
	must(t, err)
	if len(rows) != 4 || rows[3].Stage != "step 1, soft" || rows[2].Validated || rows[3].Validation != 0.5 || !math.IsNaN(rows[0].Loss) {
		t.Errorf("read back %+v", rows)
	}
}
