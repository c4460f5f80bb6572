package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// publishedDevice is a device that a DRA driver publishes in a ResourceSlice.
type publishedDevice struct {
	*resourcev1.Device
	driver string
}

// text returns a string attribute, whose name may or may not be qualified with the driver's name.
func (p publishedDevice) text(name string) string {
	own, qualified := p.Attributes[resourcev1.QualifiedName(name)], p.Attributes[resourcev1.QualifiedName(p.driver+"/"+name)]
	return ptr.Deref(cmp.Or(own.StringValue, qualified.StringValue), "")
}

// capacity returns a capacity, whose name may or may not be qualified with the driver's name.
func (p publishedDevice) capacity(name string) int64 {
	own, qualified := p.Capacity[resourcev1.QualifiedName(name)], p.Capacity[resourcev1.QualifiedName(p.driver+"/"+name)]
	return max(vram.AmountOf("", own.Value), vram.AmountOf("", qualified.Value))
}

// gib returns the device's memory in GiB, or zero if the driver does not know it.
func (p publishedDevice) gib() int64 {
	return divideUp(p.capacity("memory"), 1<<30)
}

func (p publishedDevice) healthy() bool {
	return !strings.EqualFold(p.text("health"), "unhealthy") && !slices.ContainsFunc(p.Taints, func(taint resourcev1.DeviceTaint) bool {
		return taint.Effect == resourcev1.DeviceTaintEffectNoSchedule || taint.Effect == resourcev1.DeviceTaintEffectNoExecute
	})
}

// Slices holds the ResourceSlices of GPU drivers by node, without those of a pool's older generations.
type Slices map[string][]*resourcev1.ResourceSlice

// SortSlices groups the current ResourceSlices of GPU drivers by node. The result points into its argument.
func SortSlices(all []resourcev1.ResourceSlice) Slices {
	poolOf := func(slice *resourcev1.ResourceSlice) [2]string {
		return [2]string{slice.Spec.Driver, slice.Spec.Pool.Name}
	}
	newest := map[[2]string]int64{}
	for i := range all {
		newest[poolOf(&all[i])] = max(newest[poolOf(&all[i])], all[i].Spec.Pool.Generation)
	}
	byNode := Slices{}
	for i := range all {
		spec := &all[i].Spec
		if spec.NodeName != nil && vendorOfDriver(spec.Driver) != nil && spec.Pool.Generation == newest[poolOf(&all[i])] {
			byNode[*spec.NodeName] = append(byNode[*spec.NodeName], &all[i])
		}
	}
	return byNode
}

// UsesDRA reports whether a node's GPUs are to be read from ResourceSlices. If a device plugin offers GPUs too, the
// plugin wins, or the devices would count twice. A plugin that restarts keeps its capacity, so the node does not switch
// to DRA meanwhile.
func (in *Inspector) UsesDRA(node *corev1.Node, all Slices) bool {
	if len(all[node.Name]) == 0 && !metav1.HasAnnotation(node.ObjectMeta, keys.Claimable) {
		return false
	}
	_, e, _ := in.readHost(node) // Either way of reading the node reports this error.
	return !slices.ContainsFunc(vendors, func(v *vendor) bool {
		if e.offers = v.offered(node); len(e.offers) == 0 {
			return false
		}
		devices, problem := v.readOn(node, e)
		return len(devices) > 0 || problem != nil
	})
}

// DRANode returns the shape of a node that uses DRA, and how many of its devices are healthy.
func (in *Inspector) DRANode(node *corev1.Node, all Slices) (shape Shape, healthy int64, err error) {
	shape, e, err := in.readHost(node)
	if err == nil {
		err = checkSlices(all[node.Name])
	}
	if err != nil {
		return Shape{}, 0, err
	}
	parents := parentsIn(all[node.Name], e)
	for _, slice := range all[node.Name] {
		for i := range slice.Spec.Devices {
			p := publishedDevice{&slice.Spec.Devices[i], slice.Spec.Driver}
			device, integrated := vendorOfDriver(p.driver).dra.read(p, e)
			if device.Class == "" || parents.Has(p.Device) || integrated && !hasDiscrete(all[node.Name], p.driver, e) {
				continue
			}
			if p.text("type") == "vfio" {
				// The device is passed through, but is in the same class as those that a container can use.
				return Shape{}, 0, passedThrough(strings.ToUpper(string(device.Vendor)))
			}
			device.Resource = QuotaName(device.Class)
			claimed, err := p.asClaimed(device)
			if err != nil {
				return Shape{}, 0, err
			}
			shape.Devices = withMore(shape.Devices, claimed)
			if p.healthy() {
				healthy += claimed.Count
			}
		}
	}
	switch {
	case len(shape.Devices) > 1:
		err = severalTypesError(shape.Devices)
	case len(shape.Devices) == 1:
		err = checkModelAndSize(shape.Devices)
	case slices.ContainsFunc(all[node.Name], func(slice *resourcev1.ResourceSlice) bool { return len(slice.Spec.Devices) > 0 }):
		// The driver publishes only an integrated GPU, so read the node as if it had no DRA.
		shape, err = in.Node(node)
	default:
		err = errors.New("the node's DRA driver publishes no GPUs; check that it runs, or if the GPUs are gone, " +
			"remove the node's annotation " + keys.Claimable)
	}
	if err != nil {
		return Shape{}, 0, err
	}
	return shape, healthy, nil
}

// withMore adds devices to those of their type.
func withMore(all []Devices, more Devices) []Devices {
	at := slices.IndexFunc(all, func(d Devices) bool { return d.Device == more.Device })
	if at < 0 {
		return append(all, more)
	}
	all[at].Count += more.Count
	return all
}

// hasDiscrete reports whether the driver also publishes a discrete GPU on the node. An integrated GPU cannot be ignored
// then, because a claim could get it instead.
func hasDiscrete(own []*resourcev1.ResourceSlice, driver string, e nodeInfo) bool {
	return slices.ContainsFunc(own, func(slice *resourcev1.ResourceSlice) bool {
		return slice.Spec.Driver == driver && slices.ContainsFunc(slice.Spec.Devices, func(device resourcev1.Device) bool {
			_, integrated := vendorOfDriver(driver).dra.read(publishedDevice{&device, driver}, e)
			return !integrated
		})
	})
}

// checkSlices returns an error if the devices in a node's ResourceSlices cannot be counted, because they overlap or
// some slices are missing.
func checkSlices(own []*resourcev1.ResourceSlice) error {
	present := map[[2]string]int64{}
	for _, slice := range own {
		present[[2]string{slice.Spec.Driver, slice.Spec.Pool.Name}]++
		consumesCounters := func(d resourcev1.Device) bool { return len(d.ConsumesCounters) > 0 }
		if len(slice.Spec.SharedCounters) > 0 || slices.ContainsFunc(slice.Spec.Devices, consumesCounters) {
			return unusable("the DRA driver %s partitions the node's GPUs on demand, so its devices overlap and cannot be counted; "+
				"give the node a fixed layout, or leave it out with the setting excludeNodes", slice.Spec.Driver)
		}
	}
	for _, slice := range own {
		if have, pool := present[[2]string{slice.Spec.Driver, slice.Spec.Pool.Name}], slice.Spec.Pool; have < pool.ResourceSliceCount {
			return fmt.Errorf("the DRA driver %s has published %d of the node's %d ResourceSlices; if that lasts, restart it",
				slice.Spec.Driver, have, pool.ResourceSliceCount)
		}
	}
	return nil
}

// severalTypesError returns the error for a node whose DRA devices are not all alike.
func severalTypesError(all []Devices) error {
	types := namesOf(all, func(d Devices) string {
		return fmt.Sprintf("%d %s %s of %dGi", d.Count, d.Kind, cmp.Or(d.Model, "unknown"), d.GiB)
	})
	slices.Sort(types)
	return unusable("the node's DRA devices are of several types (%s), and Kueue takes no claim that picks among them; "+
		"give the node one type of device, or leave it out with the setting excludeNodes", strings.Join(types, ", "))
}
