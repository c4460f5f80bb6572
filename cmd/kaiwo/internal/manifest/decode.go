package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"go/token"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "sigs.k8s.io/json"
)

// Unstructured returns the object with every field that it has.
func (o Object) Unstructured() (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	if err := decode(o.JSON, &object.Object); err != nil {
		return nil, err
	}
	if depthOf(object.Object) > maxObjectDepth {
		return nil, fmt.Errorf("values are nested more than %d deep", maxObjectDepth)
	}
	object.SetGroupVersionKind(o.GroupVersionKind())
	return object, nil
}

// Decode fills in a typed object. It passes over unknown fields, since a cluster may be newer than this program.
func (o Object) Decode(into runtime.Object) error {
	if err := decode(o.JSON, into); err != nil {
		return err
	}
	into.GetObjectKind().SetGroupVersionKind(o.GroupVersionKind())
	return nil
}

// Convert fills in a typed value from the fields of an unstructured one, with the checks and the messages of Decode.
func Convert(fields map[string]any, into any) error {
	data, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	return decode(data, into)
}

func decode(data []byte, into any) error {
	if err := checkCost(data, into); err != nil {
		return err
	}
	return explainType(kjson.UnmarshalCaseSensitivePreserveInts(data, into))
}

// DecodeStrictly fills in a typed object, and fails with the name of each field that is unknown or given twice.
func (o Object) DecodeStrictly(into runtime.Object) error {
	if err := checkCost(o.JSON, into); err != nil {
		return err
	}
	problems, err := kjson.UnmarshalStrict(o.JSON, into)
	if err != nil {
		return explainType(err)
	}
	for i, problem := range problems {
		if field, ok := errors.AsType[kjson.FieldError](problem); ok && strings.HasPrefix(problem.Error(), "unknown") {
			known := siblings(reflect.TypeOf(into), field.FieldPath())
			problems[i] = fmt.Errorf("%w; the fields there are %s", problem, strings.Join(known, ", "))
		}
	}
	return errors.Join(problems...)
}

// explainType rewords the decoder's error for a value of the wrong type, which speaks of Go's types, in the terms of a manifest.
func explainType(err error) error {
	mismatch, isMismatch := errors.AsType[*json.UnmarshalTypeError](err)
	if !isMismatch || mismatch.Field == "" {
		return err
	}
	// The path also names embedded Go structs, which a manifest does not have. Only those start with a capital.
	path := slices.DeleteFunc(strings.Split(mismatch.Field, "."), token.IsExported)
	var wanted string
	switch mismatch.Type.Kind() {
	case reflect.Slice:
		wanted = "a list"
	case reflect.Int, reflect.Int32, reflect.Int64:
		wanted = "a whole number without quotes"
		if strings.HasPrefix(mismatch.Value, "number") {
			wanted = fmt.Sprintf("a whole number of at most %d", uint64(1)<<(mismatch.Type.Bits()-1)-1)
		}
	case reflect.Bool:
		wanted = "true or false without quotes"
	case reflect.String:
		wanted = "a string in quotes"
	default:
		wanted = "a mapping"
	}
	return fmt.Errorf("%s: found %.64s where %s belongs", strings.Join(path, "."), mismatch.Value, wanted)
}

// siblings lists the fields that a type allows beside the last one of a path, so that a user who mistyped it can see the right name.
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
