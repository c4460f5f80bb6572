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
)

const maxAnnotationBytes = 4096

// ParseAnnotation reads a request that is written as JSON or YAML.
func ParseAnnotation(text string, catalogue Catalogue, path *field.Path) (Request, field.ErrorList) {
	if len(text) > maxAnnotationBytes {
		return Request{}, field.ErrorList{field.TooLong(path, "", maxAnnotationBytes)}
	}
	values, err := decodeMapping(text)
	if err != nil {
		return Request{}, field.ErrorList{field.Invalid(path, text, `must be a JSON or YAML mapping such as {"count": 2} or "totalVram: 80Gi": `+err.Error())}
	}
	var spec kaiwo.GPUResources
	readers := fieldReaders(&spec)
	var errs field.ErrorList
	for _, key := range slices.Sorted(maps.Keys(values)) {
		value := values[key]
		if read, known := readers[key]; !known {
			errs = append(errs, field.Forbidden(path.Child(key), "unknown field; "+suggestField(key, slices.Sorted(maps.Keys(readers)))))
		} else if string(value) != "null" && !read.into(value) {
			errs = append(errs, field.Invalid(path.Child(key), value, "must be "+read.wants))
		}
	}
	if len(errs) > 0 {
		return Request{}, errs
	}
	return NewRequest(spec, catalogue, path)
}

func decodeMapping(text string) (map[string]json.RawMessage, error) {
	asJSON, err := yaml.YAMLToJSONStrict([]byte(strings.TrimPrefix(text, "\ufeff")))
	if err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(asJSON, []byte("{")) {
		return nil, errors.New("it has no keys")
	}
	var values map[string]json.RawMessage
	return values, json.Unmarshal(asJSON, &values)
}

type fieldReader struct {
	wants string
	into  func(json.RawMessage) bool
}

// fieldReaders forgives what an annotation invites: quoted numbers and booleans, and one model without a list.
func fieldReaders(spec *kaiwo.GPUResources) map[string]fieldReader {
	const size = "a size such as 80Gi"
	return map[string]fieldReader{
		"count":         {"a whole number", unquoted(&spec.Count)},
		"totalVram":     {size, sizeText(&spec.TotalVRAM)},
		"minVramPerGpu": {size, sizeText(&spec.MinVRAMPerGPU)},
		"vendor":        {"a vendor such as amd", exactly(&spec.Vendor)},
		"partitioned":   {"true or false", unquoted(&spec.Partitioned)},
		"allowedCounts": {"a list such as [1, 2, 4, 8]", exactly(&spec.AllowedCounts)},
		"container":     {"a container's name", exactly(&spec.Container)},
		"shared":        {"true or false", unquoted(&spec.Shared)},
		"tuning":        {"a name", exactly(&spec.Tuning)},
		"models": {"a model or a list of models", func(value json.RawMessage) bool {
			return exactly(&spec.Models)(value) || exactly(&spec.Models)(fmt.Appendf(nil, "[%s]", value))
		}},
	}
}

func exactly[T any](target *T) func(json.RawMessage) bool {
	return func(value json.RawMessage) bool { return json.Unmarshal(value, target) == nil }
}

func unquoted[T any](target *T) func(json.RawMessage) bool {
	return func(value json.RawMessage) bool { return exactly(target)(bytes.Trim(value, `"`)) }
}

// sizeText takes a bare number as text too, so that the error can suggest its unit.
func sizeText(target **intstr.IntOrString) func(json.RawMessage) bool {
	return func(value json.RawMessage) bool {
		text := string(value)
		if _, err := strconv.ParseFloat(text, 64); err != nil && !exactly(&text)(value) {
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
}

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
