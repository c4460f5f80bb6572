package records

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Node is a node that Kaiwo has labelled with a flavor.
type Node struct {
	Name   string
	Labels map[string]string
	// Taints are those that keep pods off and are not temporary.
	Taints []corev1.Taint
	// InService is set if the node is Ready, uncordoned and free of temporary taints.
	InService bool
	// Coming is set if it does not exist, and an autoscaler could add it.
	Coming bool
	// Emptying is set if it is out of service because a policy waits for its work to end.
	Emptying    bool
	Allocatable vram.Amounts
	// Extended is the capacity of the resources that device plugins offer. Unlike Allocatable, it outlasts a plugin's restart.
	Extended vram.Amounts
}

// temporaryTaints are the prefixes of taints that take a node out of service for a while. Work waits for such a node, where a
// lasting taint would make it unschedulable.
var temporaryTaints = []string{
	"node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "readiness.k8s.io/", "karpenter.sh/disrupted", "karpenter.sh/unregistered",
	"ToBeDeletedByClusterAutoscaler", "startup-taint.cluster-autoscaler.kubernetes.io/", "status-taint.cluster-autoscaler.kubernetes.io/",
	"ignore-taint.cluster-autoscaler.kubernetes.io/",
	"amd-dcm", "amd-gpu-driver-upgrade", "amd-gpu-unhealthy", "skyhook.nvidia.com", "nodewright.nvidia.com",
}

// OfNode returns the record of a node, or nil if it has no flavor yet.
func OfNode(node *corev1.Node) *Node {
	if node.Labels[keys.NodePool] == "" {
		return nil
	}
	record := &Node{
		Name:        node.Name,
		Labels:      node.Labels,
		InService:   flavors.Usable(node),
		Emptying:    metav1.HasAnnotation(node.ObjectMeta, keys.Emptying),
		Allocatable: vram.AmountsOf(node.Status.Allocatable),
		Extended:    vram.AmountsOf(node.Status.Capacity),
	}
	if metav1.HasAnnotation(node.ObjectMeta, keys.Claimable) {
		// The node says only how many DRA devices it has. They are entered under every class, and the flavor picks the right one.
		for _, class := range inspect.DeviceClasses() {
			devices := flavors.Allocatable(node, inspect.QuotaName(class))
			record.Allocatable[inspect.QuotaName(class)] = devices.Value()
		}
	}
	maps.DeleteFunc(record.Extended, func(name corev1.ResourceName, _ int64) bool { return !strings.Contains(string(name), "/") })
	record.Allocatable, record.Extended = shared(record.Allocatable), shared(record.Extended)
	for _, taint := range node.Spec.Taints {
		switch {
		case !KeepsPodsOff(&taint):
		case slices.ContainsFunc(temporaryTaints, func(prefix string) bool { return strings.HasPrefix(taint.Key, prefix) }):
			record.InService = false
		default:
			record.Taints = append(record.Taints, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
		}
	}
	return record
}

// KeepsPodsOff says whether a pod must tolerate a taint to be scheduled.
func KeepsPodsOff(taint *corev1.Taint) bool {
	return taint.Effect != corev1.TaintEffectPreferNoSchedule
}
