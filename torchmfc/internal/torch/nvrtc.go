package torch

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"unsafe"

	"github.com/google/renameio/v2"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/torch/libtorch"
)

// ErrNoNVRTC says that NVIDIA's run-time compiler is missing. It comes with every CUDA libtorch.
var ErrNoNVRTC = fault.Device.Errorf("NVRTC was not found; run `torchmfc setup --nvrtc`, or set TORCHMFC_NVRTC")

// foundNVRTC is set once NVRTC has been found. Until then each call looks again, since set-up may have installed it.
var foundNVRTC atomic.Pointer[library]

func openNVRTC() (library, error) {
	if nvrtc := foundNVRTC.Load(); nvrtc != nil {
		return *nvrtc, nil
	}
	if err := Load(context.Background()); err != nil {
		return library{}, err
	}
	for _, path := range libtorch.NVRTCs(loaded.Load().paths.Root) {
		if nvrtc, err := openLibrary(path); err == nil {
			// NVRTC opens this by name, which finds it outside the search path only if it is loaded.
			builtins, _ := filepath.Glob(filepath.Join(filepath.Dir(path), "libnvrtc-builtins.so.*"))
			if filepath.IsAbs(path) && len(builtins) > 0 {
				_, _ = openLibrary(builtins[0])
			}
			foundNVRTC.Store(&nvrtc)
			return nvrtc, nil
		}
	}
	return library{}, ErrNoNVRTC
}

// NVRTCVersion returns the version of the compiler that [CompileCUDA] uses, such as "12.9".
func NVRTCVersion() (version string, err error) {
	nvrtc, err := openNVRTC()
	if err != nil {
		return "", err
	}
	defer catch(&err)
	var major, minor int32
	nvrtc.call("nvrtcVersion", uintptr(unsafe.Pointer(&major)), uintptr(unsafe.Pointer(&minor)))
	return fmt.Sprintf("%d.%d", major, minor), nil
}

// CompileCUDA compiles C++17 source, which can include no header, to machine code for the compute
// capability arch, such as 90. It needs no GPU. The name appears in the compiler's messages, which
// are part of the error. Images are cached on disk where the cache can be written.
func CompileCUDA(source, name string, arch int) ([]byte, error) {
	version, err := NVRTCVersion()
	if err != nil {
		return nil, err
	}
	if arch, err = nearestArch(arch); err != nil {
		return nil, err
	}
	options := []string{fmt.Sprintf("--gpu-architecture=sm_%d", arch), "--std=c++17"}
	cache, err := libtorch.CacheDir()
	if err != nil {
		return compile(source, name, options)
	}
	key := sha256.Sum256(fmt.Appendln(nil, version, options, name, source))
	path := filepath.Join(cache, "kernels", fmt.Sprintf("%x.cubin", key[:16]))
	if image, err := os.ReadFile(path); err == nil {
		return image, nil
	}
	image, err := compile(source, name, options)
	if err == nil && os.MkdirAll(filepath.Dir(path), 0o755) == nil {
		_ = renameio.WriteFile(path, image, 0o644) // Without the cache, the next start is only slower.
	}
	return image, err
}

// nearestArch returns the newest architecture that NVRTC knows and whose machine code runs on arch.
// That is one with the same major version, and a minor version that is no higher.
func nearestArch(arch int) (nearest int, err error) {
	nvrtc, err := openNVRTC()
	if err != nil {
		return 0, err
	}
	defer catch(&err)
	var count int32
	nvrtc.call("nvrtcGetNumSupportedArchs", uintptr(unsafe.Pointer(&count)))
	known := make([]int32, count+1)
	nvrtc.call("nvrtcGetSupportedArchs", uintptr(unsafe.Pointer(&known[0])))
	for _, k := range known[:count] {
		if int(k)/10 == arch/10 && int(k) <= arch {
			nearest = max(nearest, int(k))
		}
	}
	if nearest == 0 {
		return 0, fault.Device.Errorf("this NVRTC cannot compile for compute capability %d.%d; set TORCHMFC_NVRTC to one that can", arch/10, arch%10)
	}
	return nearest, nil
}

func compile(source, name string, options []string) (image []byte, err error) {
	nvrtc, err := openNVRTC()
	if err != nil {
		return nil, err
	}
	defer catch(&err)
	var program uintptr
	if status := nvrtc.call("nvrtcCreateProgram", uintptr(unsafe.Pointer(&program)),
		uintptr(unsafe.Pointer(cString(source))), uintptr(unsafe.Pointer(cString(name+".cu"))), 0, 0, 0); status != 0 {
		return nil, fmt.Errorf("compile %s: NVRTC status %d", name, status)
	}
	defer func() { nvrtc.call("nvrtcDestroyProgram", uintptr(unsafe.Pointer(&program))) }()
	output := func(getter string) []byte {
		var size int
		nvrtc.call(getter+"Size", program, uintptr(unsafe.Pointer(&size)))
		data := make([]byte, size+1)
		nvrtc.call(getter, program, uintptr(unsafe.Pointer(&data[0])))
		return data[:size]
	}

	var pins runtime.Pinner
	defer pins.Unpin()
	texts := make([]*byte, len(options))
	for i, option := range options {
		texts[i] = cString(option)
		pins.Pin(texts[i])
	}
	if status := nvrtc.call("nvrtcCompileProgram", program, uintptr(len(texts)), uintptr(unsafe.Pointer(&texts[0]))); status != 0 {
		return nil, fmt.Errorf("compile %s: NVRTC status %d\n%s", name, status, goString(unsafe.SliceData(output("nvrtcGetProgramLog"))))
	}
	return output("nvrtcGetCUBIN"), nil
}
