package expand

import (
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Demand is what the solver needs to know of replicas of a pod.
func Demand(spec *corev1.PodSpec, request vram.Request, replicas int32, gang bool) vram.Demand {
	devices, host := podspec.Requests(spec)
	if !request.WantsGPUs() {
		// Nothing will replace the pod's own devices.
		maps.Copy(host, devices)
	}
	demand := vram.Demand{Request: request, Replicas: replicas, Gang: gang, Host: vram.AmountsOf(host)}
	demand.Host[corev1.ResourcePods] = 1
	return demand
}
