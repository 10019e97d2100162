package problem_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/testing/testbed"
)

// small is a control problem for tests to edit.
const small = `kind = "control"
[params]
sigma = 0.5
[time]
horizon = 1.0
steps = 10
[noise]
W = "brownian()"
[common_noise]
B = "brownian()"
[let]
gap = "mean(x) - x"
[state.x]
init = 0
d = "u*dt + sigma*dW"
[control.u]
[cost]
running = "u^2"
terminal = "gap^2"
`

// edit replaces the first of each old text by the new one that follows it.
func edit(t testing.TB, text string, oldNew ...string) string {
	t.Helper()
	for pair := range slices.Chunk(oldNew, 2) {
		if !strings.Contains(text, pair[0]) {
			t.Fatalf("the text has no %q", pair[0])
		}
		text = strings.Replace(text, pair[0], pair[1], 1)
	}
	return text
}

// load reads the text as p.toml, beside the file data.csv.
func load(text, data string, sets ...string) (*problem.Problem, error) {
	return problem.Load(problem.FromFS("p.toml", []byte(text), fstest.MapFS{"data.csv": {Data: []byte(data)}}), sets)
}

func mustLoad(t *testing.T, text, data string, sets ...string) *problem.Problem {
	t.Helper()
	p, err := load(text, data, sets...)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func wantRefusal(t *testing.T, err error, parts ...string) {
	t.Helper()
	if !errors.Is(err, fault.Input) || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(err.Error(), part) }) {
		t.Errorf("got %.400v, want an input error with %q", err, parts)
	}
}

func TestBundledProblemsLoadWithTheirSimpleRules(t *testing.T) {
	rule := regexp.MustCompile(`--control '([^']*)'`)
	for _, name := range problem.Bundled() {
		p := testbed.Load(t, name)
		if p.Name != name || p.Description == "" {
			t.Errorf("%s has the name %q and the description %q", name, p.Name, p.Description)
		}
		for _, m := range rule.FindAllStringSubmatch(string(p.Source.Text), -1) {
			if _, err := p.Feedback(p.Graph.Fork(), m[1:]); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

func TestMistakesNameTheirLineAndCause(t *testing.T) {
	const move, start, noise, control = `d = "u*dt + sigma*dW"`, "init = 0", `W = "brownian()"`, "[control.u]"
	for _, c := range []struct{ old, new, place, says string }{
		{"sigma*dW", "simga*dW", "15:13 state.x.d", `did you mean "sigma"`},
		{"horizon", "Horizon", "5:1 time.Horizon", `did you mean "horizon"`},
		{"[state.x]", "[states.x]", "13:2", `did you mean "state"`},
		{`"control"`, `"contrl"`, "1:9", `did you mean "control"`},
		{`kind = "control"`, `format = 2`, "1:10", "format 1 only"},
		{move, "d = u*dt", "15:", "goes in quotes"},
		{move, "d = “u*dt”", "15:", "straight quotes"},
		{move, "d = '''\nu*dt\n  + sigma*dw'''", "17:11", `did you mean "dW"`},
		{start, start + "\n" + start, "15:", "already defined"},
		{"sigma = 0.5", "σ0 = 0.5", "3:1", `write "σ0" here`},
		{"[state.x]", "[state.θ]", "13:", `write "θ" here`},
		{"sigma = 0.5", "sigma = −0.5", "3:9", "typographic minus"},
		{"sigma = 0.5", "sigma\u00a0= 0.5", "3:6", "no-break space"},
		{start, "", "13:8 state.x.init", "missing"},
		{"steps = 10", "steps = 2.5", "6:9", "whole number"},
		{"horizon = 1.0", "horizon = -1", "5:11", "positive"},
		{"sigma = 0.5", "sigma = 0.5\nn = 3", "4:1", "number of the step"},
		{"sigma = 0.5", "sigma = 0.5\nT = 3", "4:1", "T is the horizon"},
		{"sigma = 0.5", "sigma = 0.5\nx = 3", "14:8", "already defined at p.toml:4:1"},
		{"sigma = 0.5", `sigma = "1/0"`, "3:10", "not a finite number"},
		{"sigma = 0.5", `sigma = "t"`, "3:10", "must be a constant"},
		{"sigma = 0.5", `my-sigma = 0.5`, "3:1", "cannot refer to"},
		{`"mean(x) - x"`, "\"far\"\nfar = \"2*gap\"", "12:8", "far -> gap -> far"},
		{"mean(x)", "sum(x)/N", "12:15", "number of particles"},

		{"u*dt", "u", "15:6", "*dt missing"},
		{"sigma*dW", "dW^2", "15:6", "linear"},
		{"sigma*dW", "sqrt(dt)*dW", "15:6", "sqrt(dt) or dt already"},
		{"sigma*dW", "(x*dt)^0.5*dW", "15:6", "sqrt(dt) or dt already"},
		{"gap^2", "x_T^2", "19:13", "write x for"},
		{"[cost]", "[reward]", "17:2", "known: common_noise, constraint, control, cost"},
		{"[params]", "[parameters]", "2:2", `did you mean "params"`},
		{noise, `W = "brownian(sigma)"`, "8:6", "a volatility goes in"},
		{noise, `W = "brownian"`, "8:6", "brownian(...)"},
		{"sigma*dW", "dW*dt", "15:6", "linear"},
		{"sigma*dW", "sigma*W", "15:19", "only the increment dW"},
		{"sigma*dW", "normal(0, 1)*dt", "15:13", "under a name in [noise]"},
		{"sigma*dW", "other.x*dt", "15:6", "inside pair_mean"},
		{"sigma*dW", "overall_mean(x)*dt", "15:6", "for costs"},
		{noise, "", "15:19", "declare W"},
		{noise, `dW = "brownian()"`, "15:19", "name the noise W"},
		{noise, `W = "normal(0, 1)"`, "15:19", "have an increment"},
		{noise, `W = "brownian(2)"`, "15:6", "x is a scalar, but this is a vector of length 2"},
		{noise, `W = "poisson(1 + u^2)"`, "8:6", "depends on the control u"},
		{noise, `W = "poisson(1 + mean(x)^2)"`, "8:6", "depends on the control u"},
		{noise, `W = "poisson(-1)"`, "8:6", "at least 0"},
		{noise, noise + "\n" + `Z = "markov([[0.9, 0.1], [0.2, 0.8]], 0)"`, "9:6", "sums to 1, not 0"},
		{noise, noise + "\n" + `k = "each_step(bernoulli(sigmoid(x)))"`, "9:16", "depends on the control u"},
		{noise, noise + "\n" + `k = "normal(x, 1)"`, "9:6", "cannot use a state"},
		{noise, noise + "\nk = 3", "9:5", "belongs in [params]"},
		{`B = "brownian()"`, `B = "each_step(normal(x, 1))"`, "10:6", "whole population shares"},
		{start, start + "\ndim = 2", "16:6", "one scalar draw would fill all 2"},
		{start, `init = "[1, 2] + normal(0, 1)"` + "\ndim = 2", "14:9", "one scalar draw would fill all 2"},
		{start, start + "\ncommon = true", "16:6", "only common values"},
		{start, `init = "u"`, "14:9", "cannot use a control"},
		{start, `init = "x"`, "14:9", "depends on itself"},
		{start, start + "\nnext = \"x\"", "13:8", "exactly one of d"},
		{start, start + "\nrange = [0, 1]", "13:8", "go together"},
		{start, start + "\nrange = [1, 2]\nboundary = \"clamp\"", "14:8", "outside its range"},
		{start, start + "\nrange = [0, inf]\nboundary = \"wrap\"", "15:", "must be finite"},
		{control, "[state.S]\ncommon = true\ninit = 0\nd = \"var(S)*dt\"\n" + control, "19:6", "overall_var"},
		{control, "[state.y]\ninit = 0\nd = \"y*dx\"\n" + control, "18:8", "name it in [let]"},

		{control, control + "\nmin = 1\nmax = 0", "17:7", "above max"},
		{control, control + "\nmax = \"mean(u)\"", "17:8", "cannot use a control"},
		{control, control + "\nmin = 2\nmax_norm = 1", "18:12", "no norm below 2"},
		{control, control + "\ndim = 2\nmin = [0, -inf]", "18:", "a control of their own"},
		{`"u^2"`, `"u^2*dt"`, "18:12", "multiplied by dt already"},
		{`"u^2"`, `"u*dW"`, "18:12", "increment of a noise"},
		{`"u^2"`, `"[u, u]"`, "18:12", "a cost is a scalar"},
		{`"gap^2"`, `"mean(u)"`, "19:13", "cannot use a control"},
		{`"gap^2"`, `"cvar(x, 95)"`, "19:13", "such as 0.95"},
		{"[cost]", "[policy]\nobserve = [\"t\", \"mean(u)\"]\n[cost]", "18:18", "cannot use a control"},
		{"[cost]", "[policy]\nembed = [\"t\"]\n[cost]", "18:", "no distribution to embed"},
		{"[cost]", "[train.papr]\n[cost]", "17:8", `did you mean "paper"`},
		{"[cost]", "[move]\n[cost]", "17:2", "has no [move]"},
		{"[cost]", "[data.p]\nrows = \"none.csv\"\n[cost]", "18:9", "cannot read"},
		{"[cost]", "[data.p]\nrows = \"C:\\data\\p.csv\"\n[cost]", "18:", "write a path with /"},
		{"[cost]", "[data.p]\nrows = \"my\\new.csv\"\n[cost]", "18:9", "write it with /"},
	} {
		_, err := load(edit(t, small, c.old, c.new), "")
		wantRefusal(t, err, "p.toml:"+c.place, c.says)
	}
}

func TestReasonableSpellingsLoad(t *testing.T) {
	for _, c := range [][]string{
		{"steps = 10", `steps = "T/0.1"`},
		{"sigma = 0.5", "sigma = 0.5\nT = 2", "horizon = 1.0", `horizon = "T"`},
		{"sigma = 0.5", "'σ' = 0.5\nmean = 1", "sigma*dW", "σ*mean*dW"},
		{"u*dt + sigma*dW", "dt*min(u, x/dt) - (dW + dB)/2"},
		{"u*dt + sigma*dW", "where(x > 0, u*dt, 0) + mean(u*dt) + dot([1, 2], [dW, dB])"},
		{`d = "u*dt + sigma*dW"`, `next = "x*exp(u*dt + dW)"`},
		{`"u^2"`, `"u*(1 + u*dt)"`},
		{"[control.u]", "[control.u]\nmin = -inf\nmax = \"inf\""},
		{"init = 0", "init = 0\ndim = 2", "sigma*dW", "[dW, dW]", `"gap^2"`, `"sumsq(gap)"`},
		{"init = 0", "init = 0\nrange = [0, inf]\nboundary = \"reflect\""},
	} {
		if _, err := load(edit(t, small, c...), ""); err != nil {
			t.Errorf("%q: %v", c, err)
		}
	}
}

func TestSetChangesDerivedParameters(t *testing.T) {
	p := testbed.Load(t, "crowd-motion", "target=[2,3]", "time.steps=200", "width=c0*2")
	for _, want := range []problem.Param{{Name: "waypoint", Value: []float64{2, 3}}, {Name: "width", Value: 0.2}} {
		if !slices.ContainsFunc(p.Params, func(got problem.Param) bool { return reflect.DeepEqual(got, want) }) || p.Steps != 200 {
			t.Errorf("%d steps and %v, want 200 and %v", p.Steps, p.Params, want)
		}
	}
	for set, says := range map[string]string{
		"widht=1": `"width"`, "steps=5": `"time.steps"`, "T=2": `"time.horizon"`, "time.step=5": `"steps"`,
		"width": "NAME=VALUE", "width=wide": `"wide"`, "state.y.init=0": `"y"`,
	} {
		_, err := p.With(set)
		wantRefusal(t, err, "--set", says)
	}
}

func featureNames(features []problem.Feature) (names []string) {
	for _, f := range features {
		names = append(names, f.Name)
	}
	return names
}

func TestWhatThePolicySees(t *testing.T) {
	for name, want := range map[string]string{
		"crowd-motion": "[t x[0] x[1]] [x[0] x[1]]",
		"ev-fleet":     "[t capacity price shock soc] [capacity soc]",
		"bank-crashes": "[t Z x] [x]",
		"kuramoto":     "[t omega th] [omega th]",
		"evacuation":   "[t w x[0] x[1]] [w x[0] x[1]]",
		"sir":          "[t S I] [S I]",
	} {
		c := testbed.Load(t, name).Control
		if got := fmt.Sprint(featureNames(c.Observe), featureNames(c.Embed)); got != want {
			t.Errorf("%s observes and embeds %s, want %s", name, got, want)
		}
	}
}

func TestFeedbackRefusals(t *testing.T) {
	p := mustLoad(t, small, "")
	for assignment, says := range map[string]string{
		"v=0": "known: u", "-x": "NAME=FORMULA", "u=mean(u)": "cannot use a control", "u=dW": "increment", "u=[1, 2]": "u is a scalar", "u=gapp": `"gap"`,
	} {
		_, err := p.Feedback(p.Graph.Fork(), []string{assignment})
		wantRefusal(t, err, "--control", says)
	}
}

func TestIdentityFollowsTheMathematics(t *testing.T) {
	base := edit(t, small, "[cost]", "[data.start]\nrows = \"data.csv\"\n[cost]", "init = 0", `init = "start.a"`)
	const data = "a,b\n1,2\n"
	want := mustLoad(t, base, data).Identity()
	for _, c := range []struct {
		text, data string
		same       bool
	}{
		{"name = \"other\" # a remark\n" + base + "[train]\nparticles = 5\n[report]\nr = \"start.b\"", data, true},
		{edit(t, base, "u*dt + sigma*dW", "u * dt+sigma * dW"), "B;A\r\n7;1,0\r\n", true},
		{base, "a,b\n1.5,2\n", false},
		{edit(t, base, "0.5", "0.6"), data, false},
		{edit(t, base, "gap^2", "gap^4"), data, false},
		{edit(t, base, "steps = 10", "steps = 11"), data, false},
	} {
		if same := mustLoad(t, c.text, c.data).Identity() == want; same != c.same {
			t.Errorf("the identity is the same: %v, for\n%s\n%s", same, c.text, c.data)
		}
	}
}

func TestTrainDefaults(t *testing.T) {
	p := mustLoad(t, small+"[train]\nparticles = \"100/sigma\"\nembedding = \"histogram-cnn\"\n[train.paper]\nparticles = 7\nbox = [0, \"sigma\"]", "")
	for preset, want := range map[string]map[string]any{
		"tuned": {"particles": 200.0, "embedding": "histogram-cnn"},
		"paper": {"particles": 7.0, "embedding": "histogram-cnn", "box": []float64{0, 0.5}},
	} {
		if got := p.TrainDefaults(preset); !reflect.DeepEqual(got, want) {
			t.Errorf("%s has %v, want %v", preset, got, want)
		}
	}
	wantRefusal(t, p.CheckTrainKeys([]problem.Key{{Name: "particles"}, {Name: "embeddings"}, {Name: "box"}}), "p.toml:22:1", `"embeddings"`)
}

func TestDataPathsAreRelativeToTheProblemFile(t *testing.T) {
	dir := t.TempDir()
	text := edit(t, small, "[cost]", "[data.start]\nrows = 'in\\a.csv'\n[cost]")
	if err := os.CopyFS(dir, fstest.MapFS{"p.toml": {Data: []byte(text)}, "in/a.csv": {Data: []byte("a\n1\n")}}); err != nil {
		t.Fatal(err)
	}
	p := testbed.Load(t, filepath.Join(dir, "p.toml"))
	if got := string(p.Source.Files[`in\a.csv`]); got != "a\n1\n" || p.Name != "p" {
		t.Errorf("problem %q read %q", p.Name, got)
	}
	_, err := problem.Read(filepath.Join(dir, "p"))
	wantRefusal(t, err, `p.toml"?`)
	_, err = problem.Read("flockng")
	wantRefusal(t, err, `"flocking"`)
}

// chain returns the small problem with a cost that is the end of a chain of lets, in which $ is the one before.
func chain(t *testing.T, link string, length int) string {
	var lets strings.Builder
	for i := range length {
		fmt.Fprintf(&lets, "a%d = %q\n", i+1, strings.ReplaceAll(link, "$", fmt.Sprint("a", i)))
	}
	return edit(t, small, "[let]\n", "[let]\na0 = \"x\"\n"+lets.String(), "u*dt", fmt.Sprintf("sum(a%d)*dt + u*dt", length))
}

// Each of these would take years, or all memory, if it were expanded as a tree.
func TestHugeFormulasAreAnsweredOrRefused(t *testing.T) {
	nested := func(open, closing string) string {
		return edit(t, small, "gap^2", strings.Repeat(open, 10_000)+"x"+strings.Repeat(closing, 10_000))
	}
	for name, c := range map[string]struct{ text, refusal string }{
		"doubling sum":     {chain(t, "$ + $", 60), ""},
		"doubling product": {chain(t, "sin($)*cos($)", 60), ""},
		"doubling pairs":   {chain(t, "pair_mean($*other.$ + $)", 60), ""},
		"long chain":       {chain(t, "sin($)", 5000), ""},
		"doubling where":   {chain(t, "where($ > 0, log($), exp($))", 60), "too many operations"},
		"long where":       {chain(t, "where(x > 0, sin($), 0)", 5000), "too many operations"},
		"doubling list":    {chain(t, "[$, $]", 60), "not matrices"},
		"wide products":    {chain(t, "sum(matmul(repeat(repeat($, 400), 400), repeat(repeat($, 400), 400)))", 60), "too many operations"},
		"brackets":         {nested("(", ")"), "split it with [let]"},
		"calls":            {nested("sin(", ")"), "split it with [let]"},
		"signs":            {nested("- ", ""), "split it with [let]"},
		"lists":            {small + "a = " + strings.Repeat("[", 10_000) + strings.Repeat("]", 10_000), "nest"},
		"keys":             {small + strings.Repeat("a.", 10_000) + "a = 1", "nest"},
		"lines":            {chain(t, "$", 10_000), "at most 10000 lines"},
		"size":             {small + strings.Repeat("#\n", 1<<20), "at most 1 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			p, err := load(c.text, "")
			if c.refusal != "" {
				wantRefusal(t, err, "p.toml", c.refusal)
			} else if err != nil {
				t.Error(err)
			} else if nodes := len(graph.Order(p.Control.States[0].Next)); nodes < 60 {
				t.Errorf("the move has only %d nodes", nodes)
			}
		})
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(small, "a\n1\n", "sigma=2")
	for _, name := range problem.Bundled() {
		src := testbed.Load(f, name).Source
		text, data := string(src.Text), ""
		for path, contents := range src.Files {
			text, data = strings.Replace(text, path, "data.csv", 1), fmt.Sprintf("%.300s", contents)
		}
		f.Add(regexp.MustCompile(`(?m)(^| +)# .*\n`).ReplaceAllString(text, "\n"), data, "time.steps=3")
	}
	f.Fuzz(func(t *testing.T, text, data, set string) {
		if _, err := load(text, data, strings.Fields(set)...); err != nil && !errors.Is(err, fault.Input) {
			t.Errorf("%v is not an input error", err)
		}
	})
}

// FuzzFormula reaches the formulas, which few mutations of a whole file do, in each place where one may stand.
func FuzzFormula(f *testing.F) {
	places := []string{"params.sigma", "let.gap", "noise.W", "common_noise.B", "state.x.init", "state.x.d", "control.u.max", "cost.running", "time.steps"}
	for i, text := range []string{
		"[[1, 2], [3, 4]][1][0]", "pair_mean(sin(other.x - x))", "poisson(1 + t)", "markov([[-1, 1], [1, -1]], 0)", "randint(0, 2) + normal(0, 1)",
		"where(x > 0, u*dt, dW)", "matmul(cov([x, t]), repeat(n, 2))[x < 1]", "overall_var(x) + others_mean(x*other.u)", "T/0.1",
	} {
		f.Add(uint8(i), text)
	}
	f.Fuzz(func(t *testing.T, place uint8, text string) {
		if _, err := load(small, "", places[int(place)%len(places)]+"="+text); err != nil && !errors.Is(err, fault.Input) {
			t.Errorf("%v is not an input error", err)
		}
	})
}

func TestTheReferencesWholeFilesLoad(t *testing.T) {
	page, err := os.ReadFile("../../../docs/problem-files.md")
	if err != nil {
		t.Fatal(err)
	}
	files := regexp.MustCompile("(?s)```toml\n(kind = .*?)```").FindAllSubmatch(page, -1)
	if len(files) != 2 {
		t.Fatalf("the page has %d whole files, want one of each kind", len(files))
	}
	for _, file := range files {
		mustLoad(t, string(file[1]), "")
	}
}
