package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Storage asks for volumes, which live as long as the workload unless they name a claim.
type Storage struct {
	// storageEnabled must be true, or the rest of this block does nothing.
	// +optional
	StorageEnabled bool `json:"storageEnabled,omitempty"`

	// storageClassName defaults to the cluster's default class.
	// +optional
	StorageClassName string `json:"storageClassName,omitempty"`

	// accessMode defaults to ReadWriteMany.
	// +optional
	// +kubebuilder:validation:Enum=ReadWriteOnce;ReadOnlyMany;ReadWriteMany;ReadWriteOncePod
	AccessMode corev1.PersistentVolumeAccessMode `json:"accessMode,omitempty"`

	// data is the PersistentVolumeClaim <name>-data, mounted at /workload by default.
	// +optional
	Data *DataVolume `json:"data,omitempty"`

	// huggingFace is the PersistentVolumeClaim <name>-hf, mounted at /hf_cache by default. HF_HOME points to it.
	// +optional
	HuggingFace *HuggingFaceVolume `json:"huggingFace,omitempty"`
}

// Volume is a PersistentVolumeClaim and where it is mounted.
type Volume struct {
	// mountPath is where the volume is mounted in every container.
	// +optional
	MountPath string `json:"mountPath,omitempty"`

	// storageSize is the size of the volume, such as 100Gi.
	// +optional
	StorageSize *intstr.IntOrString `json:"storageSize,omitempty"`

	// claimName names an existing PersistentVolumeClaim, in place of storageSize. Workloads can share it, and Kaiwo never deletes it.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	ClaimName string `json:"claimName,omitempty"`
}

// DataVolume holds a workload's own files.
type DataVolume struct {
	Volume `json:",inline"`

	// download lists what to fetch into the volume before the workload asks for GPUs:
	//
	//   s3: [{endpointUrl, accessKeyId, secretKey, buckets}]
	//   gcs: [{applicationCredentials, buckets}]
	//   azureBlob: [{connectionString, containers}]
	//   git: [{repository, branch, commit, username, token, path, targetPath}]
	//
	// A bucket or container is {name, files: [{path, targetPath}], folders: [{path, targetPath, glob}]}.
	// A credential is {secretName, secretKey} or {file}. A targetPath starts at mountPath.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	Download map[string][]runtime.RawExtension `json:"download,omitempty"`
}

// HuggingFaceVolume holds Hugging Face's cache.
type HuggingFaceVolume struct {
	Volume `json:",inline"`

	// preCacheRepos lists models to fetch into the cache before the workload asks for GPUs, each as {repoId, files}.
	// files are names or globs, by default all. HF_TOKEN and HF_ENDPOINT come from the workload's env.
	// +optional
	// +listType=atomic
	PreCacheRepos []runtime.RawExtension `json:"preCacheRepos,omitempty"`
}

// SecretVolume mounts a Secret in every container.
type SecretVolume struct {
	// name is the name of the volume in the pod.
	Name string `json:"name"`

	// secretName names the Secret.
	SecretName string `json:"secretName"`

	// key picks one key of the Secret; by default all are mounted.
	// +optional
	Key string `json:"key,omitempty"`

	// subPath makes mountPath that one file, instead of a folder.
	// +optional
	SubPath string `json:"subPath,omitempty"`

	// mountPath is where the Secret is mounted.
	MountPath string `json:"mountPath"`
}
