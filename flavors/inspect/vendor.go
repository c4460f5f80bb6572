package inspect

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// vendor is all that Kaiwo knows of one maker of GPUs. To add a vendor, add a file that calls register.
type vendor struct {
	name kaiwo.Vendor
	// resource is the device plugin's usual resource name. By convention it is also the key of the vendor's taint.
	resource corev1.ResourceName
	// ambiguous are the resource names that may stand for whole GPUs, partitions or shares.
	ambiguous []corev1.ResourceName
	// brands are the words in a product's name that do not say which model it is.
	brands []string
	// models lists the vendor's models as values of the model label, including those that the settings add.
	models func(added settings.Models) []string
	// describeProducts, if set, adds the names that do not give their model by vram.ModelName alone, or that say more than it.
	describeProducts func(added settings.Models, catalogue *vram.Catalogue)
	// isGPU reports whether a resource is one of the vendor's GPUs.
	isGPU func(corev1.ResourceName) bool
	// withholds, if set, reports whether a resource reaches GPUs in some other way, and so must get no quota.
	isWithheld func(corev1.ResourceName) bool
	// isPresenceLabel reports whether a node label says that one of the vendor's GPUs is present.
	isPresenceLabel func(key, value string) bool
	// read works out the vendor's devices on a node. It may leave a model or a size zero if that is unknown. It
	// returns neither devices nor an error if the node has only GPUs that are not for workloads, such as integrated
	// ones.
	read func(nodeInfo) ([]Devices, error)
	// dra describes the vendor's DRA driver. It is zero if there is none.
	dra draDriver
}

var vendors []*vendor

// register adds a vendor, and keeps the list sorted by name.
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

// vendorWhere returns the first vendor that passes the test, or nil.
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

// vendorNamed returns the vendor of that name, or an empty vendor if there is none.
func vendorNamed(name kaiwo.Vendor) *vendor {
	return cmp.Or(vendorWhere(func(v *vendor) bool { return v.name == name }), &vendor{})
}

// Ambiguous reports whether a resource's name leaves open what kind of device it is.
func Ambiguous(name corev1.ResourceName) bool {
	return slices.ContainsFunc(vendors, func(v *vendor) bool { return slices.Contains(v.ambiguous, name) })
}

// Withheld reports whether a resource is for monitoring GPUs or for giving them to virtual machines.
func Withheld(name corev1.ResourceName) bool {
	return slices.ContainsFunc(vendors, func(v *vendor) bool { return v.isWithheld != nil && v.isWithheld(name) })
}

// offered lists the vendor's GPU resources on a node, sorted by name. It skips those with zero capacity, which linger
// on a Node after a plugin stops serving them.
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

// hasSignsOn reports whether the node has any label or resource of the vendor's GPUs, even a resource with zero capacity.
func (v *vendor) hasSignsOn(node *corev1.Node) bool {
	for name := range node.Status.Capacity {
		if v.isGPU(name) {
			return true
		}
	}
	for key, value := range node.Labels {
		if v.isPresenceLabel(key, value) {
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
