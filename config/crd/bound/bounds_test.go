package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
	"k8s.io/utils/ptr"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
)

// oddValues are those on which a schema and a Go type are likely to disagree.
var oddValues = []any{
	int64(math.MaxInt32), int64(math.MaxInt32 + 1), int64(math.MinInt32 - 1), int64(math.MaxInt64), int64(math.MinInt64), 1e19, 0.5, true,
	"", "1", "6e1.4", "1e.5", "1e100", "1e-100", "1e4294967296", strings.Repeat("1", 65), "80Gi",
	"90m", "2d", "-1h", "1", "9999999h", "99999h99999h99999h99999h", strings.Repeat("99999h", 30),
	"2026-01-02T03:04:05Z", "2026-01-02t03:04:05z", "2026-01-02T03:04:05x1Z", "2026-01-02T03:04:05+99:99", "2026-02-30T03:04:05Z",
	"2026-01-02T03:04:05.000000Z", "2026-01-02T03:04:05Zt", "2026-01-02T24:00:00Z", "2026-01-02T23:59:60Z",
}

// matchRule finds the pattern in a CEL rule that is only a match.
var matchRule = regexp.MustCompile(`^self\.matches\('(.*)'\)$`)

func files(t *testing.T) []string {
	t.Helper()
	found, err := filepath.Glob("../bases/*.yaml")
	if err != nil || len(found) == 0 {
		t.Fatalf("no CRDs: %v", err)
	}
	return found
}

// eachField calls check for every field in the spec and the status of every generated CRD, with the Go type that it is decoded into.
func eachField(t *testing.T, check func(path string, field schema, goType reflect.Type)) {
	t.Helper()
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(kaiwo.AddToScheme, infra.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	goTypes := map[string]reflect.Type{}
	for gvk, goType := range scheme.AllKnownTypes() {
		goTypes[gvk.Kind] = goType
	}
	var walk func(string, schema, reflect.Type)
	walk = func(path string, field schema, goType reflect.Type) {
		if goType.Kind() == reflect.Pointer {
			goType = goType.Elem()
		}
		check(path, field, goType)
		for name, property := range field.Properties {
			walk(path+"."+name, property, fieldType(goType, name))
		}
		if field.Items != nil {
			walk(path+"[*]", *field.Items.Schema, goType.Elem())
		} else if field.AdditionalProperties != nil {
			walk(path+"[*]", *field.AdditionalProperties.Schema, goType.Elem())
		}
	}
	for _, file := range files(t) {
		crd, err := read(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, version := range crd.Spec.Versions {
			kind, parts := crd.Spec.Names.Kind, version.Schema.OpenAPIV3Schema.Properties
			for _, name := range slices.Sorted(maps.Keys(parts)) {
				if !slices.Contains([]string{"apiVersion", "kind", "metadata"}, name) {
					walk(kind+"."+name, parts[name], fieldType(goTypes[kind], name))
				}
			}
		}
	}
}

func fieldType(parent reflect.Type, name string) reflect.Type {
	for _, field := range reflect.VisibleFields(parent) {
		if tag, _, _ := strings.Cut(field.Tag.Get("json"), ","); tag == name {
			return field.Type
		}
	}
	panic(fmt.Sprintf("%s has no field %s", parent, name))
}

func TestEveryFieldHasABound(t *testing.T) {
	eachField(t, func(path string, field schema, _ reflect.Type) {
		isMap := field.AdditionalProperties != nil || ptr.Deref(field.XPreserveUnknownFields, false)
		isNumber := field.Type == "integer" || field.Type == "number" || field.XIntOrString
		for bound, missing := range map[string]bool{
			"maxLength":          (field.Type == "string" && len(field.Enum) == 0 || field.XIntOrString) && field.MaxLength == nil,
			"maxItems":           field.Type == "array" && field.MaxItems == nil,
			"maxProperties":      isMap && field.MaxProperties == nil,
			"minimum or maximum": isNumber && (field.Minimum == nil || field.Maximum == nil),
		} {
			if missing {
				t.Errorf("%s has no %s", path, bound)
			}
		}
	})
}

func TestGoTypesHoldWhatTheSchemasAdmit(t *testing.T) {
	eachField(t, func(path string, field schema, goType reflect.Type) {
		encoded, err := json.Marshal(field)
		if field.Type == "object" || field.Type == "array" {
			return
		}
		var openAPI spec.Schema
		if err != nil || json.Unmarshal(encoded, &openAPI) != nil {
			t.Fatalf("%s: the schema does not convert", path)
		}
		for _, rule := range field.XValidations {
			if match := matchRule.FindStringSubmatch(rule.Rule); match != nil {
				openAPI.Pattern = match[1]
			}
		}
		admitted := 0
		for _, value := range samplesFor(field, openAPI.Pattern) {
			if validate.AgainstSchema(&openAPI, value, strfmt.Default) != nil {
				continue
			}
			admitted++
			if err := decodeAs(goType, value); err != nil {
				t.Errorf("%s admits %#v, which %s cannot hold: %v", path, value, goType, err)
			}
		}
		if admitted == 0 {
			t.Errorf("%s admits none of the samples", path)
		}
	})
}

// samplesFor returns the odd values, those at the edges of a field's schema, and some that match its pattern.
func samplesFor(field schema, pattern string) []any {
	samples := slices.Clone(oddValues)
	for _, edge := range []*float64{field.Minimum, field.Maximum} {
		if edge != nil {
			samples = append(samples, int64(*edge))
		}
	}
	for _, value := range field.Enum {
		samples = append(samples, strings.Trim(string(value.Raw), `"`))
	}
	if pattern != "" {
		matching := rapid.StringMatching(pattern)
		for seed := range 300 {
			samples = append(samples, matching.Example(seed))
		}
	}
	return samples
}

// decodeAs reads a value as the operator would.
func decodeAs(goType reflect.Type, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	target := reflect.New(goType).Interface()
	if errs := limits.CheckJSON(data, target, nil); len(errs) > 0 {
		return errs[0]
	}
	if err := json.Unmarshal(data, target); err != nil {
		return err
	}
	if text, isDuration := target.(*infra.Duration); isDuration {
		_, err = time.ParseDuration(string(*text))
	}
	return err
}

// kubectl apply keeps a copy of an object in an annotation, and annotations hold 256 KiB.
func TestCRDsFitKubectlApply(t *testing.T) {
	for _, file := range files(t) {
		text, err := os.ReadFile(file)
		if err == nil {
			text, err = yaml.YAMLToJSON(text)
		}
		if err != nil || len(text) > 256<<10 {
			t.Errorf("%s has %d bytes as JSON: %v", file, len(text), err)
		}
	}
}
