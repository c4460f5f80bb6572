package podspec

import (
	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

// Tolerations returns the tolerations that a pod needs to reach devices of a vendor and kind. Set mixed for a pod that is bound to a
// flavor with several device types, which may be tainted for its other devices too.
func Tolerations(vendor kaiwo.Vendor, kind kaiwo.DeviceKind, mixed bool) []corev1.Toleration {
	tolerations := []corev1.Toleration{tolerate(keys.TaintGPU), tolerate(string(inspect.ResourceOf(vendor)))}
	switch {
	case mixed:
		return append(tolerations, AnyKind()...)
	case kind == kaiwo.Partitioned:
		return append(tolerations, tolerate(keys.TaintPartitioned))
	case kind == kaiwo.Shared:
		return append(tolerations, tolerate(keys.TaintShared))
	}
	return tolerations
}

// TolerationsOfAnyEffect is Tolerations with the vendor's taint tolerated whatever its effect, since some clusters make it NoExecute.
func TolerationsOfAnyEffect(vendor kaiwo.Vendor, kind kaiwo.DeviceKind, mixed bool) []corev1.Toleration {
	tolerations := Tolerations(vendor, kind, mixed)
	for i := range tolerations {
		if tolerations[i].Key == string(inspect.ResourceOf(vendor)) {
			tolerations[i].Effect = ""
		}
	}
	return tolerations
}

// AnyKind returns the tolerations that let a pod onto partitioned and shared flavors.
func AnyKind() []corev1.Toleration {
	return []corev1.Toleration{tolerate(keys.TaintPartitioned), tolerate(keys.TaintShared)}
}

func tolerate(key string) corev1.Toleration {
	return corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}
}
