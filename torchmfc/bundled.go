package torchmfc

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/formula"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
)

// CopyBundled writes a copy of a bundled problem to path, a .toml file that gives the copy its name, and
// the problem's data files beside it. It overwrites nothing, and returns the paths of all the files.
// An empty bundled stands for the problem that has the file's name, or else for "systemic-risk".
func CopyBundled(bundled, path string) ([]string, error) {
	files, err := copyOf(bundled, path)
	if err != nil {
		return nil, err
	}
	return slices.Sorted(maps.Keys(files)), writeNew(files)
}

var nameLine = regexp.MustCompile(`(?m)^name\s*=.*\n`)

// copyOf returns, by path, the files of a bundled problem's copy that is named after its own file.
func copyOf(bundled, path string) (map[string][]byte, error) {
	name, all := strings.TrimSuffix(filepath.Base(path), ".toml"), problem.Bundled()
	if name == "" {
		return nil, fault.Input.Errorf("NAME must end in the name of the new problem")
	}
	if slices.Contains(all, name) {
		bundled = cmp.Or(bundled, name)
	}
	if bundled = cmp.Or(bundled, "systemic-risk"); !slices.Contains(all, bundled) {
		return nil, fault.Input.Errorf("--from: no bundled problem is named %q%s", bundled, formula.Hint(bundled, all))
	}
	source, err := problem.Read(bundled)
	if err != nil {
		return nil, err
	}
	line, err := toml.Marshal(map[string]string{"name": name})
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{path: bytes.Replace(source.Text, nameLine.Find(source.Text), line, 1)}
	for written, content := range source.Files {
		files[filepath.Join(filepath.Dir(path), written)] = content
	}
	return files, nil
}

// writeNew writes the files, unless one of them exists with other content.
func writeNew(files map[string][]byte) error {
	var absent []string
	for path, content := range files {
		switch present, err := os.ReadFile(path); {
		case errors.Is(err, fs.ErrNotExist):
			absent = append(absent, path)
		case err != nil || !bytes.Equal(present, content):
			return fault.Input.Errorf("%s already exists; choose another name or folder", path)
		}
	}
	for _, path := range absent {
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return fault.Storage.Wrap(err)
		}
		if err := os.WriteFile(path, files[path], 0o666); err != nil {
			return fault.Storage.Wrap(errors.Join(err, os.Remove(path)))
		}
	}
	return nil
}
