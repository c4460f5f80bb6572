package flavors

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

// +kubebuilder:rbac:groups=resource.k8s.io,resources=resourceslices,verbs=list;watch

// DRAQueue names the ClusterQueue of the flavors whose GPUs are offered through DRA. These have no topology, because Kueue 0.17 does not
// count claimed devices node by node. They have a queue of their own, because Kueue would turn off the topology of the other flavors in it.
func DRAQueue(s settings.Settings) string {
	return shortened(s.DefaultQueue, validation.LabelValueMaxLength-len("-dra")) + "-dra"
}

// ServesDRA reports whether the API server serves resource.k8s.io/v1.
func ServesDRA(mapper meta.RESTMapper) (bool, error) {
	_, err := mapper.RESTMapping(schema.GroupKind{Group: resourcev1.GroupName, Kind: "ResourceSlice"},
		resourcev1.SchemeGroupVersion.Version)
	if meta.IsNoMatchError(err) {
		return false, nil
	}
	return err == nil, err
}

func isDRA(shape inspect.Shape) bool {
	return len(shape.Devices) > 0 && shape.Devices[0].Class != ""
}

// Allocatable returns how much a node offers of a resource. A node's status does not list DRA devices, so their number
// comes from an annotation that Kaiwo keeps on the node.
func Allocatable(node *corev1.Node, name corev1.ResourceName) resource.Quantity {
	if inspect.ClassOf(name) == "" {
		return node.Status.Allocatable[name]
	}
	healthy, _ := strconv.ParseUint(node.Annotations[keys.Claimable], 10, 32) // An unreadable value counts as zero.
	return *resource.NewQuantity(int64(healthy), resource.DecimalSI)
}
