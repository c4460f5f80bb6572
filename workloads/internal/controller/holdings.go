package controller

import (
	"context"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/vram"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
)

// maxMilliGPUs is the CRDs' limit on status.holding.milliGpus.
const maxMilliGPUs = 1e9

// holdings are what Kueue has given a child.
type holdings struct {
	// admittedAt is the time of the latest admission. It is nil if nothing is admitted.
	admittedAt *metav1.Time
	grants     []grant
}

// grant is the GPUs of one pool that Kueue has given one pod set.
type grant struct {
	flavor  string
	pool    vram.Pool
	devices float64
}

// holdingsOf reads what a child holds from its admitted Workloads.
func (p *pass) holdingsOf(ctx context.Context, state childState) (holdings, error) {
	var held holdings
	if state.child.Gang() {
		if state.abandoned() == nil || state.Outcome != "" {
			for i := range state.workloads {
				held.add(p, &state.workloads[i], state.pods)
			}
		}
		return held, nil
	}
	for i := range state.pods {
		pod := &state.pods[i]
		workloads, err := p.workloadsFor(ctx, "Pod", pod.Name)
		if err != nil {
			return holdings{}, err
		}
		for j := range workloads {
			if metav1.IsControlledBy(&workloads[j], pod) && !podspec.Finished(pod) {
				held.add(p, &workloads[j], state.pods[i:i+1])
			}
		}
	}
	return held, nil
}

// add takes in a Workload with its pods, if it is admitted.
func (h *holdings) add(p *pass, workload *kueue.Workload, pods []corev1.Pod) {
	if workload.Status.Admission == nil || !is(workload, kueue.WorkloadAdmitted) {
		return
	}
	at := meta.FindStatusCondition(workload.Status.Conditions, kueue.WorkloadAdmitted).LastTransitionTime
	if h.admittedAt == nil || h.admittedAt.Before(&at) {
		h.admittedAt = &at
	}
	for _, assignment := range workload.Status.Admission.PodSetAssignments {
		for _, resource := range slices.Sorted(maps.Keys(assignment.ResourceUsage)) {
			flavor := string(assignment.Flavors[resource])
			if pool, isGPU := p.poolOf(flavor, resource, pods); isGPU {
				devices := float64(vram.AmountOf(resource, assignment.ResourceUsage[resource])) * unfinishedPart(workload, assignment)
				h.grants = append(h.grants, grant{flavor, pool, devices})
			}
		}
	}
}

// unfinishedPart returns the fraction of a pod set that still has quota. Kueue takes back that of finished pods, without rewriting
// the admission.
func unfinishedPart(workload *kueue.Workload, assignment kueue.PodSetAssignment) float64 {
	set := slices.IndexFunc(workload.Spec.PodSets, func(s kueue.PodSet) bool { return s.Name == assignment.Name })
	done := slices.IndexFunc(workload.Status.ReclaimablePods, func(r kueue.ReclaimablePod) bool { return r.Name == assignment.Name })
	if set < 0 || done < 0 {
		return 1
	}
	asked := workload.Spec.PodSets[set].Count
	left, admitted := asked-workload.Status.ReclaimablePods[done].Count, ptr.Deref(assignment.Count, asked)
	return min(1, float64(max(left, 0))/float64(max(admitted, 1)))
}

// poolOf finds the pool whose devices some pods get for a resource in a flavor. Where the flavor and their nodes leave several, it is
// the smallest that the parent's choice allows.
func (p *pass) poolOf(flavor string, resource corev1.ResourceName, pods []corev1.Pod) (pool vram.Pool, found bool) {
	otherResource := func(pool vram.Pool) bool { return pool.Device.Resource != resource }
	pools := slices.DeleteFunc(p.snapshot.PoolsIn(flavor, nil), otherResource)
	if len(pools) > 1 {
		var nodes []string
		for i := range pods {
			if devices, _ := podspec.Requests(&pods[i].Spec); len(devices) > 0 {
				nodes = append(nodes, pods[i].Spec.NodeName)
			}
		}
		pools = slices.DeleteFunc(p.snapshot.PoolsIn(flavor, nodes), otherResource)
	}
	if len(pools) == 0 {
		return vram.Pool{}, false
	}
	allowed := slices.IndexFunc(pools, func(pool vram.Pool) bool { return p.Status.GPU != nil && vram.Covers(*p.Status.GPU, pool) })
	return pools[max(allowed, 0)], true
}

// milliGPUs sums the physical GPUs, in thousandths. A partition or a share is its fraction of one.
func (h holdings) milliGPUs() int64 {
	var gpus float64
	for _, g := range h.grants {
		gpus += g.devices / float64(max(g.pool.Device.PerGPU, 1))
	}
	return int64(min(math.Round(1000*gpus), maxMilliGPUs))
}

// describe returns the choice that is recorded on a child, with the flavor and the devices that it got if it is admitted. It is nil if
// there is no choice.
func (h holdings) describe(current child.Child) *kaiwo.Choice {
	record, found := child.Record(current)
	if !found {
		return nil
	}
	record.Replicas = child.Replicas(current)
	var smallest *grant
	for i, g := range h.grants {
		// The pods of a Deployment that were made before an edit may have other devices.
		ofThisChoice := g.pool.Device.Resource == record.Resource && (current.Gang() || vram.Covers(record.Choice, g.pool))
		if ofThisChoice && (smallest == nil || g.pool.Device.GiB < smallest.pool.Device.GiB) {
			smallest = &h.grants[i]
		}
	}
	if smallest == nil {
		return &record.Choice
	}
	return new(vram.Granted(record.Choice, record.Request, smallest.flavor, smallest.pool.Device))
}
