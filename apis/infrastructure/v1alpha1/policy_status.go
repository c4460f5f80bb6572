package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

// PolicyPhase says whether a policy is at work.
type PolicyPhase string

// The phases of a policy.
const (
	PolicyActive       PolicyPhase = "Active"
	PolicyRecommending PolicyPhase = "Recommending"
	// PolicyStopped follows repeated failures, and PolicyInvalid a spec that cannot be followed.
	PolicyStopped PolicyPhase = "Stopped"
	PolicyInvalid PolicyPhase = "Invalid"
)

// PolicyStatus has a policy's decisions, and the devices that it could make.
type PolicyStatus struct {
	// phase is Active, Recommending, Stopped or Invalid.
	// +optional
	Phase PolicyPhase `json:"phase,omitempty"`

	// nodes is the number of nodes that the policy may change.
	// +optional
	Nodes int32 `json:"nodes"`

	// profiles counts the nodes that have each profile, or are getting it.
	// +optional
	// +listType=atomic
	Profiles []ProfileCount `json:"profiles,omitempty"`

	// decisions are the changes that are under way and the most recent ones that have ended, the oldest first.
	// +optional
	// +listType=atomic
	Decisions []Decision `json:"decisions,omitempty"`

	// recommendations are the first changes that a recommendOnly policy would make now.
	// +optional
	// +listType=atomic
	Recommendations []Change `json:"recommendations,omitempty"`

	// consecutiveFailures counts failed decisions since the last success or edit. At three the policy stops.
	// +optional
	ConsecutiveFailures int32 `json:"consecutiveFailures,omitempty"`

	// prospects list the layouts that the policy could give its nodes. Kaiwo uses them to let work wait for devices
	// that do not exist yet.
	// +optional
	// +listType=atomic
	Prospects []Prospect `json:"prospects,omitempty"`

	// conditions has Ready, which says what the policy is doing or waiting for.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// observedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
}

// ProfileCount is how many nodes have a profile.
type ProfileCount struct {
	// name is the name of the PartitioningProfile.
	Name string `json:"name"`
	// nodes is the number of nodes that have the profile, or are getting it.
	Nodes int32 `json:"nodes"`
}

// Change gives one node another profile.
type Change struct {
	// node is the node's name.
	Node string `json:"node"`
	// from names the node's present profile. It is empty if the node has none of the policy's profiles.
	// +optional
	From string `json:"from,omitempty"`
	// to names the new profile.
	To string `json:"to"`
	// reason is Demand, LessWaste, MinFree, MinNodes, MaxNodes, Retry or Drifted.
	Reason string `json:"reason"`
	// message names the waiting work, or the bound, that calls for the change.
	Message string `json:"message"`
	// emptyFirst is true if the node has work. New work is kept off it until that has ended.
	// +optional
	EmptyFirst bool `json:"emptyFirst,omitempty"`
}

// Outcome is how a decision ended.
type Outcome string

// The outcomes of a decision.
const (
	OutcomeSucceeded Outcome = "Succeeded"
	OutcomeFailed    Outcome = "Failed"
	// OutcomeWithdrawn left the node as it was, as when work landed on it or the demand went.
	OutcomeWithdrawn Outcome = "Withdrawn"
	// OutcomeDismissed is a failure whose NodePartitioning an admin has deleted.
	OutcomeDismissed Outcome = "Dismissed"
)

// Decision is a change that the policy has decided to make. It is saved before it is acted on.
type Decision struct {
	Change `json:",inline"`

	// id is the decision's sequence number, which also ends the name of its NodePartitioning.
	ID int64 `json:"id"`
	// time is when it was made.
	Time metav1.Time `json:"time"`
	// outcome is Succeeded, Failed, Withdrawn or Dismissed, and empty while the change is under way.
	// +optional
	Outcome Outcome `json:"outcome,omitempty"`
}

// Prospect is a set of nodes with the same hardware, and the layouts that the policy could give them.
type Prospect struct {
	// nodes are the names of the nodes.
	// +listType=atomic
	Nodes []string `json:"nodes"`
	// layouts has one for each profile that suits the nodes.
	// +listType=atomic
	Layouts []Layout `json:"layouts"`
}

// Layout is the devices that a node would have under one profile.
type Layout struct {
	// profile names the PartitioningProfile.
	Profile string `json:"profile"`
	// maxNodes is the most nodes that could have the profile at once, given the bounds of all profiles.
	MaxNodes int32 `json:"maxNodes"`
	// devices are those of one node.
	// +listType=atomic
	Devices []Devices `json:"devices"`
}

// Devices is one type of device in a node, and how many of it there are.
type Devices struct {
	// vendor is the maker of the GPU, such as amd.
	Vendor kaiwo.Vendor `json:"vendor"`
	// model is the GPU's model, such as mi300x.
	Model string `json:"model"`
	// kind is whole, partitioned or shared.
	Kind kaiwo.DeviceKind `json:"kind"`
	// resource is what a container requests.
	Resource corev1.ResourceName `json:"resource"`
	// count is how many the node has.
	// +kubebuilder:validation:Minimum=1
	Count int64 `json:"count"`
	// vramGiB is the memory of one device.
	// +kubebuilder:validation:Minimum=1
	VRAMGiB int64 `json:"vramGiB"`
	// perGpu is the number of such devices into which one whole GPU is split.
	// +kubebuilder:validation:Minimum=1
	PerGPU int64 `json:"perGpu"`
	// isolated is true if a process can use only one such device, as with MIG, so that their memory does not add up.
	// +optional
	Isolated bool `json:"isolated,omitempty"`
	// unreserved is true for shares of a GPU that are promised none of its memory, as with time-slicing.
	// +optional
	Unreserved bool `json:"unreserved,omitempty"`
}
