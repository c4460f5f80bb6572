// Package kueuetest builds Kueue Workloads for tests, with the statuses that Kueue gives them.
package kueuetest

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

// NoRoom is the message with which Kueue turns a Workload away for want of quota.
const NoRoom = "couldn't assign flavors to pod set main: insufficient unused quota for amd.com/gpu in flavor any, 1 more needed"

// Builder describes a Workload with one pod set. Every method returns a copy, so one Builder can be the base of several.
type Builder struct {
	edits []func(*kueue.Workload)
}

// Workload starts one that Kueue has not tried yet: in the namespace "team" and the queue "kaiwo", with pods of so many AMD GPUs each.
func Workload(name string, pods, gpus int32) Builder {
	return Builder{}.With(func(w *kueue.Workload) {
		w.ObjectMeta = metav1.ObjectMeta{Namespace: "team", Name: name, UID: types.UID(name)}
		pod := corev1.PodSpec{Containers: []corev1.Container{
			{Name: "main", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{}}},
		}}
		if gpus > 0 {
			pod.Containers[0].Resources.Requests[fleet.GPU] = *resource.NewQuantity(int64(gpus), resource.DecimalSI)
		}
		w.Spec = kueue.WorkloadSpec{
			QueueName: "kaiwo",
			PodSets:   []kueue.PodSet{{Name: "main", Count: pods, Template: corev1.PodTemplateSpec{Spec: pod}}},
		}
	})
}

// With adds any edit.
func (b Builder) With(edit func(*kueue.Workload)) Builder {
	b.edits = append(slices.Clip(b.edits), edit)
	return b
}

// In sets the namespace and the LocalQueue.
func (b Builder) In(namespace, localQueue string) Builder {
	return b.With(func(w *kueue.Workload) { w.Namespace, w.Spec.QueueName = namespace, kueue.LocalQueueName(localQueue) })
}

// Priority sets the priority.
func (b Builder) Priority(priority int32) Builder {
	return b.With(func(w *kueue.Workload) { w.Spec.Priority = &priority })
}

// Created sets the time of creation, in seconds since 1970.
func (b Builder) Created(second int64) Builder {
	return b.With(func(w *kueue.Workload) { w.CreationTimestamp = metav1.Unix(second, 0) })
}

// Run labels the pods as those of the KaiwoJob or KaiwoService with a run ID.
func (b Builder) Run(id string) Builder {
	return b.With(func(w *kueue.Workload) { w.Spec.PodSets[0].Template.Labels = map[string]string{keys.RunID: id} })
}

// Request adds a request to each pod.
func (b Builder) Request(name corev1.ResourceName, quantity string) Builder {
	return b.With(func(w *kueue.Workload) {
		w.Spec.PodSets[0].Template.Spec.Containers[0].Resources.Requests[name] = resource.MustParse(quantity)
	})
}

// Selecting gives the pods a node selector of one label.
func (b Builder) Selecting(key, value string) Builder {
	return b.With(func(w *kueue.Workload) { w.Spec.PodSets[0].Template.Spec.NodeSelector = map[string]string{key: value} })
}

// Condition sets a condition.
func (b Builder) Condition(condition metav1.Condition) Builder {
	return b.With(func(w *kueue.Workload) { meta.SetStatusCondition(&w.Status.Conditions, condition) })
}

// TurnedAway marks the Workload as tried, with Kueue's message.
func (b Builder) TurnedAway(message string) Builder {
	return b.Condition(metav1.Condition{
		Type: kueue.WorkloadQuotaReserved, Status: metav1.ConditionFalse, Reason: "Pending", Message: message,
	})
}

// Admitted gives the Workload quota for all that it requests. Any hostnames are the nodes that Kueue has booked, one for each pod.
func (b Builder) Admitted(clusterQueue, flavor string, hostnames ...string) Builder {
	return b.With(func(w *kueue.Workload) { Admit(w, clusterQueue, flavor, hostnames...) })
}

// Admit is Builder.Admitted for a Workload that exists. Only its first container's requests count.
func Admit(w *kueue.Workload, clusterQueue, flavor string, hostnames ...string) {
	set := w.Spec.PodSets[0]
	assignment := kueue.PodSetAssignment{
		Name: set.Name, Count: &set.Count, ResourceUsage: corev1.ResourceList{},
		Flavors: map[corev1.ResourceName]kueue.ResourceFlavorReference{},
	}
	for name, quantity := range set.Template.Spec.Containers[0].Resources.Requests {
		quantity.Mul(int64(set.Count))
		assignment.ResourceUsage[name], assignment.Flavors[name] = quantity, kueue.ResourceFlavorReference(flavor)
	}
	if len(hostnames) > 0 {
		hosts := kueue.TopologyAssignmentSliceLevelValues{Individual: &kueue.TopologyAssignmentSliceLevelIndividualValues{Roots: hostnames}}
		assignment.TopologyAssignment = &kueue.TopologyAssignment{
			Levels: []string{corev1.LabelHostname},
			Slices: []kueue.TopologyAssignmentSlice{{
				DomainCount: int32(len(hostnames)), ValuesPerLevel: []kueue.TopologyAssignmentSliceLevelValues{hosts},
				PodCounts: kueue.TopologyAssignmentSlicePodCounts{Universal: new(int32(1))},
			}},
		}
	}
	w.Status.Admission = &kueue.Admission{
		ClusterQueue:      kueue.ClusterQueueReference(clusterQueue),
		PodSetAssignments: []kueue.PodSetAssignment{assignment},
	}
	for _, condition := range []string{kueue.WorkloadQuotaReserved, kueue.WorkloadAdmitted} {
		meta.SetStatusCondition(&w.Status.Conditions, metav1.Condition{Type: condition, Status: metav1.ConditionTrue, Reason: condition})
	}
}

// Build builds the Workload.
func (b Builder) Build() kueue.Workload {
	var w kueue.Workload
	for _, edit := range b.edits {
		edit(&w)
	}
	return w
}

// BuildAll builds several.
func BuildAll(builders ...Builder) []kueue.Workload {
	all := make([]kueue.Workload, len(builders))
	for i, b := range builders {
		all[i] = b.Build()
	}
	return all
}
