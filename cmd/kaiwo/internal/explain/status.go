package explain

import (
	"cmp"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

// liveStatus is what an object in the cluster says of itself.
type liveStatus struct {
	Status string `json:"status"`
	// Admitted is set if it holds or has used quota or a node.
	Admitted   bool          `json:"admitted"`
	Choice     *kaiwo.Choice `json:"choice"`
	Conditions []condition   `json:"conditions"`
	// Line is set while the object waits in a queue that Kueue serves.
	Line *placeInLine `json:"line,omitempty"`
	// WaitsFor has an entry for each choice of GPUs that it waits for, its own before those of its standbys.
	WaitsFor []wait `json:"waitsFor,omitempty"`
}

// placeInLine is where an object's Workload is among those that Kueue would try in its ClusterQueue.
type placeInLine struct {
	ClusterQueue string `json:"clusterQueue"`
	// Place counts from 1.
	Place  int `json:"place"`
	Length int `json:"length"`
}

type condition struct {
	Type    string                 `json:"type"`
	Status  metav1.ConditionStatus `json:"status"`
	Reason  string                 `json:"reason"`
	Message string                 `json:"message"`
}

// shownConditions are the conditions that the report shows: Kaiwo's own, and their counterparts on Kubernetes' kinds.
var shownConditions = []string{
	kaiwo.ConditionReady, kaiwo.ConditionSchedulable, "PodScheduled", "Available", "Suspended", "Complete", "Failed",
}

// liveFields has the fields, across all kinds, that tell whether an object runs. Each kind fills some of them.
type liveFields struct {
	Spec struct {
		NodeName string                `json:"nodeName"`
		Selector *metav1.LabelSelector `json:"selector"`
	} `json:"spec"`
	Status struct {
		State      kaiwo.State        `json:"status"`
		GPU        *kaiwo.Choice      `json:"gpu"`
		Child      *kaiwo.ChildStatus `json:"child"`
		Phase      corev1.PodPhase    `json:"phase"`
		Conditions []condition        `json:"conditions"`

		Ready         int32 `json:"ready"`
		ReadyReplicas int32 `json:"readyReplicas"`
		Succeeded     int32 `json:"succeeded"`

		Replicas            int32 `json:"replicas"`
		UpdatedReplicas     int32 `json:"updatedReplicas"`
		UnavailableReplicas int32 `json:"unavailableReplicas"`
	} `json:"status"`
}

func (s Subject) readLiveFields() (liveFields, error) {
	var fields liveFields
	text, err := s.object.MarshalJSON()
	if err != nil {
		return fields, err
	}
	err = json.Unmarshal(text, &fields)
	return fields, err
}

// awaitsNewPod says whether a Deployment still has pods of an earlier template, and waits for one of the new.
func (f liveFields) awaitsNewPod() bool {
	return f.Status.Replicas > f.Status.UpdatedReplicas && f.Status.UnavailableReplicas > 0
}

// liveStatus sums up the object's own fields, so it needs no right to list Pods or Workloads.
func (f liveFields) liveStatus() *liveStatus {
	status := f.Status
	current := &liveStatus{Status: cmp.Or(string(status.State), string(status.Phase)), Choice: status.GPU, Conditions: []condition{}}
	for _, shown := range shownConditions {
		if i := slices.IndexFunc(status.Conditions, func(c condition) bool { return c.Type == shown }); i >= 0 {
			current.Conditions = append(current.Conditions, status.Conditions[i])
		}
	}
	// A workload that is downloading has had no GPUs, nor has one that failed to.
	waits := slices.Contains([]kaiwo.State{"", kaiwo.StatePending, kaiwo.StateError}, status.State) ||
		slices.ContainsFunc(status.Conditions, func(c condition) bool {
			return status.Child == nil && c.Type == kaiwo.ConditionDownloaded && c.Status == metav1.ConditionFalse
		})
	current.Admitted = !waits || f.Spec.NodeName != "" || status.Ready+status.ReadyReplicas+status.Succeeded > 0
	return current
}
