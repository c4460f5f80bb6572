package inventory

import (
	"maps"
	"strings"
	"unique"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

// Strip is the cache's transform. It drops what no controller reads, which is
// most of a Node, a Pod and a Workload. Those must be patched and never updated.
func Strip(object any) (any, error) {
	if meta, ok := object.(metav1.Object); ok {
		meta.SetManagedFields(nil)
	}
	switch o := object.(type) {
	case *corev1.Node:
		o.Status.Images, o.Status.VolumesInUse, o.Status.VolumesAttached = nil, nil, nil
		o.Status.Addresses, o.Status.RuntimeHandlers, o.Status.NodeInfo = nil, nil, corev1.NodeSystemInfo{}
		o.Status.Conditions = onlyReady(o.Status.Conditions)
		o.Labels, o.Annotations = interned(o.Labels), interned(o.Annotations)
	case *resourcev1.ResourceSlice:
		if inspect.ClassesOf(o.Spec.Driver) == nil {
			o.Spec.Devices = nil
		}
	case *resourcev1.ResourceClaim:
		o.Annotations, o.Spec, o.Status.Devices = nil, resourcev1.ResourceClaimSpec{}, nil
	case *corev1.Namespace:
		o.Annotations = nil
	case *corev1.Pod:
		stripPod(o)
	case *kueue.Workload:
		for i := range o.Spec.PodSets {
			template := &o.Spec.PodSets[i].Template
			template.Labels, template.Annotations, template.Spec = onlyOurs(template.Labels), nil, onlyPlacement(&template.Spec)
		}
	}
	return object, nil
}

func onlyReady(conditions []corev1.NodeCondition) []corev1.NodeCondition {
	for _, condition := range conditions {
		if condition.Type == corev1.NodeReady {
			return []corev1.NodeCondition{{Type: condition.Type, Status: condition.Status}}
		}
	}
	return nil
}

// interned shares keys and values, nearly all of which are the same on thousands of nodes.
func interned(all map[string]string) map[string]string {
	if all == nil {
		return nil
	}
	shared := make(map[string]string, len(all))
	for key, value := range all {
		shared[unique.Make(key).Value()] = unique.Make(value).Value()
	}
	return shared
}

func stripPod(pod *corev1.Pod) {
	pod.Labels, pod.Annotations, pod.Spec = onlyOurs(pod.Labels), nil, onlyDevices(&pod.Spec)
	// The status of our own pods explains why they do not start.
	if pod.Labels[keys.RunID] != "" {
		return
	}
	status := corev1.PodStatus{Phase: pod.Status.Phase}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			status.Conditions = []corev1.PodCondition{{Type: condition.Type, Status: condition.Status}}
		}
	}
	pod.Status = status
}

func onlyOurs(all map[string]string) map[string]string {
	var ours map[string]string
	for key, value := range all {
		if strings.HasPrefix(key, keys.Prefix) || key == keys.KueuePodSet {
			if ours == nil {
				ours = map[string]string{}
			}
			ours[key] = value
		}
	}
	return ours
}

// onlyDevices keeps the node, and the pod's total of GPU requests in one container.
func onlyDevices(spec *corev1.PodSpec) corev1.PodSpec {
	stripped := corev1.PodSpec{NodeName: spec.NodeName, ResourceClaims: spec.ResourceClaims}
	if devices, _ := Requests(spec); len(devices) > 0 {
		stripped.Containers = []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: devices}}}
	}
	return stripped
}

// onlyPlacement keeps what decides where a pod fits, with all its requests in one container.
func onlyPlacement(spec *corev1.PodSpec) corev1.PodSpec {
	devices, requests := Requests(spec)
	maps.Copy(requests, devices)
	return corev1.PodSpec{
		NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, Tolerations: spec.Tolerations, ResourceClaims: spec.ResourceClaims,
		Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: requests}}},
	}
}
