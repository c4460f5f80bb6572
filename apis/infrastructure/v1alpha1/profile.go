package v1alpha1

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PartitioningProfile says how to split a node's GPUs. A PartitioningPlan applies it to nodes.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=gpuprofile
// +kubebuilder:printcolumn:name="Compute",type=string,JSONPath=`.spec.amd.compute`
// +kubebuilder:printcolumn:name="Memory",type=string,JSONPath=`.spec.amd.memory`
// +kubebuilder:printcolumn:name="MIG",type=string,JSONPath=`.spec.nvidia.migConfig`
// +kubebuilder:printcolumn:name="Sharing",type=string,JSONPath=`.spec.nvidia.devicePluginConfig`
// +kubebuilder:printcolumn:name="Profile Name",type=string,JSONPath=`.spec['profileName','dcmProfileName']`
// +kubebuilder:printcolumn:name="Description",type=string,JSONPath=`.spec['displayName','description']`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type PartitioningProfile struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec describes a layout, or names one that a vendor's partition manager has.
	Spec ProfileSpec `json:"spec"`
}

// ProfileSpec describes a layout, or names one that a vendor's partition manager has.
//
// +kubebuilder:validation:XValidation:rule="[has(self.amd), has(self.nvidia), has(self.profileName) || has(self.dcmProfileName)].exists_one(given, given)",message="set either amd or nvidia, to describe a layout, or profileName, to name one in the vendor's ConfigMap"
// +kubebuilder:validation:XValidation:rule="!has(self.profileName) || !has(self.dcmProfileName) || self.profileName == self.dcmProfileName",message="profileName and dcmProfileName are one field; keep profileName"
type ProfileSpec struct {
	// displayName is free text for people.
	// +optional
	DisplayName string `json:"displayName,omitempty"`

	// description is another spelling of displayName.
	// +optional
	Description string `json:"description,omitempty"`

	// profileName is, on an AMD node, a key under gpu-config-profiles in the ConfigMap of the Device
	// Config Manager (DCM). On an NVIDIA node it is a migConfig, or failing that a devicePluginConfig.
	// +optional
	ProfileName ConfigName `json:"profileName,omitempty"`

	// dcmProfileName is another spelling of profileName, for AMD nodes only.
	// +optional
	DCMProfileName ConfigName `json:"dcmProfileName,omitempty"`

	// amd describes the layout of every GPU in the node. Kaiwo adds it to DCM's ConfigMap.
	// +optional
	AMD *AMDLayout `json:"amd,omitempty"`

	// nvidia names configs of NVIDIA's MIG manager and device plugin.
	// +optional
	NVIDIA *NVIDIALayout `json:"nvidia,omitempty"`

	// targetSelector guards against misuse: a node that it does not match is skipped.
	// +optional
	TargetSelector *metav1.LabelSelector `json:"targetSelector,omitempty"`

	// expectedResources must equal the node's allocatable afterwards. Without them Kaiwo expects what the layout
	// implies, and also accepts 63 devices where that is 64.
	// +optional
	ExpectedResources corev1.ResourceList `json:"expectedResources,omitempty"`
}

// Named returns the profile that the spec names, under either spelling.
func (s ProfileSpec) Named() string {
	return string(cmp.Or(s.ProfileName, s.DCMProfileName))
}

// ConfigName names a configuration in a vendor's ConfigMap. It must be a valid label value, since a node label tells
// the vendor's agent to apply it.
//
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:Pattern=`^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$`
type ConfigName string

// AMDLayout is a pair of AMD partition modes.
//
// +kubebuilder:validation:XValidation:rule="self.compute != 'SPX' || self.memory == 'NPS1'",message="SPX works only with memory: NPS1"
type AMDLayout struct {
	// compute is SPX (whole), DPX (halves), QPX (quarters) or CPX (the smallest parts).
	// +kubebuilder:validation:Enum=SPX;DPX;QPX;CPX
	Compute string `json:"compute"`

	// memory is the number of NUMA domains in a GPU.
	// +optional
	// +kubebuilder:default=NPS1
	// +kubebuilder:validation:Enum=NPS1;NPS2;NPS4;NPS8
	Memory string `json:"memory,omitempty"`
}

// NVIDIALayout says how NVIDIA GPUs are sliced and shared. What it leaves out stays as the node has it.
//
// +kubebuilder:validation:XValidation:rule="has(self.migConfig) || has(self.devicePluginConfig)",message="set migConfig, devicePluginConfig or both"
type NVIDIALayout struct {
	// migConfig is a config of the MIG manager, such as all-1g.10gb, all-balanced or all-disabled.
	// +optional
	MIGConfig ConfigName `json:"migConfig,omitempty"`

	// devicePluginConfig is a key of the device plugin's ConfigMap, which turns time-slicing or MPS on or off.
	// +optional
	DevicePluginConfig ConfigName `json:"devicePluginConfig,omitempty"`
}

// PartitioningProfileList is a list of PartitioningProfiles.
//
// +kubebuilder:object:root=true
type PartitioningProfileList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []PartitioningProfile `json:"items"`
}
