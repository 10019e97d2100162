package libtorch

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
)

// TestMain lets a test start this program again as a process that only prepares libtorch.
func TestMain(m *testing.M) {
	if os.Getenv("TEST_PREPARE") == "" {
		os.Exit(m.Run())
	}
	paths, err := prepare(CPU)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Print(paths.Shim)
}

// machine is a computer with an empty cache, no libtorch, a stand-in compiler and a package index.
type machine struct {
	cache, bin string
	pages      map[string][]byte
	downloads  atomic.Int32
	// serveWheel, if set, answers the request with that number for a wheel.
	serveWheel func(w http.ResponseWriter, r *http.Request, number int, wheel []byte)
}

func newMachine(t *testing.T) *machine {
	m := &machine{cache: t.TempDir(), bin: t.TempDir(), pages: map[string][]byte{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		page, found := m.pages[r.URL.Path]
		if !found {
			w.WriteHeader(http.StatusNotFound)
		} else if strings.HasSuffix(r.URL.Path, ".whl") {
			if number := m.downloads.Add(1); m.serveWheel != nil {
				m.serveWheel(w, r, int(number), page)
				return
			}
		}
		_, _ = w.Write(page)
	}))
	t.Cleanup(server.Close)
	for name, value := range map[string]string{
		"TORCHMFC_CACHE": m.cache, "TORCHMFC_WHEEL_INDEX": server.URL + "/index", "PATH": m.bin, "CXX": "",
		"LIBTORCH": "", "CONDA_PREFIX": "", "CUDA_HOME": "", "TORCHMFC_SHIM": "", "TORCHMFC_NO_INSTALL": "", "TORCHMFC_NVRTC": "",
	} {
		t.Setenv(name, value)
	}
	m.program(t, "g++", `echo >>"$TORCHMFC_CACHE/compilations"; /bin/sleep 0.2; echo "$@" >shim.so`)
	return m
}

func (m *machine) program(t *testing.T, name, script string) {
	must(t, os.WriteFile(filepath.Join(m.bin, name), []byte("#!/bin/sh\n"+script), 0o755))
}

// publish adds a wheel to the index, after one for another system and one of a similar version.
// It returns the wheel's path on the server.
func (m *machine) publish(t *testing.T, name, version, metadata string, files ...string) string {
	var wheel bytes.Buffer
	archive := zip.NewWriter(&wheel)
	for _, file := range append(files, name+".dist-info/METADATA") {
		w, err := archive.Create(file)
		must(t, err)
		_, err = io.WriteString(w, metadata)
		must(t, err)
	}
	must(t, archive.Close())
	stem := "/files/" + strings.ReplaceAll(name, "-", "_") + "-" + version
	path := stem + "-py3-none-manylinux_2_28_x86_64.whl"
	page := fmt.Sprintf(`<a href="%[1]s-py3-none-win_amd64.whl">a</a><a href="/files/x-%[2]s1-py3-none-linux_x86_64.whl">b</a>`,
		stem, strings.Split(version, "+")[0])
	for _, path := range []string{path, strings.Replace(path, "x86_64", "aarch64", 1)} {
		m.pages[path] = wheel.Bytes()
		page += fmt.Sprintf(`<a href="../..%s#sha256=%x">c</a>`, strings.ReplaceAll(path, "+", "%2B"), sha256.Sum256(wheel.Bytes()))
	}
	m.pages["/index/"+name+"/"] = []byte(page)
	return path
}

var torchFiles = []string{"torch/lib/libtorch_cpu.so", "torch/include/ATen/ATen.h"}

func fakeLibtorch(t *testing.T, more ...string) string {
	folder := t.TempDir()
	for _, file := range slices.Concat(torchFiles, more) {
		must(t, os.MkdirAll(filepath.Join(folder, filepath.Dir(file)), 0o755))
		must(t, os.WriteFile(filepath.Join(folder, file), nil, 0o644))
	}
	return filepath.Join(folder, "torch")
}

func prepare(build Build) (Paths, error) {
	return Prepare(context.Background(), Options{Build: build, Log: io.Discard})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantFailure(t *testing.T, err error, kind fault.Kind, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want %q of kind %q", err, text, kind)
	}
}

func TestProcessesShareAnEmptyCache(t *testing.T) {
	m := newMachine(t)
	m.publish(t, "torch", Version+"+cpu", "Requires-Dist: sympy==1.0\n", torchFiles...)
	shims := make([]bytes.Buffer, 4)
	var processes []*exec.Cmd
	for i := range shims {
		process := exec.Command(os.Args[0])
		process.Env, process.Stdout, process.Stderr = append(os.Environ(), "TEST_PREPARE=1"), &shims[i], os.Stderr
		must(t, process.Start())
		processes = append(processes, process)
	}
	for i, process := range processes {
		must(t, process.Wait())
		if shim := shims[i].String(); shim != shims[0].String() || !exists(shim) {
			t.Errorf("process %d got the shim %q, the first %q", i, shim, shims[0].String())
		}
	}
	compilations, err := os.ReadFile(filepath.Join(m.cache, "compilations"))
	must(t, err)
	if m.downloads.Load() != 1 || len(compilations) != 1 {
		t.Errorf("%d downloads and %d compilations, want one of each", m.downloads.Load(), len(compilations))
	}
}

func TestCUDAWheelBringsItsLibrariesAndHeaders(t *testing.T) {
	m := newMachine(t)
	m.publish(t, "torch", Version+"+cu128", `Requires-Dist: filelock
Requires-Dist: nvidia-cuda-runtime-cu12==12.8.90; platform_system == "Linux"
Requires-Dist: nvidia-cuda-nvrtc-cu12 (==12.8.93) ; platform_system == "Linux"
Requires-Dist: triton==3.6.0; platform_system == "Linux"
`, append([]string{"torch/lib/libtorch_cuda.so", "torch/nn.py"}, torchFiles...)...)
	m.publish(t, "nvidia-cuda-runtime-cu12", "12.8.90", "", "nvidia/cuda_runtime/include/cuda_runtime.h", "nvidia/cuda_runtime/include/cuda.h")
	m.publish(t, "nvidia-cuda-nvrtc-cu12", "12.8.93", "", "nvidia/cuda_nvrtc/lib/libnvrtc.so.12")
	m.publish(t, "triton", "3.6.0", "", "triton/backends/nvidia/include/crt/host_config.h", "triton/backends/nvidia/include/cuda.h")
	paths, err := prepare(CUDA)
	must(t, err)
	command, err := os.ReadFile(paths.Shim)
	must(t, err)
	runtimeAt := bytes.Index(command, []byte("nvidia/cuda_runtime/include"))
	if !bytes.Contains(command, []byte("-DTM_GRAPHS")) || runtimeAt < 0 || runtimeAt > bytes.Index(command, []byte("triton")) {
		t.Errorf("the compiler got %s, want graphs, and the runtime's headers before Triton's", command)
	}
	if nvrtc := NVRTCs(paths.Root)[0]; !strings.HasSuffix(nvrtc, "nvidia/cuda_nvrtc/lib/libnvrtc.so.12") {
		t.Errorf("NVRTC is %s, want the wheel's", nvrtc)
	}
	if exists(paths.Root, "nn.py") {
		t.Error("Python's files were unpacked")
	}
}

func TestFailedInstallLeavesNothingAndCanBeRepeated(t *testing.T) {
	m := newMachine(t)
	_, err := prepare(CPU)
	wantFailure(t, err, fault.Device, "404")

	m.publish(t, "torch", "1.0.0", "", torchFiles...)
	_, err = prepare(CPU)
	wantFailure(t, err, fault.Device, "lists no torch "+Version)

	wheel := m.publish(t, "torch", Version, "", torchFiles...)
	m.pages[wheel], m.pages[strings.Replace(wheel, "x86_64", "aarch64", 1)] = []byte("cut"), []byte("cut")
	_, err = prepare(CPU)
	wantFailure(t, err, fault.Device, "checksum")

	m.publish(t, "torch", Version, "", "torch/lib/../../../outside")
	_, err = prepare(CPU)
	wantFailure(t, err, fault.Device, "unpack")
	if exists(m.cache, "outside") || exists(m.cache, folderName(CPU)) {
		t.Error("the failures left files behind")
	}

	m.publish(t, "torch", Version, "", torchFiles...)
	_, err = prepare(CPU)
	must(t, err)
}

func TestCondaIsAskedForThePinnedBuild(t *testing.T) {
	for build, want := range map[Build]string{CPU: "libtorch=" + Version + "=cpu_", CUDA: "cuda-cudart-dev"} {
		m := newMachine(t)
		m.program(t, "micromamba", `echo "$@" "CUDA $CONDA_OVERRIDE_CUDA"; exit 1`)
		err := fromConda(t.Context(), filepath.Join(m.bin, "micromamba"), build, m.cache)
		for _, word := range []string{want, "--override-channels --channel conda-forge", "CUDA 12"} {
			if err == nil || !strings.Contains(err.Error(), word) {
				t.Errorf("%s: got %v, want conda's output, with %q", build, err, word)
			}
		}
	}
}

func TestSearchOrder(t *testing.T) {
	m := newMachine(t)
	want := func(build Build, want string) {
		t.Helper()
		if got, err := find(build, io.Discard); err != nil || got != want {
			t.Fatalf("find(%q) = %q, %v; want %q", build, got, err, want)
		}
	}
	want(CPU, "")
	python := fakeLibtorch(t, "torch/lib/libtorch_cuda.so")
	m.program(t, "python3", "echo "+python)
	want(CPU, python)
	conda := fakeLibtorch(t)
	t.Setenv("CONDA_PREFIX", conda)
	want(CPU, conda)
	cached := filepath.Join(m.cache, folderName(CPU))
	must(t, os.CopyFS(cached, os.DirFS(conda)))
	want(CPU, conda) // That installation is unfinished.
	must(t, os.WriteFile(filepath.Join(cached, complete), nil, 0o644))
	want(CPU, cached)
	want(CUDA, python)
	t.Setenv("LIBTORCH", conda)
	want(CPU, conda)
}

func TestWhatIsMissingIsNamed(t *testing.T) {
	for _, c := range []struct {
		variable, value string
		kind            fault.Kind
		text            string
	}{
		{"LIBTORCH", t.TempDir(), fault.Device, "lacks lib/libtorch_cpu.so"},
		{"LIBTORCH", fakeLibtorch(t), fault.Device, "has no CUDA"},
		{"TORCHMFC_NO_INSTALL", "1", fault.Device, "run `torchmfc setup`"},
		{"CXX", "no-such-compiler", fault.Device, "install g++"},
		{"TORCHMFC_CACHE", filepath.Join(os.Args[0], "below-a-file"), fault.Storage, "set TORCHMFC_CACHE"},
	} {
		t.Run(c.variable, func(t *testing.T) {
			newMachine(t)
			t.Setenv(c.variable, c.value)
			_, err := prepare(CUDA)
			wantFailure(t, err, c.kind, c.text)
		})
	}
}

func TestShimFollowsItsLibtorch(t *testing.T) {
	newMachine(t)
	root := fakeLibtorch(t)
	t.Setenv("LIBTORCH", root)
	before, err := prepare(CPU)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(root, "lib/libtorch_cpu.so"), []byte("upgraded"), 0o644))
	after, err := prepare(CPU)
	must(t, err)
	if before.Shim == after.Shim {
		t.Error("an upgraded libtorch got the old shim")
	}
}

func TestNVRTCAlone(t *testing.T) {
	m := newMachine(t)
	m.publish(t, "nvidia-cuda-nvrtc-cu12", "12.8.93", "", "nvidia/cuda_nvrtc/lib/libnvrtc.so.12")
	must(t, InstallNVRTC(t.Context(), io.Discard))
	if want := filepath.Join(m.cache, "nvrtc/nvidia/cuda_nvrtc/lib/libnvrtc.so.12"); !slices.Contains(NVRTCs(""), want) {
		t.Errorf("%v lacks %s", NVRTCs(""), want)
	}
}
