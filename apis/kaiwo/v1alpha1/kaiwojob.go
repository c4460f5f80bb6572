package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// KaiwoJob is work that runs to completion in a Kueue queue, on the GPUs that suit it best.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=kaiwo
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.status`
// +kubebuilder:printcolumn:name="GPUs",type=integer,JSONPath=`.status.gpu.count`
// +kubebuilder:printcolumn:name="vRAM",type=string,JSONPath=`.status.gpu.vramPerGpu`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type KaiwoJob struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says what to run and what it needs.
	// +optional
	Spec KaiwoJobSpec `json:"spec,omitempty"`

	// status says how the job stands, and what it waits for.
	// +optional
	Status WorkloadStatus `json:"status,omitempty"`
}

// KaiwoJobSpec says what a KaiwoJob runs.
type KaiwoJobSpec struct {
	WorkloadSpec `json:",inline"`

	// job is a whole batch/v1 Job to start from. Its apiVersion, kind and metadata are optional.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	Job *runtime.RawExtension `json:"job,omitempty"`

	// rayJob is a whole RayJob to start from. It implies ray.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	RayJob *runtime.RawExtension `json:"rayJob,omitempty"`
}

// KaiwoJobList is a list of KaiwoJobs.
//
// +kubebuilder:object:root=true
type KaiwoJobList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []KaiwoJob `json:"items"`
}
