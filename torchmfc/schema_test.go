package torchmfc_test

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/torchmfc/torchmfc/torchmfc"
)

// validator returns a function that checks a problem's text against the schema, as an editor does.
func validator(t *testing.T) func(text string) error {
	t.Helper()
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(torchmfc.Schema()))
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("schema.json", document); err != nil {
		t.Fatal(err)
	}
	schema := compiler.MustCompile("schema.json")
	return func(text string) error {
		var file map[string]any
		if err := toml.Unmarshal([]byte(text), &file); err != nil {
			t.Fatal(err)
		}
		encoded, err := json.Marshal(withoutInf(file))
		if err != nil {
			t.Fatal(err)
		}
		instance, err := jsonschema.UnmarshalJSON(bytes.NewReader(encoded))
		if err != nil {
			t.Fatal(err)
		}
		return schema.Validate(instance)
	}
}

// withoutInf puts null for each infinite number, as Taplo does.
func withoutInf(value any) any {
	switch v := value.(type) {
	case map[string]any:
		for key := range v {
			v[key] = withoutInf(v[key])
		}
	case []any:
		for i := range v {
			v[i] = withoutInf(v[i])
		}
	case float64:
		if math.IsInf(v, 0) {
			return nil
		}
	}
	return value
}

func TestSchemaAcceptsEveryProblem(t *testing.T) {
	validate, count := validator(t), 0
	for _, dir := range []string{"../problems", "testdata"} {
		err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || filepath.Ext(path) != ".toml" {
				return err
			}
			text, err := os.ReadFile(path)
			if count++; err == nil {
				if err := validate(string(text)); err != nil {
					t.Errorf("%s: %v", path, err)
				}
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if count <= len(torchmfc.Bundled()) {
		t.Errorf("only %d files were found", count)
	}
}

func TestSchemaRefusesWhatTheLoaderDoes(t *testing.T) {
	const good = `kind = "control"
params = {low = 1, planner = 2}
time = {horizon = 1, steps = 4}
state.x = {init = 0, d = "u*dt", range = [-1, inf], boundary = "reflect"}
control.u = {max = "low", common = false}
cost = {running = {effort = "u^2"}, terminal = "x"}
[train]
solution = "planner"
embedding = "moments"
max-time = "90s"
paper = {particles = "10*low", box = [0, 1], no-report = true}
`
	validate := validator(t)
	check := func(text string) error {
		p, err := torchmfc.ParseProblem(text, nil)
		if err == nil {
			_, err = p.Check(t.Context(), torchmfc.Settings{}, torchmfc.Hardware{Threads: 1})
		}
		return err
	}
	if invalid, refused := validate(good), check(good); invalid != nil || refused != nil {
		t.Fatalf("the schema gives %v, and the loader %v", invalid, refused)
	}
	for right, wrong := range map[string]string{
		"params": "parameters", "horizon": "horizont", "range": "rang", "max =": "maxi =", "terminal": "final", "reflect": "bounce",
		`"control"`: `"stopping"`, `kind = "control"`: "", "false": `"no"`, "paper": "papers", "particles": "particle",
		"moments": "moment", "max-time": "max_time", "[train]": "space.y = \"0..1\"\n[train]", "solution = \"planner\"": `algorithm = "direct"`,
	} {
		text := strings.Replace(good, right, wrong, 1)
		if invalid, refused := validate(text), check(text); invalid == nil || refused == nil {
			t.Errorf("with %s for %s, the schema gives %v, and the loader %v", wrong, right, invalid, refused)
		}
	}
}

func TestFromInTrainIsAPath(t *testing.T) {
	p, err := torchmfc.LoadProblem("systemic-risk", "train.from=runs/absent-1.5")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := p.Check(t.Context(), torchmfc.Settings{}, torchmfc.Hardware{}); err == nil || !strings.Contains(err.Error(), "runs/absent-1.5") {
		t.Errorf("got %v, want an error that names the run", err)
	}
}
