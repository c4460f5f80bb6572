package inspect

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
)

// vendor is all that Kaiwo knows of one maker of GPUs. Each has a file that registers it.
type vendor struct {
	name kaiwo.Vendor
	// resource is the device plugin's usual one. By convention it is also the key of the vendor's taint.
	resource corev1.ResourceName
	// ambiguous are the resources under which whole GPUs, partitions and shares may all come.
	ambiguous []corev1.ResourceName
	// brands are the words in a product's name that do not say which model it is.
	brands []string
	// models lists the catalogue's values of the model label.
	models func(added settings.Models) []string
	// isGPU reports whether a resource is one of the vendor's GPUs.
	isGPU func(corev1.ResourceName) bool
	// withholds, if set, reports whether a resource reaches GPUs in some other way, and so must get no quota.
	withholds func(corev1.ResourceName) bool
	// announces reports whether a node label says that such a GPU is present.
	announces func(key, value string) bool
	// read may leave a model or a size zero, for the admin to state. It returns
	// neither devices nor an error if the node's GPUs are none to offer.
	read func(evidence) ([]Devices, error)
	// dra is zero if it has no such driver.
	dra draDriver
}

var vendors []*vendor

func register(v vendor) *vendor {
	vendors = append(vendors, &v)
	slices.SortFunc(vendors, func(a, b *vendor) int { return cmp.Compare(a.name, b.name) })
	return &v
}

// Vendors lists the makers whose GPUs can be read.
func Vendors() []kaiwo.Vendor {
	return namesOf(vendors, func(v *vendor) kaiwo.Vendor { return v.name })
}

// VendorOf returns the vendor whose GPUs a resource stands for, if it stands for any.
func VendorOf(name corev1.ResourceName) (kaiwo.Vendor, bool) {
	class := ClassOf(name)
	if v := vendorWhere(func(v *vendor) bool { return v.isGPU(name) || slices.Contains(v.dra.classes, class) }); v != nil {
		return v.name, true
	}
	return "", false
}

func vendorWhere(test func(*vendor) bool) *vendor {
	if i := slices.IndexFunc(vendors, test); i >= 0 {
		return vendors[i]
	}
	return nil
}

// ResourceOf returns a vendor's usual resource, which is also the key of its conventional taint.
func ResourceOf(name kaiwo.Vendor) corev1.ResourceName {
	return vendorNamed(name).resource
}

// vendorNamed returns a blank for an unknown name.
func vendorNamed(name kaiwo.Vendor) *vendor {
	return cmp.Or(vendorWhere(func(v *vendor) bool { return v.name == name }), &vendor{})
}

// Ambiguous reports whether a resource's name leaves open what kind of device it is.
func Ambiguous(name corev1.ResourceName) bool {
	return slices.ContainsFunc(vendors, func(v *vendor) bool { return slices.Contains(v.ambiguous, name) })
}

// Withheld reports whether a resource is for monitoring GPUs or for giving them to virtual machines.
func Withheld(name corev1.ResourceName) bool {
	return slices.ContainsFunc(vendors, func(v *vendor) bool { return v.withholds != nil && v.withholds(name) })
}

// offered lists the vendor's resources by name, without those that linger on a Node at zero.
func (v *vendor) offered(node *corev1.Node) []offer {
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

func (v *vendor) leftTraces(node *corev1.Node) bool {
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

func namesOf[T any, N ~string](all []T, name func(T) N) []N {
	names := make([]N, len(all))
	for i, one := range all {
		names[i] = name(one)
	}
	return names
}
