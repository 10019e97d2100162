package needcgo

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestABuildWithoutCgoSaysWhatItNeeds(t *testing.T) {
	goWithoutCgo := func(args ...string) string {
		command := exec.Command("go", args...)
		command.Env = append(os.Environ(), "CGO_ENABLED=0")
		out, _ := command.CombinedOutput()
		return string(out)
	}
	if out := goWithoutCgo("build", "."); !strings.Contains(out, "needs cgo: install gcc and g++, and build on Linux with CGO_ENABLED=1") {
		t.Errorf("the build says %q", out)
	}
	if out := goWithoutCgo("list", "-deps", ".."); !strings.Contains(out, "/needcgo\n") {
		t.Errorf("the bridge does not wait for this package: %s", out)
	}
}
