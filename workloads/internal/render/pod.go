package render

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/expand"

	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

// fillPod adds to a pod what the parent's own fields say: image, pull secrets, environment, resources, entrypoint, account and ports.
func (d *Draft) fillPod(set child.PodSet, image string) {
	pod, main := &set.Template.Spec, d.mainContainer(set)
	secrets := sets.New(pod.ImagePullSecrets...)
	for _, secret := range d.Spec.ImagePullSecrets {
		if !secrets.Has(secret) {
			secrets.Insert(secret)
			pod.ImagePullSecrets = append(pod.ImagePullSecrets, secret)
		}
	}
	for _, container := range podspec.Containers(pod) {
		container.Image = cmp.Or(container.Image, image)
		container.Env = append(container.Env, without(d.env, container.Env)...)
		// With this the kubelet puts the end of a failed container's log in the pod's status.
		container.TerminationMessagePolicy = cmp.Or(container.TerminationMessagePolicy, corev1.TerminationMessageFallbackToLogsOnError)
		if d.Spec.Resources != nil && set.Role == child.Worker {
			fillResources(container, *d.Spec.Resources, container == main)
		}
	}
	if devices, _ := podspec.Requests(pod); !d.requestOf(set).WantsGPUs() && !anyUsualName(devices) {
		// A pod without GPUs cannot get a partition by mistake, and the cluster may have nothing but partitioned nodes.
		pod.Tolerations = append(pod.Tolerations, podspec.AnyKind()...)
	}
	input := d.GetAnnotations()[keys.Interactive]
	interactive := input != "" && d.Type == parent.Job && !d.OnRay
	if interactive {
		main.Stdin, main.StdinOnce, main.TTY = true, true, input == keys.WithTerminal
	}
	if strings.TrimSpace(d.Spec.Entrypoint) != "" && !d.OnRay {
		main.Command, main.Args = command(d.Spec.Entrypoint, interactive), nil
	}
	if set.Role != child.Submitter {
		addSharedMemory(pod, main)
	}
	if d.isGenerated(pod) {
		d.addHome(pod)
	}
	pod.ServiceAccountName = cmp.Or(pod.ServiceAccountName, d.Spec.ServiceAccountName)
	d.connect(pod, main)
	// The API server would add these only to the pods, after Kueue has picked their nodes.
	*pod = *d.rules.WithScheduling(pod)
}

// anyUsualName says whether any of the resources, such as amd.com/gpu, may stand for a whole GPU as well as for a partition.
func anyUsualName(devices corev1.ResourceList) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(devices)), inspect.Ambiguous)
}

// With expand.GPUCountVariable, these variables tell a container how large its workload is.
const (
	totalVariable    = "NUM_GPUS"
	replicasVariable = "NUM_REPLICAS"
)

// announceGPUs tells the containers their numbers of GPUs and replicas. The variables come first, so that others can refer to them.
// The totals are left out if Kueue may admit fewer replicas, since they would then be wrong.
func announceGPUs(pod *corev1.PodSpec, gpus, replicas, perReplica int64, mayShrink bool) {
	variables := []corev1.EnvVar{
		{Name: totalVariable, Value: strconv.FormatInt(gpus, 10)},
		{Name: replicasVariable, Value: strconv.FormatInt(replicas, 10)},
		{Name: expand.GPUCountVariable, Value: strconv.FormatInt(perReplica, 10)},
	}
	if mayShrink {
		variables = variables[2:]
	}
	for _, container := range podspec.Containers(pod) {
		container.Env = append(without(variables, container.Env), container.Env...)
	}
}

// dropGPUVariables undoes announceGPUs.
func dropGPUVariables(pod *corev1.PodSpec) {
	ours := []corev1.EnvVar{{Name: totalVariable}, {Name: replicasVariable}, {Name: expand.GPUCountVariable}}
	for _, container := range podspec.Containers(pod) {
		container.Env = without(container.Env, ours)
	}
}

// without returns the variables that own does not set.
func without(variables, own []corev1.EnvVar) []corev1.EnvVar {
	if len(variables) == 0 {
		return nil
	}
	names := make(sets.Set[string], len(own))
	for _, variable := range own {
		names.Insert(variable.Name)
	}
	return slices.DeleteFunc(slices.Clone(variables), func(variable corev1.EnvVar) bool { return names.Has(variable.Name) })
}
