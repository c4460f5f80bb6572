// Package inspect reads a Node's hardware from its labels and capacity. It does no I/O.
package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Shape is a node's hardware, whether or not all of it is usable just now.
type Shape struct {
	CPU, Memory resource.Quantity
	// Devices are in the order of their resource names. A CPU node has none.
	Devices []Devices
}

// Devices are those of one type in a node.
type Devices struct {
	vram.Device
	// Count is the hardware's: 64 where only 63 show.
	Count int64
}

// vendor is all that the inspector knows of one maker of GPUs.
type vendor struct {
	name kaiwo.Vendor
	// isGPU reports whether a resource is one of the vendor's GPUs.
	isGPU func(corev1.ResourceName) bool
	// announces reports whether a node label says that such a GPU is present.
	announces func(key, value string) bool
	read      func(*Inspector, *corev1.Node, []offer) ([]Devices, error)
}

var vendors = []vendor{amd, nvidia, intel}

// Inspector reads nodes with the help of a model catalogue. It is safe for concurrent use.
type Inspector struct {
	amdModels []settings.AMDModel
}

// New returns an Inspector that knows the built-in models and those of the settings.
func New(s settings.Settings) *Inspector {
	return &Inspector{amdModels: slices.Concat(s.Models.AMD, amdCatalogue)}
}

// Models returns the label value of every model in the catalogue, with its vendor.
func (in *Inspector) Models() map[string]kaiwo.Vendor {
	models := make(map[string]kaiwo.Vendor, len(in.amdModels))
	for _, model := range in.amdModels {
		models[model.Name] = kaiwo.AMD
	}
	return models
}

// VendorOf returns the vendor whose GPUs a resource stands for, if it stands for any.
func VendorOf(name corev1.ResourceName) (kaiwo.Vendor, bool) {
	for _, v := range vendors {
		if v.isGPU(name) {
			return v.name, true
		}
	}
	return "", false
}

// Node returns a node's shape, or a sentence on why it cannot be read and what to do about it.
func (in *Inspector) Node(node *corev1.Node) (Shape, error) {
	shape := Shape{CPU: node.Status.Capacity.Cpu().DeepCopy(), Memory: node.Status.Capacity.Memory().DeepCopy()}
	if !plausible(shape.CPU) || !plausible(shape.Memory) {
		return Shape{}, errors.New("the node reports no plausible CPU or memory capacity; check that its kubelet is running")
	}
	// Devices on offer count for more than a label, which may be about the chip that drives the console.
	present := vendorsWhere(func(v vendor) bool { return len(v.offered(node)) > 0 })
	if len(present) > 1 {
		return Shape{}, fmt.Errorf("the node offers both %s and %s GPUs, and a flavor has one vendor; run only one device plugin on it",
			present[0].name, present[1].name)
	}
	if len(present) == 0 {
		present = vendorsWhere(func(v vendor) bool { return v.leftTraces(node) })
	}
	if len(present) == 0 {
		return shape, nil
	}
	var err error
	if shape.Devices, err = present[0].read(in, node, present[0].offered(node)); err != nil {
		return Shape{}, err
	}
	return shape, nil
}

// plausible has an upper bound because a Quantity far beyond it does not survive being written and read.
func plausible(capacity resource.Quantity) bool {
	return capacity.Sign() > 0 && capacity.AsApproximateFloat64() < 1<<53
}

func vendorsWhere(test func(vendor) bool) []vendor {
	return slices.DeleteFunc(slices.Clone(vendors), func(v vendor) bool { return !test(v) })
}

// offer is a GPU resource with its capacity.
type offer struct {
	resource corev1.ResourceName
	capacity int64
	usable   bool
}

// offered lists the vendor's resources by name, without those that linger on a Node at zero.
func (v vendor) offered(node *corev1.Node) []offer {
	var offers []offer
	for name, capacity := range node.Status.Capacity {
		if v.isGPU(name) && capacity.Sign() > 0 {
			// The bound keeps later arithmetic from overflowing.
			count := int64(math.Ceil(min(capacity.AsApproximateFloat64(), math.MaxInt32)))
			allocatable := node.Status.Allocatable[name]
			offers = append(offers, offer{resource: name, capacity: count, usable: allocatable.Sign() > 0})
		}
	}
	slices.SortFunc(offers, func(a, b offer) int { return cmp.Compare(a.resource, b.resource) })
	return offers
}

func (v vendor) leftTraces(node *corev1.Node) bool {
	for name := range node.Status.Capacity {
		if v.isGPU(name) {
			return true
		}
	}
	for key, value := range node.Labels {
		if v.announces(key, value) {
			return true
		}
	}
	return false
}

func unsupported(brand string) func(*Inspector, *corev1.Node, []offer) ([]Devices, error) {
	return func(*Inspector, *corev1.Node, []offer) ([]Devices, error) {
		return nil, fmt.Errorf("the node has %s GPUs and Kaiwo reads only AMD's; "+
			"give it a ResourceFlavor of your own, or leave it out with the setting excludeNodes", brand)
	}
}
