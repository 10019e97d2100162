// Package output writes the files that a user names, without destroying anything else.
//
// A file is replaced only if it is empty, or if torchmfc wrote it for the same purpose, which it
// recognises by a mark in the content. Anything else needs Force. A symbolic link is followed, and a
// pipe or device is written to and never replaced.
package output

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
)

// Kind is a purpose for which files are written.
type Kind struct {
	Name string // with its article, such as "a report"
	// Mark matches the files of this kind. It sees a file's first and last megabyte, joined.
	Mark *regexp.Regexp
}

const markWithin = 1 << 20

// Matches reports whether path is a regular file with the kind's mark.
func (k Kind) Matches(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close() //nolint:errcheck // it is only read
	ends, err := io.ReadAll(io.MultiReader(
		io.NewSectionReader(file, 0, markWithin), io.NewSectionReader(file, max(markWithin, info.Size()-markWithin), markWithin)))
	return err == nil && k.Mark.Match(ends)
}

// File is a place to write to.
type File struct {
	Path string
	Kind
	// Force allows replacing a file of another kind, or a read-only one.
	Force bool
}

// Check returns the refusal that Write would, so that a caller can learn of it before long work.
func (f File) Check() error {
	info, err := os.Stat(f.Path)
	var reason string
	switch {
	case strings.HasSuffix(f.Path, "/") || err == nil && info.IsDir():
		return fault.Input.Errorf("%s is a folder; name the file to write", f.Path)
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fault.Storage.Errorf("cannot write %s: %w", f.Path, err)
	case f.Force || info.Mode()&(fs.ModeNamedPipe|fs.ModeCharDevice) != 0:
		return nil
	case info.Mode().Perm()&0o200 == 0:
		reason = "is read-only"
	case !info.Mode().IsRegular() || info.Size() > 0 && !f.Matches(f.Path):
		reason = "exists and is not " + f.Name + " that torchmfc wrote"
	default:
		return nil
	}
	return fault.Input.Errorf("%s %s; choose another name, or replace it with --force", f.Path, reason)
}

// Write gives the file what write produces, and makes its folder if need be. A regular file is
// replaced whole or not at all, and keeps its permissions.
func (f File) Write(ctx context.Context, write func(io.Writer) error) error {
	if err := f.Check(); err != nil {
		return err
	}
	target := Resolve(f.Path)
	if info, err := os.Stat(target); err == nil && (!info.Mode().IsRegular() || isDescriptor(target)) {
		return stream(ctx, f.Path, write)
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o777); err != nil {
		return failed(f.Path, err)
	}
	return Replace(target, func(w io.Writer) error {
		// Writing may have taken long enough for another file to appear.
		return cmp.Or(write(w), context.Cause(ctx), f.Check())
	})
}

// WriteBytes is Write for content that is at hand.
func (f File) WriteBytes(ctx context.Context, content []byte) error {
	return f.Write(ctx, Bytes(content))
}

// Remove deletes the file if it is of its kind and not read-only. Of a link it deletes the target.
func (f File) Remove() error {
	if !f.Matches(f.Path) || f.Check() != nil {
		return nil //nolint:nilerr // another file is not ours to delete
	}
	if err := os.Remove(Resolve(f.Path)); !errors.Is(err, fs.ErrNotExist) {
		return fault.Storage.Wrap(err)
	}
	return nil
}

// Bytes returns a function that writes the content.
func Bytes(content []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := bytes.NewReader(content).WriteTo(w)
		return err
	}
}

// Resolve follows the symbolic links in a path, even to a file that does not exist yet.
func Resolve(path string) string {
	const mostLinks = 40 // as in Linux
	for range mostLinks {
		// The path is not cleaned first, since ".." after a link leads to the parent of the link's target.
		dir, name := filepath.Split(path)
		resolved, err := filepath.EvalSymlinks(dir + ".")
		if err != nil {
			break
		}
		path = filepath.Join(resolved, name)
		next, err := os.Readlink(path)
		if err != nil || isDescriptor(path) {
			break
		}
		if path = next; !filepath.IsAbs(next) {
			path = resolved + "/" + next
		}
	}
	return path
}

// isDescriptor reports whether a resolved path stands for a file that is already open, as /dev/stdout does.
// Its owner would not see a new file that took the name.
func isDescriptor(path string) bool {
	match, _ := filepath.Match("/proc/*/fd/*", path) // the pattern is well formed
	return match
}

// stream writes in place. A pipe blocks until it has a reader, so the end of ctx abandons the attempt.
func stream(ctx context.Context, path string, write func(io.Writer) error) error {
	done := make(chan error, 1)
	go func() {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_TRUNC|syscall.O_NOCTTY, 0)
		if err == nil {
			err = cmp.Or(buffered(file, write), file.Close())
		}
		done <- err
	}()
	select {
	case err := <-done:
		return failed(path, err)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Replace writes a file beside path and renames it, so that even after a power cut the file is
// either whole or as it was. It makes no checks, and is for names that torchmfc owns.
func Replace(path string, write func(io.Writer) error) error {
	dir := filepath.Dir(path)
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithPermissions(0o666), renameio.WithExistingPermissions())
	if err != nil {
		return failed(path, err)
	}
	defer file.Cleanup() //nolint:errcheck // at worst a temporary file is left
	if err := buffered(file, write); err != nil {
		return failed(path, err)
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return failed(path, err)
	}
	if folder, err := os.Open(dir); err == nil {
		_, _ = folder.Sync(), folder.Close() // some network file systems cannot sync a folder
	}
	return nil
}

func buffered(file io.Writer, write func(io.Writer) error) error {
	out := bufio.NewWriter(file)
	if err := write(out); err != nil {
		return err
	}
	return out.Flush()
}

// failed makes a storage failure of an error from the system. Other errors are the caller's own, and stay as they are.
func failed(path string, err error) error {
	if _, fromSystem := errors.AsType[syscall.Errno](err); fromSystem && fault.Of(err) == fault.Internal {
		return fault.Storage.Errorf("cannot write %s: %w", path, err)
	}
	return err
}
