package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PartitioningPlan rolls profiles out to nodes, a few at a time.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=gpuplan
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="metadata.name must be at most 63 characters, since it becomes a label"
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Nodes",type=integer,JSONPath=`.status.summary.totalNodes`
// +kubebuilder:printcolumn:name="Succeeded",type=integer,JSONPath=`.status.summary.succeeded`
// +kubebuilder:printcolumn:name="Failed",type=integer,JSONPath=`.status.summary.failed`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type PartitioningPlan struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says which nodes get which profile, and how carefully.
	Spec PlanSpec `json:"spec"`

	// status sums up the plan's NodePartitionings.
	// +optional
	Status PlanStatus `json:"status,omitempty"`
}

// PlanSpec says which nodes get which profile.
type PlanSpec struct {
	// paused starts no more nodes. Those that have started finish.
	// +optional
	Paused bool `json:"paused,omitempty"`

	// dryRun touches no node, and shows for each what would be evicted and what would block.
	// +optional
	DryRun bool `json:"dryRun,omitempty"`

	// rollout limits how many nodes are out of service.
	// +optional
	// +kubebuilder:default={}
	Rollout Rollout `json:"rollout,omitzero"`

	// rules are tried in order; a node gets the profile of the first that selects it.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	Rules []Rule `json:"rules"`

	Patience `json:",inline"`

	// onFailure is Hold, to keep a failed node cordoned for an admin, or Rollback, to give it its previous layout.
	// +optional
	// +kubebuilder:default=Hold
	OnFailure OnFailure `json:"onFailure,omitempty"`

	// onDrift is Verify, to offer what a node really has once it has lost its layout, or Repair, to re-partition it.
	// +optional
	// +kubebuilder:default=Verify
	OnDrift OnDrift `json:"onDrift,omitempty"`
}

// OnFailure says what becomes of a node whose new layout does not come up.
//
// +kubebuilder:validation:Enum=Hold;Rollback
type OnFailure string

// What may become of such a node.
const (
	Hold     OnFailure = "Hold"
	Rollback OnFailure = "Rollback"
)

// OnDrift says what becomes of a node that has lost its layout, as in a reboot.
//
// +kubebuilder:validation:Enum=Verify;Repair
type OnDrift string

// What may become of such a node.
const (
	Verify OnDrift = "Verify"
	Repair OnDrift = "Repair"
)

// Rollout limits how many nodes are out of service.
type Rollout struct {
	// maxParallel is how many nodes are worked on at once.
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	MaxParallel int32 `json:"maxParallel,omitempty"`

	// maxUnavailable is how many nodes the plan may hold out of service, failed ones included.
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	MaxUnavailable int32 `json:"maxUnavailable,omitempty"`

	// excludeControlPlane leaves control plane nodes out.
	// +optional
	// +kubebuilder:default=true
	ExcludeControlPlane *bool `json:"excludeControlPlane,omitempty"`
}

// Rule gives a profile to the nodes that it selects.
//
// +kubebuilder:validation:XValidation:rule="has(self.profileRef) != has(self.profile)",message="set either profileRef or profile"
type Rule struct {
	// name is free text for people.
	// +optional
	Name string `json:"name,omitempty"`

	// description is another spelling of name.
	// +optional
	Description string `json:"description,omitempty"`

	// selector picks nodes by their labels; {} picks all. A node that lacks
	// gpu.amd.com/model is taken to have it, with a value such as MI300X.
	Selector metav1.LabelSelector `json:"selector"`

	// profileRef names a PartitioningProfile.
	// +optional
	ProfileRef *Reference `json:"profileRef,omitempty"`

	// profile is a profile given in place.
	// +optional
	Profile *ProfileSpec `json:"profile,omitempty"`
}

// Reference names a cluster-wide object.
type Reference struct {
	// name is the name of the object.
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
}

// Patience holds the time limits for re-partitioning one node: those of the drain, and those of the steps after it.
type Patience struct {
	// drain says how pods leave the node.
	// +optional
	// +kubebuilder:default={}
	Drain Drain `json:"drain,omitzero"`

	// timeouts bound the steps after the drain.
	// +optional
	// +kubebuilder:default={}
	Timeouts Timeouts `json:"timeouts,omitzero"`
}

// Drain says how pods leave a node.
type Drain struct {
	// waitForCompletion is how long batch work may go on before it is evicted.
	// +optional
	// +kubebuilder:default="0s"
	WaitForCompletion Duration `json:"waitForCompletion,omitempty"`

	// timeout is how long the drain may take after waitForCompletion. If it takes longer, the node is returned to
	// service unchanged.
	// +optional
	// +kubebuilder:default="15m"
	Timeout Duration `json:"timeout,omitempty"`

	// force also evicts bare Pods and the pods of Jobs that are not Kaiwo's, whose
	// work may be lost. It never overrides a PodDisruptionBudget.
	// +optional
	Force bool `json:"force,omitempty"`
}

// Timeouts bound the steps after the drain.
type Timeouts struct {
	// apply is how long to wait for the partition manager's result. AMD's Device Config Manager retries for 30 minutes.
	// +optional
	// +kubebuilder:default="35m"
	Apply Duration `json:"apply,omitempty"`

	// operator is how long to wait for the vendor's pods to be ready.
	// +optional
	// +kubebuilder:default="10m"
	Operator Duration `json:"operator,omitempty"`

	// verify is how long to wait for the node to offer the expected devices.
	// +optional
	// +kubebuilder:default="5m"
	Verify Duration `json:"verify,omitempty"`
}

// PlanPhase sums up the progress of a plan.
type PlanPhase string

// The phases of a plan.
const (
	PlanPending     PlanPhase = "Pending"
	PlanProgressing PlanPhase = "Progressing"
	PlanPaused      PlanPhase = "Paused"
	PlanCompleted   PlanPhase = "Completed"
	PlanDegraded    PlanPhase = "Degraded"
)

// The conditions of a plan, beside ConditionReady and ConditionDrifted.
const (
	ConditionProfileNotFound = "ProfileNotFound"
	ConditionConflict        = "Conflict"
)

// PlanStatus sums up a plan's NodePartitionings.
type PlanStatus struct {
	// phase is Pending, Progressing, Paused, Completed or Degraded.
	// +optional
	Phase PlanPhase `json:"phase,omitempty"`

	// summary counts the nodes by phase.
	// +optional
	Summary Summary `json:"summary"`

	// conditions are Ready, ProfileNotFound, Conflict and Drifted.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// observedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
}

// Summary counts a plan's nodes by phase.
type Summary struct {
	// totalNodes is the sum of the others but drifted.
	TotalNodes int32 `json:"totalNodes"`
	// pending nodes have not started.
	Pending int32 `json:"pending"`
	// applying nodes are Draining or Applying.
	Applying int32 `json:"applying"`
	// verifying nodes are WaitingOperator or Verifying, or have succeeded and are being verified again.
	Verifying int32 `json:"verifying"`
	// succeeded nodes were given their layout.
	Succeeded int32 `json:"succeeded"`
	// drifted is how many of the succeeded nodes have lost it since.
	// +optional
	Drifted int32 `json:"drifted"`
	// failed nodes need an admin.
	Failed int32 `json:"failed"`
	// skipped nodes do not suit their profile.
	Skipped int32 `json:"skipped"`
}

// PartitioningPlanList is a list of PartitioningPlans.
//
// +kubebuilder:object:root=true
type PartitioningPlanList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []PartitioningPlan `json:"items"`
}
