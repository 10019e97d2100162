package run

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// Writer is the one process that may change a folder. The system releases its lock if it dies.
type Writer struct {
	Folder
	lock    *flock.Flock
	metrics *metricsLog
}

// Lock makes the folder if need be, and becomes its writer. It refuses a folder that has a live
// writer, or that is no run but has files that a run would overwrite.
func (f Folder) Lock() (*Writer, error) {
	if info, err := os.Stat(string(f)); err == nil && !info.IsDir() {
		return nil, fault.Input.Errorf("%s is a file, and a run needs a folder", f)
	}
	if err := f.refuseForeignFiles(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(string(f), 0o777); err != nil {
		return nil, fault.Storage.Errorf("cannot make the run folder: %w", err)
	}
	w := &Writer{Folder: f, lock: flock.New(f.Path(lockFile), flock.SetPermissions(0o666))}
	if locked, err := w.lock.TryLock(); err != nil {
		return nil, fault.Storage.Errorf("cannot lock the run folder: %w", err)
	} else if !locked {
		return nil, fault.Input.Errorf("another process is training in %s; wait for it, or choose another folder with --out", f)
	}
	return w, nil
}

func (f Folder) refuseForeignFiles() error {
	exists := func(name string) bool {
		_, err := os.Lstat(f.Path(name))
		return err == nil
	}
	for _, name := range []string{problemDir, checkpointsDir, metricsFile, resultFile, PolicyFile, ReportFile} {
		// A writer that died before it wrote the manifest leaves its lock file and the problem.
		if exists(name) && !exists(manifestFile) && (name != problemDir || !exists(lockFile)) {
			return fault.Input.Errorf("%s is not a run folder, and a run would overwrite %s; choose another folder with --out", f, f.Path(name))
		}
	}
	return nil
}

// Close releases the folder.
func (w *Writer) Close() error {
	var err error
	if w.metrics != nil {
		err = w.metrics.close()
	}
	return fault.Storage.Wrap(errors.Join(err, w.lock.Unlock()))
}

// Create stores the problem's files and then the manifest, whose checksums it fills in.
func (w *Writer) Create(m *Manifest) error {
	m.Format, m.Problem.Name = Format, "problem.toml"
	if err := w.writeCopy(&m.Problem); err != nil {
		return err
	}
	for path, file := range m.Data {
		if err := w.writeCopy(&file); err != nil {
			return err
		}
		m.Data[path] = file
	}
	return w.SaveManifest(m)
}

// SaveManifest replaces the manifest.
func (w *Writer) SaveManifest(m *Manifest) error { return w.writeJSON(manifestFile, m) }

// SaveResult replaces the outcome.
func (w *Writer) SaveResult(r *Result) error { return w.writeJSON(resultFile, r) }

// Reopen deletes the result and the report, which further training makes untrue.
func (w *Writer) Reopen() error {
	for _, name := range []string{ReportFile, resultFile} {
		if err := os.Remove(w.Path(name)); err != nil && !missing(err) {
			return fault.Storage.Wrap(err)
		}
	}
	return nil
}

// SavePolicy replaces the policy.
func (w *Writer) SavePolicy(weights graph.Arrays) error {
	return writeArrays(w.Path(PolicyFile), weights, "")
}

func (w *Writer) writeCopy(file *File) error {
	file.SHA256 = checksum(file.Content)
	return replace(w.ProblemPath(*file), func(out io.Writer) error {
		_, err := out.Write(file.Content)
		return err
	})
}

func (w *Writer) writeJSON(name string, v any) error {
	return replace(w.Path(name), func(out io.Writer) error {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(v)
	})
}

func writeArrays(path string, arrays graph.Arrays, state string) error {
	if !arrays.Finite() {
		return fault.Diverged.Errorf("%s was not written: the weights are not finite", path)
	}
	return replace(path, func(out io.Writer) error { return Encode(out, arrays, state) })
}

// replace writes a file so that even after a power cut it is either whole or as it was.
func replace(path string, write func(io.Writer) error) (err error) {
	defer func() {
		if err != nil {
			err = fault.Storage.Errorf("cannot write %s: %w", path, err)
		}
	}()
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithPermissions(0o666))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Cleanup()) }()
	out := bufio.NewWriter(file)
	if err := write(out); err != nil {
		return err
	}
	if err := out.Flush(); err != nil {
		return err
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	if folder, err := os.Open(dir); err == nil {
		_ = folder.Sync() // some network file systems cannot sync a folder
		return folder.Close()
	}
	return nil
}

var halfWritten = regexp.MustCompile(`^\.((run|result)\.json|(policy|\d+)\.safetensors)\d+$`)

// removeHalfWritten deletes the temporary files of a writer that was killed.
func (w *Writer) removeHalfWritten() {
	for _, dir := range []string{w.Path(), w.Path(checkpointsDir)} {
		entries, _ := os.ReadDir(dir) // what cannot be tidied does no harm
		for _, entry := range entries {
			if halfWritten.MatchString(entry.Name()) {
				_ = os.Remove(filepath.Join(dir, entry.Name()))
			}
		}
	}
}
