package cli

import (
	"go/build"
	"slices"
	"strings"
	"testing"
)

func TestTheCommandsAreClientsOfThePublicAPI(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	if err != nil {
		t.Fatal(err)
	}
	internal := slices.DeleteFunc(pkg.Imports, func(path string) bool { return !strings.Contains(path, "/internal/") })
	if len(internal) > 5 {
		t.Errorf("the commands import more than five internal packages: %q", internal)
	}
}
