package autoscalers

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Gap stands in a draft for what cannot be seen. No pool is accepted that still has one.
const Gap = "<fill in>"

// reservedPercent is the part of a node's CPU and memory that is taken to go to the system and to DaemonSets, where no node shows it.
const reservedPercent = 10

// Draft returns an ElasticPool for the group, in YAML. pods are those of the cluster.
func (g Group) Draft(inspector *inspect.Inspector, pods []corev1.Pod) string {
	devices, usable := g.devices(inspector), g.usable(pods)
	var text strings.Builder
	fmt.Fprintf(&text, "---\napiVersion: %s\nkind: ElasticPool\nmetadata:\n  name: %q\nspec:\n  nodeLabels:\n", infra.GroupVersion, g.Name)
	for _, key := range slices.Sorted(maps.Keys(g.selector)) {
		fmt.Fprintf(&text, "    %q: %q\n", key, g.selector[key])
	}
	if len(g.selector) == 0 {
		fmt.Fprintf(&text, "    %s: %[1]s\n", Gap)
	}
	fmt.Fprintf(&text, "  maxNodes: %s\n  node:\n    cpu: %s\n    memory: %s\n", number(g.MaxNodes(devices.Count), ""),
		number(usable[corev1.ResourceCPU]/1000, ""), number(usable[corev1.ResourceMemory]>>30, "Gi"))
	fmt.Fprintf(&text, "    gpu: {vendor: %s, model: %s, count: %s, vram: %s}\n",
		cmp.Or(string(devices.Vendor), Gap), cmp.Or(devices.Model, Gap), number(devices.Count, ""), number(devices.GiB, "Gi"))
	taints := g.lastingTaints()
	if len(taints) > 0 {
		text.WriteString("    taints:\n")
	}
	for _, taint := range taints {
		fmt.Fprintf(&text, "      - {key: %q, value: %q, effect: %q}\n", taint.Key, taint.Value, taint.Effect)
	}
	return text.String()
}

func number(n int64, unit string) string {
	if n <= 0 {
		return Gap
	}
	return strconv.FormatInt(n, 10) + unit
}

// devices returns the GPUs of one node, from a node or else from the labels that a new one gets. What is unknown is zero.
func (g Group) devices(inspector *inspect.Inspector) inspect.Devices {
	read := func(node *corev1.Node) inspect.Devices {
		if shape, err := inspector.Node(node); err == nil && len(shape.Devices) == 1 && shape.Devices[0].Model != keys.Unknown {
			return shape.Devices[0]
		}
		return inspect.Devices{}
	}
	if g.example != nil && anyGPU(g.example.Status.Capacity) {
		return read(g.example)
	}
	var stated inspect.Devices
	for key, value := range g.labels {
		if strings.HasSuffix(key, "-gpu-count") {
			stated.Count, _ = strconv.ParseInt(value, 10, 32)
		}
	}
	for name, count := range g.capacity {
		if vendor, is := inspect.VendorOf(name); is {
			stated.Vendor, stated.Count = vendor, count.Value()
		}
	}
	for _, vendor := range inspect.Vendors() {
		one, count := resource.MustParse("1"), *resource.NewQuantity(max(stated.Count, 1), resource.DecimalSI)
		capacity := corev1.ResourceList{corev1.ResourceCPU: one, corev1.ResourceMemory: one, inspect.ResourceOf(vendor): count}
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: g.labels}, Status: corev1.NodeStatus{Capacity: capacity}}
		if devices := read(node); devices.Model != "" {
			devices.Count = stated.Count
			return devices
		}
	}
	return stated
}

// usable returns the CPU and memory that work can have of one node.
func (g Group) usable(pods []corev1.Pod) vram.Amounts {
	usable := vram.Amounts{}
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		if g.example == nil {
			usable[name] = vram.AmountOf(name, g.capacity[name]) / 100 * (100 - reservedPercent)
			continue
		}
		usable[name] = vram.AmountOf(name, g.example.Status.Allocatable[name])
		for i := range pods {
			if pod, owner := &pods[i], metav1.GetControllerOfNoCopy(&pods[i]); pod.Spec.NodeName == g.example.Name &&
				owner != nil && owner.Kind == "DaemonSet" && !podspec.Finished(pod) {
				_, host := podspec.Requests(&pod.Spec)
				usable[name] -= vram.AmountOf(name, host[name])
			}
		}
	}
	return usable
}
