package flavors

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

// Two kinds of node keep their flavor although they no longer match it: one that has lost hardware, and one whose layout is in doubt.

var errUnverified = errors.New("its devices are not those that it had after its re-partitioning, and have yet to be verified")

// unverified reports whether a re-partitioned node shows other devices than those that were verified on it. After a reboot its labels
// may describe whole GPUs that have since been split, so it must not join their flavor even for the moment until it is cordoned.
func unverified(node *corev1.Node, shape inspect.Shape) bool {
	var verified struct {
		Devices []infra.Devices `json:"devices"`
	}
	text, recorded := node.Annotations[keys.Verified]
	return recorded && len(shape.Devices) > 0 && json.Unmarshal([]byte(text), &verified) == nil &&
		!slices.Equal(inspect.FromAPI(verified.Devices), shape.Devices)
}

// isPartOf reports whether a node has a flavor's kinds of hardware, and no more of any. It may have less.
func isPartOf(node, flavor inspect.Shape) bool {
	atMost := func(own, other resource.Quantity) bool { return own.Cmp(other) <= 0 || withinOnePercent(own, other) }
	return node.Labels == flavor.Labels && atMost(node.CPU, flavor.CPU) && atMost(node.Memory, flavor.Memory) &&
		slices.EqualFunc(node.Devices, flavor.Devices, func(own, other inspect.Devices) bool {
			return own.Device == other.Device && own.Count <= other.Count
		})
}

// loss says what hardware a node lacks that the others of its flavor have, and what to do. It returns "" if the node lacks nothing.
func (m *member) loss() string {
	if !m.readable() || m.group == nil || !isPartOf(m.shape, m.group.shape) {
		return ""
	}
	own, whole := m.shape, m.group.shape
	var lacking []string
	advice := fmt.Sprintf("mend it, or remove its label %s to give it a flavor for what it has", keys.NodePool)
	for i, d := range own.Devices {
		working := m.working(d)
		if working < whole.Devices[i].Count {
			lacking = append(lacking, fmt.Sprintf("%d of %d %s", working, whole.Devices[i].Count, d.Resource))
		}
		if working < d.Count {
			// The node's shape still counts these devices, so without its label it would only join the same flavor again.
			advice = "look for missing or unhealthy GPUs in the log of its device plugin or DRA driver"
		}
	}
	if !withinOnePercent(own.CPU, whole.CPU) {
		lacking = append(lacking, fmt.Sprintf("%s of %s CPUs", &own.CPU, &whole.CPU))
	}
	if !withinOnePercent(own.Memory, whole.Memory) {
		lacking = append(lacking, fmt.Sprintf("%dGi of %dGi of memory", own.Memory.Value()>>30, whole.Memory.Value()>>30))
	}
	if len(lacking) == 0 {
		return ""
	}
	return fmt.Sprintf("it has only %s, so its flavor has less quota; %s", strings.Join(lacking, " and "), advice)
}

// working returns how many of a node's devices of one type are not known to be lost. None are while nothing is allocatable, as when
// the device plugin restarts. Nor is AMD's 64th partition if it never showed, which is usual on a healthy node.
func (m *member) working(d inspect.Devices) int64 {
	allocatable, capacity := m.allocatable(d.Resource), m.node.Status.Capacity[d.Resource]
	if m.claimable != nil {
		capacity = allocatable
	}
	usuallyShort := d.Vendor == kaiwo.AMD && d.Kind == kaiwo.Partitioned && d.Count == 64 && capacity.CmpInt64(63) == 0
	if allocatable.Sign() <= 0 || allocatable.CmpInt64(d.Count) >= 0 || usuallyShort && allocatable.Equal(capacity) {
		return d.Count
	}
	return allocatable.Value()
}
