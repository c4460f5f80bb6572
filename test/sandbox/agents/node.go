package agents

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Reference returns a Node with nothing but its name.
func (h *Host) Reference() *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: h.Name}}
}

// WithNode reads the Node from the API server and passes it to use. It repeats both until they succeed.
func (h *Host) WithNode(ctx context.Context, use func(*corev1.Node) error) {
	h.Persist(ctx, func() error {
		node := h.Reference()
		if err := h.Live.Get(ctx, client.ObjectKeyFromObject(node), node); err != nil {
			return err
		}
		return use(node)
	})
}

// DevicePlugin returns a container that advertises the devices in the Node's status, as the kubelet does for a device
// plugin. A resource that is no longer offered stays with a count of zero, and nothing is allocatable once the plugin
// stops.
func (h *Host) DevicePlugin(isGPU func(corev1.ResourceName) bool, devices map[corev1.ResourceName]int64) Container {
	offer := func(ctx context.Context, devices map[corev1.ResourceName]int64, fields ...string) {
		h.WithNode(ctx, func(node *corev1.Node) error {
			resources := map[corev1.ResourceName]int64{}
			for name := range node.Status.Capacity {
				if isGPU(name) {
					resources[name] = 0
				}
			}
			maps.Copy(resources, devices)
			status := map[string]any{}
			for _, field := range fields {
				status[field] = resources
			}
			return h.Live.Status().Patch(ctx, node, mergePatch(map[string]any{"status": status}))
		})
	}
	return Container{
		Play: func(ctx context.Context) {
			if Pause(ctx, h.Delay(PublishDelayAnnotation)) {
				offer(ctx, devices, "capacity", "allocatable")
			}
		},
		Stopped: func(ctx context.Context) { offer(ctx, nil, "allocatable") },
	}
}

// Pods lists, as namespace/name, the node's pods that match and have not finished. Terminating pods count.
func (h *Host) Pods(ctx context.Context, matches func(*corev1.Pod) bool) []string {
	var pods corev1.PodList
	h.Persist(ctx, func() error { return h.Live.List(ctx, &pods, client.MatchingFields{"spec.nodeName": h.Name}) })
	var names []string
	for _, pod := range pods.Items {
		if !finished(&pod) && matches(&pod) {
			names = append(names, pod.Namespace+"/"+pod.Name)
		}
	}
	return names
}

// GPUPods lists the node's pods that request a GPU or have a resource claim.
func (h *Host) GPUPods(ctx context.Context, isGPU func(corev1.ResourceName) bool) []string {
	return h.Pods(ctx, func(pod *corev1.Pod) bool {
		for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			for name, quantity := range c.Resources.Limits {
				if isGPU(name) && !quantity.IsZero() {
					return true
				}
			}
		}
		return len(pod.Spec.ResourceClaims) > 0
	})
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// MetadataPatch returns a patch that sets entries in the field "labels" or "annotations", and removes those whose value is nil.
func MetadataPatch(field string, entries map[string]any) client.Patch {
	return mergePatch(map[string]any{"metadata": map[string]any{field: entries}})
}

func mergePatch(content map[string]any) client.Patch {
	data, _ := json.Marshal(content) // Maps of strings and numbers always encode.
	return client.RawPatch(types.MergePatchType, data)
}
