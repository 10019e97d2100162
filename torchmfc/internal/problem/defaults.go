package problem

import (
	"maps"
	"reflect"
	"regexp"
	"slices"

	"github.com/torchmfc/torchmfc/torchmfc/internal/formula"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// trainDefault is one key of [train] or of a preset's table below it.
type trainDefault struct {
	value any
	at    formula.Place
}

var (
	presets = []string{settings.Tuned, settings.Paper}
	// word matches a flag's value that is no formula, such as histogram-cnn or 1h30m. Its group is the first name.
	word = regexp.MustCompile(`^(?:(\pL[\pL\pN_]*)[\pL\pN_:-]*|(?:[0-9.]+[hms]+)+)$`)
)

func (l *loader) trainDefaults() {
	l.train = map[string]map[string]trainDefault{"": {}}
	for _, e := range l.root.child("train").children() {
		if e.table == nil {
			l.train[""][e.name] = trainDefault{l.flagValue(e), e.key}
			continue
		}
		if !slices.Contains(presets, e.name) {
			e.key.Failf("unknown preset %q%s", e.name, formula.Hint(e.name, presets))
		}
		l.train[e.name] = map[string]trainDefault{}
		for _, override := range e.children() {
			l.train[e.name][override.name] = trainDefault{l.flagValue(override), override.key}
		}
	}
}

// takesText reports whether a key of [train] holds a word or a path, even if that reads like a formula of parameters.
func takesText(name string) bool {
	return name == "device" || name == "engine" || slices.ContainsFunc(settings.Schema, func(f *settings.Field) bool {
		return f.Name == name && f.Of(&settings.Settings{}).Kind() == reflect.String
	})
}

func (l *loader) flagValue(e *entry) any {
	switch v := e.value.(type) {
	case bool:
		return v
	case string:
		if m := word.FindStringSubmatch(v); takesText(e.name) || m != nil && l.definitions[m[1]] == nil {
			return v
		}
	}
	v := l.constant(e)
	if v.Shape == nil {
		return v.Nodes[0].Value
	}
	return v.Numbers()
}

func (p *Problem) defaults(preset string) map[string]trainDefault {
	all := maps.Clone(p.train[""])
	maps.Copy(all, p.train[preset])
	return all
}

// TrainDefaults returns the file's defaults for the train flags, by flag name, with the preset's
// table laid over them. A value is a float64, a string, a bool or a []float64; a list of lists is flattened.
func (p *Problem) TrainDefaults(preset string) map[string]any {
	values := map[string]any{}
	for key, d := range p.defaults(preset) {
		values[key] = d.value
	}
	return values
}

// TrainErrorf returns an input error about a key of [Problem.TrainDefaults], with its place in the file.
func (p *Problem) TrainErrorf(preset, key, format string, args ...any) error {
	return p.defaults(preset)[key].at.Errorf(format, args...)
}

// CheckTrainKeys returns an error if [train] or a preset's table has a key that is not listed.
func (p *Problem) CheckTrainKeys(keys []Key) error {
	known := keyNames(keys)
	for _, preset := range slices.Sorted(maps.Keys(p.train)) {
		for _, key := range slices.Sorted(maps.Keys(p.train[preset])) {
			if !slices.Contains(known, key) {
				return p.train[preset][key].at.Errorf("unknown key %q%s", key, formula.Hint(key, known))
			}
		}
	}
	return nil
}
