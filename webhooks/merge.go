package webhooks

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// carryOver makes to a raw JSON value the change that turned before into after.
// Those two went through our Go types; raw may have fields that the types lack, and keeps them.
func carryOver(raw, before, after any) any {
	if reflect.DeepEqual(before, after) {
		return raw
	}
	switch before := before.(type) {
	case map[string]any:
		rawMap, _ := raw.(map[string]any)
		afterMap, _ := after.(map[string]any)
		return carryOverMap(rawMap, before, afterMap)
	case []any:
		rawList, _ := raw.([]any)
		if afterList, _ := after.([]any); len(afterList) > 0 && len(rawList) == len(before) {
			return carryOverList(rawList, before, afterList)
		}
	case nil:
		// Our types leave out an empty mapping, though raw may hold unknown fields in it.
		rawMap, _ := raw.(map[string]any)
		if afterMap, ok := after.(map[string]any); ok {
			return carryOverMap(rawMap, nil, afterMap)
		}
	}
	return after
}

// carryOverMap changes raw in place, if there is one.
func carryOverMap(raw, before, after map[string]any) map[string]any {
	if raw == nil {
		raw = map[string]any{}
	}
	for key := range sets.KeySet(before).Union(sets.KeySet(after)) {
		if reflect.DeepEqual(before[key], after[key]) {
			continue
		}
		raw[key] = carryOver(raw[key], before[key], after[key])
		if mapping, isMap := raw[key].(map[string]any); raw[key] == nil || isMap && len(mapping) == 0 {
			delete(raw, key)
		}
	}
	return raw
}

func carryOverList(raw, before, after []any) []any {
	find := func(list []any, item any) int {
		return slices.IndexFunc(list, func(other any) bool { return reflect.DeepEqual(other, item) })
	}
	merged := make([]any, len(after))
	for i, item := range after {
		switch moved := find(before, item); {
		case i < len(before) && reflect.DeepEqual(before[i], item):
			merged[i] = raw[i]
		case moved >= 0:
			merged[i] = raw[moved]
		case len(before) == len(after) && find(after, before[i]) < 0:
			merged[i] = carryOver(raw[i], before[i], item) // Edited in place.
		default:
			merged[i] = item
		}
	}
	return merged
}
