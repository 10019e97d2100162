package torch

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
)

const shiftSource = `extern "C" __global__ void shift(float* x, int n, float by) {
  extern __shared__ float spare[];
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  spare[threadIdx.x] = by;
  if (i < n) x[i] += spare[threadIdx.x];
}`

func TestCompileCUDA(t *testing.T) {
	if _, err := NVRTCVersion(); errors.Is(err, ErrNoNVRTC) && os.Getenv("TORCHMFC_CI") == "" {
		t.Skip(err)
	}
	cache := t.TempDir()
	t.Setenv("TORCHMFC_CACHE", cache)
	for _, arch := range []int{80, 90, 99} {
		if image, err := CompileCUDA(shiftSource, "shift", arch); err != nil || !bytes.HasPrefix(image, []byte("\x7fELF")) {
			t.Fatalf("got %d bytes and error %v, want an ELF image", len(image), err)
		}
	}
	if _, err := CompileCUDA("\nint x = nonsense;", "wrong", 90); err == nil || !strings.Contains(err.Error(), "wrong.cu(2)") {
		t.Errorf("got %v, want the compiler's message", err)
	}
	if _, err := CompileCUDA(shiftSource, "shift", 990); !errors.Is(err, fault.Device) {
		t.Errorf("an unknown family of GPUs gave %v", err)
	}
	// The made-up 9.9 runs the code of 9.0.
	if images, _ := filepath.Glob(filepath.Join(cache, "kernels/*")); len(images) != 2 {
		t.Errorf("the cache holds %v, want an image for each architecture", images)
	}
}

// buildLibrary compiles C source to a shared library.
func buildLibrary(t *testing.T, source string, flags ...string) (path string) {
	path = filepath.Join(t.TempDir(), "library.so")
	compiler := exec.Command("g++", append([]string{"-shared", "-fPIC", "-x", "c", "-", "-x", "none", "-o", path}, flags...)...)
	compiler.Stdin = strings.NewReader(source)
	if out, err := compiler.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return path
}

func TestHostFunction(t *testing.T) {
	path := buildLibrary(t, `void fill(void** a) {
		float* x = *(float**)a[0];
		x[0] = *(int*)a[1], x[1] = *(float*)a[2], x[2] = *(long*)a[3] >> 40, x[3] = !*(void**)a[4];
	}`)
	if _, err := LoadHostFunction(path, "absent"); err == nil {
		t.Error("found a function that is not there")
	}
	fill, err := LoadHostFunction(path, "fill")
	if err != nil {
		t.Fatal(err)
	}
	inSession(t, func(s *Session) {
		x := s.Zeros(Options{}, 4)
		fill.Call(x, -3, float32(0.5), int64(7<<40), Tensor{})
		wantValues(t, "arguments", x, -3, 0.5, 7, 1)
		wantError(t, s, fault.Internal, "does not fit", func() { fill.Call(x, 1<<31) })
		wantError(t, s, fault.Internal, "float64", func() { fill.Call(x, 1.5) })
	})
}

var onGPU = Options{Device: CUDA(0)}

func inGPUSession(t *testing.T, f func(s *Session)) {
	inSession(t, func(s *Session) {
		if err := s.CheckGPU(onGPU.Device); err != nil {
			t.Skip(err)
		}
		s.UseDevice(onGPU.Device)
		f(s)
	})
}

func TestGPUOperators(t *testing.T) {
	inGPUSession(t, func(s *Session) {
		checkNoise(t, s, onGPU.Device)
		checkAdam(t, s, onGPU)
		if free, total := s.GPUMemory(); free <= 0 || free > total || total != s.GPU(onGPU.Device).Memory {
			t.Errorf("%d of %d bytes are free on %+v", free, total, s.GPU(onGPU.Device))
		}
		wantError(t, s, fault.Device, "out of memory", func() { s.Empty(onGPU, 1<<45) })
	})
}

func TestGPUGraphReplaysKernelsAndGradients(t *testing.T) {
	inGPUSession(t, func(s *Session) {
		image, err := CompileCUDA(shiftSource, "shift", s.GPU(onGPU.Device).Arch)
		if err != nil {
			s.Fail(err)
		}
		shift := s.LoadKernel(image, "shift")
		grid := Grid{Blocks: 2, Threads: 32, SharedBytes: 60000, Cooperative: true}
		input, output := s.Zeros(onGPU, 2), s.Zeros(onGPU, 2)
		step := func() {
			x := input.MulScalar(1)
			shift.Launch(grid, x, 2, float32(1))
			x = x.Leaf()
			output.CopyFrom(s.Grad([]Tensor{square(x).SumAll()}, []Tensor{x}, nil)[0])
		}
		s.Scope(step)
		wantValues(t, "eager", output, 2, 2)
		if s.Try(func() { s.Capture(func() { output.Float32s() }) }) == nil {
			t.Error("a capture that waits for the GPU succeeded")
		}
		graph := s.Capture(step)
		for _, v := range []float32{1, 5} {
			input.Load([]float32{v, -v})
			graph.Replay()
			wantValues(t, "replayed", output, float64(2+2*v), float64(2-2*v))
		}
		grid.Blocks = shift.MaxBlocks(grid.Threads, grid.SharedBytes)
		s.Scope(step)
		grid.Blocks++
		wantError(t, s, fault.Device, "cooperative", step)
	})
}
