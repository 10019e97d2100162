package report_test

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"image/png"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/torchmfc/torchmfc/torchmfc/internal/engine"
	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/job"
	"github.com/torchmfc/torchmfc/torchmfc/internal/policy"
	"github.com/torchmfc/torchmfc/torchmfc/internal/report"
	"github.com/torchmfc/torchmfc/torchmfc/internal/result"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/outside"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
)

var oneThread = engine.Options{Device: "cpu", Threads: 1}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contents(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	return content
}

func trained(t *testing.T, problem string, s settings.Settings, sets ...string) *policy.Stored {
	t.Helper()
	r, err := job.Train(t.Context(), job.Job{Problem: testbed.Load(t, problem, sets...), Settings: s, Dir: t.TempDir(), Hardware: oneThread})
	check(t, err)
	return r
}

func written(t *testing.T, r *policy.Stored) (page string) {
	t.Helper()
	page = r.Path("report.html")
	check(t, report.Write(t.Context(), r, oneThread, report.Destination{Path: page}))
	return page
}

// view is what testdata/probe.js saw.
type view struct {
	Title, Heading, Text string
	Faults               []string
	Labels               map[string][]string // by section
	Players              [][2]string         // the first and the last time
}

// browse opens a copy of the page, away from its figures, and fails on anything that the probe dislikes.
func browse(t *testing.T, page string, labels map[string][]string) (v view) {
	t.Helper()
	probed := filepath.Join(t.TempDir(), "page.html")
	check(t, os.WriteFile(probed, slices.Concat(contents(t, page), []byte("<script>"), contents(t, "testdata/probe.js"), []byte("</script>")), 0o600))
	found := regexp.MustCompile(`<body>probe:(.*?):`).FindSubmatch(outside.Browse(t, probed))
	if found == nil {
		t.Fatal("the probe did not finish")
	}
	text, err := url.PathUnescape(string(found[1]))
	check(t, errors.Join(err, json.Unmarshal([]byte(text), &v)))
	for _, fault := range v.Faults {
		t.Error(fault)
	}
	for section, wanted := range labels {
		for _, label := range wanted {
			if !slices.ContainsFunc(v.Labels[section], func(got string) bool { return strings.HasPrefix(got, label) }) {
				t.Errorf("section %s has no label %q among %q", section, label, v.Labels[section])
			}
		}
	}
	return v
}

func TestPagesInABrowser(t *testing.T) {
	small := settings.Settings{Particles: 16, Iterations: 10}
	for _, c := range []struct {
		problem  string
		settings settings.Settings
		steps    string
		labels   map[string][]string
		players  [][2]string
	}{
		{"systemic-risk", small, "5", map[string][]string{
			"training": {"exact optimum"}, "feedback": {"x", "u", "exact", "t = 0.8"}, "population": {"x", "t = 1"}, "cost": {"running", "terminal"},
		}, [][2]string{{"t = 0", "t = 1"}}},
		{"flocking", small, "4", map[string][]string{
			"feedback": {"a[0]", "a[1]"}, "slices": {"a[1]", "x[0]", "v[1]", "t = 3"}, "population": {"x[0]", "x[1]", "v[0]", "v[1]"}, "series": {"distance"}, "cost": {"near_miss"},
		}, [][2]string{{"t = 0", "t = 4"}, {"t = 0", "t = 4"}}},
		{"die", settings.Settings{Iterations: 10}, "5", map[string][]string{
			"training": {"exact optimum"}, "mass": {"x", "moving", "stopped"}, "stopping": {"stopping probability"},
		}, [][2]string{{"n = 0", "n = 5"}}},
		{"drones", settings.Settings{Iterations: 3, Algorithm: "dynamic", Policy: "synchronous"}, "6", map[string][]string{
			"mass": {"row", "col", "letter"}, "stopping": {"n = 5"}, "totals": {"stopped"},
		}, [][2]string{{"n = 0", "n = 6"}}},
	} {
		t.Run(c.problem, func(t *testing.T) {
			v := browse(t, written(t, trained(t, c.problem, c.settings, "time.steps="+c.steps)), c.labels)
			if v.Heading != c.problem || !slices.Equal(v.Players, c.players) {
				t.Errorf("the page is of %q, and its animations run through %q", v.Heading, v.Players)
			}
		})
	}
}

func TestAUsersTextStaysText(t *testing.T) {
	r := trained(t, "testdata/hostile.toml", settings.Settings{Particles: 8, Iterations: 5})
	page := written(t, r)

	files, err := filepath.Glob(r.Path("report-figures", "*.svg"))
	check(t, err)
	if len(files) != 7 {
		t.Errorf("the figures are %q", files)
	}
	for _, file := range files {
		svg := contents(t, file)
		if err := xml.Unmarshal(svg, new(struct{})); err != nil || bytes.Contains(svg, []byte("<script")) {
			t.Errorf("%s is not plain SVG: %v", file, err)
		}
		_, err := png.Decode(bytes.NewReader(contents(t, strings.TrimSuffix(file, "svg")+"png")))
		check(t, err)
	}

	v := browse(t, page, map[string][]string{"feedback": {"θ", "the_res"}, "series": {"<text >&amp;"}, "cost": {"</text></svg>"}})
	if v.Title != "<script>" || v.Heading != "<script>" || !strings.Contains(v.Text, r.Problem.Description) {
		t.Errorf("the page has the title %q and the text %q", v.Title, v.Text)
	}
}

func TestSizeDoesNotGrowWithThePopulation(t *testing.T) {
	r := trained(t, "price-impact", settings.Settings{Particles: 800, Iterations: 1}, "time.steps=100")
	sizes := map[int]int{}
	for _, particles := range []int{800, 100_000} {
		r.Manifest.Settings.Particles = particles
		sizes[particles] = len(contents(t, written(t, r)))
		files, err := filepath.Glob(r.Path("report-figures", "*"))
		check(t, err)
		for _, file := range files {
			sizes[particles] += len(contents(t, file))
		}
	}
	// The same number of points is drawn, and their digits and pixels vary a little.
	if sizes[800] > 5e6 || float64(sizes[100_000]) > 1.05*float64(sizes[800]) {
		t.Errorf("the bytes by population are %v", sizes)
	}
}

func TestARunInProgressHasAPage(t *testing.T) {
	r := trained(t, "die", settings.Settings{Iterations: 3})
	r.Result = nil
	if page := contents(t, written(t, r)); !bytes.Contains(page, []byte("Training has not finished")) || !bytes.Contains(page, []byte(`id="mass"`)) {
		t.Error("the page lacks its note or its figures")
	}
}

func TestAPageReplacesOnlyAPage(t *testing.T) {
	r := trained(t, "die", settings.Settings{Iterations: 3})
	written(t, r)
	written(t, r)
	check(t, os.WriteFile(r.Path("mine.html"), []byte("mine"), 0o600))
	for _, name := range []string{"mine.html", "run.json"} {
		before := contents(t, r.Path(name))
		if err := report.Write(t.Context(), r, oneThread, report.Destination{Path: r.Path(name)}); !errors.Is(err, fault.Input) || !bytes.Equal(contents(t, r.Path(name)), before) {
			t.Errorf("writing to %s gave %v", name, err)
		}
	}
}

func TestEstimate(t *testing.T) {
	for want, e := range map[string]result.Estimate{
		"0.9216 ± 0.0018": {Mean: 0.921598, Stderr: 0.00181},
		"-11.94 ± 0.52":   {Mean: -11.9387, Stderr: 0.523},
		"0.1300 ± 0.0060": {Mean: 0.13, Stderr: 0.006},
		"1.65278":         {Mean: 119.0 / 72},
	} {
		if got := report.Estimate(e); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
