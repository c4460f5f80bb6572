package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// KaiwoQuery is how `kaiwo gpus` and `kaiwo explain` ask the operator, for a user who may not read the whole cluster.
// It is created in a dry run, answered on admission, and never stored.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=kaiwoqueries
type KaiwoQuery struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the question. An empty one asks for the cluster's GPUs.
	// +optional
	Spec QuerySpec `json:"spec,omitempty"`

	// status is the operator's answer.
	// +optional
	Status QueryStatus `json:"status,omitempty"`
}

// QuerySpec is the question of a KaiwoQuery.
type QuerySpec struct {
	// explain is a workload in the query's namespace.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	Explain *runtime.RawExtension `json:"explain,omitempty"`

	// origin says from which file the workload was read. It is empty for one that was read from the cluster.
	// +optional
	Origin string `json:"origin,omitempty"`

	// places asks instead where the namespace's waiting workloads stand in line.
	// +optional
	Places bool `json:"places,omitempty"`
}

// QueryStatus is the answer to a KaiwoQuery.
type QueryStatus struct {
	// report is what the command prints as JSON.
	// +optional
	Report string `json:"report,omitempty"`

	// problem says what is wrong with the workload, if there is no report.
	// +optional
	Problem string `json:"problem,omitempty"`
}
