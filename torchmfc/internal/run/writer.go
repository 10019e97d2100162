package run

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"regexp"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/output"
)

// Create stores the problem's files and then the manifest, whose checksums and ID it fills in.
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
	identity, err := json.Marshal([]any{m.Problem, m.Data, m.Set, m.Settings})
	if err != nil {
		return err
	}
	m.ID = checksum(identity)[:16]
	w.id = m.ID
	return w.SaveManifest(m)
}

// SaveManifest replaces the manifest.
func (w *Writer) SaveManifest(m *Manifest) error { return w.writeJSON(manifestFile, m) }

// SaveResult replaces the outcome, and deletes a report that was made during training.
func (w *Writer) SaveResult(r *Result) error {
	if err := w.do(w.removeReport); err != nil {
		return err
	}
	if err := w.writeJSON(resultFile, r); err != nil {
		return err
	}
	return w.do(w.removeReport) // which another process may have written meanwhile
}

// Reopen deletes the result and the report, which further training makes untrue.
func (w *Writer) Reopen() error {
	return w.do(func() error {
		if err := w.removeReport(); err != nil {
			return err
		}
		if err := os.Remove(w.Path(resultFile)); !missing(err) {
			return fault.Storage.Wrap(err)
		}
		return nil
	})
}

func (w *Writer) removeReport() error {
	return output.File{Path: w.Path(ReportFile), Kind: output.Report}.Remove()
}

// SavePolicy replaces the policy.
func (w *Writer) SavePolicy(weights graph.Arrays) error {
	return w.do(func() error { return w.writeArrays(w.Path(PolicyFile), weights, "") })
}

func (w *Writer) writeCopy(file *File) error {
	file.SHA256 = checksum(file.Content)
	path := w.ProblemPath(*file)
	if present, err := os.ReadFile(path); err == nil && !bytes.Equal(present, file.Content) {
		return fault.Input.Errorf("%s is not a run folder, and a run would overwrite %s; choose another folder with --out", w.Folder, path)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return fault.Storage.Wrap(err)
	}
	return output.Replace(path, output.Bytes(file.Content))
}

func (w *Writer) writeJSON(name string, v any) error {
	text, err := json.MarshalIndent(v, "", "  ")
	if err != nil {
		return err
	}
	return w.do(func() error { return output.Replace(w.Path(name), output.Bytes(append(text, '\n'))) })
}

func (w *Writer) writeArrays(path string, arrays graph.Arrays, state string) error {
	if !arrays.Finite() {
		return fault.Diverged.Errorf("%s was not written: the weights are not finite", path)
	}
	return output.Replace(path, func(out io.Writer) error { return Encode(out, arrays, Labels{State: state, Run: w.id}) })
}

var halfWritten = regexp.MustCompile(`^\.((run|result)\.json|metrics\.csv|(policy|\d+)\.safetensors)\d+$`)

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
