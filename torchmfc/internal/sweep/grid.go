// Package sweep trains every point of a grid of problems, parameters and flags.
//
// Each point is a process of `torchmfc train` with a run folder of its own. A point that fails
// therefore cannot harm the others, and a sweep resumes because each of its runs does.
package sweep

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
)

// MaxPoints is the size of the largest grid.
const MaxPoints = 100_000

// Grid is a sweep file.
type Grid struct {
	Axes   []string // the names of the settings that vary
	Points []Point

	dir string // the file's folder, from which its relative paths start
}

// Point is one run of a sweep.
type Point struct {
	Index  int      `json:"index"`
	Name   string   `json:"run"`    // of its run folder; it stays the same when values are added to an axis
	Values []string `json:"values"` // one for each axis
	Args   []string `json:"args"`   // for `torchmfc train`

	// neighbour is the point one value earlier on the last axis of parameters that has an earlier one, or -1.
	neighbour int
}

// setting is one key of the file.
type setting struct {
	name   string
	prefix string // what turns a value into an argument
	values []string
	isAxis bool
}

// reservedFlags are the flags of train that the sweep sets itself.
var reservedFlags = []string{"out", "set", "json", "help"}

// Load reads a sweep file. checkFlag returns an error for a flag or value that train would refuse.
func Load(path string, checkFlag func(name, value string) error) (*Grid, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fault.Input.Wrap(err)
	}
	settings, err := parse(text, checkFlag)
	if err != nil {
		return nil, fault.Input.Errorf("%s: %w", path, err)
	}
	grid, err := expand(settings)
	if err != nil {
		return nil, fault.Input.Errorf("%s: %w", path, err)
	}
	grid.dir = filepath.Dir(path)
	return grid, nil
}

// parse returns the problem, then the parameters and the flags by name, but with the seed last.
func parse(text []byte, checkFlag func(name, value string) error) ([]setting, error) {
	var file struct {
		Problem any
		Params  map[string]any
		Flags   map[string]any
	}
	if err := toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(&file); err != nil {
		return nil, located(err)
	}
	if file.Problem == nil {
		return nil, errors.New(`there is no problem = "NAME"`)
	}
	problem, err := newSetting("problem", "", file.Problem, asFlag)
	if err != nil {
		return nil, fmt.Errorf("problem: %w", err)
	}
	settings := []setting{problem}

	params := flatten("", file.Params, map[string]any{})
	for _, name := range slices.Sorted(maps.Keys(params)) {
		s, err := newSetting(name, "--set="+name+"=", params[name], asParam)
		if err != nil {
			return nil, fmt.Errorf("params.%s: %w", name, err)
		}
		if _, isFlag := file.Flags[name]; isFlag || name == "problem" {
			s.name = "params." + name
		}
		settings = append(settings, s)
	}

	names := slices.Sorted(maps.Keys(file.Flags))
	if i := slices.Index(names, "seed"); i >= 0 {
		names = append(slices.Delete(names, i, i+1), "seed")
	}
	for _, name := range names {
		s, err := newSetting(name, "--"+name+"=", file.Flags[name], asFlag)
		if slices.Contains(reservedFlags, name) {
			err = errors.New("the sweep sets this flag itself")
		}
		for i := 0; err == nil && i < len(s.values); i++ {
			err = checkFlag(name, s.values[i])
		}
		if err != nil {
			return nil, fmt.Errorf("flags.%s: %w", name, err)
		}
		settings = append(settings, s)
	}
	return settings, nil
}

func located(err error) error {
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return fmt.Errorf("line %d: unknown key %q; a sweep has problem, [params] and [flags]", line, strings.Join(unknown.Errors[0].Key(), "."))
	}
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := syntax.Position()
		return fmt.Errorf("line %d: %w", line, err)
	}
	return err
}

// flatten undoes TOML's reading of a dotted key, such as time.steps, as nested tables.
func flatten(prefix string, table, flat map[string]any) map[string]any {
	for key, value := range table {
		if inner, ok := value.(map[string]any); ok {
			flatten(prefix+key+".", inner, flat)
		} else {
			flat[prefix+key] = value
		}
	}
	return flat
}

func newSetting(name, prefix string, value any, format func(any) (string, error)) (setting, error) {
	list, isAxis := value.([]any)
	if !isAxis {
		list = []any{value}
	}
	if len(list) == 0 {
		return setting{}, errors.New("the list is empty")
	}
	s := setting{name: name, prefix: prefix, isAxis: isAxis}
	seen := map[string]bool{}
	for _, item := range list {
		text, err := format(item)
		if err != nil {
			return setting{}, err
		}
		if seen[text] {
			return setting{}, fmt.Errorf("%s is listed twice", text)
		}
		seen[text] = true
		s.values = append(s.values, text)
	}
	return s, nil
}

// asParam writes a value as --set takes it.
func asParam(value any) (string, error) {
	if _, isList := value.([]any); isList {
		text, err := json.Marshal(value)
		return string(text), err
	}
	return asFlag(value)
}

// asFlag writes a value as a flag takes it, a list with commas.
func asFlag(value any) (string, error) {
	switch v := value.(type) {
	case string, bool, int64:
		return fmt.Sprint(v), nil
	case float64:
		if text := strconv.FormatFloat(v, 'f', -1, 64); len(text) <= 20 {
			return text, nil
		}
		return fmt.Sprint(v), nil
	case []any:
		items := make([]string, len(v))
		for i, item := range v {
			var err error
			if items[i], err = asFlag(item); err != nil {
				return "", err
			}
		}
		return strings.Join(items, ","), nil
	}
	return "", fmt.Errorf("%v is not a number, a string, a boolean or a list of those", value)
}

// expand lists every combination of values. The last axis varies fastest.
func expand(settings []setting) (*Grid, error) {
	grid, count := &Grid{}, 1
	for _, s := range settings {
		if count *= len(s.values); count > MaxPoints {
			return nil, fmt.Errorf("the grid has more than %d points", MaxPoints)
		}
		if s.isAxis {
			grid.Axes = append(grid.Axes, s.name)
		}
	}
	for index := range count {
		p, stride := Point{Index: index, neighbour: -1}, count
		for _, s := range settings {
			stride /= len(s.values)
			value := s.values[index/stride%len(s.values)]
			p.Args = append(p.Args, s.prefix+value)
			if strings.HasPrefix(s.prefix, "--set=") && value != s.values[0] {
				p.neighbour = index - stride
			}
			if s.isAxis {
				p.Values = append(p.Values, value)
			}
		}
		p.Args = append(p.Args[1:], "--", p.Args[0])
		p.Name = folderName(grid.Axes, p.Values)
		grid.Points = append(grid.Points, p)
	}
	return grid, nil
}

var unsafeInName = regexp.MustCompile(`[^\w.+-]+`)

// folderName is "axis=value,...". Where that has to be cleaned or cut, a hash keeps it unique.
func folderName(axes, values []string) string {
	const longest = 150
	if len(axes) == 0 {
		return "run"
	}
	parts, exact := make([]string, len(axes)), true
	for i := range axes {
		parts[i] = unsafeInName.ReplaceAllString(axes[i], "_") + "=" + unsafeInName.ReplaceAllString(values[i], "_")
		exact = exact && !unsafeInName.MatchString(values[i]) && !slices.Contains(sideFiles, filepath.Ext(values[i]))
	}
	name := strings.Join(parts, ",")
	if exact && len(name) <= longest {
		return name
	}
	hash := sha256.Sum256(fmt.Appendf(nil, "%q", values))
	return fmt.Sprintf("%s~%x", name[:min(len(name), longest)], hash[:6])
}
