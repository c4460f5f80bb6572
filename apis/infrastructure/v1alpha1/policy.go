package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PartitioningPolicy re-partitions nodes so that waiting work can start, and wastes less. It evicts no work.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=gpupolicy
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 56",message="metadata.name must be at most 56 characters, since it becomes part of a label"
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Nodes",type=integer,JSONPath=`.status.nodes`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type PartitioningPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says which nodes may get which profiles, and how soon.
	Spec PolicySpec `json:"spec"`
	// status has the policy's decisions, and the devices that it could make.
	// +optional
	Status PolicyStatus `json:"status,omitempty"`
}

// PolicySpec says which nodes may get which profiles.
type PolicySpec struct {
	// selector picks nodes by their labels; {} picks all. Control plane nodes, and
	// those that a plan or an older policy selects, are left alone.
	Selector metav1.LabelSelector `json:"selector"`

	// profiles are the layouts to choose from. Include a profile for whole GPUs, or a node that was split is never made
	// whole again.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	Profiles []PolicyProfile `json:"profiles"`

	// demandFor is how long work must have waited before a node is changed for it.
	// +optional
	// +kubebuilder:default="30s"
	DemandFor Duration `json:"demandFor,omitempty"`

	// idleFor is how long a node that falls idle by itself must have had no work before it is changed.
	// +optional
	// +kubebuilder:default="2m"
	IdleFor Duration `json:"idleFor,omitempty"`

	// emptyFor is the longest that new work is kept off a busy node, so that it empties and can be changed.
	// With 0s only nodes that fall idle by themselves are changed.
	// +optional
	// +kubebuilder:default="4h"
	EmptyFor Duration `json:"emptyFor,omitempty"`

	// cooldown is how long a node is left alone after a change.
	// +optional
	// +kubebuilder:default="10m"
	Cooldown Duration `json:"cooldown,omitempty"`

	// maxParallel is how many nodes are emptied or changed at once.
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	MaxParallel int32 `json:"maxParallel,omitempty"`

	// recommendOnly touches no node, and shows in the status what would be done.
	// +optional
	RecommendOnly bool `json:"recommendOnly,omitempty"`

	// timeouts bound the steps of a change.
	// +optional
	// +kubebuilder:default={}
	Timeouts Timeouts `json:"timeouts,omitzero"`

	// onFailure is Hold, to keep a failed node cordoned for an admin, or Rollback, to give it its previous layout.
	// +optional
	// +kubebuilder:default=Hold
	OnFailure OnFailure `json:"onFailure,omitempty"`

	// onDrift is Verify, to offer what a node really has once it has lost its layout, or Repair, to re-partition it when it is idle.
	// +optional
	// +kubebuilder:default=Verify
	OnDrift OnDrift `json:"onDrift,omitempty"`
}

// PolicyProfile is a profile with bounds on how many nodes have it.
//
// +kubebuilder:validation:XValidation:rule="!has(self.maxNodes) || !has(self.minNodes) || self.minNodes <= self.maxNodes",message="minNodes must be at most maxNodes"
type PolicyProfile struct {
	// profileRef names a PartitioningProfile.
	ProfileRef Reference `json:"profileRef"`

	// minNodes is how many nodes keep the profile whatever the demand.
	// +optional
	// +kubebuilder:validation:Minimum=0
	MinNodes int32 `json:"minNodes,omitempty"`

	// maxNodes is the most nodes that may have the profile. It is unlimited if it is left out.
	// +optional
	// +kubebuilder:validation:Minimum=0
	MaxNodes *int32 `json:"maxNodes,omitempty"`

	// minFree is how many devices of the profile are kept free ahead of demand.
	// +optional
	// +kubebuilder:validation:Minimum=0
	MinFree int32 `json:"minFree,omitempty"`
}

// PartitioningPolicyList is a list of PartitioningPolicies.
//
// +kubebuilder:object:root=true
type PartitioningPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []PartitioningPolicy `json:"items"`
}
