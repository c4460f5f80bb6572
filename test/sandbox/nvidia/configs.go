package nvidia

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"
)

// configEntry is one item of a MIG config: what to make of the GPUs that pass its filter and have one of its indexes.
type configEntry struct {
	gpu

	// filter is empty for every card, and indexes is nil for all GPUs.
	filter  []string
	indexes []int
}

var profileFormat = regexp.MustCompile(`^(\d+c\.)?\d+g\.\d+gb([-+][a-z][a-z0-9.,]*)?$`)

// readConfigs parses the MIG manager's file. As in the real manager, one mistake in any config voids all, and it then returns nil.
// It shares no code with Kaiwo's parser, so that a mistake there shows.
func readConfigs(text string) map[string][]configEntry {
	var file map[string]any
	if yaml.Unmarshal([]byte(text), &file) != nil || file["version"] != "v1" || len(file) != 2 {
		return nil
	}
	byName, _ := file["mig-configs"].(map[string]any)
	configs := map[string][]configEntry{}
	for name, value := range byName {
		items, _ := value.([]any)
		if len(items) == 0 {
			return nil
		}
		for _, item := range items {
			fields, _ := item.(map[string]any)
			entry, valid := readEntry(fields)
			if !valid {
				return nil
			}
			configs[name] = append(configs[name], entry)
		}
	}
	return configs
}

func readEntry(fields map[string]any) (entry configEntry, valid bool) {
	for key, value := range fields {
		switch key {
		case "device-filter":
			entry.filter, valid = listOf[string](value)
			if one, isOne := value.(string); isOne {
				entry.filter, valid = strings.Fields(one), true
			}
		case "devices":
			entry.indexes, valid = readIndexes(value)
		case "mig-enabled":
			entry.mig, valid = value.(bool)
		case "mig-devices":
			entry.instances, valid = readInstances(value)
		default:
			valid = false
		}
		if !valid {
			return entry, false
		}
	}
	hasRequired := fields["devices"] != nil && fields["mig-enabled"] != nil
	return entry, hasRequired && (entry.mig && entry.instances != nil || !entry.mig && len(entry.instances) == 0)
}

func readIndexes(value any) ([]int, bool) {
	if value == "all" {
		return nil, true
	}
	numbers, valid := listOf[float64](value)
	indexes := []int{}
	for _, number := range numbers {
		indexes = append(indexes, int(number))
	}
	return indexes, valid
}

// readInstances returns the counts that are above zero. If there are any counts, one must be.
func readInstances(value any) (map[string]int64, bool) {
	counts, isMap := value.(map[string]any)
	if !isMap {
		return nil, value == nil
	}
	instances := map[string]int64{}
	for profile, value := range counts {
		count, isNumber := value.(float64)
		if !isNumber || count < 0 || !profileFormat.MatchString(profile) {
			return nil, false
		}
		instances[profile] = int64(count)
	}
	maps.DeleteFunc(instances, func(_ string, count int64) bool { return count == 0 })
	return instances, len(counts) == 0 || len(instances) > 0
}

// listOf returns the items of a JSON list, and whether it is one with only such items. A null is an empty list.
func listOf[T any](value any) ([]T, bool) {
	items, isList := value.([]any)
	var list []T
	for _, item := range items {
		if typed, fits := item.(T); fits {
			list = append(list, typed)
		}
	}
	return list, value == nil || isList && len(list) == len(items)
}

// isFor says whether the entry applies to one GPU. A simulated card has no subsystem id, so an id with one matches none.
func (e configEntry) isFor(pciID uint64, index int) bool {
	passes := len(e.filter) == 0 || slices.ContainsFunc(e.filter, func(id string) bool {
		parsed, err := strconv.ParseUint(id, 0, 32)
		return err == nil && parsed == pciID
	})
	return passes && (e.indexes == nil || slices.Contains(e.indexes, index))
}
