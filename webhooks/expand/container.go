package expand

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// GPUCountVariable is the environment variable that tells the workload container how many devices it was given.
const GPUCountVariable = "NUM_GPUS_PER_REPLICA"

// defaultContainer is the annotation with which a pod tells kubectl which of its containers is the main one.
const defaultContainer = "kubectl.kubernetes.io/default-container"

// sidecars are the containers that service meshes and Argo Workflows put ahead of the user's own.
var sidecars = []string{"istio-proxy", "linkerd-proxy", "wait"}

// Container returns the container with the name, or the first if the name is empty.
func Container(spec *corev1.PodSpec, name string) (*corev1.Container, error) {
	names := make([]string, len(spec.Containers))
	for i := range spec.Containers {
		names[i] = spec.Containers[i].Name
		if name == "" || name == names[i] {
			return &spec.Containers[i], nil
		}
	}
	return nil, fmt.Errorf("must name one of the pod's containers [%s]", strings.Join(names, ", "))
}

// WorkloadContainer returns the container that gets the GPUs: the one with the name; else the only one that asks for a GPU; else
// kubectl's default container; else the first that is no known sidecar.
func WorkloadContainer(template *corev1.PodTemplateSpec, name string) (*corev1.Container, error) {
	containers := template.Spec.Containers
	if name != "" {
		return Container(&template.Spec, name)
	}
	if i := slices.IndexFunc(containers, asksForGPUs); i >= 0 && !slices.ContainsFunc(containers[i+1:], asksForGPUs) {
		return &containers[i], nil
	}
	if preferred := template.Annotations[defaultContainer]; preferred != "" {
		if container, err := Container(&template.Spec, preferred); err == nil {
			return container, nil
		}
	}
	if i := slices.IndexFunc(containers, func(c corev1.Container) bool { return !slices.Contains(sidecars, c.Name) }); i >= 0 {
		return &containers[i], nil
	}
	return Container(&template.Spec, "")
}

func asksForGPUs(container corev1.Container) bool {
	for _, list := range []corev1.ResourceList{container.Resources.Requests, container.Resources.Limits} {
		for name, quantity := range list {
			if quantity.Sign() > 0 && isGPU(name) {
				return true
			}
		}
	}
	return slices.ContainsFunc(container.Resources.Claims, func(claim corev1.ResourceClaim) bool { return claim.Name == claimName })
}

// setCount makes GPUCountVariable the container's first variable, so that the others can refer to it. It keeps a value of the user's.
func setCount(container *corev1.Container, count int32) {
	removeCount(container, count)
	if !slices.ContainsFunc(container.Env, isCount) {
		container.Env = slices.Insert(container.Env, 0, countVariable(count))
	}
}

// removeCount undoes setCount.
func removeCount(container *corev1.Container, count int32) {
	ours := countVariable(count)
	container.Env = slices.DeleteFunc(container.Env, func(variable corev1.EnvVar) bool { return variable == ours })
}

func countVariable(count int32) corev1.EnvVar {
	return corev1.EnvVar{Name: GPUCountVariable, Value: strconv.Itoa(int(count))}
}

func isCount(variable corev1.EnvVar) bool {
	return variable.Name == GPUCountVariable
}
