package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// State is the stage of its life that a workload has reached.
type State string

// The states of a workload.
const (
	// StateDownloading waits for its data, and holds no quota.
	StateDownloading State = "DOWNLOADING"
	// StatePending waits for quota.
	StatePending State = "PENDING"
	// StateStarting holds quota and waits for its pods.
	StateStarting State = "STARTING"
	StateRunning  State = "RUNNING"
	StateComplete State = "COMPLETE"
	// StateError cannot run as things stand, and starts by itself once it can.
	StateError  State = "ERROR"
	StateFailed State = "FAILED"
	// StateTerminating is being ended by Kaiwo.
	StateTerminating State = "TERMINATING"
	StateTerminated  State = "TERMINATED"
)

// Finished says whether the state is final.
func (s State) Finished() bool {
	return s == StateComplete || s == StateFailed || s == StateTerminated
}

// The conditions of a workload.
const (
	// ConditionSchedulable says whether the cluster could ever run the workload.
	ConditionSchedulable = "Schedulable"
	// ConditionReady says whether its pods run, or else what they wait for.
	ConditionReady = "Ready"
	// ConditionPreemptable says whether a workload with a duration has run for that long.
	ConditionPreemptable = "Preemptable"
	// ConditionComplete is there, and true, once the state is COMPLETE.
	ConditionComplete = "Complete"
	// ConditionFailed is there, and true, once the state is FAILED or TERMINATED.
	ConditionFailed = "Failed"
	// ConditionDownloaded says how far the download has come, of a workload that has one.
	ConditionDownloaded = "DownloadJobSucceeded"
)

// WorkloadStatus is the status of a KaiwoJob or KaiwoService.
type WorkloadStatus struct {
	// status is DOWNLOADING, PENDING, STARTING, RUNNING, COMPLETE, ERROR (which may recover),
	// FAILED, TERMINATING or TERMINATED.
	// +optional
	Status State `json:"status,omitempty"`

	// conditions are Schedulable, DownloadJobSucceeded, Ready, Preemptable, Complete and Failed.
	// While the workload waits, Ready says what for.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// startTime is when the pods first ran.
	// +optional
	StartTime *metav1.Time `json:"startTime,omitempty"`

	// completionTime is when the workload finished.
	// +optional
	CompletionTime *metav1.Time `json:"completionTime,omitempty"`

	// duration is the seconds that the workload has run, without its waits. While it runs, add the time since child.runningSince.
	// +optional
	Duration int64 `json:"duration,omitempty"`

	// gpuSeconds is the physical GPUs that the workload has held, times the seconds for which it held them. A partition or a share
	// counts as its fraction of a GPU. While it holds any, add those of holding for the time since holding.since.
	// +optional
	// +kubebuilder:validation:Minimum=0
	GPUSeconds int64 `json:"gpuSeconds,omitempty"`

	// holding is set while Kueue has admitted the workload.
	// +optional
	Holding *Holding `json:"holding,omitempty"`

	// lastPreemption says what last preempted the workload or one of its pods, and why.
	// +optional
	LastPreemption *Preemption `json:"lastPreemption,omitempty"`

	// observedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// gpu describes the devices that Kaiwo chose for the request, and once it is admitted those that it got.
	// +optional
	GPU *Choice `json:"gpu,omitempty"`

	// totalGpus is the number of devices of all replicas together.
	// +optional
	TotalGPUs int64 `json:"totalGpus,omitempty"`

	// progress is for people to read: how much is downloaded, how many of a batch Job's pods have succeeded, or how many of a
	// service's are ready.
	// +optional
	Progress string `json:"progress,omitempty"`

	// download is set once a download has begun.
	// +optional
	Download *DownloadStatus `json:"download,omitempty"`

	// succeeded counts the pods of a batch Job that have.
	// +optional
	Succeeded int32 `json:"succeeded,omitempty"`

	// failed counts the trials of a sweep that have, and will not be tried again.
	// +optional
	Failed int32 `json:"failed,omitempty"`

	// attempt is the KaiwoJob's attempt that this status describes.
	// +optional
	Attempt int32 `json:"attempt,omitempty"`

	// moves counts how often Kaiwo switched the workload to other devices while it waited.
	// +optional
	Moves int32 `json:"moves,omitempty"`

	// retry is set from when the workload gives its quota back because its pods cannot start, until they run.
	// +optional
	Retry *RetryStatus `json:"retry,omitempty"`

	// child identifies the Job, Deployment, RayJob or RayService that runs the workload.
	// +optional
	Child *ChildStatus `json:"child,omitempty"`
}

// DownloadStatus is how far a workload's download has come.
type DownloadStatus struct {
	// bytes is how much of the data the volumes have.
	// +optional
	Bytes int64 `json:"bytes,omitempty"`

	// totalBytes is the size of the files that have been found so far.
	// +optional
	TotalBytes int64 `json:"totalBytes,omitempty"`

	// completed is a hash of the storage block whose download has ended well.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	Completed string `json:"completed,omitempty"`
}

// Holding is what a workload holds now. It changes only when that does, so that running work causes no writes.
type Holding struct {
	// milliGpus is the number of physical GPUs, in thousandths.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000000
	MilliGPUs int64 `json:"milliGpus,omitempty"`

	// since is the moment up to which gpuSeconds is counted.
	Since metav1.Time `json:"since"`

	// admittedAt is when Kueue admitted the workload. It is unset for a Deployment, whose pods are admitted one by one.
	// +optional
	AdmittedAt *metav1.Time `json:"admittedAt,omitempty"`

	// pastSeconds is what Kueue had then counted for earlier admissions. Its next count tells how long this one lasted, even if
	// Kaiwo was down at its end.
	// +optional
	// +kubebuilder:validation:Minimum=0
	PastSeconds int32 `json:"pastSeconds,omitempty"`
}

// Preemption is Kueue's record of a preemption.
type Preemption struct {
	// at is when it happened.
	At metav1.Time `json:"at"`

	// reason is Kueue's, such as InClusterQueue or InCohortReclamation.
	// +kubebuilder:validation:MaxLength=1024
	Reason string `json:"reason"`

	// message says what preempted the workload, and why. Work in another namespace is given only by its UID and its ClusterQueue.
	// +kubebuilder:validation:MaxLength=1024
	Message string `json:"message"`
}

// RetryStatus is the back-off of a workload whose pods could not start.
type RetryStatus struct {
	// attempts counts how often in a row they could not.
	Attempts int32 `json:"attempts"`

	// at is when the workload tries again. It is unset once it has.
	// +optional
	At *metav1.Time `json:"at,omitempty"`
}

// ChildStatus identifies the Job, Deployment, RayJob or RayService that was made for a workload. With it, Kaiwo can
// tell a child that was never made from one that ran and was cleaned up.
type ChildStatus struct {
	// uid is the UID of the child.
	UID types.UID `json:"uid"`

	// runningSince is when the child last began to run. It is unset while it does not.
	// +optional
	RunningSince *metav1.Time `json:"runningSince,omitempty"`

	// disrupted is when the cluster last evicted one of the child's pods. If the child fails soon after, it is made again.
	// +optional
	Disrupted *metav1.Time `json:"disrupted,omitempty"`

	// replacing is set before Kaiwo deletes the child in order to make another.
	// +optional
	Replacing bool `json:"replacing,omitempty"`

	// creating is when Kaiwo began to make a child. While it is set, uid is that of the one before, or empty.
	// +optional
	Creating *metav1.Time `json:"creating,omitempty"`
}
