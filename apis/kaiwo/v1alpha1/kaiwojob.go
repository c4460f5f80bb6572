package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// KaiwoJob is work that runs to completion in a Kueue queue, on the GPUs that suit it best.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=kaiwo,shortName=kwjob
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.status`
// +kubebuilder:printcolumn:name="GPUs",type=integer,JSONPath=`.status.gpu.count`
// +kubebuilder:printcolumn:name="vRAM",type=string,JSONPath=`.status.gpu.vramPerGpu`
// +kubebuilder:printcolumn:name="Total",type=integer,JSONPath=`.status.totalGpus`
// +kubebuilder:printcolumn:name="Progress",type=string,JSONPath=`.status.progress`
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

	// nodes is a number of pods that start together and can find each other, through a headless Service and the variables MASTER_ADDR,
	// MASTER_PORT, NODE_RANK and NNODES. gpuResources is for each pod. If one is evicted, all start again.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=5000
	Nodes int32 `json:"nodes,omitempty"`

	// attempt runs the job again when it is raised above status.attempt: from the start, on the same volumes, and with any other edit
	// that is made with it.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Attempt int32 `json:"attempt,omitempty"`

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
