package torchmfc

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

func TestImportsPointDownTheTableOfLayers(t *testing.T) {
	design, err := os.ReadFile("../docs/design.md")
	must(t, err)
	_, table, _ := strings.Cut(string(design), "## Layers")
	rows := map[string]int{}
	for i, row := range regexp.MustCompile("(?m)^\\| (`[^|]*) \\|").FindAllStringSubmatch(table, -1) {
		for name := range strings.SplitSeq(strings.ReplaceAll(row[1], "`", ""), ", ") {
			rows[name] = i + 1
		}
	}
	layer := func(path string) (name string, ours bool) {
		if name, ours = strings.CutPrefix(path, "github.com/torchmfc/torchmfc/"); strings.HasPrefix(name, "torchmfc/internal/") {
			name = strings.Split(name, "/")[2]
		}
		return name, ours && name != "problems"
	}
	listing, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...", "../cmd/...").Output()
	must(t, err)
	for line := range strings.Lines(string(listing)) {
		paths := strings.Fields(line)
		from, _ := layer(paths[0])
		if from == "testing" {
			continue
		} else if rows[from] == 0 {
			t.Errorf("%s is not in the table", from)
		}
		for _, path := range paths[1:] {
			if to, ours := layer(path); ours && to != from && rows[to] <= rows[from] {
				t.Errorf("%s imports %s, which is not below it", from, to)
			}
		}
	}
}
