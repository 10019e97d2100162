package libtorch

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
)

// unsteadyMachine has an index with the CPU's wheel, and waits only briefly.
func unsteadyMachine(t *testing.T, idle time.Duration) *machine {
	m := newMachine(t)
	m.publish(t, "torch", Version+"+cpu", "", torchFiles...)
	a, b, c := idleTimeout, firstPause, progressPeriod
	t.Cleanup(func() { idleTimeout, firstPause, progressPeriod = a, b, c })
	idleTimeout, firstPause, progressPeriod = idle, time.Millisecond, time.Millisecond
	return m
}

// sendPart answers a request for a range with at most limit bytes of it, and returns where it began.
func sendPart(w http.ResponseWriter, r *http.Request, wheel []byte, limit int) (from int) {
	_, err := fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &from)
	w.Header().Set("Content-Length", fmt.Sprint(len(wheel)-from))
	if err == nil {
		w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", from, len(wheel)-1, len(wheel)))
		w.WriteHeader(http.StatusPartialContent)
	}
	_, _ = w.Write(wheel[from:min(from+limit, len(wheel))])
	_ = http.NewResponseController(w).Flush()
	return from
}

func TestADownloadGoesOnWhereItBrokeOrStalled(t *testing.T) {
	m := unsteadyMachine(t, 300*time.Millisecond)
	var fromStart atomic.Int32
	m.serveWheel = func(w http.ResponseWriter, r *http.Request, number int, wheel []byte) {
		if number == 3 {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else if sendPart(w, r, wheel, len(wheel)/(2*maxTries)) == 0 {
			fromStart.Add(1)
			<-r.Context().Done()
		}
	}
	var log bytes.Buffer
	_, err := Prepare(t.Context(), Options{Build: CPU, Log: &log})
	must(t, err)
	if fromStart.Load() != 1 || !strings.Contains(log.String(), "%)\n") || exists(m.cache, folderName(CPU)+".downloads") {
		t.Errorf("the download began %d times, and should show its progress and leave nothing behind:\n%.500s", fromStart.Load(), &log)
	}
}

func TestADownloadStartsOverWhereTheServerHasNoRanges(t *testing.T) {
	m := unsteadyMachine(t, time.Minute)
	m.serveWheel = func(w http.ResponseWriter, r *http.Request, number int, wheel []byte) {
		r.Header.Del("Range")
		sendPart(w, r, wheel, number*len(wheel)/2)
	}
	_, err := prepare(CPU)
	must(t, err)
}

func TestASilentServerIsGivenUp(t *testing.T) {
	m := unsteadyMachine(t, 100*time.Millisecond)
	m.serveWheel = func(_ http.ResponseWriter, r *http.Request, _ int, _ []byte) { <-r.Context().Done() }
	_, err := prepare(CPU)
	wantFailure(t, err, fault.Device, "nothing arrived for 100ms")
}

func TestTheNextSetupKeepsWhatArrivedIfItIsSound(t *testing.T) {
	for _, spoilt := range []bool{false, true} {
		m := unsteadyMachine(t, time.Minute)
		var down atomic.Bool
		var fromStart atomic.Int32
		down.Store(true)
		m.serveWheel = func(w http.ResponseWriter, r *http.Request, number int, wheel []byte) {
			limit := len(wheel)
			if number == 1 {
				if limit /= 2; spoilt {
					wheel = make([]byte, len(wheel))
				}
			} else if down.Load() {
				w.WriteHeader(http.StatusBadGateway)
				return
			}
			if r.Header.Get("Range") == "" {
				fromStart.Add(1)
			}
			sendPart(w, r, wheel, limit)
		}
		_, err := prepare(CPU)
		wantFailure(t, err, fault.Device, "502")
		down.Store(false)
		_, err = prepare(CPU)
		must(t, err)
		if again := fromStart.Load() > 1; again != spoilt {
			t.Errorf("with a first half that is spoilt (%v), the download began %d times", spoilt, fromStart.Load())
		}
	}
}

func TestTheWheelIsTheBuildAskedFor(t *testing.T) {
	cudaFiles := append([]string{"torch/lib/libtorch_cuda.so"}, torchFiles...)
	for _, c := range []struct {
		build Build
		label string
		files []string
		says  string
	}{
		{CUDA, "+cpu", torchFiles, "only other builds"},
		{CPU, "+rocm7.1", torchFiles, "only other builds"},
		{CUDA, "", torchFiles, "has no CUDA"},
		{CPU, "", cudaFiles, "is the CUDA build"},
	} {
		m := newMachine(t)
		m.publish(t, "torch", Version+c.label, "", c.files...)
		_, err := prepare(c.build)
		if wantFailure(t, err, fault.Device, c.says); installed(c.build) != "" {
			t.Errorf("the wheel %q is installed as the %s build", c.label, c.build)
		}
	}
	for _, build := range []Build{CPU, CUDA} {
		m := newMachine(t)
		var page []byte
		for _, label := range []string{"+xpu", "+cu128", "+cpu"} {
			m.publish(t, "torch", Version+label, "", map[bool][]string{true: cudaFiles, false: torchFiles}[label == "+cu128"]...)
			page = append(page, m.pages["/index/torch/"]...)
		}
		m.pages["/index/torch/"] = page
		paths, err := prepare(build)
		if must(t, err); hasCUDA(paths.Root) != (build == CUDA) {
			t.Errorf("an index with all builds gave the wrong one for %s", build)
		}
	}
}

func TestAnOldLibtorchIsPassedOver(t *testing.T) {
	const header = "include/torch/csrc/api/include/torch/version.h"
	for minor, usable := range map[int]bool{5: false, 7: false, 8: true, 10: true} {
		m := newMachine(t)
		m.publish(t, "torch", Version+"+cpu", "", torchFiles...)
		root := fakeLibtorch(t, "torch/"+header)
		must(t, os.WriteFile(filepath.Join(root, header), fmt.Appendf(nil, "#define TORCH_VERSION_MAJOR 2\n\n#define TORCH_VERSION_MINOR %d\n", minor), 0o644))
		m.program(t, "python3", "echo "+root)
		var log bytes.Buffer
		paths, err := Prepare(t.Context(), Options{Build: CPU, Log: &log})
		if must(t, err); (paths.Root == root) != usable || strings.Contains(log.String(), "passing over") == usable {
			t.Errorf("beside 2.%d, the libtorch is %s:\n%s", minor, paths.Root, &log)
		}
		if t.Setenv("LIBTORCH", root); !usable {
			_, err = prepare(CPU)
			wantFailure(t, err, fault.Device, fmt.Sprintf("is version 2.%d, and torchmfc needs 2.8", minor))
		}
	}
}

func TestALinkToLibtorchFindsTheWheelsCUDA(t *testing.T) {
	newMachine(t)
	root := fakeLibtorch(t, "nvidia/cuda_nvrtc/lib/libnvrtc.so.12", "nvidia/cuda_runtime/include/cuda_runtime.h",
		"nvidia/cuda_runtime/include/cuda.h", "triton/backends/nvidia/include/crt/host_config.h")
	link := filepath.Join(t.TempDir(), "libtorch")
	must(t, os.Symlink(root, link))
	if !slices.Equal(NVRTCs(link), NVRTCs(root)) || !strings.Contains(NVRTCs(link)[0], "cuda_nvrtc") || len(cudaHeaders(link)) != 3 {
		t.Errorf("through the link, NVRTC is in %v and the headers are in %v", NVRTCs(link), cudaHeaders(link))
	}
}
