package mig

import (
	"cmp"
	"encoding/json"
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
	// isCatalogued says whether a PCI device id is that of any card in the catalogue.
	isCatalogued func(id string) bool
}

// cardsOn reads a node's GPUs. It prefers the memo that Trigger left, since a failed change may leave the node's labels missing or invalid.
func (d *migDriver) cardsOn(node *corev1.Node) (cards, error) {
	c := cards{isCatalogued: d.inspector.KnowsNVIDIADevice}
	if json.Unmarshal([]byte(node.Annotations[driver.Memo]), &c.NVIDIACards) == nil && c.Product != "" {
		whole := map[string]string{productLabel: c.Product, plainGPU + ".memory": decimal(c.MiB)}
		var err error
		c.catalogued, _, err = d.inspector.NVIDIAGPUs(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: whole}})
		return c, err
	}
	catalogued, count, err := d.inspector.NVIDIAGPUs(node)
	product, profile := splitProduct(node.Labels[productLabel])
	c.NVIDIACards, c.catalogued = infra.NVIDIACards{Product: product, MiB: catalogued.MiB, Count: count}, catalogued
	if profile == "" {
		c.MiB = cmp.Or(number(node.Labels[plainGPU+".memory"]), c.MiB)
	}
	return c, err
}

// recountFromConfig corrects the number of GPUs by the MIG config in force. Under the single strategy the labels count slices,
// and only the config says how many of those each GPU has.
func (c *cards) recountFromConfig(node *corev1.Node, configs migConfigs) {
	_, profile := splitProduct(node.Labels[productLabel])
	entries, _, err := c.applicable(configs.ByName[node.Labels[configLabel]])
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

// number parses a label's value. It returns 0 for anything but a whole number of at most 20 bits, so that no product overflows.
func number(text string) int64 {
	n, err := strconv.ParseUint(text, 10, 20)
	if err != nil {
		return 0
	}
	return int64(n)
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }
