package problem

import "slices"

type object = map[string]any

// Schema returns the JSON Schema of problem files, ready to be encoded. It is given the keys of [train].
func Schema(train []Key) map[string]any {
	withPresets := slices.Clone(train)
	for _, preset := range presets {
		withPresets = append(withPresets, Key{Name: preset, Type: section, keys: train, Help: "defaults for the " + preset + " preset alone"})
	}
	keys := slices.Clone(fileKeys)
	keys[slices.IndexFunc(keys, func(k Key) bool { return k.Name == "train" })].keys = withPresets

	// Editors do not complete from conditions, so the keys of both kinds are listed, and each kind then forbids the other's.
	var byKind []object
	for _, kind := range []Kind{KindControl, KindStopping} {
		byKind = append(byKind, object{
			"if":   object{"required": []string{"kind"}, "properties": object{"kind": object{"const": kind}}},
			"then": foreignSchema(kind, keys),
		})
	}
	schema := sectionSchema(keys)
	schema["$schema"], schema["title"] = "http://json-schema.org/draft-07/schema#", "A torchmfc problem file"
	schema["required"], schema["allOf"] = []string{"kind", "time"}, byKind
	// JSON has no inf, so editors pass it on as null.
	schema["definitions"] = object{"numeric": object{"type": []string{"number", "string", "boolean", "array", "null"}, "items": numericSchema()}}
	return schema
}

func numericSchema() object { return object{"$ref": "#/definitions/numeric"} }

func sectionSchema(keys []Key) object {
	properties := object{}
	for _, k := range keys {
		schema := k.schema()
		if schema["description"] = k.Help; len(k.Choices) > 0 {
			schema["enum"] = k.Choices
		}
		properties[k.Name] = schema
	}
	return object{"type": "object", "properties": properties, "additionalProperties": false}
}

func (k Key) schema() object {
	table := object{"type": "object", "additionalProperties": numericSchema()}
	switch k.Type {
	case Text:
		return object{"type": "string"}
	case Flag:
		return object{"type": "boolean"}
	case texts:
		return object{"type": "array", "items": object{"type": "string"}}
	case section:
		return sectionSchema(k.keys)
	case sections:
		return object{"type": "object", "additionalProperties": sectionSchema(k.keys)}
	case formulas:
		return table
	case namedTerms:
		return object{"anyOf": []object{numericSchema(), table}}
	default:
		return object{"allOf": []object{numericSchema()}} // a description directly beside $ref would be ignored
	}
}

// foreignSchema forbids the keys that a kind of problem does not have. It is nil if there are none.
func foreignSchema(kind Kind, keys []Key) object {
	properties := object{}
	for _, k := range keys {
		switch inner := foreignSchema(kind, k.keys); {
		case !k.isFor(kind):
			properties[k.Name] = false
		case inner != nil && k.Type == sections:
			properties[k.Name] = object{"additionalProperties": inner}
		case inner != nil:
			properties[k.Name] = inner
		}
	}
	if len(properties) == 0 {
		return nil
	}
	return object{"properties": properties}
}
