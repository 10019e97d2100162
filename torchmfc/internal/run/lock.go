package run

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
	"github.com/rs/zerolog"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
)

// Writer is the one process that may change a folder. The system releases its lock if it dies.
// If the folder is moved or renamed, the writer follows it, and Folder becomes the new path.
type Writer struct {
	Folder
	dir     *os.File // the folder itself, whatever its path is
	lock    *flock.Flock
	log     *zerolog.Logger
	id      string // the manifest's ID
	metrics *metricsLog
}

// Lock makes the folder if need be, and becomes its writer. It refuses a folder that has a live writer.
// If the folder is no run but has files that a run would overwrite, force renames them; otherwise it is refused.
func (f Folder) Lock(ctx context.Context, force bool) (*Writer, error) {
	if info, err := os.Stat(string(f)); err == nil && !info.IsDir() {
		return nil, fault.Input.Errorf("%s is a file, and a run needs a folder", f)
	}
	_, err := f.id()
	if err != nil && !errors.Is(err, ErrNoRun) {
		return nil, err
	}
	w := &Writer{Folder: f, log: zerolog.Ctx(ctx)}
	if err != nil {
		if err := w.makeRoom(force); err != nil {
			return nil, err
		}
	}
	if err := os.MkdirAll(string(f), 0o777); err != nil {
		return nil, fault.Storage.Errorf("cannot make the run folder: %w", err)
	}
	// NFS turns flock into a byte-range lock, which needs the file open for writing.
	w.lock = flock.New(f.Path(lockFile), flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(0o666))
	if locked, err := w.lock.TryLock(); err != nil {
		return nil, fault.Storage.Errorf("cannot lock the run folder: %w", err)
	} else if !locked {
		return nil, fault.Input.Errorf("another process is training in %s; wait for it, or choose another folder with --out", f)
	}
	if w.dir, err = os.Open(string(f)); err != nil {
		return nil, fault.Storage.Wrap(errors.Join(err, w.lock.Unlock()))
	}
	w.id, _ = f.id() // only now can it no longer change; a new run gets it from Create
	return w, nil
}

// makeRoom deals with the files that a new run would overwrite.
func (w *Writer) makeRoom(force bool) error {
	for _, name := range []string{problemDir, checkpointsDir, metricsFile, resultFile, PolicyFile, ReportFile} {
		// A writer that died before it wrote the manifest leaves its lock file and the problem.
		if !w.has(name) || w.has(manifestFile) || name == problemDir && w.has(lockFile) {
			continue
		}
		if !force {
			return fault.Input.Errorf("%s is not a run folder, and a run would overwrite %s; choose another folder with --out, or let --force rename it", w.Folder, w.Path(name))
		}
		kept, err := w.setAside(name)
		if err != nil {
			return err
		}
		w.log.Warn().Msgf("%s is now %s", w.Path(name), kept)
	}
	return nil
}

func (f Folder) has(name string) bool {
	_, err := os.Lstat(f.Path(name))
	return err == nil
}

// setAside renames NAME.EXT to the first NAME.old-N.EXT that is free, and returns that path.
func (f Folder) setAside(name string) (string, error) {
	ext := filepath.Ext(name)
	for n := 1; ; n++ {
		if free := fmt.Sprintf("%s.old-%d%s", strings.TrimSuffix(name, ext), n, ext); !f.has(free) {
			return f.Path(free), fault.Storage.Wrap(os.Rename(f.Path(name), f.Path(free)))
		}
	}
}

// Close releases the folder.
func (w *Writer) Close() error {
	return fault.Storage.Wrap(errors.Join(w.dir.Close(), w.lock.Unlock()))
}

// do makes a change to the folder where it is now. It tries again if the folder moved meanwhile.
func (w *Writer) do(change func() error) error {
	if err := w.follow(); err != nil {
		return err
	}
	for {
		before, failure := w.Folder, change()
		if err := w.follow(); err != nil {
			return err
		} else if w.Folder == before {
			return failure
		}
	}
}

// follow updates the path of a folder that has moved.
func (w *Writer) follow() error {
	own, _ := w.dir.Stat() // if this fails, no path is the same file
	isOwn := func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && os.SameFile(info, own)
	}
	if isOwn(string(w.Folder)) {
		return nil
	}
	moved, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", w.dir.Fd()))
	if !isOwn(moved) {
		return fault.Storage.Errorf("%s was deleted or moved to another disk during training; if it was moved, resume with --out and its new path", w.Folder)
	}
	w.log.Warn().Msgf("the run folder %s has moved; training goes on in %s, which --out must name from now on", w.Folder, moved)
	w.Folder = Folder(moved)
	return nil
}
