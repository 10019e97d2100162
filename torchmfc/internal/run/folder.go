// Package run reads and writes a run folder, whose format docs/runs.md describes.
//
// Any number of readers may use a [Folder] while its one [Writer] trains: every file but the
// metrics is replaced atomically.
package run

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/output"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// Format is the version of the layout that new runs get. Every earlier one can be read and resumed.
const Format = 2

// The names in a run folder.
const (
	manifestFile   = "run.json"
	lockFile       = "run.lock"
	problemDir     = "problem"
	checkpointsDir = "checkpoints"
	metricsFile    = "metrics.csv"
	resultFile     = "result.json"
	PolicyFile     = "policy.safetensors"
	ReportFile     = "report.html"
	BoardDir       = "tensorboard"
)

// ErrNoRun says that a folder holds no run.
var ErrNoRun = errors.New("not a run folder")

// Folder is the path of a run folder.
type Folder string

// Path returns the path of a file in the folder.
func (f Folder) Path(names ...string) string {
	return filepath.Join(append([]string{string(f)}, names...)...)
}

// Manifest says what a run computes.
type Manifest struct {
	Format int `json:"format"`
	// ID is a hash of the problem and the settings, which the run's weights carry too. Format 1 has none.
	ID string `json:"id,omitempty"`

	// Name is the problem's name, Problem its file, Data the files that it reads by the paths that
	// it gives them, and Set the changes made to it.
	Name    string          `json:"name"`
	Problem File            `json:"problem"`
	Data    map[string]File `json:"data,omitempty"`
	Set     []string        `json:"set,omitempty"`

	// Requested is what the user and the problem file asked for, and Settings has every default filled in.
	Requested settings.Settings `json:"requested"`
	Settings  settings.Settings `json:"settings"`
	// Extensions are the segments of the schedule after the first.
	Extensions []Extension `json:"extensions,omitempty"`

	Versions map[string]string `json:"versions"`
}

// Extension is a segment that a larger number of iterations added to the schedule.
type Extension struct {
	Total int `json:"total"` // the number that was asked for
	Added int `json:"added"`
}

// File is a copy of an input, kept in the folder.
type File struct {
	Name   string `json:"name"` // slash-separated, below the problem's folder
	SHA256 string `json:"sha256"`
	// Content is filled in by [Folder.Manifest], and stored by [Writer.Create].
	Content []byte `json:"-"`
}

// Result is the outcome of a finished run.
type Result struct {
	// Segments is the number of segments that the schedule had.
	Segments      int `json:"segments"`
	Iterations    int `json:"iterations"`
	BestIteration int `json:"best_iteration"`
	result.Verdict
	Seconds    float64            `json:"seconds"` // of training, over all the processes that took part
	Device     string             `json:"device"`
	Engine     string             `json:"engine"`
	Evaluation *result.Evaluation `json:"evaluation"`
}

// id returns the run's ID, having checked that the folder holds a run of a known format.
func (f Folder) id() (string, error) {
	var head struct{ Format, ID any } // another program's run.json may hold anything
	err := f.readJSON(manifestFile, &head)
	switch format, _ := head.Format.(float64); {
	case missing(err):
		return "", fault.Input.Errorf("%s is %w: it has no %s", f, ErrNoRun, manifestFile)
	case err != nil:
		return "", err
	case format < 1:
		return "", fault.Input.Errorf("%s is not a file that torchmfc wrote; choose another folder", f.Path(manifestFile))
	case format > Format:
		return "", fault.Input.Errorf("%s has format %g, and this version of torchmfc reads formats up to %d", f.Path(manifestFile), format, Format)
	}
	id, _ := head.ID.(string)
	return id, nil
}

// Owner returns the run folder that uses a path for one of its own files, if one does. The file need not exist yet.
func Owner(path string) (Folder, bool) {
	path, _ = filepath.Abs(output.Resolve(path)) // without a working folder, nothing can be written either
	own := []string{manifestFile, lockFile, problemDir, checkpointsDir, metricsFile, resultFile, PolicyFile}
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if f := Folder(filepath.Dir(path)); slices.Contains(own, filepath.Base(path)) {
			if _, err := f.id(); err == nil {
				return f, true
			}
		}
	}
	return "", false
}

// Manifest reads the manifest and the problem's files. Its error is [ErrNoRun] if there is none.
func (f Folder) Manifest() (*Manifest, error) {
	if _, err := f.id(); err != nil {
		return nil, err
	}
	m := &Manifest{}
	if err := f.readJSON(manifestFile, m); err != nil {
		return nil, err
	}
	if err := f.readCopy(&m.Problem); err != nil {
		return nil, err
	}
	for path, file := range m.Data {
		if err := f.readCopy(&file); err != nil {
			return nil, err
		}
		m.Data[path] = file
	}
	return m, nil
}

// Result reads the outcome. It is nil if the run has never finished.
func (f Folder) Result() (*Result, error) {
	result := &Result{}
	if err := f.readJSON(resultFile, result); missing(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if result.Evaluation == nil {
		return nil, fault.Storage.Errorf("%s is damaged: it has no evaluation", f.Path(resultFile))
	}
	return result, nil
}

// Policy reads the weights of the best policy so far.
func (f Folder) Policy() (graph.Arrays, error) {
	id, err := f.id()
	if err != nil {
		return nil, err
	}
	arrays, _, err := readArrays(f.Path(PolicyFile), id)
	if missing(err) {
		return nil, fault.Input.Errorf("%s has no policy yet; run the same train command to go on", f)
	}
	return arrays, err
}

// ProblemPath returns the path of one of the problem's files, which cannot lead out of the folder.
func (f Folder) ProblemPath(file File) string {
	return f.Path(problemDir, filepath.Join("/", filepath.FromSlash(file.Name)))
}

func (f Folder) readCopy(file *File) (err error) {
	path := f.ProblemPath(*file)
	if file.Content, err = os.ReadFile(path); err != nil {
		return fault.Storage.Wrap(err)
	}
	if checksum(file.Content) != file.SHA256 {
		return fault.Storage.Errorf("%s has changed since the run began; restore it, and use eval --set to try other parameters", path)
	}
	return nil
}

func (f Folder) readJSON(name string, into any) error {
	text, err := os.ReadFile(f.Path(name))
	if err != nil {
		return fault.Storage.Wrap(err)
	}
	if err := json.Unmarshal(text, into); err != nil {
		return fault.Storage.Errorf("%s is damaged: %w", f.Path(name), err)
	}
	return nil
}

func missing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func checksum(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }
