package settings

import (
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
	"sigs.k8s.io/yaml"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

// validFile has a valid item for each list and map, so that a probe is the only thing that can be wrong.
const validFile = `
excludeNodes: [a=b]
flavorLabels: [zone]
kueue: {excludeResourcePrefixes: [rdma/], transformedResources: [example.com/credits]}
dcm: {namespaces: [amd]}
nvidia: {namespaces: [nvidia]}
models:
  amd: [{name: mi400, deviceIds: ["75c0"], vramGiB: 432, computeUnits: 256, partitions: {CPX: 8}}]
  intel: [{name: flex, deviceIds: ["56c0"], vramGiB: 16, driver: xe}]
  nvidia: [{name: z900, products: [NVIDIA Z900], deviceIds: ["7777"], vramGiB: 64, mig: [{profile: 1g.16gb, perGpu: 4, vramGiB: 15}]}]`

// probes returns values of every type, on both sides of each rule. They are all tried in every field.
func probes(bound int64) []any {
	all := []any{nil, true, 1.5, -1, 0, 1, 2, bound - 1, bound, bound + 1, []any{}, map[string]any{}, map[string]any{"unknown": 2}}
	for _, length := range []int64{63, 64, bound, bound + 1} {
		all = append(all, strings.Repeat("a", int(length)))
	}
	for _, text := range []string{
		"", " ", "a", "A", "a b", "a-b", "a--b", "a_b", "a.b", "-a", "a-", "a\n", "74a1", "74A1", "0x74a1", "xe", "amd", "arm",
		"Open", "open", "LeastWaste",
		"example.com/a", "Example.com/a", "example.com/", "a/b/c", "kubernetes.io/hostname", "kaiwo.silogen.ai/other",
		"kaiwo.silogen.ai/node.type", "kaiwo.silogen.ai/topology.rack", "kaiwo.silogen.ai/topology.racks", "my.kaiwo.silogen.ai/node.type",
		"a=b", "a = b, !c", "a==", "a!=b", "a>1", "a>b", "a in (b, c),d notin ()", "a in", "a in b", "a=b=c", "=b", "a,", "!a=b",
		"a=b,!kaiwo.silogen.ai/node.type", "kaiwo.silogen.ai/topology.block=a", "1g.16gb+me.all", "1g.16gb.me", "8g.16gb",
	} {
		all = append(all, text)
	}
	return all
}

// variations returns copies of a valid value of a type. In each, one part at any depth is a probe, is missing or is unknown.
func variations(t *testing.T, of reflect.Type, path string, valid any) []any {
	t.Helper()
	all := probes(bounds[path])
	members, _ := valid.(map[string]any)
	with := func(key string, value any) any {
		changed := map[string]any{}
		maps.Copy(changed, members)
		changed[key] = value
		return changed
	}
	switch of.Kind() {
	case reflect.Slice:
		items, _ := valid.([]any)
		if len(items) == 0 {
			t.Fatalf("add an item of %s to validFile", path)
		}
		all = append(all, slices.Repeat(items[:1], int(bounds[path])), slices.Repeat(items[:1], int(bounds[path])+1))
		for _, item := range variations(t, of.Elem(), path+"[]", items[0]) {
			all = append(all, []any{item})
		}
	case reflect.Map:
		for key, item := range members {
			all = append(all, with("SPX", item), with("DPX", item))
			for _, value := range variations(t, of.Elem(), path+"[]", item) {
				all = append(all, with(key, value))
			}
		}
	case reflect.Struct:
		all = append(all, with("unknown", 1))
		for member := range of.Fields() {
			name, without := fieldPath("", member), maps.Clone(members)
			delete(without, name)
			all = append(all, without)
			for _, value := range variations(t, member.Type, fieldPath(path, member), members[name]) {
				all = append(all, with(name, value))
			}
		}
	default: // The probes are all there is to try.
	}
	return all
}

func TestTheSchemaAndParseAgreeOnEveryField(t *testing.T) {
	vendors := []kaiwo.Vendor{kaiwo.AMD, kaiwo.NVIDIA}
	var compiled spec.Schema
	var valid any
	if text, err := json.Marshal(JSONSchema(vendors)); err != nil || json.Unmarshal(text, &compiled) != nil {
		t.Fatalf("the schema cannot be read: %v", err)
	}
	if _, err := Parse([]byte(validFile), vendors); err != nil || yaml.Unmarshal([]byte(validFile), &valid) != nil {
		t.Fatalf("validFile is not valid: %v", err)
	}
	for _, value := range variations(t, reflect.TypeFor[Settings](), "", valid) {
		if value == nil {
			continue // Helm gives no settings at all then.
		}
		file, err := json.Marshal(value)
		if err != nil || json.Unmarshal(file, &value) != nil {
			t.Fatalf("encoding %v: %v", value, err)
		}
		_, parseErr := Parse(file, vendors)
		if strings.Contains(string(file), "[null]") {
			parseErr = errors.New("an empty item, which Parse fills in if the default list has one there")
		}
		if schemaErr := validate.AgainstSchema(&compiled, value, strfmt.Default); (parseErr == nil) != (schemaErr == nil) {
			t.Errorf("schemaRules and validate disagree on %.700s\nParse: %.300v\nschema: %.300v", file, parseErr, schemaErr)
		}
	}
}
