package churn

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	resourcehelper "k8s.io/component-helpers/resource"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

// counted are the resources whose use and quota are checked.
var counted = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, fleet.GPU}

func amount(list corev1.ResourceList, name corev1.ResourceName) int64 {
	if name == corev1.ResourceCPU {
		return list.Cpu().MilliValue()
	}
	return list.Name(name, "").Value()
}

func requested(spec corev1.PodSpec, name corev1.ResourceName) int64 {
	return amount(resourcehelper.PodRequests(&corev1.Pod{Spec: spec}, resourcehelper.PodResourcesOptions{}), name)
}

// used sums what the pods on a node hold of a resource.
func used(s state, node string, name corev1.ResourceName) (sum int64) {
	for _, pod := range all[*corev1.Pod](s) {
		if pod.Spec.NodeName == node && !hasEnded(pod) {
			sum += requested(pod.Spec, name)
		}
	}
	return sum
}

// fitsItsNode checks the node that has changed, or whose pod has.
func (c *churn) fitsItsNode(at moment) error {
	name := at.Object.GetName()
	if pod, ok := at.Object.(*corev1.Pod); ok {
		name = pod.Spec.NodeName
	}
	node, found := find[*corev1.Node](at.state, name)
	if !found {
		return nil
	}
	for _, resource := range counted {
		if held, offered := used(at.state, name, resource), amount(node.Status.Allocatable, resource); held > offered {
			return fmt.Errorf("the pods on %s hold %d of its %d %s", name, held, offered, resource)
		}
	}
	return nil
}

func (c *churn) keepsLayoutInUse(at moment) error {
	before, ok := at.before.(*corev1.Node)
	if !ok {
		return nil
	}
	had, has := amount(before.Status.Capacity, fleet.GPU), amount(at.Object.(*corev1.Node).Status.Capacity, fleet.GPU)
	if had != has && used(at.state, before.Name, fleet.GPU) > 0 {
		return fmt.Errorf("%s went from %d devices to %d under a pod that holds some", before.Name, had, has)
	}
	return nil
}

// strandedNodes finds nodes that Kaiwo keeps from work. That is right only for a node that failed while it was being partitioned,
// or whose work a policy waits out while other work waits, and whose NodePartitioning says so.
func (c *churn) strandedNodes(now state) (problems []string) {
	for _, node := range all[*corev1.Node](now) {
		var marks []string
		if node.Spec.Unschedulable && !c.isCordonedByAdmin(node.Name) {
			marks = append(marks, "a cordon")
		}
		for _, taint := range node.Spec.Taints {
			if !strings.HasPrefix(taint.Key, "node.kubernetes.io/") {
				marks = append(marks, "the taint "+taint.Key)
			}
		}
		if node.Annotations[keys.Hold] != "" {
			marks = append(marks, "a hold")
		}
		if node.Labels[keys.NodePool] == "" {
			marks = append(marks, "no flavor")
		}
		explained := slices.ContainsFunc(all[*infra.NodePartitioning](now), func(p *infra.NodePartitioning) bool {
			ready := meta.FindStatusCondition(p.Status.Conditions, infra.ConditionReady)
			return p.Spec.NodeName == node.Name && p.Status.Phase != infra.NodeSucceeded && ready != nil && ready.Message != ""
		})
		emptiesForWork := isEmptying(node) && used(now, node.Name, fleet.GPU) > 0 &&
			slices.ContainsFunc(all[*kueue.Workload](now), isPending)
		if len(marks) > 0 && (isReady(node) && !emptiesForWork || !explained) {
			problems = append(problems, fmt.Sprintf("%s has %s", node.Name, strings.Join(marks, ", ")))
		}
	}
	return problems
}

func isPending(workload *kueue.Workload) bool {
	return workload.Status.Admission == nil && !meta.IsStatusConditionTrue(workload.Status.Conditions, kueue.WorkloadFinished)
}

// unfinishedPlans finds plans whose node works, and that are not complete.
func (c *churn) unfinishedPlans(now state) (problems []string) {
	for _, plan := range all[*infra.PartitioningPlan](now) {
		node, found := find[*corev1.Node](now, plan.Name)
		if found && isReady(node) && (plan.Status.Phase != infra.PlanCompleted || plan.Status.ObservedGeneration != plan.Generation) {
			problems = append(problems, fmt.Sprintf("%s is %s", plan.Name, plan.Status.Phase))
		}
	}
	return problems
}

// flavorResource names one resource of one flavor.
type flavorResource struct {
	flavor string
	name   corev1.ResourceName
}

// usableByFlavor sums what the usable nodes offer.
func usableByFlavor(now state) map[flavorResource]int64 {
	sums := map[flavorResource]int64{}
	for _, node := range all[*corev1.Node](now) {
		for _, name := range counted {
			if flavor := node.Labels[keys.NodePool]; flavor != "" && (isUsable(node) || isEmptying(node)) {
				sums[flavorResource{flavor, name}] += amount(node.Status.Allocatable, name)
			}
		}
	}
	return sums
}

// wrongQuota compares the quota of all queues together with the nodes.
func (c *churn) wrongQuota(now state) (problems []string) {
	missing := usableByFlavor(now)
	for _, queue := range all[*kueue.ClusterQueue](now) {
		for _, group := range queue.Spec.ResourceGroups {
			for _, flavor := range group.Flavors {
				for _, quota := range flavor.Resources {
					granted := amount(corev1.ResourceList{quota.Name: quota.NominalQuota}, quota.Name)
					missing[flavorResource{string(flavor.Name), quota.Name}] -= granted
				}
			}
		}
	}
	for key, difference := range missing {
		if difference != 0 && slices.Contains(counted, key.name) {
			problems = append(problems, fmt.Sprintf("the quota of %s in %s is off by %d", key.name, key.flavor, -difference))
		}
	}
	return problems
}
