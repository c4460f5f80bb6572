package limits

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

var quantityType = reflect.TypeFor[resource.Quantity]()

// CheckJSON finds the quantities in data that would be costly or impossible to parse if data were decoded into a value of into's
// type. It does not change into. It returns the first few errors, with their fields named under path, which may be nil.
//
// Only what the type holds as a resource.Quantity is looked at, so a label or a runtime.RawExtension may hold any text. Keys match
// fields in any case, and a repeated key is checked each time, so the result holds for encoding/json and for Kubernetes' decoder.
func CheckJSON(data []byte, into any, path *field.Path) field.ErrorList {
	if !json.Valid(data) {
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, "must be valid JSON")}
	}
	walk := jsonWalk{scanner: scanner{rest: data}, root: path}
	walk.value(reflect.TypeOf(into))
	return walk.errs
}

// jsonWalk reads valid JSON beside the Go type that it is meant for.
type jsonWalk struct {
	scanner
	root *field.Path
	// steps lead from root to the current value. They become a field.Path only for an error, which saves an allocation for each value.
	steps []step
	errs  field.ErrorList
}

// step leads to an item of a list, or else to the value of a key.
type step struct {
	parent reflect.Kind
	index  int
	key    []byte
}

// value reads the next value. The type is nil if a decoder would drop the value.
func (w *jsonWalk) value(t reflect.Type) {
	for t != nil && t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch {
	case t == nil || len(w.errs) == maxMessages:
		w.skip()
	case t == quantityType:
		w.quantity()
	case w.peek() == '[' && (t.Kind() == reflect.Slice || t.Kind() == reflect.Array):
		w.list(t)
	case w.peek() == '{' && (t.Kind() == reflect.Struct || t.Kind() == reflect.Map):
		w.object(t)
	default:
		w.skip()
	}
}

func (w *jsonWalk) list(t reflect.Type) {
	for i := 0; w.nextItem(); i++ {
		w.descend(step{parent: reflect.Slice, index: i}, t.Elem())
	}
}

func (w *jsonWalk) object(t reflect.Type) {
	for w.nextItem() {
		key := w.key()
		if t.Kind() == reflect.Map {
			w.descend(step{parent: reflect.Map, key: key}, t.Elem())
		} else {
			w.descend(step{parent: reflect.Struct, key: key}, fieldsOf(t).typeOf(key))
		}
	}
}

func (w *jsonWalk) descend(to step, t reflect.Type) {
	w.steps = append(w.steps, to)
	w.value(t)
	w.steps = w.steps[:len(w.steps)-1]
}

// quantity reads the next value as Quantity.UnmarshalJSON does, which removes quotes and spaces but does not interpret escapes.
func (w *jsonWalk) quantity() {
	raw := w.skip()
	if string(raw) == "null" {
		return
	}
	text := strings.TrimSpace(string(bytes.TrimSuffix(bytes.TrimPrefix(raw, []byte(`"`)), []byte(`"`))))
	if _, err := ParseQuantity(text); err != nil {
		w.errs = append(w.errs, field.Invalid(w.path(), Text(text, maxQuoted), err.Error()))
	}
}

func (w *jsonWalk) path() *field.Path {
	path := w.root
	for _, step := range w.steps {
		switch step.parent {
		case reflect.Slice:
			path = path.Index(step.index)
		case reflect.Map:
			path = path.Key(Text(string(step.key), maxQuoted))
		default:
			path = path.Child(string(step.key))
		}
	}
	return path
}
