package controller

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// inheritedAdmission returns the part of an admitted Workload's quota and nodes that another needs to run in its place. It returns nil
// if the other needs anything more, so that nothing is ever given which Kueue has not granted.
func inheritedAdmission(old, next *kueue.Workload) *kueue.Admission {
	// An admission check has approved the old pods, and nothing else.
	if !holds(old) || len(old.Status.AdmissionChecks)+len(next.Status.AdmissionChecks)+len(old.Status.UnhealthyNodes) > 0 ||
		old.Spec.QueueName != next.Spec.QueueName {
		return nil
	}
	admission := &kueue.Admission{ClusterQueue: old.Status.Admission.ClusterQueue}
	assignments := old.Status.Admission.PodSetAssignments
	for _, set := range next.Spec.PodSets {
		i := slices.IndexFunc(old.Spec.PodSets, func(s kueue.PodSet) bool { return s.Name == set.Name })
		j := slices.IndexFunc(assignments, func(a kueue.PodSetAssignment) bool { return a.Name == set.Name })
		if i < 0 || j < 0 {
			return nil
		}
		assignment, fits := inheritedAssignment(*assignments[j].DeepCopy(), old.Spec.PodSets[i], set)
		if !fits {
			return nil
		}
		admission.PodSetAssignments = append(admission.PodSetAssignments, assignment)
	}
	return admission
}

// holds says whether a Workload has quota that it is not about to lose. It is false for nil.
func holds(w *kueue.Workload) bool {
	return w != nil && w.Status.Admission != nil && w.DeletionTimestamp == nil && ptr.Deref(w.Spec.Active, true) &&
		!is(w, kueue.WorkloadEvicted) && !is(w, kueue.WorkloadFinished)
}

// inheritedAssignment cuts what one pod set was given down to what another needs, and says whether that fits in it.
func inheritedAssignment(given kueue.PodSetAssignment, old, next kueue.PodSet) (kueue.PodSetAssignment, bool) {
	pods := ptr.Deref(given.Count, old.Count)
	before, after := requestsOf(&old.Template.Spec), requestsOf(&next.Template.Spec)
	// Where a request is dropped, a LimitRange may put a larger one in its place.
	noMore := maps.EqualFunc(before, after, func(before, after resource.Quantity) bool { return after.Cmp(before) <= 0 })
	if !noMore || next.Count > pods || !equality.Semantic.DeepEqual(old.TopologyRequest, next.TopologyRequest) ||
		!equality.Semantic.DeepEqual(old.Template.Spec.ResourceClaims, next.Template.Spec.ResourceClaims) ||
		!ptr.Equal(old.Template.Spec.RuntimeClassName, next.Template.Spec.RuntimeClassName) {
		return given, false
	}
	usage := vram.Amounts{}
	for name, total := range given.ResourceUsage {
		// The charge is not always the request: Kueue adds overhead, and counts claimed devices.
		saved := vram.AmountOf(name, before[name]) - vram.AmountOf(name, after[name])
		usage[name] = max(0, vram.AmountOf(name, total)/int64(max(pods, 1))-saved) * int64(next.Count)
	}
	given.ResourceUsage, given.Count = usage.Quantities(), &next.Count
	if next.Count < pods {
		given.TopologyAssignment = firstPods(given.TopologyAssignment, next.Count)
	}
	return given, true
}

func requestsOf(pod *corev1.PodSpec) corev1.ResourceList {
	devices, host := podspec.Requests(pod)
	all := corev1.ResourceList{}
	maps.Copy(all, devices)
	maps.Copy(all, host)
	return all
}

// firstPods cuts a topology assignment down, in place, to its first pods.
func firstPods(assignment *kueue.TopologyAssignment, pods int32) *kueue.TopologyAssignment {
	if assignment == nil || pods == 0 {
		return nil
	}
	var kept []kueue.TopologyAssignmentSlice
	for _, slice := range assignment.Slices {
		var counts []int32
		for domain := 0; domain < int(slice.DomainCount) && pods > 0; domain++ {
			count := ptr.Deref(slice.PodCounts.Universal, 0)
			if domain < len(slice.PodCounts.Individual) {
				count = slice.PodCounts.Individual[domain]
			}
			counts, pods = append(counts, min(count, pods)), pods-min(count, pods)
		}
		if len(counts) == 0 {
			break
		}
		slice.DomainCount, slice.PodCounts = int32(len(counts)), kueue.TopologyAssignmentSlicePodCounts{Individual: counts}
		for _, level := range slice.ValuesPerLevel {
			if level.Individual != nil {
				level.Individual.Roots = level.Individual.Roots[:len(counts)]
			}
		}
		kept = append(kept, slice)
	}
	assignment.Slices = kept
	return assignment
}
