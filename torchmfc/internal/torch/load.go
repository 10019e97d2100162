package torch

/*
#include <malloc.h>
#include "libtorch/csrc/shim.h"

// Every iteration frees and allocates the same large tensors. By default malloc hands each back to the
// kernel, and then pays a fault for every page of it.
static void tm_keep_freed_memory(void) {
	mallopt(M_MMAP_THRESHOLD, 32 << 20);
	mallopt(M_TOP_PAD, 64 << 20);
	mallopt(M_TRIM_THRESHOLD, 256 << 20);
}
*/
import "C"

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"unsafe"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch/libtorch"
)

// shim is the loaded C++ side of the bridge.
type shim struct {
	entry unsafe.Pointer
	paths libtorch.Paths
	// setOpenMPThreads is nil for a libtorch without OpenMP.
	setOpenMPThreads unsafe.Pointer
}

// loaded is the process's libtorch, which cannot be unloaded. Whoever holds the token of loading may set it.
var (
	loaded  atomic.Pointer[shim]
	loading = make(chan struct{}, 1)
)

// Setup finds or installs libtorch, compiles the shim if need be, and loads both. Once it has
// succeeded, later calls do nothing. After a failure, or the end of ctx, the next call tries again.
func Setup(ctx context.Context, o libtorch.Options) error {
	if loaded.Load() != nil {
		return nil
	}
	select {
	case loading <- struct{}{}:
		defer func() { <-loading }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if loaded.Load() != nil {
		return nil
	}
	lib, err := open(ctx, o)
	if err == nil {
		loaded.Store(&lib)
	}
	return err
}

// Load is [Setup] with the default options. [Run] calls it too, but with no way to cancel it.
func Load(ctx context.Context) error { return Setup(ctx, libtorch.Options{Log: os.Stderr}) }

func open(ctx context.Context, o libtorch.Options) (shim, error) {
	paths, err := libtorch.Prepare(ctx, o)
	if err != nil {
		return shim{}, err
	}
	if err := limitSpinning(); err != nil {
		return shim{}, err
	}
	C.tm_keep_freed_memory()
	preloadJITLinker(paths.Root)
	lib, err := openLibrary(paths.Shim)
	if err != nil {
		return shim{}, fault.Device.Errorf("load libtorch: %w", err)
	}
	if lib.symbol(libtorch.Mark()) == nil {
		return shim{}, fault.Device.Errorf("%s was built by another version of torchmfc; run `torchmfc setup` without TORCHMFC_SHIM", paths.Shim)
	}
	removeOpenMPFile(lib)
	return shim{lib.symbol("tm_serve"), paths, lib.symbol("omp_set_num_threads")}, nil
}

// preloadJITLinker loads the libnvJitLink of a wheel's CUDA, which lies beside the libtorch at root.
// The wheel's cuSPARSE would otherwise take an older one from LD_LIBRARY_PATH, and fail to load.
func preloadJITLinker(root string) {
	if root, err := filepath.EvalSymlinks(root); err == nil && filepath.IsAbs(root) {
		paths, _ := filepath.Glob(filepath.Join(root, "../nvidia/*/lib/libnvJitLink.so.[0-9][0-9]"))
		for _, path := range paths {
			_, _ = openLibrary(path) // If libtorch needs it, loading libtorch reports the failure.
		}
	}
}

// limitSpinning makes idle OpenMP threads sleep soon, since goroutines share the cores with them.
// The runtime reads these settings as it loads. The user's own settings stand.
func limitSpinning() error {
	for name, value := range map[string]string{"KMP_BLOCKTIME": "100us", "GOMP_SPINCOUNT": "10000"} {
		if os.Getenv(name) == "" && os.Getenv("OMP_WAIT_POLICY") == "" {
			if err := os.Setenv(name, value); err != nil {
				return err
			}
		}
	}
	return nil
}

// Libtorch describes the loaded libtorch.
type Libtorch struct {
	libtorch.Paths
	Version string
	CUDA    bool // whether it was built with CUDA
	Graphs  bool // whether [Session.Capture] works, which takes CUDA's headers when the shim is compiled
}

// Libtorch describes the loaded libtorch.
func (s *Session) Libtorch() Libtorch {
	w := s.ask("describe", C.TM_DESCRIBE)
	return Libtorch{loaded.Load().paths, fmt.Sprintf("%d.%d.%d", w[0], w[1], w[2]), w[3] != 0, w[4] != 0}
}
