package webhooks

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
)

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// appendDiff adds the operations that turn one decoded JSON value into another.
// The library's diff takes only text, and getting there and back was a third of an admission.
func appendDiff(patch []jsonpatch.Operation, pointer string, before, after any) []jsonpatch.Operation {
	switch before := before.(type) {
	case map[string]any:
		if after, ok := after.(map[string]any); ok {
			return appendMapDiff(patch, pointer, before, after)
		}
	case []any:
		if after, ok := after.([]any); ok {
			return appendListDiff(patch, pointer, before, after)
		}
	default:
		if before == after {
			return patch
		}
	}
	return append(patch, jsonpatch.NewOperation("replace", pointer, after))
}

func appendMapDiff(patch []jsonpatch.Operation, pointer string, before, after map[string]any) []jsonpatch.Operation {
	for key := range before {
		if _, kept := after[key]; !kept {
			patch = append(patch, jsonpatch.NewOperation("remove", pointer+"/"+pointerEscapes.Replace(key), nil))
		}
	}
	for key, value := range after {
		if was, had := before[key]; !had {
			patch = append(patch, jsonpatch.NewOperation("add", pointer+"/"+pointerEscapes.Replace(key), value))
		} else if !sameJSON(was, value) {
			patch = appendDiff(patch, pointer+"/"+pointerEscapes.Replace(key), was, value)
		}
	}
	return patch
}

func appendListDiff(patch []jsonpatch.Operation, pointer string, before, after []any) []jsonpatch.Operation {
	for i := len(before) - 1; i >= len(after); i-- {
		patch = append(patch, jsonpatch.NewOperation("remove", pointer+"/"+strconv.Itoa(i), nil))
	}
	for i, item := range after {
		if at := pointer + "/" + strconv.Itoa(i); i < len(before) {
			patch = appendDiff(patch, at, before[i], item)
		} else {
			patch = append(patch, jsonpatch.NewOperation("add", at, item))
		}
	}
	return patch
}

// sameJSON is reflect.DeepEqual for decoded JSON, without its allocations.
func sameJSON(a, b any) bool {
	switch a := a.(type) {
	case map[string]any:
		b, ok := b.(map[string]any)
		return ok && maps.EqualFunc(a, b, sameJSON)
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, sameJSON)
	}
	return a == b
}
