package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
)

const (
	amdPrefix     = "amd.com/gpu."
	amdBetaPrefix = "beta.amd.com/gpu."

	// Node Feature Discovery writes these for physical and for virtual functions.
	amdHostLabel  = "feature.node.kubernetes.io/amd-gpu"
	amdGuestLabel = "feature.node.kubernetes.io/amd-vgpu"
)

var (
	// layoutName matches a layout such as cpx_nps4, which is spelt the same in the partition label and in resource names.
	layoutName = regexp.MustCompile(`^([sdtqc]px)_nps\d$`)
	nameToken  = regexp.MustCompile(`[a-z0-9]+`)
	brandWords = []string{"amd", "instinct", "radeon", "pro", "graphics", "oam", "mcm", "vf", "hf"}

	// A processor's graphics may go by the processor's name, which has theirs in it only if they have one.
	processorName = regexp.MustCompile(`ryzen|processor`)
	radeonName    = regexp.MustCompile(`radeon.*\d`)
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

// amdLabelsOf returns a node's labels. On a cloud's machine without AMD's labeller, it returns those that the labeller would write.
func amdLabelsOf(labels map[string]string) amdLabels {
	own := amdLabels(labels)
	machine, known := amdInstanceTypes[strings.ToLower(labels[corev1.LabelInstanceTypeStable])]
	if !known || len(own.values("device-id")) > 0 || own.plain("product-name") != "" || labels[keys.StatedModel] != "" {
		return own
	}
	card, _ := own.cardByID(amdCatalogue, machine.deviceID)
	implied := amdLabels{
		amdPrefix + "device-id":                         machine.deviceID,
		amdBetaPrefix + "device-id." + machine.deviceID: strconv.FormatInt(machine.gpus, 10),
		amdPrefix + "cu-count":                          strconv.FormatInt(card.ComputeUnits, 10),
	}
	maps.Copy(implied, own)
	return implied
}

// plainID returns a PCI device id as the catalogues spell it.
func plainID(id string) string {
	return strings.TrimPrefix(strings.ToLower(id), "0x")
}

// onlyIntegrated reports whether all of the node's GPUs are the graphics of its processor, and not there for work. They may well be if
// the catalogue has them, or if they have memory and a name of their own, such as Radeon 8060S.
func (l amdLabels) onlyIntegrated(catalogue []amdCard) bool {
	ids := l.values("device-id")
	product := strings.ToLower(l.plain("product-name"))
	onlyForDisplay := l.plain("vram") == "0G" || processorName.MatchString(product) && !radeonName.MatchString(product)
	return len(ids) > 0 && !slices.ContainsFunc(ids, func(id string) bool {
		model := l.identify(catalogue, id)
		return !isAMDIntegrated(plainID(id)) || model.VRAMGiB > 0 || model.Name != "" && !onlyForDisplay
	})
}

// model returns the model of the node's GPUs and their number, which is 0 if no label says. A node with two models is an error.
func (l amdLabels) model(catalogue []amdCard) (model settings.AMDModel, gpus int64, err error) {
	ids := l.values("device-id")
	if len(ids) == 0 {
		if model = l.modelByName(catalogue); model.Name == "" {
			err = errors.New("the node has AMD GPUs but no label " + amdPrefix + "device-id; start or restart AMD's node labeller on it")
		}
		return model, 0, err
	}
	for _, id := range ids {
		next := l.identify(catalogue, id)
		switch {
		case next.Name == "" && isAMDIntegrated(plainID(id)):
			return model, 0, fmt.Errorf("the node has the integrated GPU %s beside others, and a pod could get it in their place; "+
				"turn it off in the firmware", id)
		case next.Name == "":
			return model, 0, unidentifiedAMD(catalogue, id)
		case model.Name != "" && model.Name != next.Name:
			return model, 0, fmt.Errorf("the node has both %s and %s GPUs, which a pod cannot ask for separately; "+
				"keep one model in a node", model.Name, next.Name)
		}
		model = next
		gpus += l.count("device-id", id)
	}
	return model, gpus, nil
}

// unidentifiedAMD returns the error for a PCI device id that gives no model.
func unidentifiedAMD(catalogue []amdCard, id string) error {
	var models []string
	for _, card := range catalogue {
		if slices.Contains(card.DeviceIDs, plainID(id)) {
			models = append(models, card.Name)
		}
	}
	if len(models) == 0 {
		return fmt.Errorf("the AMD device id %s is not in the catalogue and no product name says what it is; "+
			"add it to the setting models.amd", id)
	}
	return fmt.Errorf("the AMD device id %s may be %s, or a card that the catalogue lacks, and no label says which; "+
		"have AMD's node labeller write cu-count, set the label %s, or add the card to the setting models.amd",
		id, strings.Join(models, " or "), keys.StatedModel)
}

// identify returns the model of a device with this PCI id. The model has no name if neither the id nor the product name is of any help.
func (l amdLabels) identify(catalogue []amdCard, id string) settings.AMDModel {
	card, known := l.cardByID(catalogue, plainID(id))
	if known && !card.nameWins {
		return card.AMDModel
	}
	if named := l.modelByName(catalogue); named.Name != "" {
		return named
	}
	return card.AMDModel
}

// cardByID looks a PCI device id up in the catalogue. Where cards share an id, the compute units or the product name decide.
func (l amdLabels) cardByID(catalogue []amdCard, id string) (best amdCard, known bool) {
	computeUnits, candidates := positive(l.plain("cu-count")), 0
	for _, card := range catalogue {
		if !slices.Contains(card.DeviceIDs, id) {
			continue
		}
		// An entry that gives no compute units matches any number of them.
		if card.ComputeUnits == 0 || card.ComputeUnits == computeUnits {
			return card, true
		}
		if candidates++; candidates == 1 || computeUnits == 0 && slices.Equal(l.productTokens(), []string{card.Name}) {
			best = card
		}
	}
	// These cards cannot be split, so other compute units mean another product.
	if best.nameWins && (computeUnits > 0 || candidates > 1) {
		return amdCard{}, false
	}
	return best, candidates > 0
}

// modelByName looks the product name up in the catalogue. It is only a fallback, because product names are unreliable:
// an MI325X calls itself MI325. For a product that the catalogue lacks, it returns a model with only a name.
func (l amdLabels) modelByName(catalogue []amdCard) settings.AMDModel {
	tokens := l.productTokens()
	name := strings.Join(tokens, "-")
	for _, suffix := range []string{"", "x"} {
		for _, card := range catalogue {
			namesIt := func(token string) bool { return token+suffix == card.Name }
			if card.Name == name || !card.nameWins && slices.ContainsFunc(tokens, namesIt) {
				return card.AMDModel
			}
		}
	}
	return settings.AMDModel{Name: name}
}
