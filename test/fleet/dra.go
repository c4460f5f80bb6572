package fleet

import (
	"fmt"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Slice builds a node's DRA ResourceSlice for a test. Every method returns a copy.
type Slice struct {
	resourcev1.ResourceSlice
}

// Published starts an empty slice, the only one of its pool.
func Published(node, driver string) Slice {
	return Slice{resourcev1.ResourceSlice{
		TypeMeta:   metav1.TypeMeta{APIVersion: resourcev1.SchemeGroupVersion.String(), Kind: "ResourceSlice"},
		ObjectMeta: metav1.ObjectMeta{Name: node + "-" + driver},
		Spec: resourcev1.ResourceSliceSpec{
			Driver: driver, NodeName: &node, Pool: resourcev1.ResourcePool{Name: node, Generation: 1, ResourceSliceCount: 1},
		},
	}}
}

// With adds devices. Their attributes are written as name=value, with commas between them.
func (s Slice) With(count int, memory, attributes string) Slice {
	s = Slice{*s.DeepCopy()}
	for range count {
		device := resourcev1.Device{
			Name:       fmt.Sprint("gpu-", len(s.Spec.Devices)),
			Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{},
			Capacity:   map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{"memory": {Value: resource.MustParse(memory)}},
		}
		for attribute := range strings.SplitSeq(attributes, ", ") {
			name, value, _ := strings.Cut(attribute, "=")
			device.Attributes[resourcev1.QualifiedName(name)] = resourcev1.DeviceAttribute{StringValue: &value}
		}
		s.Spec.Devices = append(s.Spec.Devices, device)
	}
	return s
}

// Part makes this one of several slices of a pool: the pool has the given generation, and consists of that many slices.
func (s Slice) Part(generation, of int64) Slice {
	s.Name = fmt.Sprint(s.Name, "-", generation, "-", len(s.Spec.Devices))
	s.Spec.Pool.Generation, s.Spec.Pool.ResourceSliceCount = generation, of
	return s
}

// PublishedB60s returns a slice with Intel Arc Pro B60s of 24480Mi each.
func PublishedB60s(node string, count int) Slice {
	return Published(node, "gpu.intel.com").
		With(count, "24480Mi", "type=gpu, model=B60, family=Arc Pro B-Series, pciId=0xe211, driver=xe, health=Healthy")
}

// PublishedMI300Xs returns a slice with whole AMD MI300Xs.
func PublishedMI300Xs(node string, count int) Slice {
	return Published(node, "gpu.amd.com").
		With(count, "196592Mi", "type=amdgpu, productName=AMD_Instinct_MI300X_OAM, partitionProfile=spx_nps1")
}

// PublishedMIG returns a ResourceSlice with MIG devices of the profile 1g.5gb on NVIDIA A100s.
func PublishedMIG(node string, count int) Slice {
	return Published(node, "gpu.nvidia.com").With(count, "4864Mi", "type=mig, productName=NVIDIA A100-PCIE-40GB, profile=1g.5gb")
}

// PublishedH100Shares is one H100 that so many claims can share, as NVIDIA's driver publishes it with ConsumableShares. A claim
// takes one share and no memory unless it asks for more.
func PublishedH100Shares(node string, shares int64) Slice {
	s := Published(node, "gpu.nvidia.com").With(1, "0", "type=gpu, productName=NVIDIA H100 80GB HBM3")
	consumable := func(all resource.Quantity, each string) resourcev1.DeviceCapacity {
		least := new(resource.MustParse(each))
		policy := resourcev1.CapacityRequestPolicy{Default: least, ValidRange: &resourcev1.CapacityRequestPolicyRange{Min: least}}
		return resourcev1.DeviceCapacity{Value: all, RequestPolicy: &policy}
	}
	s.Spec.Devices[0].AllowMultipleAllocations = new(true)
	s.Spec.Devices[0].Capacity = map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{
		"memory": consumable(resource.MustParse("80Gi"), "0"), "shares": consumable(*resource.NewQuantity(shares, resource.DecimalSI), "1"),
	}
	return s
}
