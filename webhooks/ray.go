package webhooks

import (
	"math"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/expand"
)

// A Ray group states its GPUs in one of these two fields. KubeRay refuses a group that has both.
const (
	rayParams    = "rayStartParams"
	rayResources = "resources"
)

// rayResourceGPUs is the key that we write in a group's resources.
const rayResourceGPUs = "GPU"

// countsAsGPUs matches the keys of a group's resources that KubeRay takes for its number of GPUs.
var countsAsGPUs = regexp.MustCompile(`(?i)(gpu|nvidia\.com/mig-\d+g\.\d+gb)$`)

// rayReplicas returns the replicas that KubeRay starts for a worker group, which it keeps within the group's bounds.
func rayReplicas(s rawTemplate) int64 {
	group := s.ancestor(1)
	return max(min(replicas(s), number(group, "maxReplicas", math.MaxInt32)), number(group, "minReplicas", 0))
}

// setRayReplicas writes the replicas that KubeRay will start, because Kueue charges for those that are written. Unless the object is
// solved afresh, it only puts back what the stored group had, since Kueue would stop a cluster whose size changes.
func (t *template) setRayReplicas(afresh bool) {
	group, started := t.ancestor(1), rayReplicas(t.rawTemplate)
	if !afresh && t.stored != nil && replicas(t.storedRaw) != started {
		return
	}
	if started != replicas(t.rawTemplate) || group["replicas"] == nil && number(group, "minReplicas", 0) > 0 {
		group["replicas"] = started
	}
}

// setRayGPUs tells Ray how many GPUs a group's pods have, where KubeRay would get it wrong. It keeps a value that the user set.
func (t *template) setRayGPUs() error {
	group, earlier, wanted := t.ancestor(1), rayGPUsOf(t.sent), rayGPUsOf(t.pod)
	if devices, _ := podspec.Requests(&t.pod.Spec); t.ray == rayHead && len(devices) == 0 {
		// Otherwise a head that lands on a GPU node would take the host's GPUs for its own.
		wanted = "0"
	}
	if group[rayParams] == nil {
		// Kueue's webhook would write null here, which KubeRay's schema refuses.
		group[rayParams] = map[string]any{}
	}
	resources, _ := group[rayResources].(map[string]any)
	if len(resources) == 0 {
		return replaceValue(group, earlier, wanted, rayParams, expand.RayGPUs)
	}
	// The group may have been given its resources after we set num-gpus.
	if params, _ := group[rayParams].(map[string]any); params[expand.RayGPUs] == earlier || params[expand.RayGPUs] == wanted {
		delete(params, expand.RayGPUs)
	}
	for name := range resources {
		if name != rayResourceGPUs && countsAsGPUs.MatchString(name) {
			wanted = ""
		}
	}
	return replaceValue(group, earlier, wanted, rayResources, rayResourceGPUs)
}

// rayGPUsOf returns the number of GPUs that Ray must be told of for a template's choice, or "" if there is no need.
func rayGPUsOf(template *corev1.PodTemplateSpec) string {
	if record, found := expand.RecordOf(template); found {
		return expand.RayGPUsFor(record.Choice)
	}
	return ""
}

// replaceValue sets a field to wanted, or removes it if that is empty or zero. It leaves alone any value but the earlier one that we set.
func replaceValue[T string | int64](object map[string]any, earlier, wanted T, fields ...string) error {
	var none T
	if given, found, _ := unstructured.NestedFieldNoCopy(object, fields...); found && (earlier == none || given != earlier) {
		return nil
	}
	if wanted == none {
		unstructured.RemoveNestedField(object, fields...)
		return nil
	}
	return unstructured.SetNestedField(object, wanted, fields...)
}
