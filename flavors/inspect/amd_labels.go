package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
)

const (
	amdPrefix     = "amd.com/gpu."
	amdBetaPrefix = "beta.amd.com/gpu."
)

var (
	// A layout is spelt alike in the partition label and in resource names.
	layoutName = regexp.MustCompile(`^([sdtqc]px)_nps\d$`)
	nameToken  = regexp.MustCompile(`[a-z0-9]+`)
	brandWords = []string{"amd", "instinct", "radeon", "pro", "graphics", "oam", "mcm", "vf", "hf"}
)

// amdLabels are a node's labels, read as AMD's node labeller writes them.
type amdLabels map[string]string

// plain returns the value of a kind on which all devices agree. Old labellers write only the beta key.
func (l amdLabels) plain(kind string) string {
	return cmp.Or(l[amdPrefix+kind], l[amdBetaPrefix+kind])
}

// count returns how many devices have a value, or 0 if no label says.
func (l amdLabels) count(kind, value string) int64 {
	key := kind + "." + value
	// The beta key comes first: the other is written only while devices differ, and never removed.
	return positive(cmp.Or(l[amdBetaPrefix+key], l[amdPrefix+key]))
}

// values returns the values of a kind in order. A plain key overrules the count keys, which may be left over.
func (l amdLabels) values(kind string) []string {
	if value := l.plain(kind); value != "" {
		return []string{value}
	}
	prefix := amdPrefix + kind + "."
	found := map[string]bool{}
	for key := range l {
		if value, ok := strings.CutPrefix(strings.TrimPrefix(key, "beta."), prefix); ok {
			found[value] = true
		}
	}
	return slices.Sorted(maps.Keys(found))
}

// layout returns the optional partition label, which AMD spells in two ways.
func (l amdLabels) layout() string {
	return cmp.Or(l.plain("compute-memory-partition"), l["amd.com/compute-memory-partition"])
}

func (l amdLabels) mode() settings.ComputeMode {
	return modeOf(l.layout())
}

// modeOf returns CPX for cpx_nps4, and nothing for what is no layout.
func modeOf(layout string) settings.ComputeMode {
	if !layoutName.MatchString(layout) {
		return ""
	}
	return settings.ComputeMode(strings.ToUpper(layout[:3]))
}

func parseVRAM(value string) (int64, error) {
	return parseGiB(amdPrefix+"vram", value)
}

// productTokens returns mi300x for AMD_Instinct_MI300X_OAM.
func (l amdLabels) productTokens() []string {
	tokens := nameToken.FindAllString(strings.ToLower(l.plain("product-name")), -1)
	return slices.DeleteFunc(tokens, func(token string) bool { return slices.Contains(brandWords, token) })
}

// model returns the node's one model and how many such GPUs it has, or 0 if no label says.
func (l amdLabels) model(catalogue []settings.AMDModel) (model settings.AMDModel, gpus int64, err error) {
	ids := l.values("device-id")
	if len(ids) == 0 {
		if model = l.modelByName(catalogue); model.Name == "" {
			err = errors.New("the node has AMD GPUs but no label " + amdPrefix + "device-id; start or restart AMD's node labeller on it")
		}
		return model, 0, err
	}
	for _, id := range ids {
		next, known := l.modelByID(catalogue, strings.TrimPrefix(strings.ToLower(id), "0x"))
		if !known {
			next = l.modelByName(catalogue)
		}
		if next.Name == "" {
			return model, 0, fmt.Errorf("the AMD device id %s is not in the catalogue and no product name says what it is; "+
				"add it to the setting models.amd", id)
		}
		if model.Name != "" && model.Name != next.Name {
			return model, 0, fmt.Errorf("the node has both %s and %s GPUs, which a pod cannot ask for separately; "+
				"keep one model in a node", model.Name, next.Name)
		}
		model = next
		gpus += l.count("device-id", id)
	}
	return model, gpus, nil
}

func (l amdLabels) modelByID(catalogue []settings.AMDModel, id string) (best settings.AMDModel, known bool) {
	computeUnits := positive(l.plain("cu-count"))
	for _, model := range catalogue {
		if !slices.Contains(model.DeviceIDs, id) {
			continue
		}
		// An entry that says nothing of compute units is not in doubt because of them.
		if model.ComputeUnits == 0 || model.ComputeUnits == computeUnits {
			return model, true
		}
		if !known || computeUnits == 0 && slices.Equal(l.productTokens(), []string{model.Name}) {
			best, known = model, true
		}
	}
	return best, known
}

// modelByName is the fallback, as product names are unreliable: an MI325X calls itself MI325.
// A product that the catalogue lacks comes back with a name and no facts.
func (l amdLabels) modelByName(catalogue []settings.AMDModel) settings.AMDModel {
	tokens := l.productTokens()
	for _, suffix := range []string{"", "x"} {
		for _, model := range catalogue {
			if slices.ContainsFunc(tokens, func(token string) bool { return token+suffix == model.Name }) {
				return model
			}
		}
	}
	return settings.AMDModel{Name: strings.Join(tokens, "-")}
}
