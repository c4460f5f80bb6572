package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Vendor is a maker of GPUs, in lower case.
type Vendor string

// The built-in vendors.
const (
	AMD    Vendor = "amd"
	NVIDIA Vendor = "nvidia"
	Intel  Vendor = "intel"
)

// DeviceKind says how much of a GPU a device is.
type DeviceKind string

// The kinds of device.
const (
	Whole       DeviceKind = "whole"
	Partitioned DeviceKind = "partitioned"
	Shared      DeviceKind = "shared"
)

// GPUResources asks for GPUs by what the work needs. All figures are per replica.
type GPUResources struct {
	// count is the number of devices; 0 means none. Unset, it is the fewest
	// that hold totalVram, or 1.
	// +optional
	Count *int32 `json:"count,omitempty"`

	// totalVram is the GPU memory needed, with a unit: 230Gi, 80 GB, 1.5Ti.
	// Kaiwo picks the devices that waste the least of it.
	// +optional
	TotalVRAM *intstr.IntOrString `json:"totalVram,omitempty"`

	// models accepts any of these, such as mi300x or "AMD Instinct MI300X".
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	Models []string `json:"models,omitempty"`

	// vendor is amd, nvidia or intel. It defaults to the vendor of models, else to any
	// for which the workload has one of its images, else to the operator's defaultGpuVendor.
	// +optional
	Vendor string `json:"vendor,omitempty"`

	// partitioned asks for partitions of GPUs only. By default only whole GPUs are used.
	// +optional
	Partitioned bool `json:"partitioned,omitempty"`

	// allowPartitions accepts, beside whole GPUs, one partition that holds totalVram. It cannot stand beside
	// partitioned, shared or a count above 1.
	// +optional
	AllowPartitions bool `json:"allowPartitions,omitempty"`

	// minVramPerGpu is the smallest acceptable device, with a unit.
	// +optional
	MinVRAMPerGPU *intstr.IntOrString `json:"minVramPerGpu,omitempty"`

	// allowedCounts limits the number of devices, such as [1, 2, 4, 8] for tensor parallelism.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	AllowedCounts []int32 `json:"allowedCounts,omitempty"`

	// container names the container that gets the devices. It defaults to the only one that asks for a GPU, else to
	// the one in the annotation kubectl.kubernetes.io/default-container, else to the first that is no known sidecar.
	// +optional
	Container string `json:"container,omitempty"`

	// shared asks for one time-sliced or MPS share of a device. A time-sliced
	// share reserves no memory.
	// +optional
	Shared bool `json:"shared,omitempty"`

	// tuning names a Skyhook or NodeWright resource. Only nodes on which it is complete are used.
	// +optional
	Tuning string `json:"tuning,omitempty"`
}

// Choice is the solver's answer to a request: a resource name, a count and an affinity.
type Choice struct {
	// vendor is the maker of the devices, such as amd.
	Vendor Vendor `json:"vendor"`

	// kind is whole, partitioned or shared. If several kinds would do, it is that of the smallest device until the work is admitted.
	Kind DeviceKind `json:"kind"`

	// resource is what the container requests, such as amd.com/gpu.
	Resource corev1.ResourceName `json:"resource"`

	// deviceClass is set if the devices are claimed through Dynamic Resource
	// Allocation. The resource is then only the name of their quota.
	// +optional
	DeviceClass string `json:"deviceClass,omitempty"`

	// count is the number of devices per replica.
	Count int32 `json:"count"`

	// replicas is the number of pods that get count devices each.
	// +optional
	Replicas int32 `json:"replicas,omitempty"`

	// vramPerGpu is the memory of one device. If several sizes would do, it is the smallest until the work is admitted.
	// +optional
	VRAMPerGPU string `json:"vramPerGpu,omitempty"`

	// waste is the memory per replica beyond totalVram.
	// +optional
	Waste string `json:"waste,omitempty"`

	// flavor is the ResourceFlavor that admitted the work. It is unset while the work waits. If the replicas are in several, it is
	// the one with the smallest devices.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Flavor string `json:"flavor,omitempty"`

	// model is that of the devices in that flavor, such as mi300x.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Model string `json:"model,omitempty"`

	// flavors are those that fitted when the choice was made.
	// +optional
	// +listType=atomic
	Flavors []string `json:"flavors,omitempty"`

	// affinity is added to every required node affinity term of the pod.
	// +optional
	// +listType=atomic
	Affinity []corev1.NodeSelectorRequirement `json:"affinity,omitempty"`

	// defaults are the CPU and memory that go with the devices, for a workload container that states none.
	// +optional
	Defaults corev1.ResourceList `json:"defaults,omitempty"`
}
