package records

import (
	"maps"
	"slices"
	"strings"
	"unique"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// visibleDevices is the variable through which NVIDIA's runtime gives a container GPUs that it has not requested.
const visibleDevices = "NVIDIA_VISIBLE_DEVICES"

// The labels and annotations of a pod that are read, beside Kaiwo's own labels.
var (
	keptPodLabels      = []string{keys.KueuePodSet}
	keptPodAnnotations = []string{corev1.MirrorPodAnnotationKey, kueue.WorkloadAnnotation}
)

// hasChoice stands for the annotations of every Workload's pod template that Kaiwo has expanded.
var hasChoice = map[string]string{keys.GPUChoice: ""}

// Strip drops from an object, in place, what no controller reads. That is most of a Node, a Pod and a Workload.
//
// A stripped object has the same Go type as a whole one, so code that reads a dropped field compiles and sees nothing. Tests guard
// against that: an object and its stripped copy must give the same record, and the controllers' fake caches are stripped too.
func Strip(object any) {
	if meta, ok := object.(metav1.Object); ok {
		meta.SetManagedFields(nil)
	}
	switch o := object.(type) {
	case *corev1.Node:
		o.Status.Images, o.Status.VolumesInUse, o.Status.VolumesAttached = nil, nil, nil
		o.Status.Addresses, o.Status.RuntimeHandlers = nil, nil
		o.Status.NodeInfo = corev1.NodeSystemInfo{BootID: o.Status.NodeInfo.BootID}
		o.Status.Conditions = onlyReady(o.Status.Conditions)
		o.Status.Capacity, o.Status.Allocatable = capped(o.Status.Capacity), capped(o.Status.Allocatable)
		o.Labels, o.Annotations = interned(o.Labels), interned(o.Annotations)
	case *resourcev1.ResourceSlice:
		if inspect.ClassesOf(o.Spec.Driver) == nil {
			o.Spec.Devices = nil
		}
	case *resourcev1.ResourceClaim:
		o.Annotations, o.Spec, o.Status.Devices = nil, resourcev1.ResourceClaimSpec{}, nil
	case *corev1.Namespace:
		o.Annotations = only(o.Annotations, func(key string) bool { return key == openShiftUsers || key == openShiftGroups })
	case *corev1.ResourceQuota:
		o.Annotations, o.Status = nil, corev1.ResourceQuotaStatus{}
	case *corev1.Pod:
		stripPod(o)
	case *kueue.Workload:
		for i := range o.Spec.PodSets {
			template := &o.Spec.PodSets[i].Template
			_, expanded := template.Annotations[keys.GPUChoice]
			template.Labels, template.Annotations = podLabels(template.Labels), nil
			if expanded {
				template.Annotations = hasChoice
			}
			whole := template.Spec
			template.Spec = podspec.OnlyResources(&whole)
			template.Spec.NodeSelector, template.Spec.Affinity = whole.NodeSelector, whole.Affinity
			template.Spec.Tolerations = whole.Tolerations
		}
	}
}

// capped lowers what no node can have to vram.Unlimited, since adding up a quantity such as 1e999999999 would take minutes.
// It returns a copy, because a cache may strip a node again whose list is shared by then.
func capped(list corev1.ResourceList) corev1.ResourceList {
	list = maps.Clone(list)
	for name, quantity := range list {
		if vram.AmountOf(name, quantity) == vram.Unlimited {
			list[name] = vram.Amounts{name: vram.Unlimited}.Quantities()[name]
		}
	}
	return list
}

func onlyReady(conditions []corev1.NodeCondition) []corev1.NodeCondition {
	for _, condition := range conditions {
		if condition.Type == corev1.NodeReady {
			return []corev1.NodeCondition{{Type: condition.Type, Status: condition.Status}}
		}
	}
	return nil
}

// interned shares keys and values in memory, since nearly all of them are the same on thousands of nodes.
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

// stripPod keeps a pod's node, its summed requests and the few labels, annotations and status fields that are read.
func stripPod(pod *corev1.Pod) {
	container := summedContainer(&pod.Spec)
	for _, own := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, variable := range own.Env {
			if variable.Name == visibleDevices {
				container.Env = append(container.Env, variable)
			}
		}
	}
	pod.Labels = podLabels(pod.Labels)
	pod.Annotations = interned(only(pod.Annotations, func(key string) bool {
		return slices.Contains(keptPodAnnotations, key) || key == keys.GPUChoice && allowsPartitions(pod.Annotations[key])
	}))
	pod.Spec = corev1.PodSpec{
		NodeName: pod.Spec.NodeName, RestartPolicy: pod.Spec.RestartPolicy,
		ResourceClaims: pod.Spec.ResourceClaims, Containers: []corev1.Container{container},
	}
	// The pods of a KaiwoJob or KaiwoService keep their status, which explains why they do not start.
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

func podLabels(all map[string]string) map[string]string {
	return only(all, func(key string) bool {
		return strings.HasPrefix(key, keys.Prefix) || slices.Contains(keptPodLabels, key)
	})
}

// only copies the entries whose keys are kept. It returns nil if there are none, which takes no memory.
func only(all map[string]string, kept func(key string) bool) map[string]string {
	var entries map[string]string
	for key, value := range all {
		if kept(key) {
			if entries == nil {
				entries = map[string]string{}
			}
			entries[key] = value
		}
	}
	return entries
}

// summedContainer returns one container that requests as much as the whole pod.
func summedContainer(spec *corev1.PodSpec) corev1.Container {
	devices, requests := podspec.Requests(spec)
	maps.Copy(requests, devices)
	if len(requests) == 0 {
		return corev1.Container{}
	}
	return corev1.Container{Resources: corev1.ResourceRequirements{Requests: requests}}
}
