package sweep

import (
	"bytes"
	"context"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/output"
	"github.com/torchmfc/torchmfc/torchmfc/internal/run"
)

// SummaryFile is the table of all points, in the sweep's folder.
const SummaryFile = "summary.csv"

// resultColumns are the fields of train's JSON that the summary shows.
var resultColumns = []string{"cost", "stderr", "optimal", "gap", "gap_stderr", "seconds", "device", "engine", "error"}

// record is how an attempt at a point ended.
type record struct {
	Args     []string       `json:"args"`
	ExitCode int            `json:"exit_code"`
	Result   map[string]any `json:"result"`
}

var (
	recordKind  = output.Kind{Name: "a sweep's record", Mark: regexp.MustCompile(`^\{"args":.*,"exit_code":\d+,"result":`)}
	summaryKind = output.Kind{Name: "a sweep's summary", Mark: regexp.MustCompile(`^index,run,(.*,)?status,` + strings.Join(resultColumns, ",") + `\n`)}
)

func (o Options) summary() output.File {
	return output.File{Path: filepath.Join(o.Out, SummaryFile), Kind: summaryKind, Force: o.Force}
}

func (o Options) record(p Point) output.File {
	return output.File{Path: filepath.Join(o.Out, p.Name+recordFile), Kind: recordKind, Force: o.Force}
}

// checkFiles refuses a sweep that would replace files that are not its own.
func (o Options) checkFiles(points []Point) error {
	if _, isRun := run.Owner(filepath.Join(o.Out, run.PolicyFile)); isRun {
		return fault.Input.Errorf("%s is a run folder, and a sweep needs a folder of its own; choose another with --out", o.Out)
	}
	for _, p := range points {
		if err := o.record(p).Check(); err != nil {
			return err
		}
	}
	return o.summary().Check()
}

// kind classifies a failure. A run that saved and exited on a signal counts as out of time, since both can be resumed.
func (r record) kind() fault.Kind {
	switch syscall.Signal(r.ExitCode - 128) {
	case syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGUSR1:
		return fault.TimeUp
	}
	switch kind := fault.Kind(r.ExitCode); kind {
	case fault.Input, fault.Diverged, fault.Device, fault.Storage, fault.TimeUp:
		return kind
	}
	return fault.Internal
}

func (r record) status() string {
	switch {
	case r.ExitCode == 0:
		return "done"
	case r.kind() == fault.TimeUp:
		return "interrupted"
	case r.Result["stopped"] == "infeasible":
		return "infeasible"
	case r.kind() == fault.Diverged:
		return "diverged"
	}
	return "failed"
}

// Row is the state of one point.
type Row struct {
	Index  int            `json:"index"`
	Run    string         `json:"run"`
	Status string         `json:"status"`           // pending, done, interrupted, infeasible, diverged or failed
	Result map[string]any `json:"result,omitempty"` // what `train --json` printed
}

// summarise rewrites the summary from the records. The lock keeps tasks that end together from
// overwriting a newer table with an older one.
func (g *Grid) summarise(ctx context.Context, o Options) ([]Row, error) {
	lock := flock.New(filepath.Join(o.Out, ".summary.lock"), flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(0o666))
	if err := lock.Lock(); err != nil {
		return nil, fault.Storage.Wrap(err)
	}
	defer func() { _ = lock.Close() }()

	header := []string{"index", "run"}
	for _, axis := range g.Axes {
		if slices.Contains(resultColumns, axis) || slices.Contains([]string{"index", "run", "status"}, axis) {
			axis = "axis." + axis
		}
		header = append(header, cell(axis))
	}
	table := [][]string{slices.Concat(header, []string{"status"}, resultColumns)}
	rows := make([]Row, len(g.Points))
	for i, p := range g.Points {
		rows[i] = readRow(o.Out, p)
		line := []string{strconv.Itoa(p.Index), cell(p.Name)}
		for _, value := range p.Values {
			line = append(line, cell(value))
		}
		line = append(line, rows[i].Status)
		for _, column := range resultColumns {
			line = append(line, cell(rows[i].Result[column]))
		}
		table = append(table, line)
	}
	var text bytes.Buffer
	if err := csv.NewWriter(&text).WriteAll(table); err != nil {
		return nil, err
	}
	return rows, o.summary().WriteBytes(context.WithoutCancel(ctx), text.Bytes())
}

// readRow counts a point as pending unless it has a record made with its present arguments.
func readRow(out string, p Point) Row {
	var r record
	text, err := os.ReadFile(filepath.Join(out, p.Name+recordFile))
	if err != nil || json.Unmarshal(text, &r) != nil || !slices.Equal(r.Args, p.Args) {
		return Row{p.Index, p.Name, "pending", nil}
	}
	return Row{p.Index, p.Name, r.status(), r.Result}
}

// cell writes a value so that a spreadsheet cannot take it for a formula.
func cell(value any) string {
	if value == nil {
		return ""
	}
	text := fmt.Sprint(value)
	if _, err := strconv.ParseFloat(text, 64); err != nil && strings.IndexAny(text, "=+-@\t\r") == 0 {
		return "'" + text
	}
	return text
}
