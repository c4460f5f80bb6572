package elastic

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Difference says how a node is not as declared, or returns "". A node that offers no GPUs yet may be starting, and is not held to them.
func (p *Pool) Difference(node *corev1.Node, shape inspect.Shape) string {
	var has []string
	if len(shape.Devices) > 0 && !p.hasItsDevices(shape.Devices) {
		has = append(has, describe(shape.Devices)+", not "+describe(p.Shape().Devices))
	}
	declared := p.Node.Quantities()
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		own := node.Status.Allocatable[name]
		isAssumed := name == corev1.ResourceEphemeralStorage && p.Node[name] == assumedStorage
		if name != p.Device.Resource && !isAssumed && own.Sign() > 0 && vram.AmountOf(name, own) < p.Node[name] {
			has = append(has, fmt.Sprintf("%s %s allocatable, less than %s", &own, name, new(declared[name])))
		}
	}
	return strings.Join(has, "; ")
}

func (p *Pool) hasItsDevices(devices []inspect.Devices) bool {
	own := devices[0]
	sameModel := vram.ModelMatches(p.Device.Model, own.Model)
	own.Model, own.GiB = p.Device.Model, cmp.Or(own.GiB, p.Device.GiB)
	return len(devices) == 1 && sameModel && own.Device == p.Device && own.Count == p.GPUs()
}

// describe gives, for example, "8 × whole h100 of 80Gi".
func describe(all []inspect.Devices) string {
	words := make([]string, len(all))
	for i, d := range all {
		words[i] = fmt.Sprintf("%d × %s %s", d.Count, d.Kind, d.Model)
		if d.GiB > 0 {
			words[i] += " of " + strconv.FormatInt(d.GiB, 10) + "Gi"
		}
	}
	return cmp.Or(strings.Join(words, " and "), "no GPUs")
}
