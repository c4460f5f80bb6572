package expand

import (
	"strconv"
	"strings"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

// RayGPUs is the key of rayStartParams that says how many GPUs a Ray node has.
const RayGPUs = "num-gpus"

// RayGPUsFor returns the value of RayGPUs for a worker with this choice, or "" if KubeRay works it out by itself.
// KubeRay counts only a resource whose name ends in gpu, and so misses the likes of amd.com/cpx_nps4.
func RayGPUsFor(choice kaiwo.Choice) string {
	if strings.HasSuffix(string(choice.Resource), "gpu") {
		return ""
	}
	return strconv.Itoa(int(choice.Count))
}
