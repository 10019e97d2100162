package libtorch

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
)

// Version is the release of libtorch that is installed where there is none.
const Version = "2.10.0"

// nvrtcOnly stands for NVRTC without libtorch, with which a machine with no GPU can compile the kernels.
const nvrtcOnly Build = "nvrtc"

// complete is the file that ends an installation. Conda's environments cannot be moved into place.
const complete = ".complete"

func folderName(build Build) string {
	if build == nvrtcOnly {
		return "nvrtc"
	}
	return fmt.Sprintf("libtorch-%s-%s", Version, build)
}

// installed returns the folder with lib/ of a finished installation in the cache, or "".
func installed(build Build) string {
	cache, err := CacheDir()
	folder := filepath.Join(cache, folderName(build))
	if err != nil || !exists(folder, complete) {
		return ""
	}
	for _, insideWheel := range []string{"torch", "nvidia/cuda_nvrtc"} {
		if exists(folder, insideWheel, "lib") {
			return filepath.Join(folder, insideWheel)
		}
	}
	return folder
}

// InstallNVRTC puts NVRTC alone into the cache, unless it is there.
func InstallNVRTC(ctx context.Context, log io.Writer) error { return install(ctx, nvrtcOnly, log) }

// installLibtorch puts the pinned libtorch into the cache and returns its root.
func installLibtorch(ctx context.Context, o Options) (string, error) {
	if o.Install == Never || o.Install == UnlessForbidden && os.Getenv("TORCHMFC_NO_INSTALL") != "" {
		return "", fault.Device.Errorf("no libtorch %s or later found; run `torchmfc setup`, or set LIBTORCH", oldestVersion)
	}
	if _, err := findCompiler(); err != nil {
		return "", err // Better now than after the download.
	}
	build := o.Build.Resolve()
	err := install(ctx, build, o.Log)
	return installed(build), err
}

func install(ctx context.Context, build Build, log io.Writer) error {
	cache, err := CacheDir()
	if err != nil {
		return err
	}
	folder := filepath.Join(cache, folderName(build))
	done := filepath.Join(folder, complete)
	return once(ctx, done, folder+".lock", log, func() error {
		fmt.Fprintf(log, "installing %s into %s; this happens once\n", folderName(build), cache)
		if err := os.RemoveAll(folder); err != nil {
			return fault.Storage.Wrap(err)
		}
		if err := download(ctx, build, folder, log); err != nil {
			_ = os.RemoveAll(folder)
			return cmp.Or(context.Cause(ctx), fault.Device.Errorf(
				"install %s: %w\nrun `torchmfc setup` to try again, or set LIBTORCH to a copy of your own", folderName(build), err))
		}
		return fault.Storage.Wrap(os.WriteFile(done, nil, 0o644))
	})
}

// download takes conda-forge's build where there is a program for it, and otherwise PyTorch's wheel.
func download(ctx context.Context, build Build, folder string, log io.Writer) error {
	if index := os.Getenv("TORCHMFC_WHEEL_INDEX"); index != "" {
		return fromWheels(ctx, index, build, folder, log)
	}
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if conda, err := exec.LookPath(name); err == nil {
			began := time.Now()
			defer showProgress(log, func() string {
				return fmt.Sprintf("%s has been at work for %v", name, time.Since(began).Round(time.Second))
			})()
			return fromConda(ctx, conda, build, folder)
		}
	}
	return fromWheels(ctx, wheelIndexes[build], build, folder, log)
}

func fromConda(ctx context.Context, conda string, build Build, folder string) error {
	blas, target := "mkl", "linux-64"
	if runtime.GOARCH == "arm64" {
		blas, target = "generic", "linux-aarch64"
	}
	packages := map[Build][]string{
		CPU:       {fmt.Sprintf("libtorch=%s=cpu_%s*", Version, blas)},
		CUDA:      {fmt.Sprintf("libtorch=%s=cuda129_%s*", Version, blas), "cuda-cudart-dev", "cuda-crt-dev_" + target},
		nvrtcOnly: {"cuda-nvrtc=12.9"},
	}[build]
	args := []string{"create", "--yes", "--quiet", "--prefix", folder, "--override-channels", "--channel", "conda-forge"}
	command := exec.CommandContext(ctx, conda, append(args, packages...)...)
	command.Env = append(os.Environ(), "CONDA_OVERRIDE_CUDA=12.9") // An image is built where there is no GPU.
	if out, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(conda), err, bytes.TrimSpace(out))
	}
	return nil
}
