package inspect

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

// parentsIn finds the GPUs that Intel's DRA driver publishes beside the SR-IOV functions into which they are split. They must not be
// counted, because their memory has gone to the functions. The driver names no parent, but a function has its parent's model and PCI bus.
func parentsIn(own []*resourcev1.ResourceSlice, e nodeInfo) sets.Set[*resourcev1.Device] {
	type place struct{ model, bus string }
	whole, split := map[*resourcev1.Device]place{}, sets.New[place]()
	for _, slice := range own {
		if slice.Spec.Driver != intelDriver {
			continue
		}
		for i := range slice.Spec.Devices {
			p := publishedDevice{&slice.Spec.Devices[i], intelDriver}
			if device, _ := readIntelDRADevice(p, e); device.Kind == kaiwo.Partitioned {
				split.Insert(place{device.Model, p.bus()})
			} else if p.text("type") != "vfio" {
				whole[p.Device] = place{device.Model, p.bus()}
			}
		}
	}
	parents := sets.New[*resourcev1.Device]()
	for device, at := range whole {
		if split.Has(at) {
			parents.Insert(device)
		}
	}
	return parents
}

// bus returns the domain and bus of the device's PCI address, such as 0000:18, or "" if the driver gives no address.
func (p publishedDevice) bus() string {
	address := cmp.Or(p.text("resource.kubernetes.io/pciBusID"), p.text("pciAddress"))
	return address[:max(0, strings.LastIndex(address, ":"))]
}

// PublishesParents reports whether the DRA driver of any of the nodes publishes GPUs beside their SR-IOV functions. Kaiwo offers only the
// functions, but a claim can get such a GPU unless the DeviceClass leaves it out.
func (in *Inspector) PublishesParents(nodes []corev1.Node, all Slices) bool {
	return slices.ContainsFunc(nodes, func(node corev1.Node) bool {
		_, e, err := in.readHost(&node)
		return err == nil && len(parentsIn(all[node.Name], e)) > 0
	})
}
