package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Image is a reference to a container image.
//
// +kubebuilder:validation:MaxLength=1024
type Image string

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

	// preferredTopologyLabel keeps the GPU pods within one domain of this level,
	// such as kaiwo.silogen.ai/topology.rack, where that is possible.
	// +optional
	PreferredTopologyLabel string `json:"preferredTopologyLabel,omitempty"`

	// requiredTopologyLabel keeps the GPU pods within one domain of this level, and waits until that is possible. It
	// wins over preferredTopologyLabel.
	// +optional
	RequiredTopologyLabel string `json:"requiredTopologyLabel,omitempty"`

	// duration is how long the workload may run, in all its spells together, before Kaiwo may end it. Kaiwo ends it only if
	// that lets GPU work that waits in its queue start. It is a time such as 90m, 48h or 2d; days are stored as hours.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=24
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,5}([.][0-9]+)?(ms|s|m|h))+$')",message="must be a time with a unit of s, m, h or d, such as 90m, 48h or 2d"
	Duration *metav1.Duration `json:"duration,omitempty"`

	// ray runs the workload on Ray: as a RayJob or a RayService, with the GPUs on its workers.
	// +optional
	Ray bool `json:"ray,omitempty"`

	// storage asks for volumes that live as long as the workload.
	// +optional
	Storage *Storage `json:"storage,omitempty"`

	// secretVolumes mounts Secrets in every container.
	// +optional
	// +listType=atomic
	SecretVolumes []SecretVolume `json:"secretVolumes,omitempty"`

	// volumes are added to those of the pod.
	// +optional
	// +listType=atomic
	Volumes []corev1.Volume `json:"volumes,omitempty"`

	// volumeMounts are added to those of the workload container.
	// +optional
	// +listType=atomic
	VolumeMounts []corev1.VolumeMount `json:"volumeMounts,omitempty"`

	// serviceAccountName is that of the pods, unless an embedded one names its own.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	ServiceAccountName string `json:"serviceAccountName,omitempty"`

	// suspend ends the pods and gives their GPUs back. The workload stays, with its volumes, and joins the queue again once this is unset.
	// +optional
	Suspend bool `json:"suspend,omitempty"`

	// resources supplies the requests and limits that a container lacks, key by key. Where neither gives any, the
	// workload container gets 4 CPU and 32Gi per whole GPU, or 2 CPU and 16Gi without GPUs, as far as the node and the namespace allow.
	// +optional
	Resources *corev1.ResourceRequirements `json:"resources,omitempty"`

	// image is for containers without one. It defaults to the operator's default image.
	// +optional
	Image string `json:"image,omitempty"`

	// images takes the place of image, with one for each vendor: amd, nvidia or intel. The work may run on the GPUs of any of
	// these vendors, and gets that one's image.
	// +optional
	// +kubebuilder:validation:MaxProperties=8
	Images map[Vendor]Image `json:"images,omitempty"`

	// imagePullSecrets are added to those of the pod.
	// +optional
	// +listType=atomic
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`

	// env is added to every container. A container's own value wins.
	// +optional
	// +listType=atomic
	Env []corev1.EnvVar `json:"env,omitempty"`

	// entrypoint is a script for the workload container. It runs in the
	// interpreter of its shebang line, else in /bin/sh. On Ray it is the RayJob's entrypoint.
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

	// dangerous leaves a generated pod's user and group to the image. Otherwise they are 1000, or those of OpenShift's range.
	// +optional
	Dangerous bool `json:"dangerous,omitempty"`
}
