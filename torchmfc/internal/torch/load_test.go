package torch

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
)

func TestAFailedSetUpIsTriedAgain(t *testing.T) {
	defer loaded.Store(loaded.Swap(nil))
	t.Run("a missing shim", func(t *testing.T) {
		t.Setenv("TORCHMFC_SHIM", t.TempDir()+"/absent.so")
		if err := Load(t.Context()); !errors.Is(err, fault.Device) {
			t.Errorf("got %v", err)
		}
	})
	t.Run("while another caller sets up", func(t *testing.T) {
		loading <- struct{}{}
		defer func() { <-loading }()
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if err := Load(ctx); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	})
	if err := Load(t.Context()); err != nil {
		t.Error(err)
	}
}

// The stand-in for cuSPARSE searches a folder with an older linker, as it would with one on LD_LIBRARY_PATH.
func TestAWheelsOwnJITLinkerComesFirst(t *testing.T) {
	const name = "libnvJitLink.so.99"
	site := t.TempDir()
	install := func(folder, source string) string {
		path := filepath.Join(site, folder, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.Rename(buildLibrary(t, source, "-Wl,-soname,"+name), path)); err != nil {
			t.Fatal(err)
		}
		return path
	}
	older, own := install("torch", "void older(void) {}"), install("nvidia/nvjitlink/lib", "void newer(void) {}")
	sparse := buildLibrary(t, "void newer(void); void use(void) { newer(); }", own, "-Wl,-rpath,"+filepath.Dir(older))
	if _, err := openLibrary(sparse); err == nil {
		t.Fatal("the older linker was enough")
	}
	preloadJITLinker(filepath.Join(site, "torch"))
	if _, err := openLibrary(sparse); err != nil {
		t.Error(err)
	}
}
