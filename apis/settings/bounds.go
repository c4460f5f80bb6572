package settings

import (
	"fmt"
	"reflect"
	"strings"
)

// maxFileBytes is the most that a ConfigMap holds.
const maxFileBytes = 1 << 20

// bounds has the upper bound of every field that needs one, by its path: the bytes of a string, the items of a list or a map, or the
// value of a number. The path of an item ends in [], and that of a map's key in {}. Each is far above real use, and validate has the
// finer rules.
var bounds = map[string]int64{
	"defaultQueue":        253,
	"defaultCohort":       253,
	"access":              63,
	"flavorLabels":        8,
	"flavorLabels[]":      317,
	"defaultGpuVendor":    63,
	"vramPolicy":          63,
	"defaultImage":        1024,
	"defaultRayImage":     1024,
	"downloadImage":       1024,
	"topology.blockLabel": 317,
	"topology.rackLabel":  317,
	"excludeNodes":        1024,
	"excludeNodes[]":      16384,
	"dcm.namespaces":      64,
	"dcm.namespaces[]":    63,
	"nvidia.namespaces":   64,
	"nvidia.namespaces[]": 63,

	"kueue.excludeResourcePrefixes":   64,
	"kueue.excludeResourcePrefixes[]": 317,
	"kueue.transformedResources":      16,
	"kueue.transformedResources[]":    317,

	"models.amd":                256,
	"models.amd[].name":         253,
	"models.amd[].deviceIds":    64,
	"models.amd[].deviceIds[]":  63,
	"models.amd[].vramGiB":      maxVRAMGiB,
	"models.amd[].computeUnits": 65536,
	"models.amd[].gpusPerCard":  64,
	"models.amd[].partitions":   16,
	"models.amd[].partitions{}": 63,
	"models.amd[].partitions[]": 64,

	"models.intel":               256,
	"models.intel[].name":        253,
	"models.intel[].deviceIds":   64,
	"models.intel[].deviceIds[]": 63,
	"models.intel[].vramGiB":     maxVRAMGiB,
	"models.intel[].driver":      63,

	"models.nvidia":                 256,
	"models.nvidia[].name":          253,
	"models.nvidia[].products":      64,
	"models.nvidia[].products[]":    253,
	"models.nvidia[].deviceIds":     64,
	"models.nvidia[].deviceIds[]":   63,
	"models.nvidia[].vramGiB":       maxVRAMGiB,
	"models.nvidia[].mig":           64,
	"models.nvidia[].mig[].profile": 63,
	"models.nvidia[].mig[].perGpu":  64,
	"models.nvidia[].mig[].vramGiB": maxVRAMGiB,
}

// requireBounds records each part of a value that is over its bound. The key is the value's path in bounds, and field its name in
// messages.
func (p *problems) requireBounds(value reflect.Value, key, field string) {
	within := func(size int64, unit string) bool {
		if size > bounds[key] {
			*p = append(*p, fmt.Errorf("%s is %d%s: use at most %d", field, size, unit, bounds[key]))
		}
		return size <= bounds[key]
	}
	switch value.Kind() {
	case reflect.String:
		within(int64(value.Len()), " bytes long")
	case reflect.Int64:
		within(value.Int(), "")
	case reflect.Slice, reflect.Map:
		if !within(int64(value.Len()), " items long") {
			return
		}
		for index, item := range value.Seq2() {
			if value.Kind() == reflect.Map {
				p.requireBounds(index, key+"{}", "a key of "+field)
				p.requireBounds(item, key+"[]", fmt.Sprintf("%s.%.63v", field, index))
			} else {
				p.requireBounds(item, key+"[]", fmt.Sprintf("%s[%v]", field, index))
			}
		}
	case reflect.Struct:
		for member, inner := range value.Fields() {
			p.requireBounds(inner, fieldPath(key, member), fieldPath(field, member))
		}
	default: // A switch has no size.
	}
}

// fieldPath returns the path of a struct's field, given that of the struct.
func fieldPath(parent string, member reflect.StructField) string {
	name, _, _ := strings.Cut(member.Tag.Get("json"), ",")
	return strings.TrimPrefix(parent+"."+name, ".")
}
