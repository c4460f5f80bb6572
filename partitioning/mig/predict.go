package mig

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

const (
	single       = "single"
	mixed        = "mixed"
	sharedSuffix = ".shared"
)

// outlook is what the device plugin and GPU Feature Discovery will make of a layout.
type outlook struct {
	resources map[corev1.ResourceName]int64
	// labels are those that are certain, and sizes the memory labels.
	labels, sizes   map[string]string
	counted, shared bool
}

func outlookOf(node *corev1.Node, c cards, l layout, strategy string, config pluginConfig) outlook {
	o := outlook{
		resources: map[corev1.ResourceName]int64{}, counted: true,
		labels: map[string]string{productLabel: c.Product, plainGPU + ".replicas": "0"},
		sizes:  map[string]string{plainGPU + ".memory": decimal(c.MiB)},
	}
	for profile, count := range l.devices {
		name, labelled := plainGPU, count
		switch {
		case profile == whole:
			labelled = c.Count
		case strategy == single:
			o.labels[productLabel] += "-MIG-" + profile
		default:
			name = slicePrefix + profile
		}
		if profile != whole {
			o.sizes[name+".memory"] = decimal(sliceSize(node, c, profile))
		}
		resource, replicas := name, max(config.replicas[name], 1)
		o.labels[name+".replicas"] = decimal(replicas)
		if replicas > 1 {
			o.labels[name+".sharing-strategy"], o.shared = config.method, true
			if config.rename {
				resource += sharedSuffix
			}
		}
		if o.counted = o.counted && count > 0; count > 0 {
			o.labels[name+".count"], o.resources[corev1.ResourceName(resource)] = decimal(labelled), count*replicas
		}
	}
	return o
}

// sliceSize prefers the size of such a slice that the node has now.
func sliceSize(node *corev1.Node, c cards, profile string) int64 {
	name := slicePrefix + profile
	if _, present := splitProduct(node.Labels[productLabel]); present == profile {
		name = plainGPU
	}
	if mib := number(node.Labels[name+".memory"]); mib > 0 {
		return mib
	}
	slice := c.catalogued.Slice(profile)
	return slice.MiB
}

// predict has the inspector read the node as it will be, so that the two cannot disagree.
func (d *migDriver) predict(node *corev1.Node, o outlook, strategy string) []inspect.Devices {
	if !o.counted {
		return nil
	}
	future := node.DeepCopy()
	maps.DeleteFunc(future.Labels, func(key, _ string) bool {
		return strings.HasPrefix(key, slicePrefix) || key == plainGPU+".sharing-strategy"
	})
	future.Labels = labels.Merge(labels.Merge(future.Labels, o.sizes), o.labels)
	future.Labels[strategyLabel] = strategy
	future.Status.Capacity = corev1.ResourceList{corev1.ResourceCPU: *node.Status.Capacity.Cpu(), corev1.ResourceMemory: *node.Status.Capacity.Memory()}
	for name, count := range o.resources {
		future.Status.Capacity[name] = *resource.NewQuantity(count, resource.DecimalSI)
	}
	future.Status.Allocatable = future.Status.Capacity
	shape, _ := d.inspector.Node(future) // One that it cannot read has no devices.
	return shape.Devices
}
