package inspect

import kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"

// NVIDIAProducts returns the MiB of each product in the built-in catalogue, by its name.
func NVIDIAProducts() map[string]int64 {
	products := map[string]int64{}
	for _, e := range nvidiaCatalogue {
		for _, product := range e.products {
			products[product] = e.mib
		}
	}
	return products
}

// InstanceTypes returns the number of GPUs of each instance type that has a vendor's.
func InstanceTypes(vendor kaiwo.Vendor) map[string]int64 {
	gpus := map[string]int64{}
	for name, instance := range instanceTypes {
		if instance.vendor == vendor {
			gpus[name] = instance.gpus
		}
	}
	return gpus
}
