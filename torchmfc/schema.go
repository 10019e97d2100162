package torchmfc

import (
	"encoding/json"
	"reflect"
	"strings"

	"github.com/torchmfc/torchmfc/torchmfc/internal/problem"
	"github.com/torchmfc/torchmfc/torchmfc/internal/settings"
)

// Schema returns a JSON Schema (draft 7) of problem files, for editors. It knows the keys and their choices, but not formulas.
func Schema() json.RawMessage {
	text, _ := json.MarshalIndent(problem.Schema(trainKeys()), "", "  ") // it holds only maps, lists, texts and flags
	return text
}

// trainKeys describes the fields of a request that a user may give.
func trainKeys() (keys []problem.Key) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[request]()) {
		k := problem.Key{Help: field.Tag.Get("help")}
		if k.Name, _, _ = strings.Cut(field.Tag.Get("json"), ","); k.Help == "" {
			continue
		}
		switch field.Type {
		case reflect.TypeFor[string](), reflect.TypeFor[duration]():
			k.Type, k.Choices = problem.Text, strings.Fields(field.Tag.Get("choices"))
		case reflect.TypeFor[bool](), reflect.TypeFor[*bool]():
			k.Type = problem.Flag
		}
		for _, f := range settings.Schema {
			if f.Name == k.Name {
				k.Choices, k.Kind = f.Choices, problem.Kind(f.Kind)
			}
		}
		keys = append(keys, k)
	}
	return keys
}
