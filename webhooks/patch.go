package webhooks

import (
	"reflect"
	"strconv"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
)

// pointerEscaper writes a key as a step of a JSON pointer.
var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

// appendPatch appends the operations that turn one JSON value into another, at a JSON pointer. jsonpatch.CreatePatch takes only text, and
// encoding the object and decoding both versions for it would be a quarter of an admission's work.
func appendPatch(patch []jsonpatch.Operation, at string, before, after any) []jsonpatch.Operation {
	switch before := before.(type) {
	case map[string]any:
		if after, isMap := after.(map[string]any); isMap {
			return appendMapPatch(patch, at, before, after)
		}
	case []any:
		if after, isList := after.([]any); isList {
			return appendListPatch(patch, at, before, after)
		}
	}
	if reflect.DeepEqual(before, after) {
		return patch
	}
	return append(patch, jsonpatch.NewOperation("replace", at, after))
}

func appendMapPatch(patch []jsonpatch.Operation, at string, before, after map[string]any) []jsonpatch.Operation {
	for key, value := range after {
		path := at + "/" + pointerEscaper.Replace(key)
		if old, found := before[key]; found {
			patch = appendPatch(patch, path, old, value)
		} else {
			patch = append(patch, jsonpatch.NewOperation("add", path, value))
		}
	}
	for key := range before {
		if _, kept := after[key]; !kept {
			patch = append(patch, jsonpatch.NewOperation("remove", at+"/"+pointerEscaper.Replace(key), nil))
		}
	}
	return patch
}

// appendListPatch replaces a list whole if its length changes, since the API server pays for each operation.
func appendListPatch(patch []jsonpatch.Operation, at string, before, after []any) []jsonpatch.Operation {
	if len(before) != len(after) {
		return append(patch, jsonpatch.NewOperation("replace", at, after))
	}
	for i := range after {
		patch = appendPatch(patch, at+"/"+strconv.Itoa(i), before[i], after[i])
	}
	return patch
}
