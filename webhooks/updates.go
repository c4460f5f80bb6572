package webhooks

import (
	"fmt"
	"math"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/expand"
)

// checkChange refuses a change of GPUs that Kubernetes or Kueue would refuse next, in terms of fields that the user never wrote.
func (a *annotated) checkChange(t *template) error {
	if t.stored == nil || t.pod.Annotations[keys.GPUChoice] == t.stored.Annotations[keys.GPUChoice] {
		return nil
	}
	// Kueue does not check a StatefulSet that a LeaderWorkerSet has made.
	queued := a.object.GetLabels()[keys.KueueQueue] != "" && metav1.GetControllerOf(a.object) == nil
	switch {
	case a.immutable:
		return field.Forbidden(annotationAt(nil), fmt.Sprintf("the GPUs of %s cannot change; delete it and create it again", oneOf(a.name)))
	case a.frozenInQueue && queued && !sameGPUs(&t.pod.Spec, &t.stored.Spec):
		return field.Forbidden(annotationAt(nil), fmt.Sprintf("Kueue does not let the GPUs of a queued %s change, even at 0 replicas; "+
			"delete it and create it again with the new request", a.name))
	}
	return nil
}

// oneOf puts the article before the name of a kind.
func oneOf(kind string) string {
	if strings.IndexAny(kind, "AEIO") == 0 {
		return "an " + kind
	}
	return "a " + kind
}

// sameGPUs says whether two pods agree in the fields that a choice writes and that Kueue freezes.
func sameGPUs(a, b *corev1.PodSpec) bool {
	frozen := func(spec *corev1.PodSpec) []any {
		devices, _ := podspec.Requests(spec)
		return []any{devices, spec.Affinity, spec.Tolerations}
	}
	return equality.Semantic.DeepEqual(frozen(a), frozen(b))
}

const surgeWarning = "a rolling update must start a new pod before it stops an old one, and there is no room for one more; " +
	"set spec.strategy.rollingUpdate to {maxSurge: 0, maxUnavailable: 1}"

// SurgeWarning says why a rolling update of an expanded Deployment would hang. It returns "" if it would not, and for any other
// object. The snapshot must leave out the Deployment's own pods.
func SurgeWarning(snapshot *inventory.Snapshot, object *unstructured.Unstructured) string {
	k, _ := kindOf(object.GroupVersionKind())
	a := annotated{kind: k, snapshot: snapshot, object: object}
	if !a.mustSurge() || checkLimits(object) != nil || a.read(nil) != nil {
		return ""
	}
	for _, t := range a.podTemplates {
		if record, found := expand.RecordOf(t.pod); found && a.lacksRoomToSurge(a.part(t, t.request), record.Choice, false) {
			return surgeWarning
		}
	}
	return ""
}

// lacksRoomToSurge says whether the object needs one more pod than its replicas in order to roll, and a choice has no room for that.
// Set running if the snapshot counts the replicas already.
func (a *annotated) lacksRoomToSurge(part inventory.Part, choice kaiwo.Choice, running bool) bool {
	if !a.mustSurge() {
		return false
	}
	if running {
		part.Demand.Replicas = 0
	}
	part.Demand.Replicas = min(part.Demand.Replicas, math.MaxInt32-1) + 1
	result := a.snapshot.Recheck(part.Demand, choice, part.Target)
	return result.Refusal != nil || result.Shortage != nil && result.Shortage.Reason != inventory.WaitingForPartitioning
}

// mustSurge says whether the object is a Deployment that stops no old pod until a new one is ready. With the default strategy, that is
// one of fewer than four replicas.
func (a *annotated) mustSurge() bool {
	if a.name != "Deployment" {
		return false
	}
	spec, _ := a.object.Object["spec"].(map[string]any)
	raw, _ := spec["strategy"].(map[string]any)
	var strategy appsv1.DeploymentStrategy
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(raw, &strategy)
	if err != nil || strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return false
	}
	rolling, replicas := ptr.Deref(strategy.RollingUpdate, appsv1.RollingUpdateDeployment{}), int(number(spec, "replicas", 1))
	pods := func(value *intstr.IntOrString, roundUp bool) int {
		// The API server refuses a malformed value.
		scaled, _ := intstr.GetScaledValueFromIntOrPercent(intstr.ValueOrDefault(value, intstr.FromString("25%")), replicas, roundUp)
		return scaled
	}
	return replicas > 0 && pods(rolling.MaxSurge, true) > 0 && pods(rolling.MaxUnavailable, false) == 0
}
