// Package emulator runs the fused engine's kernels on a CPU, for tests. It compiles their very source
// with g++, against a portable twin of the few primitives that only a GPU has. See csrc/emulator.cpp.
package emulator

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fused"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch/libtorch"
)

var (
	//go:embed csrc/host.h
	header string
	//go:embed csrc/emulator.cpp
	runner string
)

// Some cards' limits.
var (
	H100 = torch.GPU{Name: "H100", Arch: 90, Processors: 132, SharedMemory: 227 << 10, Cooperative: true, Memory: 80 << 30}
	A100 = torch.GPU{Name: "A100", Arch: 80, Processors: 108, SharedMemory: 163 << 10, Cooperative: true, Memory: 40 << 30}
	T4   = torch.GPU{Name: "T4", Arch: 75, Processors: 40, SharedMemory: 64 << 10, Cooperative: true, Memory: 16 << 30}
)

// Device is an emulated GPU, whose memory is the session's on the CPU.
type Device struct {
	Session *torch.Session
	Card    torch.GPU
	// Checked watches every access for races and for bounds, which is several times slower.
	Checked bool
	// Rewrite, if set, sees each source before it is compiled, on any goroutine. It may change it or fail.
	Rewrite func(source, name string) (string, error)
	// Launching, if set, is called before each launch, and may fail it.
	Launching func(name string, grid torch.Grid) error

	launches int64 // each has its own order of threads
}

// GPU returns the card.
func (d *Device) GPU() torch.GPU { return d.Card }

// Empty returns NaN, so that reading what was not written shows.
func (d *Device) Empty(shape ...int) torch.Tensor {
	return d.Session.Full(torch.Options{}, math.NaN(), shape...)
}

// FreeMemory returns all of the card's memory.
func (d *Device) FreeMemory() int64 { return d.Card.Memory }

// Compile compiles a kernel, or finds it in the user's cache. The image is the path of a shared library.
func (d *Device) Compile(source, name string) ([]byte, error) {
	if d.Rewrite != nil {
		var err error
		if source, err = d.Rewrite(source, name); err != nil {
			return nil, err
		}
	}
	library, err := build(strings.Replace(runner, `#include "host.h"`, header, 1), []string{"-O2"})
	if err != nil {
		return nil, err
	}
	flags := []string{"-O1", fmt.Sprint("-DARCH=", d.Card.Arch)}
	if d.Checked {
		flags = append(flags, "-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0")
	}
	path, err := build(fmt.Sprintf("%s\n%s\nENTRY(%s)\n", header, source, name), flags, library)
	return []byte(path), err
}

// Load opens a compiled kernel.
func (d *Device) Load(image []byte, name string) fused.Kernel {
	function, err := torch.LoadHostFunction(string(image), "emulate")
	if err != nil {
		d.Session.Fail(err)
	}
	return &kernel{d, name, function}
}

// build returns a shared library. It links in a step of its own, which keeps the sanitizer's own library out.
func build(source string, flags []string, libraries ...string) (string, error) {
	cache, err := libtorch.CacheDir()
	if err != nil {
		return "", err
	}
	folder, sum := filepath.Join(cache, "emulated"), sha256.Sum256(fmt.Appendln(nil, flags, libraries, source))
	path := filepath.Join(folder, fmt.Sprintf("%x.so", sum[:16]))
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return "", err
	}
	work, err := os.MkdirTemp(folder, "build")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(work) }() // What is left behind is only clutter in a cache.
	for _, args := range [][]string{
		slices.Concat([]string{"-std=c++20", "-fPIC", "-U_FORTIFY_SOURCE", "-fcf-protection=none", "-c", "-o", "kernel.o", "-x", "c++", "-"}, flags),
		slices.Concat([]string{"-shared", "-o", "kernel.so", "kernel.o"}, libraries),
	} {
		command := exec.Command("g++", args...)
		command.Dir, command.Stdin = work, strings.NewReader(source)
		if output, err := command.CombinedOutput(); err != nil {
			return "", fmt.Errorf("g++: %w\n%s", err, output)
		}
	}
	return path, os.Rename(filepath.Join(work, "kernel.so"), path)
}

type kernel struct {
	*Device
	name     string
	function *torch.HostFunction
}

// MaxBlocks counts shared memory as CUDA does, and lets registers allow two blocks on a multiprocessor.
func (k *kernel) MaxBlocks(_, sharedBytes int) int {
	const reserved = 1024
	return k.Card.Processors * min(2, (k.Card.SharedMemory+reserved)/(sharedBytes+reserved))
}

// running guards the emulation's global state.
var running sync.Mutex

// Launch runs the kernel to its end. It fails as CUDA would, or with what the emulation has seen.
func (k *kernel) Launch(grid torch.Grid, args ...any) {
	resident := k.MaxBlocks(grid.Threads, grid.SharedBytes)
	if grid.Blocks < 1 || resident == 0 || grid.Cooperative && (grid.Blocks > resident || !k.Card.Cooperative) {
		k.Session.Fail(fmt.Errorf("%s: a %s cannot launch %+v", k.name, k.Card.Name, grid))
	}
	if k.Launching != nil {
		if err := k.Launching(k.name, grid); err != nil {
			k.Session.Fail(&torch.Error{Op: k.name, Message: "CUDA error: " + err.Error()})
		}
	}
	k.launches++
	words := []int64{int64(grid.Blocks), int64(grid.Threads), int64(grid.SharedBytes), flag(grid.Cooperative), k.launches, flag(k.Checked), 0}
	for _, arg := range args {
		if t, ok := arg.(torch.Tensor); ok && t.Defined() {
			if !t.IsContiguous() {
				k.Session.Fail(fmt.Errorf("%s: a tensor of shape %v is not contiguous", k.name, t.Shape()))
			}
			size := 4
			if t.Options().DType == torch.Int64 {
				size = 8
			}
			words[6]++
			words = append(words, int64(t.Pointer()), int64(t.Pointer())+int64(size*t.Numel()))
		}
	}
	message := make([]byte, 256)
	var pins runtime.Pinner
	defer pins.Unpin()
	pins.Pin(&words[0])
	pins.Pin(&message[0])
	running.Lock()
	defer running.Unlock()
	k.function.Call(append([]any{uintptr(unsafe.Pointer(&words[0])), uintptr(unsafe.Pointer(&message[0]))}, args...)...)
	if message[0] != 0 {
		k.Session.Fail(fmt.Errorf("%s: %s", k.name, bytes.TrimRight(message, "\x00")))
	}
}

func flag(b bool) int64 {
	if b {
		return 1
	}
	return 0
}
