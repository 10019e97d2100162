package libtorch

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
)

// find returns the libtorch that LIBTORCH names, or else the first suitable one from our cache,
// CONDA_PREFIX and Python's torch. It returns "" if there is none.
func find(build Build, log io.Writer) (string, error) {
	if root := os.Getenv("LIBTORCH"); root != "" {
		if !isLibtorch(root) {
			return "", fault.Device.Errorf("LIBTORCH=%s lacks lib/libtorch_cpu.so or include/ATen", root)
		}
		if version := tooOld(root); version != "" {
			return "", fault.Device.Errorf("LIBTORCH=%s is version %s, and torchmfc needs %s or later; unset it to have %s installed", root, version, oldestVersion, Version)
		}
		if build == CUDA && !hasCUDA(root) {
			return "", fault.Device.Errorf("LIBTORCH=%s has no CUDA; unset it or name another", root)
		}
		return filepath.Abs(root)
	}
	preferred, other := CPU, CUDA
	if build.Resolve() == CUDA {
		preferred, other = CUDA, CPU
	}
	fallback := ""
	for _, place := range []func() string{
		func() string { return installed(preferred) },
		func() string { return installed(other) },
		func() string { return os.Getenv("CONDA_PREFIX") },
		pythonTorch,
	} {
		switch root := place(); {
		case root == "" || !isLibtorch(root):
		case tooOld(root) != "":
			fmt.Fprintf(log, "passing over libtorch %s in %s, since torchmfc needs %s or later\n", tooOld(root), root, oldestVersion)
		case preferred == CPU || hasCUDA(root):
			return root, nil
		case fallback == "" && build != CUDA:
			fallback = root
		}
	}
	return fallback, nil
}

func isLibtorch(root string) bool {
	return exists(root, "lib/libtorch_cpu.so") && exists(root, "include/ATen")
}

// The oldest libtorch for which the shim compiles.
const (
	oldestMajor, oldestMinor = 2, 8
	oldestVersion            = "2.8"
)

var versionDefines = regexp.MustCompile(`(?s)#define TORCH_VERSION_MAJOR (\d+).*#define TORCH_VERSION_MINOR (\d+)`)

// tooOld returns the version of a libtorch that is too old, and otherwise "".
// Recent releases define their version in another header.
func tooOld(root string) string {
	header, _ := os.ReadFile(filepath.Join(root, "include/torch/csrc/api/include/torch/version.h"))
	m := versionDefines.FindStringSubmatch(string(header))
	if m == nil {
		return ""
	}
	major, _ := strconv.Atoi(m[1])
	minor, _ := strconv.Atoi(m[2])
	if slices.Compare([]int{major, minor}, []int{oldestMajor, oldestMinor}) >= 0 {
		return ""
	}
	return m[1] + "." + m[2]
}

// beside returns the matches of a pattern in the folder that holds root. If root is a link, those beside its target come first.
func beside(root, pattern string) (matches []string) {
	target, _ := filepath.EvalSymlinks(root)
	for _, path := range slices.Compact([]string{cmp.Or(target, root), root}) {
		found, _ := filepath.Glob(filepath.Join(path, "..", pattern))
		matches = append(matches, found...)
	}
	return matches
}

func hasCUDA(root string) bool { return exists(root, "lib/libtorch_cuda.so") }

// Resolve turns Auto into CUDA if the machine has NVIDIA's driver, under WSL too, and into CPU if not.
func (b Build) Resolve() Build {
	switch {
	case b != Auto:
		return b
	case exists("/dev/nvidiactl") || exists("/usr/lib/wsl/lib/libcuda.so.1"):
		return CUDA
	}
	return CPU
}

// pythonTorch asks where torch is without importing it, and without searching the working folder.
func pythonTorch() string {
	python := exec.Command("python3", "-c",
		"import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])")
	python.Dir = "/"
	out, err := python.Output()
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(out))
}

// cudaFolders lists where the parts of CUDA that go with the libtorch at root may be, best first.
// Each has an include and a lib folder. A wheel's parts lie beside it, a conda environment's inside.
func cudaFolders(root string) []string {
	target := "targets/x86_64-linux"
	if runtime.GOARCH == "arm64" {
		target = "targets/sbsa-linux"
	}
	var folders []string
	if root != "" {
		folders = append(beside(root, "nvidia/*"), filepath.Join(root, target))
	}
	for _, toolkit := range []string{os.Getenv("CUDA_HOME"), os.Getenv("CONDA_PREFIX"), "/usr/local/cuda"} {
		if toolkit != "" {
			folders = append(folders, filepath.Join(toolkit, target))
		}
	}
	return folders
}

// cudaHeaders returns the include folders that CUDA graphs need, or nil if some header is missing.
// Wheels lack crt/, which then comes from the last resort, Triton's copy of CUDA's headers.
func cudaHeaders(root string) []string {
	var folders []string
	for _, header := range []string{"cuda_runtime.h", "cuda.h", "crt/host_config.h"} {
		found := false
		for _, folder := range append(cudaFolders(root), beside(root, "triton/backends/nvidia")...) {
			if found = exists(folder, "include", header); found {
				folders = append(folders, filepath.Join(folder, "include"))
				break
			}
		}
		if !found {
			return nil
		}
	}
	return folders
}

// NVRTCs lists the files that may be NVRTC, best first: the one that TORCHMFC_NVRTC names, or else
// those beside the libtorch at root, in our cache, and on the system.
func NVRTCs(root string) []string {
	if path := os.Getenv("TORCHMFC_NVRTC"); path != "" {
		return []string{path}
	}
	folders := append([]string{root}, cudaFolders(root)...)
	folders = append(folders, installed(nvrtcOnly))
	var files []string
	for _, folder := range folders {
		if folder != "" {
			matches, _ := filepath.Glob(filepath.Join(folder, "lib/libnvrtc.so.[0-9][0-9]"))
			files = append(files, matches...)
		}
	}
	return append(files, "libnvrtc.so.13", "libnvrtc.so.12")
}
