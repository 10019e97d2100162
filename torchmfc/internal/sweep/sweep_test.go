package sweep

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
)

func load(t *testing.T, text string) (*Grid, error) {
	path := filepath.Join(t.TempDir(), "sweep.toml")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return Load(path, func(name, value string) error {
		if value == "wrong" {
			return errors.New("refused")
		}
		return nil
	})
}

func mustLoad(t *testing.T, text string) *Grid {
	t.Helper()
	grid, err := load(t, text)
	if err != nil {
		t.Fatal(err)
	}
	return grid
}

func TestGridIsTheProductOfItsAxes(t *testing.T) {
	grid := mustLoad(t, `problem = "p"
[flags]
seed = [1, 2, 3]
widths = [[8, 8]]
iterations = 1e6
[params]
rho = [0.0, 0.7]
time.steps = 5
target = [[1, 2.5]]`)
	if want := []string{"rho", "target", "widths", "seed"}; len(grid.Points) != 6 || !slices.Equal(grid.Axes, want) {
		t.Fatalf("%d points on %v, want 6 on %v", len(grid.Points), grid.Axes, want)
	}
	want := "--set=rho=0.7 --set=target=[1,2.5] --set=time.steps=5 --iterations=1000000 --widths=8,8 --seed=2 -- p"
	if got := strings.Join(grid.Points[4].Args, " "); got != want {
		t.Errorf("point 4 has the arguments\n%s, want\n%s", got, want)
	}
	if name := mustLoad(t, "problem = 'p'\nflags.seed = [4]\nparams.rho = [0.5]").Points[0].Name; name != "rho=0.5,seed=4" {
		t.Errorf("the run folder is %q", name)
	}
}

func TestEveryPointHasItsOwnFolderInsideTheSweep(t *testing.T) {
	long := strings.Repeat("x", 300)
	grid := mustLoad(t, fmt.Sprintf(`problem = ["../a", ".._a", "..:a", "a", "a.log", "a.json", "%s1", "%[1]s2"]`, long))
	taken := map[string]bool{}
	for _, p := range grid.Points {
		for _, file := range []string{p.Name, p.Name + logFile, p.Name + recordFile} {
			if taken[file] || filepath.Base(file) != file || len(file) > 200 {
				t.Errorf("point %d uses the name %q", p.Index, file)
			}
			taken[file] = true
		}
	}
}

func TestBadFilesNameThePlace(t *testing.T) {
	huge := "problem = 'p'"
	for i := range 70 {
		huge += fmt.Sprintf("\nparams.a%d = [1, 2]", i)
	}
	for text, want := range map[string]string{
		"":                                        "no problem",
		"problem = 'p'\n[grid]\na = 1":            `line 2: unknown key "grid"`,
		"problem = 'p'\nflags = [":                "line 2",
		"problem = 'p'\nflags.seed = []":          "flags.seed: the list is empty",
		"problem = 'p'\nparams.a = [1, 1.0]":      "params.a: 1 is listed twice",
		"problem = 'p'\nflags.out = 'x'":          "flags.out: the sweep sets",
		"problem = 'p'\nflags.a = ['b', 'wrong']": "flags.a: refused",
		"problem = 2020-01-01":                    "problem: 2020-01-01 is not a number",
		huge:                                      "more than 100000 points",
	} {
		if _, err := load(t, text); !errors.Is(err, fault.Input) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gives %v, want %q", text, err, want)
		}
	}
}

// standIn takes train's place, and does what the problem's name says. "pair" ends only beside another
// "pair", "hang" ends only on its second attempt or on SIGTERM, and "alone" fails beside its own twin.
const standIn = `
out=${2#--out=}; device=${3#--device=}
for problem; do :; done
case $problem in
=diverge) echo '{"error": "=not finite"}'; exit 3 ;;
crash) kill -KILL $$ ;;
flaky) echo >> tries; [ $(wc -l < tries) = 3 ] || exit 1 ;;
wrong) echo >> refusals; exit 2 ;;
pair*) touch $problem; until [ -e pair1 ] && [ -e pair2 ]; do sleep 0.01; done ;;
hang) trap 'echo {}; exit 143' TERM; if mkdir "$out"; then while :; do sleep 0.01; done; fi ;;
alone*) mkdir "$out" || exit 2; sleep 0.05; rmdir "$out" ;;
esac
echo "{\"cost\": -1.5, \"device\": \"$device\"}"`

func options(t *testing.T, workers int) Options {
	o := Options{Out: t.TempDir(), Train: []string{"sh", "-c", standIn, "train"}}
	for i := range workers {
		o.Workers = append(o.Workers, []string{fmt.Sprint("--device=cuda:", i)})
	}
	return o
}

func wantColumn(t *testing.T, o Options, name string, want ...string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(o.Out, SummaryFile))
	if err != nil {
		t.Fatal(err)
	}
	table, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, line := range table[1:] {
		got = append(got, line[slices.Index(table[0], name)])
	}
	if !slices.Equal(got, want) {
		t.Errorf("column %s is %q, want %q", name, got, want)
	}
}

func TestAFailedPointDoesNotStopTheRest(t *testing.T) {
	grid, o := mustLoad(t, `problem = ["=diverge", "crash", "fine"]`), options(t, 1)
	if _, err := grid.Run(t.Context(), grid.Points, o); fault.Of(err) != fault.Diverged || !strings.Contains(err.Error(), "2 of 3") {
		t.Errorf("got %v, want the first failure", err)
	}
	wantColumn(t, o, "status", "diverged", "failed", "done")
	wantColumn(t, o, "cost", "", "", "-1.5")
	wantColumn(t, o, "problem", "'=diverge", "crash", "fine")
	wantColumn(t, o, "error", "'=not finite", "no result: signal: killed", "")
}

func TestACrashIsRetriedAndBadInputIsNot(t *testing.T) {
	grid, o := mustLoad(t, `problem = ["flaky", "wrong"]`), options(t, 1)
	_, err := grid.Run(t.Context(), grid.Points, o)
	if refusals, _ := os.ReadFile(filepath.Join(grid.dir, "refusals")); fault.Of(err) != fault.Input || len(refusals) != 1 {
		t.Errorf("got %v after %d tries of the wrong point", err, len(refusals))
	}
	wantColumn(t, o, "status", "done", "failed")
}

func TestWorkersRunAtOnceOnTheirOwnDevices(t *testing.T) {
	grid := mustLoad(t, `problem = ["pair1", "pair2"]`)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	rows, err := grid.Run(ctx, grid.Points, options(t, 2))
	if err != nil || rows[0].Result["device"] == rows[1].Result["device"] {
		t.Errorf("got %v, %v; want two devices", rows, err)
	}
}

func TestAnInterruptedSweepResumes(t *testing.T) {
	grid, o := mustLoad(t, `problem = ["fine", "hang", "later"]`), options(t, 1)
	ctx, cancel := context.WithCancelCause(t.Context())
	signal := errors.New("a signal")
	go func() {
		for ctx.Err() == nil {
			if _, err := os.Stat(filepath.Join(o.Out, "problem=hang")); err == nil {
				cancel(signal)
			}
			time.Sleep(5 * time.Millisecond)
		}
	}()
	if _, err := grid.Run(ctx, grid.Points, o); !errors.Is(err, signal) {
		t.Errorf("got %v, want the signal", err)
	}
	wantColumn(t, o, "status", "done", "interrupted", "pending")
	if _, err := grid.Run(t.Context(), grid.Points, o); err != nil {
		t.Error(err)
	}
	wantColumn(t, o, "status", "done", "done", "done")

	changed := mustLoad(t, "problem = ['fine', 'hang']\nflags.seed = 2")
	if _, err := changed.Run(t.Context(), changed.Points[:1], o); err != nil {
		t.Error(err)
	}
	wantColumn(t, o, "status", "done", "pending")
}

func TestTasksOfAnArrayShareOneSummary(t *testing.T) {
	grid, o := mustLoad(t, `problem = ["alone1", "alone2", "alone3", "alone4"]`), options(t, 1)
	var tasks sync.WaitGroup
	for _, index := range []int{0, 1, 3, 3} {
		tasks.Go(func() {
			if _, err := grid.Run(t.Context(), grid.Points[index:index+1], o); err != nil {
				t.Error(err)
			}
		})
	}
	tasks.Wait()
	wantColumn(t, o, "status", "done", "done", "pending", "done")
}

func TestAChainStartsEachPointFromAFinishedNeighbour(t *testing.T) {
	grid, o := mustLoad(t, "problem = 'p'\nparams.a = [1, 2]\nparams.b = [1, 2, 3]\nflags.seed = [1, 2]"), options(t, 3)
	// It reports its source as its device. The point a=1,b=2,seed=1 fails.
	o.Chain, o.Train[2] = true, `out=${2#--out=}
for arg; do case $arg in --from=*) from=${arg#--from=}; [ -e "$from" ] || exit 2 ;; esac; done
case $out in */a=1,b=2,seed=1) exit 3 ;; esac
sleep 0.01; mkdir "$out"; echo "{\"device\": \"${from##*/}\"}"`
	if _, err := grid.Run(t.Context(), grid.Points, o); !errors.Is(err, fault.Diverged) {
		t.Errorf("got %v", err)
	}
	wantColumn(t, o, "device", "", "", "", "a=1,b=1,seed=2", "a=1,b=1,seed=1", "a=1,b=2,seed=2",
		"a=1,b=1,seed=1", "a=1,b=1,seed=2", "a=2,b=1,seed=1", "a=2,b=1,seed=2", "a=2,b=2,seed=1", "a=2,b=2,seed=2")
}
