package cli

import (
	"encoding/json"
	"io"
	"os"
	"text/tabwriter"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/term"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
)

// printJSON writes v as one line of standard output, or nothing if it cannot be encoded.
func (a *app) printJSON(v any) error {
	line, err := json.Marshal(v)
	if err != nil {
		return err
	}
	a.printed = true
	_, err = a.out.Write(append(line, '\n'))
	return fault.Storage.Wrap(err)
}

// printTable aligns the tab-separated columns that write produces, on standard output.
func (a *app) printTable(write func(w io.Writer)) error {
	table := tabwriter.NewWriter(a.out, 0, 0, 2, ' ', 0)
	write(table)
	return fault.Storage.Wrap(table.Flush())
}

// print writes a result as JSON with --json, and otherwise as the table that write produces.
func (a *app) print(v any, write func(w io.Writer)) error {
	if a.json {
		return a.printJSON(v)
	}
	return a.printTable(write)
}

// onTerminal reports whether a person is watching standard error.
func (a *app) onTerminal() bool {
	file, ok := a.errOut.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// isOutput reports whether a path, such as /dev/stdout, leads to standard output.
func (a *app) isOutput(path string) bool {
	file, ok := a.out.(*os.File)
	if !ok {
		return false
	}
	out, _ := file.Stat() // if either fails, they are not the same
	named, _ := os.Stat(path)
	return os.SameFile(out, named)
}

func (a *app) startLog() error {
	w := a.errOut
	switch a.logFormat {
	case "json":
	case "text":
		w = zerolog.ConsoleWriter{Out: w, NoColor: !a.onTerminal(), TimeFormat: time.TimeOnly}
	default:
		return fault.Input.Errorf("--log-format is %q; it must be text or json", a.logFormat)
	}
	level := zerolog.InfoLevel
	if a.quiet {
		level = zerolog.WarnLevel
	} else if a.verbose {
		level = zerolog.DebugLevel
	}
	a.log = zerolog.New(zerolog.SyncWriter(w)).Level(level).With().Timestamp().Logger()
	return nil
}
