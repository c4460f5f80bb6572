package limits

import (
	"cmp"
	"reflect"
	"strings"
	"sync"
)

// fields holds the types of a struct's fields, by the keys that they have in JSON.
type fields struct {
	exact, folded map[string]reflect.Type
}

// knownFields holds the fields of each struct type that has been met.
var knownFields sync.Map

func fieldsOf(t reflect.Type) *fields {
	if known, found := knownFields.Load(t); found {
		return known.(*fields)
	}
	f := &fields{exact: map[string]reflect.Type{}, folded: map[string]reflect.Type{}}
	// Embedded structs are read breadth first, since a field hides those of its name that are embedded more deeply.
	for queue := []reflect.Type{t}; len(queue) > 0; queue = queue[1:] {
		for member := range queue[0].Fields() {
			name, _, _ := strings.Cut(member.Tag.Get("json"), ",")
			target := member.Type
			if target.Kind() == reflect.Pointer {
				target = target.Elem()
			}
			if member.Anonymous && name == "" && target.Kind() == reflect.Struct {
				queue = append(queue, target)
			} else if member.IsExported() && name != "-" {
				f.add(cmp.Or(name, member.Name), target)
			}
		}
	}
	knownFields.Store(t, f)
	return f
}

// add records a field, unless an earlier one has its name.
func (f *fields) add(name string, t reflect.Type) {
	if f.exact[name] == nil {
		f.exact[name] = t
	}
	if f.folded[fold(name)] == nil {
		f.folded[fold(name)] = t
	}
}

// typeOf returns the type of the field that a key could be decoded into, or nil if there is none.
func (f *fields) typeOf(key []byte) reflect.Type {
	if t, found := f.exact[string(key)]; found {
		return t
	}
	return f.folded[fold(string(key))]
}

// fold gives one spelling to all keys that encoding/json takes for the same. It needs both steps for the Kelvin sign and the long s.
func fold(key string) string {
	return strings.ToLower(strings.ToUpper(key))
}
