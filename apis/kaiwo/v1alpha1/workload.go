package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
)

// WorkloadSpec holds the fields that KaiwoJob and KaiwoService share.
type WorkloadSpec struct {
	// gpuResources says which GPUs each replica needs.
	// +optional
	GPUResources *GPUResources `json:"gpuResources,omitempty"`

	// gpus is the older way to ask: a total, which is spread over as few
	// replicas as the nodes allow. 0 means none.
	// +optional
	// +kubebuilder:validation:Minimum=0
	GPUs int32 `json:"gpus,omitempty"`

	// gpusPerReplica is the older form of gpuResources.count.
	// +optional
	// +kubebuilder:validation:Minimum=0
	GPUsPerReplica int32 `json:"gpusPerReplica,omitempty"`

	// gpuVendor is the older form of gpuResources.vendor.
	// +optional
	GPUVendor string `json:"gpuVendor,omitempty"`

	// gpuModels is the older form of gpuResources.models.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	GPUModels []string `json:"gpuModels,omitempty"`

	// replicas is the number of Deployment pods or Ray workers. It defaults to
	// the embedded object's value, else 1.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Replicas *int32 `json:"replicas,omitempty"`

	// clusterQueue is the Kueue ClusterQueue to run in. It defaults to the operator's default queue.
	// +optional
	ClusterQueue string `json:"clusterQueue,omitempty"`

	// priorityClass names a Kueue WorkloadPriorityClass.
	// +optional
	PriorityClass string `json:"priorityClass,omitempty"`

	// resources fills what a container lacks, key by key. Below that, the workload
	// container gets 4 CPU and 32Gi per whole GPU, or 2 CPU and 16Gi without GPUs.
	// +optional
	Resources *corev1.ResourceRequirements `json:"resources,omitempty"`

	// image is for containers without one. It defaults to the operator's default image.
	// +optional
	Image string `json:"image,omitempty"`

	// imagePullSecrets are added to those of the pod.
	// +optional
	// +listType=atomic
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`

	// env is added to every container. A container's own value wins.
	// +optional
	// +listType=atomic
	Env []corev1.EnvVar `json:"env,omitempty"`

	// entrypoint is a script for the workload container. It runs in the
	// interpreter of its shebang line, else in /bin/sh.
	// +optional
	Entrypoint string `json:"entrypoint,omitempty"`

	// user is who submitted the work. It becomes the label kaiwo.silogen.ai/user, with "-" for "@".
	// +optional
	User string `json:"user,omitempty"`

	// version is free text for the submitter.
	// +optional
	Version string `json:"version,omitempty"`

	// podTemplateSpecLabels are extra labels for the pods.
	// +optional
	PodTemplateSpecLabels map[string]string `json:"podTemplateSpecLabels,omitempty"`

	// dangerous leaves out the uid, gid and fsGroup 1000 that generated pods run with.
	// +optional
	Dangerous bool `json:"dangerous,omitempty"`
}
