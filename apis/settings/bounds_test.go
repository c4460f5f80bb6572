package settings

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

// oversized returns, for each path under a type that needs a bound, a JSON value in which only that part is one over it.
func oversized(t *testing.T, of reflect.Type, path string) map[string]any {
	t.Helper()
	over, values := int(bounds[path])+1, map[string]any{}
	add := func(inner reflect.Type, innerPath string, wrap func(any) any) {
		for key, value := range oversized(t, inner, innerPath) {
			values[key] = wrap(value)
		}
	}
	switch of.Kind() {
	case reflect.Bool:
	case reflect.String:
		values[path] = strings.Repeat("a", over)
	case reflect.Int64:
		values[path] = over
	case reflect.Slice:
		values[path] = make([]any, over)
		add(of.Elem(), path+"[]", func(item any) any { return []any{item} })
	case reflect.Map:
		entries := map[string]any{}
		for i := range over {
			entries[fmt.Sprint("key", i)] = nil
		}
		values[path] = entries
		add(of.Key(), path+"{}", func(key any) any { return map[string]any{key.(string): nil} })
		add(of.Elem(), path+"[]", func(item any) any { return map[string]any{"key": item} })
	case reflect.Struct:
		for member := range of.Fields() {
			add(member.Type, fieldPath(path, member), func(value any) any { return map[string]any{fieldPath("", member): value} })
		}
	default:
		t.Errorf("%s is a %s, which requireBounds does not check", path, of.Kind())
	}
	return values
}

func TestEveryFieldHasABoundThatHolds(t *testing.T) {
	files := oversized(t, reflect.TypeFor[Settings](), "")
	if have, want := slices.Sorted(maps.Keys(bounds)), slices.Sorted(maps.Keys(files)); !slices.Equal(have, want) {
		t.Errorf("there are bounds for\n%q\nand the fields are\n%q", have, want)
	}
	for path, value := range files {
		file, err := json.Marshal(value)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := Parse(file, nil); err == nil || !strings.HasSuffix(err.Error(), fmt.Sprint(": use at most ", bounds[path])) {
			t.Errorf("%s over its bound: got %v", path, err)
		}
	}
}

func TestCostlyFilesGetShortRefusals(t *testing.T) {
	var unknown strings.Builder
	for i := range 500 {
		fmt.Fprintf(&unknown, "%s%d: 1\n", strings.Repeat("x", 900), i)
	}
	for want, file := range map[string]string{
		"over the limit of 1 MiB": strings.Repeat("#", maxFileBytes+1),
		"aliases":                 "a: &a " + strings.Repeat("x", 50_000) + "\nb: [" + strings.Repeat("*a,", 5000) + "]",
		"nested more than":        "models: " + strings.Repeat("[", 3000) + strings.Repeat("]", 3000),
		"unknown field":           unknown.String(),
		"already set":             strings.Repeat("a: 1\n", 10_000),
		"and 980 more":            "excludeNodes: [" + strings.Repeat(`"=",`, 1000) + "]",
		`\x1b[2J`:                 `models: {amd: [{partitions: {"\e[2J": 1}}]}`,
	} {
		_, err := Parse([]byte(file), []kaiwo.Vendor{kaiwo.AMD})
		if err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > 25_000 || strings.Contains(err.Error(), "\x1b") {
			t.Errorf("want a short, printable error with %q in it, got %.300q", want, err)
		}
	}
}
