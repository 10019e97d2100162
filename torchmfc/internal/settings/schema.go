package settings

import (
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/torchmfc/torchmfc/torchmfc/internal/fault"
	"github.com/torchmfc/torchmfc/torchmfc/internal/graph"
)

// Field describes one setting. Its flag, its key in [train] and its refusals all follow from this.
type Field struct {
	Name, Help string
	Kind       string   // of the only problems that take it, or empty
	Choices    []string // for a word
	Max        float64  // for a number that must be positive, otherwise 0
	Embeddings []string // the only ones that read it, or nil

	index int
}

// Schema lists the settings that a user may give.
var Schema = func() (fields []*Field) {
	for i, f := range reflect.VisibleFields(reflect.TypeFor[Settings]()) {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		limit, _ := strconv.ParseFloat(f.Tag.Get("max"), 64) // 0 if there is none
		if help := f.Tag.Get("help"); help != "" {
			fields = append(fields, &Field{name, help, f.Tag.Get("kind"), strings.Fields(f.Tag.Get("choices")), limit, nil, i})
		}
	}
	return fields
}()

// Of returns the field in s.
func (f *Field) Of(s *Settings) reflect.Value { return reflect.ValueOf(s).Elem().Field(f.index) }

// OfferEmbedding adds a choice of embedding that reads the named settings. Call it from an init function.
func OfferEmbedding(name string, reads ...string) {
	for _, f := range Schema {
		if f.Name == "embedding" {
			f.Choices = slices.Sorted(slices.Values(append(f.Choices, name)))
		} else if slices.Contains(reads, f.Name) {
			f.Embeddings = append(f.Embeddings, name)
		}
	}
}

// Or fills the zero fields of s from the defaults.
func (s Settings) Or(defaults Settings) Settings {
	for _, f := range Schema {
		if f.Of(&s).IsZero() {
			f.Of(&s).Set(f.Of(&defaults))
		}
	}
	return s
}

// Check refuses a value outside its range and, unless the kind of problem is empty, a setting of another kind.
func (s Settings) Check(kind string) error {
	for _, f := range Schema {
		switch v := f.Of(&s); {
		case v.IsZero():
		case kind != "" && f.Kind != "" && f.Kind != kind:
			return fault.Input.Errorf("--%s applies to %s problems, and this is a %s problem", f.Name, f.Kind, kind)
		case v.Kind() == reflect.String && len(f.Choices) > 0 && !slices.Contains(f.Choices, v.String()):
			return fault.Input.Errorf("--%s is %q; it must be one of %s", f.Name, v, strings.Join(f.Choices, ", "))
		case v.Kind() == reflect.Slice && slices.ContainsFunc(v.Interface().([]float64), func(x float64) bool { return !graph.Finite(x) }):
			return fault.Input.Errorf("--%s is %v; its numbers must be finite", f.Name, v)
		case f.Max > 0:
			if x := v.Convert(reflect.TypeFor[float64]()).Float(); !(0 < x && x <= f.Max) {
				return fault.Input.Errorf("--%s is %v; it must be positive and at most %.0f", f.Name, v, f.Max)
			}
		}
	}
	return nil
}
