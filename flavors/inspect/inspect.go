// Package inspect works out a Node's GPUs and other hardware from its labels, its capacity and its ResourceSlices. It
// does no I/O. Each GPU vendor is described by one file; see vendor.go.
package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Shape is a node's hardware, whether or not all of it is usable just now.
type Shape struct {
	CPU, Memory resource.Quantity
	// Devices are in the order of their resource names. A CPU node has none.
	Devices []Devices
	// Labels has those of the node's labels that the setting flavorLabels names, as a selector. The Inspector leaves it empty.
	Labels string
}

// Devices is one type of device in a node, and how many of it there are.
type Devices struct {
	vram.Device
	// Count is the number that the hardware has, even if a fault hides some: it is 64 where only 63 show.
	Count int64
}

// Inspector reads nodes with the help of a model catalogue. It is safe for concurrent use.
type Inspector struct {
	added settings.Models
}

// New returns an Inspector that knows the built-in models and those of the settings.
func New(s settings.Settings) *Inspector {
	return &Inspector{added: s.Models}
}

// Catalogue lists what the inspector knows, for reading requests.
func (in *Inspector) Catalogue() vram.Catalogue {
	catalogue := vram.Catalogue{
		Resources: map[kaiwo.Vendor]corev1.ResourceName{}, Models: map[string]kaiwo.Vendor{},
		Products: map[string]vram.NamedProduct{}, Aliases: map[string]string{},
	}
	for _, v := range vendors {
		catalogue.Resources[v.name] = v.resource
		catalogue.Brands = append(catalogue.Brands, v.brands...)
		for _, model := range v.models(in.added) {
			catalogue.Models[model] = v.name
		}
		if v.describeProducts != nil {
			v.describeProducts(in.added, &catalogue)
		}
	}
	return catalogue
}

// Node returns the shape of a node whose GPUs, if any, come from a device plugin. An error is a sentence that says why
// the node cannot be read and what to do about it.
func (in *Inspector) Node(node *corev1.Node) (Shape, error) {
	shape, e, err := in.readHost(node)
	if err != nil {
		return Shape{}, err
	}
	var found, absent []*vendor
	for _, v := range vendors {
		e.offers = v.offered(node)
		if len(e.offers) == 0 {
			absent = append(absent, v)
		} else if devices, problem := v.readOn(node, e); len(devices) > 0 || problem != nil {
			found, shape.Devices, err = append(found, v), devices, problem
		}
	}
	if len(found) > 1 {
		return Shape{}, fmt.Errorf("the node offers both %s and %s GPUs, and a flavor has one vendor; run only one device plugin on it",
			found[0].name, found[1].name)
	}
	// If the node offers no GPUs, let each vendor whose labels it has say what is wrong. Labels are not checked
	// otherwise, because they may be about the chip that drives the console.
	for _, v := range absent {
		if len(found) == 0 && err == nil && v.hasSignsOn(node) {
			e.offers = nil
			_, err = v.readOn(node, e)
		}
	}
	if err = cmp.Or(err, checkModelAndSize(shape.Devices)); err != nil {
		return Shape{}, err
	}
	slices.SortFunc(shape.Devices, func(a, b Devices) int { return cmp.Compare(a.Resource, b.Resource) })
	return shape, nil
}

// readHost reads what does not depend on a GPU vendor: CPU, memory, and the labels in which an admin states the hardware.
func (in *Inspector) readHost(node *corev1.Node) (Shape, nodeInfo, error) {
	shape := Shape{CPU: node.Status.Capacity.Cpu().DeepCopy(), Memory: node.Status.Capacity.Memory().DeepCopy()}
	stated, err := readStatedHardware(node.Labels)
	if !plausible(shape.CPU) || !plausible(shape.Memory) {
		err = errors.New("the node reports no plausible CPU or memory capacity; check that its kubelet is running")
	}
	return shape, nodeInfo{
		labels: node.Labels, annotations: node.Annotations, capacity: node.Status.Capacity, stated: stated, added: in.added,
	}, err
}

// plausible reports whether a CPU or memory capacity can be real. It has an upper bound because a Quantity far beyond
// that does not survive being written and read.
func plausible(capacity resource.Quantity) bool {
	return capacity.Sign() > 0 && capacity.AsApproximateFloat64() < 1<<53
}

// checkModelAndSize returns an error, which asks the admin to state it, if a device's model or a partition's size could not be found
// out. Other devices do without a size, but a partition's says what part of a GPU it counts as.
func checkModelAndSize(devices []Devices) error {
	for _, d := range devices {
		switch {
		case len(validation.IsDNS1123Label(d.Model)) > 0:
			return fmt.Errorf("no label says which model the node's %s are; start the vendor's labeller on it, or set the labels %s and %s",
				d.Resource, keys.StatedModel, keys.StatedVRAM)
		case d.GiB <= 0 && d.Kind == kaiwo.Partitioned:
			return fmt.Errorf("no label gives the size of the node's %s devices, nor does the catalogue; set the label %s, such as 24Gi",
				d.Model, keys.StatedVRAM)
		}
	}
	return nil
}
