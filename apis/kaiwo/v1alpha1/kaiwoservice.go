package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// KaiwoService is work that keeps running in a Kueue queue, on the GPUs that suit it best.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.replicas,statuspath=.status.replicas,selectorpath=.status.selector
// +kubebuilder:resource:categories=kaiwo,shortName=kwsvc
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.status`
// +kubebuilder:printcolumn:name="Replicas",type=integer,JSONPath=`.status.replicas`
// +kubebuilder:printcolumn:name="GPUs",type=integer,JSONPath=`.status.gpu.count`
// +kubebuilder:printcolumn:name="vRAM",type=string,JSONPath=`.status.gpu.vramPerGpu`
// +kubebuilder:printcolumn:name="Total",type=integer,JSONPath=`.status.totalGpus`
// +kubebuilder:printcolumn:name="Progress",type=string,JSONPath=`.status.progress`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type KaiwoService struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says what to run and what it needs.
	// +optional
	Spec KaiwoServiceSpec `json:"spec,omitempty"`

	// status says how the service stands, and what it waits for.
	// +optional
	Status KaiwoServiceStatus `json:"status,omitempty"`
}

// KaiwoServiceSpec says what a KaiwoService runs.
type KaiwoServiceSpec struct {
	WorkloadSpec `json:",inline"`

	// ports are those of the workload container. They get a Service of the workload's name.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	Ports []corev1.ContainerPort `json:"ports,omitempty"`

	// readinessProbe is that of the workload container. It defaults to the container's own, else to a TCP probe on the first port.
	// +optional
	ReadinessProbe *corev1.Probe `json:"readinessProbe,omitempty"`

	// deployment is a whole apps/v1 Deployment to start from. Its apiVersion, kind and metadata are optional.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	Deployment *runtime.RawExtension `json:"deployment,omitempty"`

	// rayService is a whole RayService to start from. It implies ray.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	RayService *runtime.RawExtension `json:"rayService,omitempty"`

	// serveConfigV2 is Ray Serve's configuration, as YAML. An edit to it restarts no pod.
	// +optional
	ServeConfigV2 string `json:"serveConfigV2,omitempty"`
}

// KaiwoServiceStatus adds what the scale subresource reads.
type KaiwoServiceStatus struct {
	WorkloadStatus `json:",inline"`

	// replicas is the number of pods that exist.
	// +optional
	Replicas int32 `json:"replicas"`

	// selector selects those pods.
	// +optional
	Selector string `json:"selector,omitempty"`
}

// KaiwoServiceList is a list of KaiwoServices.
//
// +kubebuilder:object:root=true
type KaiwoServiceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []KaiwoService `json:"items"`
}
