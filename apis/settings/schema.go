package settings

import (
	"maps"
	"reflect"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// schema is a JSON Schema, or some keywords of one.
type schema = map[string]any

// Kubernetes' rules for names, labels and label selectors, as patterns. Its own are not exported.
const (
	dnsLabel     = `[a-z0-9]([-a-z0-9]*[a-z0-9])?`
	dnsSubdomain = dnsLabel + `(\.` + dnsLabel + `)*`
	labelValue   = `[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?`
	labelKey     = `(` + dnsSubdomain + `/)?` + labelValue
	// requirement is a little wider than a selector's grammar, which has odd cases around commas and the words in and notin.
	requirement = `\s*(!\s*` + labelKey + `|` + labelKey +
		`(\s*(=|==|!=)\s*(` + labelValue + `)?|\s*[<>]\s*[0-9]+|\s+(in|notin)\s*\([-A-Za-z0-9_.,\s]*\))?)\s*`
)

// JSONSchema describes the files that Parse accepts, so that a tool such as Helm can refuse others before the operator meets them.
// It lets a few malformed label selectors pass, and counts characters where Parse counts bytes. Unlike Parse it refuses every empty
// item of a list.
func JSONSchema(vendors []kaiwo.Vendor) map[string]any {
	return schemaOf(reflect.TypeFor[Settings](), "", schemaRules(vendors))
}

// schemaRules repeats the rules of validate, by the same paths as in bounds. A test compares the two on every field.
func schemaRules(vendors []kaiwo.Vendor) map[string]schema {
	writtenByKaiwo := `(^|[\s,!])(` + regexp.QuoteMeta(keys.Prefix+"node.") + `|(` +
		regexp.QuoteMeta(keys.TopologyBlock) + `|` + regexp.QuoteMeta(keys.TopologyRack) + `)($|[\s,=!<>]))`
	var (
		notOurs     = schema{"pattern": writtenByKaiwo, "type": "string"}
		sourceLabel = schema{"pattern": `^(` + labelKey + `)?$`, "not": notOurs}
		image       = schema{"pattern": imageName.String()}
		notEmpty    = schema{"minItems": 1}
		namespace   = schema{"pattern": `^` + dnsLabel + `$`}
		model       = schema{"pattern": modelName.String(), "maxLength": validation.LabelValueMaxLength}
		id          = schema{"pattern": deviceID.String()}
		partitions  = schema{"type": "integer", "minimum": 2, "maximum": bounds["models.amd[].partitions[]"]}
		manyNodes   = schema{"anyOf": []schema{notOurs, {"enum": []string{"kubernetes.io/hostname"}}}}
	)
	return map[string]schema{
		"defaultQueue":        {"pattern": `^` + dnsSubdomain + `$`, "maxLength": validation.LabelValueMaxLength},
		"defaultCohort":       {"pattern": `^(` + dnsSubdomain + `)?$`, "maxLength": validation.LabelValueMaxLength},
		"access":              oneOf("", Auto, Open, Closed),
		"defaultGpuVendor":    oneOf(vendors...),
		"vramPolicy":          oneOf(RoomFirst, LeastWaste),
		"defaultImage":        image,
		"defaultRayImage":     image,
		"downloadImage":       {"pattern": "^$|" + imageName.String()},
		"topology.blockLabel": sourceLabel,
		"topology.rackLabel":  sourceLabel,
		"flavorLabels[]":      {"pattern": `^` + labelKey + `$`, "not": manyNodes},
		"excludeNodes[]":      {"pattern": `^` + requirement + `(,` + requirement + `)*$`, "not": notOurs},
		"dcm.namespaces":      notEmpty,
		"dcm.namespaces[]":    namespace,
		"nvidia.namespaces":   notEmpty,
		"nvidia.namespaces[]": namespace,

		"kueue.excludeResourcePrefixes[]": {"minLength": 1},
		"kueue.transformedResources[]":    {"pattern": `^` + dnsSubdomain + `/` + labelValue + `$`},

		"models.amd[]": {"required": []string{"name", "deviceIds", "vramGiB"}, "anyOf": []schema{
			{"properties": schema{"partitions": schema{"maxProperties": 0}}},
			{"required": []string{"computeUnits"}, "properties": schema{"computeUnits": schema{"type": "integer", "minimum": 1}}},
		}},
		"models.amd[].name":         model,
		"models.amd[].deviceIds":    notEmpty,
		"models.amd[].deviceIds[]":  id,
		"models.amd[].vramGiB":      {"minimum": 1, "maximum": maxVRAMGiB - 1},
		"models.amd[].computeUnits": {"minimum": 0},
		"models.amd[].gpusPerCard":  {"minimum": 0},
		"models.amd[].partitions": {"additionalProperties": false, "properties": schema{
			string(DPX): partitions, string(TPX): partitions, string(QPX): partitions, string(CPX): partitions,
		}},

		"models.intel[]":             {"required": []string{"name", "deviceIds", "driver"}},
		"models.intel[].name":        model,
		"models.intel[].deviceIds":   notEmpty,
		"models.intel[].deviceIds[]": id,
		"models.intel[].vramGiB":     {"minimum": 0, "maximum": maxVRAMGiB - 1},
		"models.intel[].driver":      oneOf("i915", "xe"),

		"models.nvidia[]":               {"required": []string{"name", "vramGiB"}},
		"models.nvidia[].name":          model,
		"models.nvidia[].products[]":    {"pattern": productName.String()},
		"models.nvidia[].deviceIds[]":   id,
		"models.nvidia[].vramGiB":       {"minimum": 1, "maximum": maxVRAMGiB - 1},
		"models.nvidia[].mig[]":         {"required": []string{"profile", "perGpu"}},
		"models.nvidia[].mig[].profile": {"pattern": migProfile.String()},
		"models.nvidia[].mig[].perGpu":  {"minimum": 1},
		"models.nvidia[].mig[].vramGiB": {"minimum": 0},
	}
}

// oneOf is a pattern and not an enum, which would have to list null for a field that may be left out.
func oneOf[T ~string](values ...T) schema {
	words := make([]string, len(values))
	for i, value := range values {
		words[i] = string(value)
	}
	return schema{"pattern": `^(` + strings.Join(words, "|") + `)$`}
}

// schemaOf describes the part of the settings at a path, by its type, its bound and its rule.
func schemaOf(of reflect.Type, path string, rules map[string]schema) schema {
	var s schema
	switch of.Kind() {
	case reflect.String:
		s = schema{"type": "string", "maxLength": bounds[path]}
	case reflect.Int64:
		s = schema{"type": "integer", "maximum": bounds[path]}
	case reflect.Slice:
		s = schema{"type": "array", "maxItems": bounds[path], "items": schemaOf(of.Elem(), path+"[]", rules)}
	case reflect.Map:
		s = schema{"type": "object", "maxProperties": bounds[path], "additionalProperties": schemaOf(of.Elem(), path+"[]", rules)}
	case reflect.Struct:
		s = schema{"type": "object", "additionalProperties": false, "properties": fieldSchemas(of, path, rules)}
	default:
		s = schema{"type": "boolean"}
	}
	maps.Copy(s, rules[path])
	return s
}

// fieldSchemas describes the fields of a struct. One that may be left out may be null too, as YAML reads a key without a value.
func fieldSchemas(of reflect.Type, path string, rules map[string]schema) schema {
	required := map[string]bool{}
	if names, found := rules[path]["required"].([]string); found {
		for _, name := range names {
			required[name] = true
		}
	}
	fields := schema{}
	for member := range of.Fields() {
		name, field := fieldPath("", member), schemaOf(member.Type, fieldPath(path, member), rules)
		// A null empties a list, whatever its default.
		if !required[name] && field["minItems"] == nil {
			field["type"] = []any{field["type"], "null"}
		}
		fields[name] = field
	}
	return fields
}
