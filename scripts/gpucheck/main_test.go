package main

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestEveryStepRunsAndIsJudged(t *testing.T) {
	cases := []struct {
		script, says string // says is empty for a pass
		limit        time.Duration
	}{
		{`echo lost >&2; exit 4`, "exit status 4", time.Minute},
		{`sleep 600; true`, "deadline exceeded", 50 * time.Millisecond},
		{`true`, "no JSON", time.Minute},
		{`echo '{"engine":"fused","optimal":-2,"gap":0.003}'`, "not within 0.1%", time.Minute},
		{`echo '{"engine":"plain","optimal":-2,"gap":0.001}'`, "not fused", time.Minute},
		{`echo '{"engine":"fused","optimal":-2,"gap":0.001}'`, "", time.Minute},
	}
	var steps []step
	for _, c := range cases {
		steps = append(steps, step{c.script, c.limit, []string{"sh", "-c", c.script}, nearOptimum})
	}
	path := filepath.Join(t.TempDir(), "report.json")
	read := func() (r report) {
		text, err := os.ReadFile(path)
		if err != nil || json.Unmarshal(text, &r) != nil {
			t.Fatalf("%v: %s", err, text)
		}
		return r
	}
	err := runAll(t.Context(), io.Discard, path, steps)
	r := read()
	if err == nil || r.Passed || len(r.Steps) != len(cases) || r.Steps[0].Log != "lost\n" {
		t.Fatalf("got %v and %+v", err, r)
	}
	for i, c := range cases {
		if o := r.Steps[i]; o.Passed != (c.says == "") || !strings.Contains(o.Error, c.says) {
			t.Errorf("%s: got %+v", c.script, o)
		}
	}
	if err := runAll(t.Context(), io.Discard, path, steps[len(steps)-1:]); err != nil || !read().Passed {
		t.Errorf("a step that passes gave %v", err)
	}
}
