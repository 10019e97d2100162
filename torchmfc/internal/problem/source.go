package problem

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/torchmfc/torchmfc/problems"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/formula"
)

// The largest files that are read, in bytes.
const (
	maxProblemSize = 1 << 20
	maxDataSize    = 256 << 20
)

// Source is a problem file with its data.
type Source struct {
	Name  string            // the file's name, for messages
	Text  []byte            // its TOML
	Files map[string][]byte // the data files, by the path that the text gives
	// Format1 says that the problem comes from a run folder of format 1. It then keeps the meaning
	// that it was trained with, and nothing that was accepted then is refused.
	Format1 bool

	// open reads a data file that Files lacks. If it is nil, there is none.
	open func(path string) ([]byte, error)
	// confined keeps a --set from reading a file that open does not give.
	confined bool
}

// Bundled returns the names of the bundled problems, sorted.
func Bundled() []string {
	names, _ := fs.Glob(problems.Files, "*.toml") // fails only for a malformed pattern
	for i, name := range names {
		names[i] = strings.TrimSuffix(name, ".toml")
	}
	return names
}

// Read returns the bundled problem of that name, or else the file at that path.
func Read(nameOrPath string) (Source, error) {
	if text, err := problems.Files.ReadFile(nameOrPath + ".toml"); err == nil {
		src := FromFS(nameOrPath+".toml", text, problems.Files)
		src.confined = false
		return src, nil
	}
	text, err := readAtMost(maxProblemSize, openFile, nameOrPath)
	if errors.Is(err, fs.ErrNotExist) {
		hint := ""
		if _, err := os.Stat(nameOrPath + ".toml"); err == nil {
			hint = fmt.Sprintf("; did you mean %q?", nameOrPath+".toml")
		} else if !strings.ContainsAny(nameOrPath, `/\`) {
			hint = formula.Hint(strings.TrimSuffix(nameOrPath, ".toml"), Bundled())
		}
		return Source{}, fault.Input.Errorf("%q is neither a file nor a bundled problem%s", nameOrPath, hint)
	}
	if err != nil {
		return Source{}, fault.Input.Wrap(err)
	}
	return FromDir(nameOrPath, text, filepath.Dir(nameOrPath)), nil
}

// FromDir returns the source with that text, whose data paths are relative to a directory.
func FromDir(name string, text []byte, dir string) Source {
	return Source{Name: name, Text: text, open: func(written string) ([]byte, error) {
		if written = filepath.FromSlash(slashed(written)); !filepath.IsAbs(written) {
			written = dir + string(filepath.Separator) + written // Join would undo a link before ".."
		}
		return readAtMost(maxDataSize, openFile, written)
	}}.withFiles()
}

// FromFS returns the source with that text, whose data files are in fsys and nowhere else. It may be nil.
func FromFS(name string, text []byte, fsys fs.FS) Source {
	src := Source{Name: name, Text: text, confined: true}
	if fsys != nil {
		src.open = func(written string) ([]byte, error) {
			return readAtMost(maxDataSize, fsys.Open, path.Clean(slashed(written)))
		}
	}
	return src.withFiles()
}

// withFiles reads the data files that the text names. What goes wrong here, Load reports with its place.
func (s Source) withFiles() Source {
	s.Files = map[string][]byte{}
	root, err := parseDocument(s.Name, s.Text)
	if err != nil {
		return s
	}
	for _, table := range root.child("data").table {
		for _, key := range []string{"series", "rows", "picture"} {
			if written, ok := table.child(key).value.(string); ok && (key != "picture" || isPictureFile(written)) {
				if data, err := s.file(written); err == nil {
					s.Files[written] = data
				}
			}
		}
	}
	return s
}

func (s Source) file(written string) ([]byte, error) {
	if data, ok := s.Files[written]; ok {
		return data, nil
	}
	if s.open == nil {
		return nil, fmt.Errorf("%s: %w", written, fs.ErrNotExist)
	}
	return s.open(written)
}

// StoredName returns the slash-separated name under which a folder keeps the data file that is
// written so. It never leads out of the folder, and for a plain relative path it is that path.
func StoredName(written string) string {
	if clean := path.Clean(slashed(written)); filepath.IsLocal(clean) && !strings.HasPrefix(written, setPrefix) {
		return clean
	}
	sum := sha256.Sum256([]byte(written))
	return fmt.Sprintf("outside/%x-%s", sum[:6], path.Base(slashed(strings.TrimPrefix(written, setPrefix))))
}

func slashed(written string) string { return strings.ReplaceAll(written, `\`, "/") }

func openFile(name string) (fs.File, error) { return os.Open(name) }

func readAtMost(limit int64, open func(string) (fs.File, error), name string) ([]byte, error) {
	f, err := open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }() // nothing was written
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if err == nil && int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", name, limit>>20)
	}
	return data, err
}
