package vram

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
)

const (
	maxAnnotationBytes = 4096
	// maxExpandedBytes bounds the annotation with its YAML aliases written out. The longest valid request takes less.
	maxExpandedBytes = 2 * maxAnnotationBytes
)

// ParseAnnotation reads and checks a GPU request that is written as JSON or YAML, with the fields of gpuResources.
// Errors name their fields under path.
func ParseAnnotation(text string, catalogue Catalogue, path *field.Path) (Request, field.ErrorList) {
	if len(text) > maxAnnotationBytes {
		return Request{}, field.ErrorList{field.TooLong(path, "", maxAnnotationBytes)}
	}
	values, err := decodeMapping(text)
	if err != nil {
		return Request{}, limits.Errors(field.ErrorList{
			field.Invalid(path, text, `must be a JSON or YAML mapping such as {"count": 2} or "totalVram: 80Gi": `+err.Error()),
		})
	}
	var spec kaiwo.GPUResources
	readers := fieldReaders(&spec)
	var errs field.ErrorList
	for _, key := range slices.Sorted(maps.Keys(values)) {
		value := values[key]
		if reader, known := readers[key]; !known {
			errs = append(errs, field.Forbidden(path.Child(key), "unknown field; "+suggestField(key, slices.Sorted(maps.Keys(readers)))))
		} else if string(value) != "null" && !reader.read(value) {
			errs = append(errs, field.Invalid(path.Child(key), value, "must be "+reader.expected))
		}
	}
	if len(errs) > 0 {
		return Request{}, limits.Errors(errs)
	}
	return NewRequest(spec, catalogue, path)
}

// decodeMapping splits a JSON or YAML mapping into its keys and their JSON values. It ignores a byte order mark.
func decodeMapping(text string) (map[string]json.RawMessage, error) {
	data := []byte(strings.TrimPrefix(text, "\ufeff"))
	if err := limits.CheckYAMLWithin(data, maxExpandedBytes); err != nil {
		return nil, err
	}
	asJSON, err := yaml.YAMLToJSONStrict(data)
	if err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(asJSON, []byte("{")) {
		return nil, errors.New("it has no keys")
	}
	var values map[string]json.RawMessage
	return values, json.Unmarshal(asJSON, &values)
}

// fieldReader decodes one field of the annotation.
type fieldReader struct {
	// expected describes a valid value, for the error message.
	expected string
	// read stores the value, and reports whether it had the right type.
	read func(json.RawMessage) bool
}

// fieldReaders returns a reader for each field, which stores its value in spec. The readers accept the slips that are
// easy to make in an annotation: quoted numbers and booleans, and a single model that is not in a list.
func fieldReaders(spec *kaiwo.GPUResources) map[string]fieldReader {
	const size = "a size such as 80Gi"
	return map[string]fieldReader{
		"count":         {"a whole number", readUnquoted(&spec.Count)},
		"totalVram":     {size, readSizeText(&spec.TotalVRAM)},
		"minVramPerGpu": {size, readSizeText(&spec.MinVRAMPerGPU)},
		"vendor":        {"a vendor such as amd", readJSON(&spec.Vendor)},
		"partitioned":   {"true or false", readUnquoted(&spec.Partitioned)},
		"allowedCounts": {"a list such as [1, 2, 4, 8]", readJSON(&spec.AllowedCounts)},
		"container":     {"a container's name", readJSON(&spec.Container)},
		"shared":        {"true or false", readUnquoted(&spec.Shared)},
		"tuning":        {"a name", readJSON(&spec.Tuning)},

		"allowPartitions": {"true or false", readUnquoted(&spec.AllowPartitions)},
		"models": {"a model or a list of models", func(value json.RawMessage) bool {
			return readJSON(&spec.Models)(value) || readJSON(&spec.Models)(fmt.Appendf(nil, "[%s]", value))
		}},
	}
}

// readJSON returns a function that decodes a value into target.
func readJSON[T any](target *T) func(json.RawMessage) bool {
	return func(value json.RawMessage) bool { return json.Unmarshal(value, target) == nil }
}

// readUnquoted is like readJSON, but first removes any quotes around the value.
func readUnquoted[T any](target *T) func(json.RawMessage) bool {
	return func(value json.RawMessage) bool { return readJSON(target)(bytes.Trim(value, `"`)) }
}

// readSizeText returns a function that stores a size as text, to be parsed later. It takes a bare number as text too,
// so that the later error can suggest a unit.
func readSizeText(target **intstr.IntOrString) func(json.RawMessage) bool {
	return func(value json.RawMessage) bool {
		text := string(value)
		if _, err := strconv.ParseFloat(text, 64); err != nil && !readJSON(&text)(value) {
			return false
		}
		*target = new(intstr.FromString(text))
		return true
	}
}

// likelyFields maps what people write, in lower case and without separators, to the field that they mean.
var likelyFields = map[string]string{
	"gpu": "count", "gpus": "count", "gpucount": "count", "numgpus": "count", "gpusperreplica": "count",
	"vram": "totalVram", "memory": "totalVram", "gpumemory": "totalVram", "totalram": "totalVram",
	"minvram": "minVramPerGpu", "vrampergpu": "minVramPerGpu",
	"model": "models", "gpumodels": "models", "gpuvendor": "vendor", "partition": "partitioned",
	"allowpartition": "allowPartitions", "allowpartitioned": "allowPartitions", "allowpartitioning": "allowPartitions",
}

// suggestField returns advice for someone who wrote the unknown key: the field that they probably meant, or else all fields.
func suggestField(key string, fields []string) string {
	if name, value, found := strings.Cut(key, ":"); found {
		return fmt.Sprintf("put a space after the colon: %s: %s", name, value)
	}
	plain := strings.NewReplacer("_", "", "-", "", " ", "").Replace(strings.ToLower(key))
	likely := likelyFields[plain]
	if i := slices.IndexFunc(fields, func(name string) bool { return strings.EqualFold(name, plain) }); i >= 0 {
		likely = fields[i]
	}
	if likely != "" {
		return "did you mean " + likely + "?"
	}
	return "the fields are " + list(fields)
}
