package libtorch

import (
	"cmp"
	"context"
	"crypto/sha256"
	"embed"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
)

//go:embed csrc
var source embed.FS

// Mark is the name of a symbol that only a shim built from this program's sources has.
func Mark() string {
	hash := sha256.New()
	files, _ := source.ReadDir("csrc") // Embedded files are always readable.
	for _, file := range files {
		text, _ := source.ReadFile("csrc/" + file.Name())
		hash.Write(text)
	}
	return fmt.Sprintf("tm_source_%x", hash.Sum(nil)[:8])
}

func compilerArguments(root string) []string {
	lib := filepath.Join(root, "lib")
	args := []string{
		"-std=c++20", "-O2", "-DNDEBUG", "-fPIC", "-shared", "-fvisibility=hidden", "-DTM_SOURCE_MARK=" + Mark(),
		"-isystem", filepath.Join(root, "include"), "csrc/shim.cpp", "-L" + lib,
		// The old kind of search path also serves libtorch's own dependencies, and outranks LD_LIBRARY_PATH.
		"-Xlinker", "-rpath", "-Xlinker", lib, "-Wl,--disable-new-dtags", "-Wl,-z,defs",
		// libtorch.so pulls in the CUDA kernels, which register themselves as they load.
		"-Wl,--no-as-needed", "-ltorch", "-ltorch_cpu", "-lc10",
	}
	if !hasCUDA(root) {
		return args
	}
	args = append(args, "-DTM_CUDA", "-ltorch_cuda", "-lc10_cuda")
	for _, folder := range cudaHeaders(root) {
		args = append(args, "-DTM_GRAPHS", "-isystem", folder)
	}
	return args
}

// compileShim returns the cached shim for the libtorch at root, compiling it if need be.
func compileShim(ctx context.Context, root string, log io.Writer) (string, error) {
	cache, err := CacheDir()
	if err != nil {
		return "", err
	}
	info, err := os.Stat(filepath.Join(root, "lib/libtorch_cpu.so"))
	if err != nil {
		return "", fault.Device.Wrap(err)
	}
	args := compilerArguments(root)
	key := sha256.Sum256(fmt.Appendln(nil, args, info.Size(), info.ModTime().Unix()))
	shim := filepath.Join(cache, fmt.Sprintf("shim-%x.so", key[:8]))
	return shim, once(ctx, shim, filepath.Join(cache, "shim.lock"), log, func() error {
		compiler, err := findCompiler()
		if err != nil {
			return err
		}
		fmt.Fprintf(log, "compiling the bridge to the libtorch in %s; this happens once\n", root)
		work := filepath.Join(cache, "shim.partial") // The lock makes it ours; a killed process may have left it.
		defer func() { _ = os.RemoveAll(work) }()
		if err := cmp.Or(os.RemoveAll(work), os.CopyFS(work, source)); err != nil {
			return fault.Storage.Wrap(err)
		}
		command := exec.CommandContext(ctx, compiler[0], append(append(compiler[1:], args...), "-o", "shim.so")...)
		command.Dir = work
		if out, err := command.CombinedOutput(); err != nil {
			return cmp.Or(context.Cause(ctx), fault.Device.Errorf(
				"compile the bridge to %s, which takes C++20 and libtorch %s or later: %w\n%.4000s", root, oldestVersion, err, out))
		}
		return fault.Storage.Wrap(os.Rename(filepath.Join(work, "shim.so"), shim))
	})
}

// findCompiler returns the words of the C++ compiler's command.
func findCompiler() ([]string, error) {
	words := strings.Fields(cmp.Or(strings.TrimSpace(os.Getenv("CXX")), "g++"))
	if _, err := exec.LookPath(words[0]); err != nil {
		return nil, fault.Device.Errorf("the bridge to libtorch needs a C++ compiler once: %w; install g++, or set CXX or TORCHMFC_SHIM", err)
	}
	return words, nil
}
