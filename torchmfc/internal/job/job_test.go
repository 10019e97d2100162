package job

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/key"
	"github.com/torchmfc/torchmfc/torchmfc/internal/method"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
	"github.com/torchmfc/torchmfc/torchmfc/internal/run"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
	"github.com/torchmfc/torchmfc/torchmfc/internal/train"
)

const herd = "../../testdata/herd.toml"

var must, wantError = testbed.Must, testbed.WantError

// smallJob returns a job with a small network, in a new folder.
func smallJob(t *testing.T, source string, s settings.Settings) Job {
	t.Helper()
	p := testbed.Load(t, source)
	if s.Width, s.Depth, s.Populations = 8, 2, 4; p.Control != nil {
		s.Particles = 8
	}
	return Job{Problem: p, Settings: s, Dir: t.TempDir(), Hardware: engine.Options{Device: "cpu", Threads: 1}}
}

func elsewhere(t *testing.T, job Job) Job {
	job.Dir = t.TempDir()
	return job
}

func finish(t *testing.T, job Job) *policy.Stored {
	t.Helper()
	r, err := Train(t.Context(), job)
	must(t, err)
	return r
}

// interrupt does a job until an iteration has been recorded.
func interrupt(t *testing.T, job Job, iteration int) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	job.Progress = func(p train.Progress) {
		if p.Iteration == iteration {
			cancel()
		}
	}
	_, err := Train(ctx, job)
	wantError(t, err, context.Canceled, "the same command goes on")
}

// ending is all that training leaves, but for its times.
type ending struct {
	state   *train.State
	policy  graph.Arrays
	metrics []result.Metric
	result  *run.Result
}

func endingOf(t *testing.T, dir string) (e ending) {
	t.Helper()
	w, err := run.Folder(dir).Lock(t.Context(), false)
	must(t, err)
	defer func() { must(t, w.Close()) }()
	checkpoint, err := w.LoadCheckpoint(t.Context())
	must(t, err)
	e.state, _, err = train.Decode(checkpoint.State, checkpoint.Groups)
	must(t, err)
	e.policy, err = w.Policy()
	must(t, err)
	e.metrics, err = w.Metrics()
	must(t, err)
	e.result, err = w.Result()
	must(t, err)
	e.state.Seconds, e.result.Seconds = 0, 0
	for i := range e.metrics {
		if e.metrics[i].Seconds = 0; e.metrics[i].Iteration != i+1 {
			t.Fatalf("row %d of the metrics is of iteration %d", i+1, e.metrics[i].Iteration)
		}
	}
	return e
}

func wantSameEnding(t *testing.T, dir string, want ending) {
	t.Helper()
	if got := endingOf(t, dir); !reflect.DeepEqual(got, want) {
		t.Errorf("the run ended at %+v with %d rows, and differs from the one that ended at %+v with %d",
			got.state, len(got.metrics), want.state, len(want.metrics))
	}
}

func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		files[path] = string(content)
		return err
	}))
	return files
}

func TestResumeIsExact(t *testing.T) {
	for name, job := range map[string]Job{
		"control":      smallJob(t, herd, settings.Settings{Iterations: 200}),
		"to a plateau": smallJob(t, herd, settings.Settings{}),
		"direct":       smallJob(t, "congestion", settings.Settings{Iterations: 200}),
		"dynamic":      smallJob(t, "congestion", settings.Settings{Iterations: 50, Algorithm: "dynamic"}),
	} {
		t.Run(name, func(t *testing.T) {
			finish(t, job)
			broken := elsewhere(t, job)
			interrupt(t, broken, 73)
			if r, err := policy.Open(broken.Dir); err != nil || r.Result != nil {
				t.Fatalf("opening the unfinished run gave %v, %v", r, err)
			}
			first := 0
			broken.Progress = func(p train.Progress) {
				if first == 0 {
					first = p.Iteration
				}
			}
			finish(t, broken)
			if first != 74 {
				t.Errorf("it went on with iteration %d", first)
			}
			wantSameEnding(t, broken.Dir, endingOf(t, job.Dir))
		})
	}
}

// This crosses every boundary between stages, and every warm start.
func TestTheShortestTimeBudgetStillFinishes(t *testing.T) {
	job := smallJob(t, "congestion", settings.Settings{Iterations: 5, Algorithm: "dynamic"})
	finish(t, job)
	broken := elsewhere(t, job)
	broken.MaxTime = 1
	calls := 1
	for ; calls <= 20; calls++ {
		_, err := Train(t.Context(), broken)
		if err == nil {
			break
		}
		wantError(t, err, fault.TimeUp, "is saved")
	}
	if calls != 20 {
		t.Errorf("20 iterations took %d calls", calls)
	}
	wantSameEnding(t, broken.Dir, endingOf(t, job.Dir))
}

func TestOnlyTheSeedChangesTheWeights(t *testing.T) {
	job := smallJob(t, herd, settings.Settings{Iterations: 30})
	finish(t, job)
	want := endingOf(t, job.Dir).state

	often := elsewhere(t, job)
	often.ValidateEvery, often.CheckpointEvery = 7, 4
	finish(t, often)
	if got := endingOf(t, often.Dir); !reflect.DeepEqual(got.state, want) || !got.metrics[6].Validated {
		t.Error("the intervals changed the weights, or were ignored")
	}

	other := elsewhere(t, job)
	other.Settings.Seed = new(int64(1 << 32))
	if finish(t, other); reflect.DeepEqual(endingOf(t, other.Dir).state.Policy(), want.Policy()) {
		t.Error("another seed gave the same weights")
	}
}

func TestMoreIterationsCarryOn(t *testing.T) {
	job := smallJob(t, "die", settings.Settings{Iterations: 20})
	broken, before := elsewhere(t, job), finish(t, job)
	finish(t, broken)
	job.Settings.Iterations, broken.Settings.Iterations = 60, 60
	after := finish(t, job)
	if after.Result.Iterations != 60 || after.Result.Evaluation.Cost.Mean >= before.Result.Evaluation.Cost.Mean {
		t.Errorf("the result went from %+v to %+v", before.Result, after.Result)
	}
	interrupt(t, broken, 31)
	if r, err := policy.Open(broken.Dir); err != nil || r.Result != nil {
		t.Errorf("a run that is being extended has the result %v, %v", r, err)
	}
	finish(t, broken)
	wantSameEnding(t, broken.Dir, endingOf(t, job.Dir))
}

func TestAFinishedRunIsLeftAsItIs(t *testing.T) {
	job := smallJob(t, "die", settings.Settings{Iterations: 10})
	finish(t, job)
	want := contents(t, job.Dir)
	for text, change := range map[string]func(*Job){
		"different problem":            func(j *Job) { j.Problem = testbed.Load(t, "die", "time.steps=3") },
		"--seed was 0 and is now 1":    func(j *Job) { j.Settings.Seed = new(int64(1)) },
		"--width was 8 and is now not": func(j *Job) { j.Settings.Width = 0 },
		"can only grow":                func(j *Job) { j.Settings.Iterations = 9 },
	} {
		other := job
		change(&other)
		_, err := Train(t.Context(), other)
		wantError(t, err, fault.Input, text)
	}
	job.Progress = func(train.Progress) { t.Error("it trained again") }
	job.Settings.Algorithm = "direct" // as it was by default
	job.Hardware.Device = "cuda:99"   // nothing is computed
	finish(t, job)
	if !reflect.DeepEqual(contents(t, job.Dir), want) {
		t.Error("the folder has changed")
	}
	must(t, os.RemoveAll(filepath.Join(job.Dir, "checkpoints")))
	finish(t, job)
}

func TestASecondWriterIsRefused(t *testing.T) {
	job := smallJob(t, "die", settings.Settings{Iterations: 3})
	first, refused := job, 0
	first.Progress = func(train.Progress) {
		_, err := Train(t.Context(), job)
		wantError(t, err, fault.Input, "another process")
		refused++
	}
	if finish(t, first); refused != 3 {
		t.Errorf("progress came %d times", refused)
	}
}

func TestDamageIsRepairedFromACheckpoint(t *testing.T) {
	job := smallJob(t, "die", settings.Settings{Iterations: 20})
	job.CheckpointEvery = 6
	finish(t, job)
	want := endingOf(t, job.Dir)
	for _, name := range []string{"checkpoints/0000000020.safetensors", run.PolicyFile, "result.json"} {
		must(t, os.Truncate(filepath.Join(job.Dir, name), 100))
		finish(t, job)
		wantSameEnding(t, job.Dir, want)
	}
}

func TestTheDefaultFolderIsFoundAgain(t *testing.T) {
	t.Chdir(t.TempDir())
	job := smallJob(t, "die", settings.Settings{Iterations: 2})
	job.Dir = ""
	other := job
	other.Settings.Seed = new(int64(1))
	first, second := finish(t, job).Folder, finish(t, other).Folder
	if first != "runs/die" || !strings.HasPrefix(string(second), "runs/die-") {
		t.Fatalf("the folders are %s and %s", first, second)
	}
	job.Settings.Iterations, other.Settings.Iterations = 4, 4
	if a, b := finish(t, job).Folder, finish(t, other).Folder; a != first || b != second {
		t.Errorf("the runs went on in %s and %s", a, b)
	}
}

func TestDivergenceKeepsTheLastGoodPolicy(t *testing.T) {
	for _, rate := range []float64{100, 1e20} { // a cost that explodes, and one that overflows
		job := smallJob(t, herd, settings.Settings{Iterations: 30, LearningRate: rate})
		for range 2 {
			_, err := Train(t.Context(), job)
			wantError(t, err, fault.Diverged, "lower --learning-rate")
		}
		r, err := policy.Open(job.Dir)
		must(t, err)
		if !reflect.DeepEqual(r.Weights, graph.FirstValues(method.Weights(r.Method), key.Key{Purpose: key.Weights})) {
			t.Errorf("at rate %g, the policy is not the only one that was good", rate)
		}
	}
}

func TestSettingsAreRefusedBeforeAnythingIsWritten(t *testing.T) {
	for flag, c := range map[string]struct {
		settings settings.Settings
		kind     fault.Kind
	}{
		"--width":         {settings.Settings{Width: 1 << 20}, fault.Input},
		"--depth":         {settings.Settings{Depth: -1}, fault.Input},
		"--activation":    {settings.Settings{Activation: "gelu"}, fault.Input},
		"--preset":        {settings.Settings{Preset: "fast"}, fault.Input},
		"--learning-rate": {settings.Settings{LearningRate: -1}, fault.Input},
		"--particles":     {settings.Settings{Particles: 1e11}, fault.Device},
		"--populations":   {settings.Settings{Particles: 1e5, Populations: 1e7}, fault.Device},
	} {
		job := smallJob(t, herd, settings.Settings{})
		job.Settings = c.settings
		_, err := Train(t.Context(), job)
		if wantError(t, err, c.kind, flag); len(contents(t, job.Dir)) > 0 {
			t.Errorf("%s: files were written", flag)
		}
	}
}
