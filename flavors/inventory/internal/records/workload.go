package records

import (
	"cmp"
	"fmt"
	"slices"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Workload is a Kueue Workload that holds quota, or that Kueue keeps in a queue.
type Workload struct {
	Namespace, Name, LocalQueue string
	UID                         types.UID
	// Owner is the name of the Job, Pod or other object that the Workload stands for.
	Owner      string
	OwnedByPod bool
	// Run is the run ID in the pod templates' labels, if any. Set.RunOf also finds that of a single pod.
	Run string
	// Standby is set if the Workload has no job yet, and is another way for that run to get GPUs.
	Standby bool
	// Successor is set if the Workload has no job yet, and is for the child that will replace that run's present one.
	Successor bool
	Priority  int32
	// QueuedAt is the time by which Kueue orders Workloads of one priority: their creation, unless an eviction has reset it.
	Created, QueuedAt time.Time

	PodSets []PodSet
	// Shape is equal for Workloads whose pod sets need the same and may go to the same nodes.
	Shape unique.Handle[string]
	// Likeness is equal for Workloads of one priority whose specs ask for the same. Unlike Shape, it is the same once Kueue has tried one.
	Likeness unique.Handle[string]

	// Admission is nil while the Workload is pending.
	Admission *Admission
	// LastAttempt is what came of Kueue's last attempt to admit a pending Workload.
	LastAttempt Attempt
	// LacksDeviceName is set if that was Refused only for the name of its GPUs, which its queue gains when a node first has it.
	LacksDeviceName bool
}

// Admission is what an admitted Workload holds.
type Admission struct {
	ClusterQueue string
	Quota        map[FlavorResource]int64
	// Nodes are those that Kueue has booked for the pods. It does so only in a flavor whose topology ends at the hostname.
	Nodes []Booking
	// Leaving is set if the Workload is being evicted or deleted, so that all this is about to be free.
	Leaving bool
	// AwaitsChecks is set while the quota is only reserved, and no pod may start until the queue's admission checks have passed.
	AwaitsChecks bool
}

// FlavorResource is the unit in which Kueue keeps quota: one resource in one flavor.
type FlavorResource struct {
	Flavor   string
	Resource corev1.ResourceName
}

// Booking is a number of alike pods on one node.
type Booking struct {
	Hostname string
	Pods     int64
	// PodSet is the index of the pods' set in the Workload.
	PodSet int
}

// OfWorkload returns the record of a Workload, or nil if it has finished or Kueue keeps it out of the queue.
func OfWorkload(workload *kueue.Workload) *Workload {
	admitted := workload.Status.Admission != nil
	if meta.IsStatusConditionTrue(workload.Status.Conditions, kueue.WorkloadFinished) || !admitted && heldBack(workload) {
		return nil
	}
	record := &Workload{
		Namespace: workload.Namespace, Name: workload.Name, LocalQueue: string(workload.Spec.QueueName), UID: workload.UID,
		Priority: ptr.Deref(workload.Spec.Priority, 0), Created: workload.CreationTimestamp.Time, QueuedAt: queuedAt(workload),
	}
	if owner := metav1.GetControllerOf(workload); owner != nil {
		record.Owner, record.OwnedByPod = owner.Name, owner.Kind == "Pod"
	} else {
		record.Successor = workload.Labels[keys.Successor] != ""
		record.Standby = workload.Labels[keys.Standby] != "" && !record.Successor
	}
	for i := range workload.Spec.PodSets {
		given := &workload.Spec.PodSets[i]
		set := ofPodSet(given, &workload.Status)
		record.Run, record.PodSets = cmp.Or(record.Run, given.Template.Labels[keys.RunID]), append(record.PodSets, set)
	}
	if admitted {
		record.Admission = admissionOf(workload, record.PodSets)
	} else {
		record.Shape, record.LastAttempt = shapeOf(record.PodSets), LastAttempt(workload)
		record.LacksDeviceName = record.LastAttempt == Refused && lacksDeviceName(workload)
		record.Likeness = likenessOf(record)
	}
	return record
}

func shapeOf(sets []PodSet) unique.Handle[string] {
	var shape []byte
	for _, set := range sets {
		shape = fmt.Append(shape, set.Count, set.Charges, set.RequestsKey.Value(), set.PlacementKey.Value())
	}
	return unique.Make(string(shape))
}

func likenessOf(workload *Workload) unique.Handle[string] {
	likeness := fmt.Append(nil, workload.Priority, " ")
	for _, set := range workload.PodSets {
		likeness = fmt.Append(likeness, set.Count, set.RequestsKey.Value(), set.PlacementKey.Value())
	}
	return unique.Make(string(likeness))
}

// Pod returns the namespace/name of the single pod that the Workload stands for. It is empty for any other Workload.
func (w *Workload) Pod() string {
	if !w.OwnedByPod {
		return ""
	}
	return w.Namespace + "/" + w.Owner
}

// WantsGPUs says whether any pod of the Workload asks for a GPU.
func (w *Workload) WantsGPUs() bool {
	return slices.ContainsFunc(w.PodSets, func(set PodSet) bool { return set.Count > 0 && len(set.Choices) > 0 })
}

// admissionOf reads the quota and the nodes that an admitted Workload holds. The sets are in the order of its spec.
func admissionOf(workload *kueue.Workload, sets []PodSet) *Admission {
	admission := &Admission{
		ClusterQueue: string(workload.Status.Admission.ClusterQueue),
		Quota:        map[FlavorResource]int64{},
		Leaving:      workload.DeletionTimestamp != nil || meta.IsStatusConditionTrue(workload.Status.Conditions, kueue.WorkloadEvicted),
		AwaitsChecks: !meta.IsStatusConditionTrue(workload.Status.Conditions, kueue.WorkloadAdmitted),
	}
	for _, assignment := range workload.Status.Admission.PodSetAssignments {
		var admitted, left int64
		if i := slices.IndexFunc(workload.Spec.PodSets, func(set kueue.PodSet) bool { return set.Name == assignment.Name }); i >= 0 {
			admitted, left = int64(ptr.Deref(assignment.Count, workload.Spec.PodSets[i].Count)), sets[i].Count
			admission.Nodes = append(admission.Nodes, bookingsOf(assignment.TopologyAssignment, i)...)
		}
		for name, quantity := range assignment.ResourceUsage {
			key, amount := FlavorResource{string(assignment.Flavors[name]), name}, vram.AmountOf(name, quantity)
			// Kueue takes back the quota of pods that have finished, without rewriting the admission. Their nodes stay booked.
			if left < admitted {
				amount = amount / admitted * left
			}
			admission.Quota[key] = vram.Sum(admission.Quota[key], amount)
		}
	}
	return admission
}

// bookingsOf undoes the compression of a topology assignment. Kueue's own decoder would bring its feature gates along.
func bookingsOf(assignment *kueue.TopologyAssignment, podSet int) []Booking {
	if assignment == nil {
		return nil
	}
	level := slices.Index(assignment.Levels, corev1.LabelHostname)
	var bookings []Booking
	for _, slice := range assignment.Slices {
		if level < 0 || level >= len(slice.ValuesPerLevel) {
			continue
		}
		hosts := slice.ValuesPerLevel[level]
		// Only a list of hostnames can name more than one, whatever the count says.
		count := min(int(slice.DomainCount), 1)
		if hosts.Individual != nil {
			count = min(int(slice.DomainCount), len(hosts.Individual.Roots))
		}
		for i := range count {
			booking := Booking{ptr.Deref(hosts.Universal, ""), int64(ptr.Deref(slice.PodCounts.Universal, 0)), podSet}
			if each := hosts.Individual; each != nil {
				booking.Hostname = ptr.Deref(each.Prefix, "") + each.Roots[i] + ptr.Deref(each.Suffix, "")
			}
			if i < len(slice.PodCounts.Individual) {
				booking.Pods = int64(slice.PodCounts.Individual[i])
			}
			bookings = append(bookings, booking)
		}
	}
	return bookings
}
