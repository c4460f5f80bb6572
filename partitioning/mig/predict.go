package mig

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
)

// noMIG, single and mixed are the device plugin's MIG strategies. sharedSuffix ends the name of a shared resource that it renames.
const (
	noMIG        = "none"
	single       = "single"
	mixed        = "mixed"
	sharedSuffix = ".shared"
)

// prediction is the resources that the device plugin will offer for a layout, and the labels that GPU Feature Discovery will write.
type prediction struct {
	resources map[corev1.ResourceName]int64
	// labels are those that verification can insist on. sizes are the memory labels, which may turn out a little smaller.
	labels, sizes map[string]string
	// counted is false if the number of GPUs is unknown. shared says whether any device is time-sliced or shared by MPS.
	counted, shared bool
}

// predictOffer works out the prediction for a layout under a MIG strategy and a sharing config.
func predictOffer(node *corev1.Node, c cards, l layout, strategy string, config pluginConfig) prediction {
	o := prediction{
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
		offeredAs, replicas := name, max(config.replicas[name], 1)
		o.labels[name+".replicas"] = decimal(replicas)
		if replicas > 1 {
			o.labels[name+".sharing-strategy"], o.shared = config.method, true
			if config.rename {
				offeredAs += sharedSuffix
			}
		}
		o.counted = o.counted && count > 0
		if count > 0 {
			o.labels[name+".count"], o.resources[corev1.ResourceName(offeredAs)] = decimal(labelled), count*replicas
		}
	}
	return o
}

// checkLabelsFit returns an obstacle if the product label would be too long for Kubernetes. GPU Feature Discovery does not shorten it,
// and without it the node can be neither verified nor read.
func (o prediction) checkLabelsFit(config pluginConfig) error {
	product := o.labels[productLabel]
	if _, shared := o.labels[plainGPU+".sharing-strategy"]; shared && !config.rename {
		product += "-SHARED"
	}
	if len(product) <= validation.LabelValueMaxLength {
		return nil
	}
	return driver.Fail.Because("InvalidProfile", "GPU Feature Discovery would name the product %s, and a label holds only %d characters. "+
		"Use the mixed MIG strategy, or for sharing set renameByDefault.", product, validation.LabelValueMaxLength)
}

// sliceSize returns the MiB of a MIG slice. It prefers the size of such a slice that the node has now to the catalogue.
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

// predict returns the devices that the node will have, or nil if their number or size is unknown.
// It builds the changed Node and has the inspector read that, so that the two cannot disagree later.
func (d *migDriver) predict(node *corev1.Node, o prediction, strategy string) []inspect.Devices {
	if !o.counted {
		return nil
	}
	changed := node.DeepCopy()
	maps.DeleteFunc(changed.Labels, func(key, _ string) bool {
		return strings.HasPrefix(key, slicePrefix) || key == plainGPU+".sharing-strategy"
	})
	changed.Labels = labels.Merge(labels.Merge(changed.Labels, o.sizes), o.labels)
	changed.Labels[strategyLabel] = strategy
	changed.Status.Capacity = corev1.ResourceList{
		corev1.ResourceCPU: *node.Status.Capacity.Cpu(), corev1.ResourceMemory: *node.Status.Capacity.Memory(),
	}
	for name, count := range o.resources {
		changed.Status.Capacity[name] = *resource.NewQuantity(count, resource.DecimalSI)
	}
	changed.Status.Allocatable = changed.Status.Capacity
	shape, _ := d.inspector.Node(changed) // One that it cannot read has no devices.
	if slices.ContainsFunc(shape.Devices, func(d inspect.Devices) bool { return d.GiB == 0 }) {
		return nil
	}
	return shape.Devices
}
