package mig

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
)

// cards are a node's physical GPUs, and what the catalogue knows of their model.
type cards struct {
	infra.NVIDIACards

	catalogued inspect.NVIDIACard
}

// cardsOn reads a node's GPUs. It prefers the memo that Trigger left, since a failed change may leave the node's labels missing or invalid.
func cardsOn(node *corev1.Node) (cards, error) {
	var c cards
	if json.Unmarshal([]byte(node.Annotations[driver.Memo]), &c.NVIDIACards) == nil && c.Product != "" {
		whole := map[string]string{productLabel: c.Product, plainGPU + ".memory": decimal(c.MiB)}
		var err error
		c.catalogued, _, err = inspect.NVIDIAGPUs(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: whole}})
		return c, err
	}
	catalogued, count, err := inspect.NVIDIAGPUs(node)
	product, profile := splitProduct(node.Labels[productLabel])
	c = cards{infra.NVIDIACards{Product: product, MiB: catalogued.MiB, Count: count}, catalogued}
	if profile == "" {
		c.MiB = cmp.Or(number(node.Labels[plainGPU+".memory"]), c.MiB)
	}
	return c, err
}

// recountFromConfig corrects the number of GPUs by the MIG config in force. Under the single strategy the labels count slices,
// and only the config says how many of those each GPU has.
func (c *cards) recountFromConfig(node *corev1.Node, configs migConfigs) {
	_, profile := splitProduct(node.Labels[productLabel])
	entries, err := c.applicable(configs.ByName[node.Labels[configLabel]])
	if profile == "" || isRetry(node) || err != nil || len(entries) != 1 || !entries[0].Devices.all {
		return
	}
	for name, each := range entries[0].Instances {
		if total := number(node.Labels[plainGPU+".count"]); labelSpelling(name) == profile && each > 0 && total%int64(each) == 0 {
			c.Count = total / int64(each)
		}
	}
}

// splitProduct splits the product label into the card's name and the MIG profile, which it has only under the single strategy.
func splitProduct(label string) (product, profile string) {
	product, profile, _ = strings.Cut(strings.TrimSuffix(label, "-SHARED"), "-MIG-")
	return product, profile
}

// pciIDs are the PCI device ids of the catalogue's cards, which no label gives. The first row applies whose word is in the product's name.
var pciIDs = []struct {
	model, word string
	mib         int64
	ids         []uint64
}{
	{"a30", "", 24576, []uint64{0x20B7}},
	{"a100", "PCIE", 40960, []uint64{0x20F1, 0x20B1}},
	{"a100", "", 40960, []uint64{0x20B0}},
	{"a100", "PCIE", 81920, []uint64{0x20B5}},
	{"a100", "", 81920, []uint64{0x20B2}},
	{"h100", "PCIE", 81559, []uint64{0x2331}},
	{"h100", "", 81559, []uint64{0x2330}},
	{"h100-nvl", "", 95830, []uint64{0x2321}},
	{"h200", "NVL", 143771, []uint64{0x233B}},
	{"h200", "", 143771, []uint64{0x2335}},
	{"b200", "", 183359, []uint64{0x2901}},
	{"rtx-6000-blackwell", "", 98304, []uint64{0x2BB5}},
}

// applicable returns the entries of a MIG config that apply to these cards, going by each entry's device-filter.
func (c cards) applicable(entries []entry) ([]entry, error) {
	var own, known []uint64
	for _, row := range pciIDs {
		known = append(known, row.ids...)
		sameCard := row.model == c.catalogued.Model && row.mib == c.catalogued.MiB
		if own == nil && sameCard && strings.Contains(strings.ToUpper(c.Product), row.word) {
			own = row.ids
		}
	}
	mayBeOurs := func(id uint64) bool {
		const nvidia = 0x10DE
		return id&0xFFFF == nvidia && (slices.Contains(own, id>>16) || own == nil && !slices.Contains(known, id>>16))
	}
	entries = slices.DeleteFunc(slices.Clone(entries), func(e entry) bool {
		return len(e.Filter) > 0 && !slices.ContainsFunc(e.Filter, mayBeOurs)
	})
	var filter deviceFilter
	for _, e := range entries {
		if own != nil || len(e.Filter) == 0 {
			continue
		}
		if filter != nil && !slices.Equal(filter, e.Filter) {
			return nil, fmt.Errorf("has several device filters, and Kaiwo does not know the PCI id of the %s; "+
				"use a config without device-filter", c.Product)
		}
		filter = e.Filter
	}
	return entries, nil
}

// number parses a label's value. It returns 0 for anything but a whole number of at most 20 bits, so that no product overflows.
func number(text string) int64 {
	n, err := strconv.ParseUint(text, 10, 20)
	if err != nil {
		return 0
	}
	return int64(n)
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }
