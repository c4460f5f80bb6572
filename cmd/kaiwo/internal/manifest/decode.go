package manifest

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "sigs.k8s.io/json"
)

// Unstructured returns the object with every field that it has.
func (o Object) Unstructured() (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	if err := kjson.UnmarshalCaseSensitivePreserveInts(o.JSON, &object.Object); err != nil {
		return nil, err
	}
	object.SetGroupVersionKind(o.GroupVersionKind())
	return object, nil
}

// Decode passes over unknown fields, since a cluster may be newer than this program.
func (o Object) Decode(into runtime.Object) error {
	if err := kjson.UnmarshalCaseSensitivePreserveInts(o.JSON, into); err != nil {
		return explainType(err)
	}
	into.GetObjectKind().SetGroupVersionKind(o.GroupVersionKind())
	return nil
}

// DecodeStrictly names each field that is unknown or given twice.
func (o Object) DecodeStrictly(into runtime.Object) error {
	problems, err := kjson.UnmarshalStrict(o.JSON, into)
	if err != nil {
		return explainType(err)
	}
	for i, problem := range problems {
		if field, ok := errors.AsType[kjson.FieldError](problem); ok && strings.HasPrefix(problem.Error(), "unknown") {
			problems[i] = fmt.Errorf("%w; the fields there are %s", problem, strings.Join(siblings(reflect.TypeOf(into), field.FieldPath()), ", "))
		}
	}
	return errors.Join(problems...)
}

// The decoder's error type is internal to it, and its text names Go's types and embedded structs.
var (
	typeError      = regexp.MustCompile(`cannot unmarshal (.+) into Go struct field \w*\.(\S+) of type (\S+)`)
	embeddedStruct = regexp.MustCompile(`\b[A-Z]\w*\.`)
)

func explainType(err error) error {
	match := typeError.FindStringSubmatch(err.Error())
	if match == nil {
		return err
	}
	given, path, goType := match[1], embeddedStruct.ReplaceAllString(match[2], ""), match[3]
	wanted := "a mapping"
	switch {
	case strings.HasPrefix(goType, "[]"):
		wanted = "a list"
	case strings.HasPrefix(goType, "int"):
		wanted = "a whole number without quotes"
	case goType == "bool":
		wanted = "true or false without quotes"
	case goType == "string":
		wanted = "a string in quotes"
	}
	return fmt.Errorf("%s: found %s where %s belongs", path, given, wanted)
}

// siblings lists the fields that may stand where the last one of a path does.
func siblings(within reflect.Type, path string) []string {
	for within.Kind() == reflect.Pointer || within.Kind() == reflect.Slice {
		within = within.Elem()
	}
	if within.Kind() != reflect.Struct {
		return nil
	}
	step, rest, deeper := strings.Cut(path, ".")
	step, _, _ = strings.Cut(step, "[")
	var names []string
	for _, field := range reflect.VisibleFields(within) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if deeper && name == step {
			return siblings(field.Type, rest)
		}
		// The fields of an embedded struct count only if it is inline.
		if name != "" && (len(field.Index) == 1 || within.Field(field.Index[0]).Tag.Get("json") == ",inline") {
			names = append(names, name)
		}
	}
	return names
}
