package webhooks

import (
	"crypto/sha256"
	"encoding/json"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// mergeChange applies the difference between before and after to the JSON value raw, and returns the result. before and
// after went through our Go types, which drop fields that they do not know. raw still has those fields, and keeps them.
func mergeChange(raw, before, after any) any {
	if reflect.DeepEqual(before, after) {
		return raw
	}
	switch before := before.(type) {
	case map[string]any:
		rawMap, _ := raw.(map[string]any)
		afterMap, _ := after.(map[string]any)
		return mergeMapChange(rawMap, before, afterMap)
	case []any:
		rawList, _ := raw.([]any)
		if afterList, _ := after.([]any); len(afterList) > 0 && len(rawList) == len(before) {
			return mergeListChange(rawList, before, afterList)
		}
	case nil:
		// Our types leave out an empty mapping, though raw may hold unknown fields in it.
		rawMap, _ := raw.(map[string]any)
		if afterMap, ok := after.(map[string]any); ok {
			return mergeMapChange(rawMap, nil, afterMap)
		}
	}
	return after
}

// mergeMapChange is mergeChange for a mapping. It changes raw in place unless that is nil, and removes keys whose value
// becomes empty.
func mergeMapChange(raw, before, after map[string]any) map[string]any {
	if raw == nil {
		raw = map[string]any{}
	}
	mergeKey := func(key string) {
		if reflect.DeepEqual(before[key], after[key]) {
			return
		}
		raw[key] = mergeChange(raw[key], before[key], after[key])
		if mapping, isMap := raw[key].(map[string]any); raw[key] == nil || isMap && len(mapping) == 0 {
			delete(raw, key)
		}
	}
	for key := range after {
		mergeKey(key)
	}
	for key := range before {
		if _, merged := after[key]; !merged {
			mergeKey(key)
		}
	}
	return raw
}

// mergeListChange is mergeChange for a list. An item that stayed or only moved keeps its raw form.
func mergeListChange(raw, before, after []any) []any {
	if len(before) == 1 && len(after) == 1 {
		return []any{mergeChange(raw[0], before[0], after[0])} // Nothing can have moved, so the digests are spared.
	}
	beforeKeys, afterKeys := keysOf(before), keysOf(after)
	position := make(map[string]int, len(before))
	for i, key := range slices.Backward(beforeKeys) {
		position[key] = i
	}
	stays := sets.New(afterKeys...)
	merged := make([]any, len(after))
	for i, item := range after {
		from, moved := position[afterKeys[i]]
		switch {
		case i < len(before) && beforeKeys[i] == afterKeys[i]:
			merged[i] = raw[i]
		case moved:
			merged[i] = raw[from]
		case len(before) == len(after) && !stays.Has(beforeKeys[i]):
			merged[i] = mergeChange(raw[i], before[i], item) // Edited in place.
		default:
			merged[i] = item
		}
	}
	return merged
}

// keysOf returns a digest of each JSON value in a list, so that equal items are found without comparing every pair.
func keysOf(list []any) []string {
	keys := make([]string, len(list))
	digest := sha256.New()
	encoder := json.NewEncoder(digest)
	for i, item := range list {
		digest.Reset()
		_ = encoder.Encode(item) // It is a JSON value.
		keys[i] = string(digest.Sum(nil))
	}
	return keys
}

// writable holds only the fields of a pod template that expansion changes. Converting a whole template to JSON values
// would cost more than solving.
type writable struct {
	Metadata struct {
		Labels      map[string]string `json:"labels,omitempty"`
		Annotations map[string]string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec struct {
		Containers      []writableContainer        `json:"containers,omitempty"`
		InitContainers  []writableContainer        `json:"initContainers,omitempty"`
		Affinity        *corev1.Affinity           `json:"affinity,omitempty"`
		Tolerations     []corev1.Toleration        `json:"tolerations,omitempty"`
		NodeSelector    map[string]string          `json:"nodeSelector,omitempty"`
		SchedulingGates []corev1.PodSchedulingGate `json:"schedulingGates,omitempty"`
		ResourceClaims  []corev1.PodResourceClaim  `json:"resourceClaims,omitempty"`
	} `json:"spec"`
}

type writableContainer struct {
	Name      string                      `json:"name"`
	Resources corev1.ResourceRequirements `json:"resources"`
	Env       []corev1.EnvVar             `json:"env,omitempty"`
}

func writableOf(template *corev1.PodTemplateSpec) *writable {
	containers := func(all []corev1.Container) []writableContainer {
		parts := make([]writableContainer, len(all))
		for i := range all {
			parts[i] = writableContainer{all[i].Name, all[i].Resources, all[i].Env}
		}
		return parts
	}
	w, spec := &writable{}, &template.Spec
	w.Metadata.Labels, w.Metadata.Annotations = template.Labels, template.Annotations
	w.Spec.Containers, w.Spec.InitContainers = containers(spec.Containers), containers(spec.InitContainers)
	w.Spec.ResourceClaims = spec.ResourceClaims
	w.Spec.Affinity, w.Spec.Tolerations = spec.Affinity, spec.Tolerations
	w.Spec.NodeSelector, w.Spec.SchedulingGates = spec.NodeSelector, spec.SchedulingGates
	return w
}
