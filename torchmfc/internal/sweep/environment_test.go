package sweep

import (
	"os"
	"path/filepath"
	"testing"
)

func TestRelativePathsInTheEnvironmentReachEveryPoint(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.MkdirAll(filepath.Join("deps", "torch"), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("LIBTORCH", "deps/torch")
	t.Setenv("TORCHMFC_CACHE", "deps")
	t.Setenv("TORCHMFC_NVRTC", "libnvrtc.so.12")
	o := options(t, 1)
	o.Train = []string{"/bin/sh", "-c", `test -d "$LIBTORCH" && test -d "$TORCHMFC_CACHE" && test "$TORCHMFC_NVRTC" = libnvrtc.so.12 && echo '{"cost": 1}'`, "train"}
	grid := mustLoad(t, `problem = "die"`)
	if _, err := grid.Run(t.Context(), grid.Points, o); err != nil {
		t.Fatal(err)
	}
	wantColumn(t, o, "status", "done")
}
