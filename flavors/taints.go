package flavors

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
)

// kindTaint is the taint for flavors with one kind of device. It keeps a plain GPU request from getting a partition or a share.
type kindTaint struct {
	kind kaiwo.DeviceKind
	key  string
}

var kindTaints = []kindTaint{{kaiwo.Partitioned, keys.TaintPartitioned}, {kaiwo.Shared, keys.TaintShared}}

// isNeededBy reports whether a flavor of this shape needs the taint. It does if all its devices are of the kind, or if
// those that are have a resource name that a plain request could use. Other mixed flavors go without, since a plain
// request for their whole GPUs does not tolerate the taint.
func (t kindTaint) isNeededBy(shape inspect.Shape) bool {
	ofKind := slices.DeleteFunc(slices.Clone(shape.Devices), func(d inspect.Devices) bool { return d.Kind != t.kind })
	return len(ofKind) > 0 && len(ofKind) == len(shape.Devices) ||
		slices.ContainsFunc(ofKind, func(d inspect.Devices) bool { return inspect.Ambiguous(d.Resource) })
}

// Tolerations returns the tolerations that a pod needs to reach devices of a vendor and kind. Set mixed for a pod that
// is bound to a flavor with several device types, which may be tainted for its other devices too.
func Tolerations(vendor kaiwo.Vendor, kind kaiwo.DeviceKind, mixed bool) []corev1.Toleration {
	return podspec.Tolerations(vendor, kind, mixed)
}

// AnyKind returns the tolerations that let a pod onto partitioned and shared flavors.
func AnyKind() []corev1.Toleration {
	return podspec.AnyKind()
}

func hasTaint(taints []corev1.Taint, key string) bool {
	return slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.Key == key })
}

// withTaint adds or removes one of Kaiwo's taints, as wanted says. It does not change its argument.
func withTaint(taints []corev1.Taint, key string, wanted bool) []corev1.Taint {
	switch {
	case wanted == hasTaint(taints, key):
		return taints
	case wanted:
		return append(slices.Clip(taints), corev1.Taint{Key: key, Value: "true", Effect: corev1.TaintEffectNoSchedule})
	}
	return slices.DeleteFunc(slices.Clone(taints), func(t corev1.Taint) bool { return t.Key == key })
}
