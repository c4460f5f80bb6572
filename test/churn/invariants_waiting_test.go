package churn

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

// maxMoves is how often a waiting KaiwoJob changes its choice. After that only its Workload is checked.
const maxMoves = 3

// flavorWithRoom returns a flavor whose free GPUs and unused quota hold so many pods, or "". It shares no code with the solver.
// The function needs gives the devices that one pod takes on a node, or 0 if it cannot run there.
func flavorWithRoom(now state, pods int64, needs func(*corev1.Node) int64) string {
	// Work on a node that has since been cordoned or has failed still counts against the quota of the others.
	unused := usableByFlavor(now)
	for _, workload := range all[*kueue.Workload](now) {
		if workload.Status.Admission == nil || meta.IsStatusConditionTrue(workload.Status.Conditions, kueue.WorkloadFinished) {
			continue
		}
		for _, assigned := range workload.Status.Admission.PodSetAssignments {
			unused[flavorResource{string(assigned.Flavors[fleet.GPU]), fleet.GPU}] -= amount(assigned.ResourceUsage, fleet.GPU)
		}
	}
	room := map[string]int64{}
	for _, node := range all[*corev1.Node](now) {
		flavor, devices := node.Labels[keys.NodePool], needs(node)
		if devices == 0 || !isUsable(node) {
			continue
		}
		room[flavor] += (amount(node.Status.Allocatable, fleet.GPU) - used(now, node.Name, fleet.GPU)) / devices
		if room[flavor] >= pods && unused[flavorResource{flavor, fleet.GPU}] >= pods*devices {
			return flavor
		}
	}
	return ""
}

func isPartitioned(node *corev1.Node) bool { return node.Labels[keys.NodePartitioned] == "true" }

// workloadsThatFit finds pending Workloads that could start as they are, as when something blocks their queue.
func (c *churn) workloadsThatFit(now state) (problems []string) {
	for _, workload := range all[*kueue.Workload](now) {
		if !isPending(workload) {
			continue
		}
		podSet := workload.Spec.PodSets[0]
		affinity := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: podSet.Template.Spec})
		takesPartitions := slices.ContainsFunc(podSet.Template.Spec.Tolerations, func(toleration corev1.Toleration) bool {
			return toleration.Key == keys.TaintPartitioned
		})
		if flavor := flavorWithRoom(now, int64(podSet.Count), func(node *corev1.Node) int64 {
			if matches, _ := affinity.Match(node); !matches || isPartitioned(node) && !takesPartitions {
				return 0
			}
			return requested(podSet.Template.Spec, fleet.GPU)
		}); flavor != "" {
			problems = append(problems, fmt.Sprintf("%s fits %s", workload.Name, flavor))
		}
	}
	return problems
}

// jobsThatFit finds waiting KaiwoJobs whose request could be served now, whatever choice Kaiwo has made for them.
func (c *churn) jobsThatFit(now state) (problems []string) {
	for _, job := range all[*kaiwo.KaiwoJob](now) {
		r := c.submissionNamed(job.Name).request
		if r.pods == 0 || job.Status.Moves >= maxMoves || job.Status.Status != kaiwo.StatePending && job.Status.Status != kaiwo.StateError {
			continue
		}
		if flavor := flavorWithRoom(now, int64(r.pods), r.devicesOn); flavor != "" {
			problems = append(problems, fmt.Sprintf("%s fits %s, but is %s", job.Name, flavor, describe(job.Status)))
		}
	}
	return problems
}

// strayStandbys finds standbys that hold quota, or whose job does not wait.
func (c *churn) strayStandbys(now state) (problems []string) {
	for _, workload := range all[*kueue.Workload](now) {
		if workload.Labels[keys.Standby] == "" {
			continue
		}
		job, found := find[*kaiwo.KaiwoJob](now, workload.Labels[keys.Name])
		if workload.Status.Admission != nil {
			problems = append(problems, workload.Name+" holds quota without a job")
		} else if !found || job.Status.Status != kaiwo.StatePending {
			problems = append(problems, workload.Name+" waits for a job that does not")
		}
	}
	return problems
}

// devicesOn returns how many of a node's devices one pod needs, or 0 if they are of the wrong kind.
func (r request) devicesOn(node *corev1.Node) int64 {
	size, err := resource.ParseQuantity(node.Labels[keys.NodeVRAM])
	if err != nil || isPartitioned(node) != r.partitioned {
		return 0
	}
	if r.count > 0 {
		return int64(r.count)
	}
	return (int64(r.gib)<<30 + size.Value() - 1) / size.Value()
}
