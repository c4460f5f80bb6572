package webhooks

import (
	"reflect"
	"slices"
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
		if merged := carryOverMap(rawMap, before, afterMap); len(merged) > 0 || after != nil {
			return merged
		}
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
	for key, value := range after {
		if !reflect.DeepEqual(before[key], value) {
			raw[key] = carryOver(raw[key], before[key], value)
		}
	}
	for key, value := range before {
		if _, kept := after[key]; !kept {
			if raw[key] = carryOver(raw[key], value, nil); raw[key] == nil {
				delete(raw, key)
			}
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
