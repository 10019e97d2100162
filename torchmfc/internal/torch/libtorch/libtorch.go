// Package libtorch finds or installs libtorch, and compiles the bridge's C++ shim for it.
package libtorch

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
)

// Build is a choice between libtorch's builds.
type Build string

// The builds.
const (
	Auto Build = ""     // any, but with CUDA if there is a choice and the machine has an NVIDIA GPU
	CPU  Build = "cpu"  // any; the one without CUDA if it must be installed
	CUDA Build = "cuda" // only one with CUDA
)

// Policy says whether libtorch may be downloaded.
type Policy int

// The policies.
const (
	UnlessForbidden Policy = iota // IfMissing, or Never if TORCHMFC_NO_INSTALL is set
	IfMissing
	Never
	Own // use only the pinned libtorch in the cache, whatever else the machine has
)

// Options steers [Prepare].
type Options struct {
	Build   Build
	Install Policy
	Log     io.Writer // receives a line before each slow step
}

// Paths says where libtorch is.
type Paths struct {
	Root string // the folder with lib/ and include/; unknown for a shim that was built ahead
	Shim string
}

// Prepare returns a libtorch and its shim, installing and compiling whatever is missing into the
// cache. Any number of processes may do so at once.
func Prepare(ctx context.Context, o Options) (Paths, error) {
	if shim := os.Getenv("TORCHMFC_SHIM"); shim != "" && o.Install != Own {
		shim, err := filepath.Abs(shim)
		return Paths{Root: os.Getenv("LIBTORCH"), Shim: shim}, err
	}
	var root string
	var err error
	if o.Install != Own {
		root, err = find(o.Build, o.Log)
	}
	if err == nil && root == "" {
		root, err = installLibtorch(ctx, o)
	}
	if err != nil {
		return Paths{}, err
	}
	shim, err := compileShim(ctx, root, o.Log)
	return Paths{root, shim}, err
}

// CacheDir returns the folder for libtorch, the shim and compiled kernels.
func CacheDir() (string, error) {
	if dir := os.Getenv("TORCHMFC_CACHE"); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fault.Storage.Errorf("no cache folder: %w; set TORCHMFC_CACHE", err)
	}
	return filepath.Join(dir, "torchmfc"), nil
}

// AbsolutePaths returns NAME=VALUE for each variable of this package that holds a relative path, with the
// path made absolute. A process that starts in another folder needs them.
func AbsolutePaths() (variables []string) {
	for _, name := range []string{"LIBTORCH", "TORCHMFC_CACHE", "TORCHMFC_SHIM", "TORCHMFC_NVRTC", "CUDA_HOME", "CONDA_PREFIX"} {
		value := os.Getenv(name)
		searched := name == "TORCHMFC_NVRTC" && !strings.Contains(value, "/") // by the dynamic loader
		if path, err := filepath.Abs(value); err == nil && value != "" && !filepath.IsAbs(value) && !searched {
			variables = append(variables, name+"="+path)
		}
	}
	return variables
}

// once calls create unless path exists, while other processes that want path wait. The last act of
// create must be to make path.
func once(ctx context.Context, path, lockPath string, log io.Writer, create func() error) error {
	if exists(path) {
		return nil
	}
	lock := flock.New(lockPath)
	defer func() { _ = lock.Close() }()
	err := os.MkdirAll(filepath.Dir(lockPath), 0o755)
	locked := false
	if err == nil {
		locked, err = lock.TryLock()
	}
	if err == nil && !locked {
		fmt.Fprintf(log, "waiting for another process, which holds %s\n", lockPath)
		_, err = lock.TryLockContext(ctx, 100*time.Millisecond)
	}
	if err != nil {
		return fault.Storage.Errorf("cannot use the cache: %w; set TORCHMFC_CACHE to a writable folder", err)
	}
	if exists(path) {
		return nil
	}
	return create()
}

func exists(path ...string) bool {
	_, err := os.Stat(filepath.Join(path...))
	return err == nil
}
