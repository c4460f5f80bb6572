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
	// layoutName matches a layout such as cpx_nps4, which is spelt the same in the partition label and in resource names.
	layoutName = regexp.MustCompile(`^([sdtqc]px)_nps\d$`)
	nameToken  = regexp.MustCompile(`[a-z0-9]+`)
	brandWords = []string{"amd", "instinct", "radeon", "pro", "graphics", "oam", "mcm", "vf", "hf"}
)

// amdLabels are a node's labels, read as AMD's node labeller writes them. For a property such as vram, it writes the
// plain label amd.com/gpu.vram=192G if all devices agree, and count labels such as beta.amd.com/gpu.vram.192G=8.
type amdLabels map[string]string

// plain returns the value of a property on which all devices agree, or "". Old labellers write only the beta key.
func (l amdLabels) plain(property string) string {
	return cmp.Or(l[amdPrefix+property], l[amdBetaPrefix+property])
}

// count returns how many devices have this value of a property, or 0 if no label says.
func (l amdLabels) count(property, value string) int64 {
	key := property + "." + value
	// The beta key comes first: the other is written only while devices differ, and never removed.
	return positive(cmp.Or(l[amdBetaPrefix+key], l[amdPrefix+key]))
}

// values returns the sorted values that a property has among the node's devices. A plain label overrules the count
// labels, which may be left over from an earlier layout.
func (l amdLabels) values(property string) []string {
	if value := l.plain(property); value != "" {
		return []string{value}
	}
	prefix := amdPrefix + property + "."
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

// modeOf returns the compute mode of a layout, such as CPX for cpx_nps4. It returns "" if the text is not a layout.
func modeOf(layout string) settings.ComputeMode {
	if !layoutName.MatchString(layout) {
		return ""
	}
	return settings.ComputeMode(strings.ToUpper(layout[:3]))
}

func parseVRAM(value string) (int64, error) {
	return parseGiB(amdPrefix+"vram", value)
}

// productTokens returns the words of the product name that identify the model, such as mi300x for AMD_Instinct_MI300X_OAM.
func (l amdLabels) productTokens() []string {
	tokens := nameToken.FindAllString(strings.ToLower(l.plain("product-name")), -1)
	return slices.DeleteFunc(tokens, func(token string) bool { return slices.Contains(brandWords, token) })
}

// model returns the model of the node's GPUs and their number, which is 0 if no label says. A node with two models is an error.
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

// modelByID looks a PCI device id up in the catalogue. Where models share an id, the compute units or the product name decide.
func (l amdLabels) modelByID(catalogue []settings.AMDModel, id string) (best settings.AMDModel, known bool) {
	computeUnits := positive(l.plain("cu-count"))
	for _, model := range catalogue {
		if !slices.Contains(model.DeviceIDs, id) {
			continue
		}
		// An entry that gives no compute units matches any number of them.
		if model.ComputeUnits == 0 || model.ComputeUnits == computeUnits {
			return model, true
		}
		if !known || computeUnits == 0 && slices.Equal(l.productTokens(), []string{model.Name}) {
			best, known = model, true
		}
	}
	return best, known
}

// modelByName looks the product name up in the catalogue. It is only a fallback, because product names are unreliable:
// an MI325X calls itself MI325. For a product that the catalogue lacks, it returns a model with only a name.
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
