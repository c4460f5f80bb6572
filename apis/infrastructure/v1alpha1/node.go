package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// NodePartitioning is the work of giving one node a new GPU layout. A PartitioningPlan or a PartitioningPolicy
// creates it. Delete a failed one to try again.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=nodepartition
// +kubebuilder:printcolumn:name="Node",type=string,JSONPath=`.spec.nodeName`
// +kubebuilder:printcolumn:name="Plan",type=string,JSONPath=`.spec.planRef.name`
// +kubebuilder:printcolumn:name="Policy",type=string,JSONPath=`.spec.policyRef.name`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type NodePartitioning struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is copied from the plan or policy, and no longer changes once the node has started.
	Spec NodeSpec `json:"spec"`

	// status says how far the node has come, and what it waits for.
	// +optional
	Status NodeStatus `json:"status,omitempty"`
}

// NodeSpec is what a plan or a policy wants of one node.
type NodeSpec struct {
	// planRef names the PartitioningPlan that created this object. It is unset if a policy did.
	// +optional
	PlanRef Reference `json:"planRef,omitzero"`

	// policyRef names the PartitioningPolicy that created this object. A policy evicts no work: its change is withdrawn
	// if the node still has any after drain.waitForCompletion.
	// +optional
	PolicyRef *Reference `json:"policyRef,omitempty"`

	// nodeName names the node.
	NodeName string `json:"nodeName"`

	// nodeUID tells the node from a later one of the same name.
	// +optional
	NodeUID types.UID `json:"nodeUID,omitempty"`

	// desiredHash is a hash of the layout that the profile asks for.
	// +optional
	DesiredHash string `json:"desiredHash,omitempty"`

	// dryRun leaves the node as it is, and only shows in the status what would happen.
	// +optional
	DryRun bool `json:"dryRun,omitempty"`

	// profileRef names the PartitioningProfile that profile is a copy of, if any.
	// +optional
	ProfileRef *Reference `json:"profileRef,omitempty"`

	// profile is what to apply.
	Profile ProfileSpec `json:"profile"`

	Patience `json:",inline"`

	// onFailure is Hold or Rollback.
	// +optional
	// +kubebuilder:default=Hold
	OnFailure OnFailure `json:"onFailure,omitempty"`
}

// NodePhase is the step that the re-partitioning of a node has reached.
type NodePhase string

// The phases of a node, in order.
const (
	NodePending         NodePhase = "Pending"
	NodeDraining        NodePhase = "Draining"
	NodeApplying        NodePhase = "Applying"
	NodeWaitingOperator NodePhase = "WaitingOperator"
	NodeVerifying       NodePhase = "Verifying"
	NodeSucceeded       NodePhase = "Succeeded"
	NodeFailed          NodePhase = "Failed"
	NodeSkipped         NodePhase = "Skipped"
)

// Active says whether the node is being worked on.
func (p NodePhase) Active() bool {
	return p == NodeDraining || p == NodeApplying || p == NodeWaitingOperator || p == NodeVerifying
}

// The conditions of a node.
const (
	// ConditionReady is true once the work is done. Until then it says what is waited for, or what failed.
	ConditionReady = "Ready"
	// ConditionDrifted is true if a node no longer has the layout that it was given.
	ConditionDrifted = "Drifted"
	// ConditionRolledBack is false while a failed node is getting its previous layout, and true once it has that.
	ConditionRolledBack = "RolledBack"

	ConditionNodeCordoned    = "NodeCordoned"
	ConditionNodeTainted     = "NodeTainted"
	ConditionDrainCompleted  = "DrainCompleted"
	ConditionProfileApplied  = "ProfileApplied"
	ConditionOperatorReady   = "OperatorReady"
	ConditionVerified        = "Verified"
	ConditionProfileMismatch = "ProfileMismatch"
)

// NodeStatus says how far a node has come.
type NodeStatus struct {
	// phase is Pending, Draining, Applying, WaitingOperator, Verifying, Succeeded, Failed or Skipped.
	// +optional
	Phase NodePhase `json:"phase,omitempty"`

	// since is when the present wait began. Its deadline counts from then.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Format=date-time
	// +kubebuilder:validation:Pattern=`^[0-9-]{10}T[0-9:]{8}\.[0-9]{6}(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$`
	Since *metav1.MicroTime `json:"since,omitempty"`

	// completionTime is when the work on the node ended.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Format=date-time
	// +kubebuilder:validation:Pattern=`^[0-9-]{10}T[0-9:]{8}\.[0-9]{6}(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$`
	CompletionTime *metav1.MicroTime `json:"completionTime,omitempty"`

	// currentHash is the desiredHash of the layout that the node has, whether it had that already or was given it.
	// +optional
	CurrentHash string `json:"currentHash,omitempty"`

	// target is the profile resolved for this node: which partition manager applies it, and the layout that results.
	// +optional
	Target *Target `json:"target,omitempty"`

	// devices are those that the node is expected to have afterwards, where that can be predicted.
	// +optional
	// +listType=atomic
	Devices []Devices `json:"devices,omitempty"`

	// previous is the layout that a rollback would give the node.
	// +optional
	Previous *ProfileSpec `json:"previous,omitempty"`

	// evictions names the first few pods that a dry run would evict, or that a drain has yet to evict.
	// +optional
	// +listType=atomic
	Evictions []string `json:"evictions,omitempty"`

	// blockers names the first few pods that hold up the drain, each with the reason.
	// +optional
	// +listType=atomic
	Blockers []string `json:"blockers,omitempty"`

	// warnings are problems that the checks before the drain found, but that do not stop the work.
	// +optional
	// +listType=atomic
	Warnings []string `json:"warnings,omitempty"`

	// survivors are the UIDs of the vendor's pods that started under the old layout, and so must be replaced.
	// +optional
	// +listType=atomic
	Survivors []types.UID `json:"survivors,omitempty"`

	// conditions has Ready, and one for each step.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// observedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
}

// Target is a profile resolved for one node: which partition manager applies it, and the layout that results.
type Target struct {
	// driver says which kind of partition manager applies the layout: dcm, the default, for AMD's Device Config
	// Manager, or mig for NVIDIA's MIG manager.
	// +optional
	Driver string `json:"driver,omitempty"`

	// manager is the DaemonSet that applies it, as namespace/name.
	Manager string `json:"manager"`

	// profile is the name by which the manager knows it; empty if the manager has nothing to do.
	Profile string `json:"profile"`

	// agents are the DaemonSets that read the layout only when their pod starts, as namespace/name.
	// +optional
	// +listType=atomic
	Agents []string `json:"agents,omitempty"`

	// layout lists the GPUs by mode.
	// +optional
	// +listType=atomic
	Layout []GPUGroup `json:"layout,omitempty"`

	// skippedGPUs is how many GPUs keep whatever mode they have.
	// +optional
	SkippedGPUs int64 `json:"skippedGPUs,omitempty"`

	// mayReboot says that the manager may reboot the node, so pods without GPUs are drained too.
	// +optional
	MayReboot bool `json:"mayReboot,omitempty"`

	// nvidia holds the further details for an NVIDIA node.
	// +optional
	NVIDIA *NVIDIATarget `json:"nvidia,omitempty"`
}

// NVIDIATarget is what an NVIDIA node must look like afterwards. Counts are left out if the node does not tell how many
// GPUs it has.
type NVIDIATarget struct {
	// cards are the node's GPUs.
	Cards NVIDIACards `json:"cards"`

	// devicePluginConfig is the key that the device plugin is to take, if it changes.
	// +optional
	DevicePluginConfig string `json:"devicePluginConfig,omitempty"`

	// resources are what the device plugin must offer.
	// +optional
	Resources map[corev1.ResourceName]int64 `json:"resources,omitempty"`

	// labels are what GPU Feature Discovery must say.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`
}

// NVIDIACards are a node's GPUs before slicing.
type NVIDIACards struct {
	// product is the product name, such as NVIDIA-H100-80GB-HBM3.
	Product string `json:"product"`
	// mib is the memory of one GPU in MiB, or 0 if unknown.
	MiB int64 `json:"mib"`
	// count is the number of GPUs, or 0 if unknown.
	Count int64 `json:"count"`
}

// GPUGroup is a number of GPUs in one mode.
type GPUGroup struct {
	// mode says how these GPUs are partitioned, such as CPX/NPS4, whole, or 2x1g.10gb 1x3g.40gb.
	Mode string `json:"mode"`
	// gpus is the number of GPUs, counted before partitioning.
	GPUs int64 `json:"gpus"`
	// devicesPerGPU is how many devices each becomes.
	DevicesPerGPU int64 `json:"devicesPerGPU"`
}

// NodePartitioningList is a list of NodePartitionings.
//
// +kubebuilder:object:root=true
type NodePartitioningList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NodePartitioning `json:"items"`
}
