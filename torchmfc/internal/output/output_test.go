package output

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
)

var note = Kind{"a note", regexp.MustCompile(`^note|note$`)}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantFile(t *testing.T, path, content string, mode fs.FileMode) {
	t.Helper()
	got, err := os.ReadFile(path)
	must(t, err)
	info, err := os.Lstat(path)
	must(t, err)
	if string(got) != content || info.Mode().Type() != mode.Type() || mode.Perm() != 0 && info.Mode() != mode {
		t.Errorf("%s holds %.20q with mode %v, want %.20q and %v", path, got, info.Mode(), content, mode)
	}
}

func TestOnlyAFileOfTheSameKindIsReplacedWithoutForce(t *testing.T) {
	t.Chdir(t.TempDir())
	for i, c := range []struct {
		content string
		mode    fs.FileMode
		refusal string
	}{
		{"note 1", 0o600, ""},
		{"", 0o600, ""},
		{strings.Repeat("x", 3*markWithin) + "note", 0o700, ""},
		{"mine", 0o600, "is not a note"},
		{"note 1", 0o400, "read-only"},
	} {
		f := File{Path: fmt.Sprint(i), Kind: note}
		must(t, os.WriteFile(f.Path, []byte(c.content), c.mode))
		if f.Force = c.refusal != ""; f.Force {
			gentle := File{Path: f.Path, Kind: note}
			if err := gentle.WriteBytes(t.Context(), []byte("note 2")); !errors.Is(err, fault.Input) || !strings.Contains(err.Error(), c.refusal) {
				t.Errorf("case %d gave %v", i, err)
			}
			must(t, gentle.Remove())
			wantFile(t, f.Path, c.content, c.mode)
		}
		must(t, f.WriteBytes(t.Context(), []byte("note 2")))
		wantFile(t, f.Path, "note 2", c.mode)
	}
	for _, folder := range []string{".", "new/"} {
		if err := (File{folder, note, true}).WriteBytes(t.Context(), nil); !errors.Is(err, fault.Input) {
			t.Errorf("writing to the folder %s gave %v", folder, err)
		}
	}
}

func TestLinksAreFollowed(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, errors.Join(os.MkdirAll("a/b", 0o777), os.Symlink("a/b", "short"), os.Symlink("../target", "a/b/link"),
		os.Symlink("short/link", "first"), os.Symlink("loop", "loop")))
	for _, content := range []string{"note, where the link led nowhere", "note, again"} {
		must(t, File{Path: "first", Kind: note}.WriteBytes(t.Context(), []byte(content)))
		wantFile(t, "a/target", content, 0)
		wantFile(t, "first", content, fs.ModeSymlink)
	}
	must(t, os.WriteFile("a/target", []byte("mine"), 0o600))
	for _, path := range []string{"first", "loop"} {
		if err := (File{Path: path, Kind: note}).WriteBytes(t.Context(), []byte("note")); err == nil {
			t.Errorf("%s was written", path)
		}
	}
	wantFile(t, "a/target", "mine", 0)
}

func TestAPipeIsWrittenToAndStays(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, errors.Join(syscall.Mkfifo("pipe", 0o600), os.Symlink("pipe", "link")))
	f, done := File{"link", note, true}, make(chan error)
	go func() { done <- f.WriteBytes(t.Context(), []byte("note")) }()
	wantFile(t, "pipe", "note", fs.ModeNamedPipe)
	must(t, <-done)

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := f.WriteBytes(ended, []byte("late")); !errors.Is(err, context.Canceled) {
		t.Errorf("waiting for a reader ended with %v", err)
	}
}

// A shell's redirection reaches a command as such a descriptor.
func TestAnOpenDescriptorGetsTheContent(t *testing.T) {
	file, err := os.Create(t.TempDir() + "/open")
	must(t, err)
	must(t, File{Path: fmt.Sprint("/dev/fd/", file.Fd()), Kind: note}.WriteBytes(t.Context(), []byte("note")))
	if got, err := io.ReadAll(file); errors.Join(err, file.Close()) != nil || string(got) != "note" {
		t.Errorf("the descriptor reads %q, %v", got, err)
	}
}

func TestAFailedWriteLeavesTheOldFile(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.WriteFile("old", []byte("note 1"), 0o600))
	err := File{Path: "old", Kind: note}.Write(t.Context(), func(w io.Writer) error {
		return errors.Join(Bytes(make([]byte, 1<<16))(w), syscall.ENOSPC)
	})
	if entries, _ := os.ReadDir("."); !errors.Is(err, fault.Storage) || len(entries) != 1 {
		t.Errorf("got %v, and the files %v", err, entries)
	}
	wantFile(t, "old", "note 1", 0o600)
}
