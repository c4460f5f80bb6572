package doctor

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
)

// nodes finds nodes whose GPUs Kaiwo cannot read, those that lack their flavor, and a cluster without any GPUs.
func (t Target) nodes(context.Context) []finding {
	var findings []finding
	excluded := t.State.Settings.Excluded()
	hasGPUs := slices.ContainsFunc(t.State.Snapshot().Stock(), func(pool inventory.PoolStatus) bool {
		return pool.MaxNodes > 0 && pool.PerNode > 0
	})
	var unlabelled []string
	for i, node := range t.State.Nodes {
		if t.State.Found.Nodes[i].Labels[keys.NodePool] != node.Labels[keys.NodePool] {
			unlabelled = append(unlabelled, node.Name)
		}
		hasGPUs = hasGPUs || node.Labels[keys.NodeType] == keys.TypeGPU
		if problem := t.State.Problems[node.Name]; problem != "" && !excluded(node.Labels) {
			findings = append(findings, warning.findingf("Node %s: %s.", node.Name, problem))
		}
		findings = append(findings, t.nodeCaveats(&node)...)
	}
	if len(unlabelled) > 0 {
		findings = append(findings, warning.findingf(
			"The label %s is missing or out of date on %d of the nodes, such as %s. The operator writes it; see its pods and log.",
			keys.NodePool, len(unlabelled), unlabelled[0]))
	}
	if !hasGPUs {
		findings = append(findings,
			warning.findingf("No node has GPUs that Kaiwo can read. Install the vendor's device plugin and labeller, or its DRA driver."))
	}
	return append(findings, t.vendorTaints()...)
}

// queues finds ClusterQueues and flavors that are missing, inactive or marked with a problem.
func (t Target) queues(ctx context.Context) []finding {
	// The State has the queues as they should be, and not as they are.
	var queues kueue.ClusterQueueList
	if err := t.API.List(ctx, &queues); err != nil {
		return fromAPIError(err)
	}
	var findings []finding
	if name := t.State.Settings.DefaultQueue; !slices.ContainsFunc(queues.Items, func(queue kueue.ClusterQueue) bool {
		return queue.Name == name
	}) {
		findings = append(findings, failed.findingf("The default queue %s does not exist. The operator makes it; see its log.", name))
	}
	for _, queue := range queues.Items {
		if active := meta.FindStatusCondition(queue.Status.Conditions, kueue.ClusterQueueActive); active != nil &&
			active.Status != metav1.ConditionTrue {
			findings = append(findings, warning.findingf("ClusterQueue %s: %s", queue.Name, active.Message))
		}
		if problem := queue.Annotations[keys.Problem]; problem != "" {
			findings = append(findings, warning.findingf("ClusterQueue %s: %s.", queue.Name, problem))
		}
		if slices.ContainsFunc(queue.Spec.ResourceGroups, t.coversPodsInTopology) {
			findings = append(findings,
				warning.findingf(
					"ClusterQueue %s covers pods on a flavor with a topology. Drop that: a pod without requests would crash Kueue 0.17.8.",
					queue.Name))
		}
	}
	for _, sentence := range slices.Concat(t.State.IgnoredAnnotations(), t.State.TaintedGuarantees()) {
		findings = append(findings, warning.findingf("%s", sentence))
	}
	for _, flavor := range t.State.Flavors {
		if problem := flavor.Annotations[keys.Problem]; problem != "" {
			findings = append(findings, warning.findingf("Flavor %s: %s.", flavor.Name, problem))
		}
	}
	return append(findings, t.queueStoppers()...)
}

// queueStoppers finds the pending Workloads behind which a queue admits nothing. The webhook refuses such, but one may be older than it.
func (t Target) queueStoppers() []finding {
	var findings []finding
	snapshot := t.State.Snapshot()
	for _, workload := range t.State.Workloads {
		queue, _ := snapshot.ClusterQueueOf(workload.Namespace, string(workload.Spec.QueueName))
		stops := func(set kueue.PodSet) bool {
			return snapshot.WouldStopQueue(workload.Namespace, queue, &set.Template.Spec)
		}
		if workload.Status.Admission == nil && snapshot.HasQueue(queue) && slices.ContainsFunc(workload.Spec.PodSets, stops) {
			findings = append(findings, failed.findingf(
				"Workload %s/%s has pods whose requests are all zero, so ClusterQueue %s admits nothing behind it. "+
					"Suspend or delete its owner; deleting a KaiwoJob deletes its volumes too.",
				workload.Namespace, workload.Name, queue))
		}
	}
	return findings
}

// coversPodsInTopology says whether a group has quota for the number of pods on a flavor with topology-aware scheduling.
func (t Target) coversPodsInTopology(group kueue.ResourceGroup) bool {
	return slices.Contains(group.CoveredResources, corev1.ResourcePods) &&
		slices.ContainsFunc(t.State.Flavors, func(flavor kueue.ResourceFlavor) bool {
			return flavor.Spec.TopologyName != nil &&
				slices.ContainsFunc(group.Flavors, func(entry kueue.FlavorQuotas) bool { return string(entry.Name) == flavor.Name })
		})
}

// partitioning finds plans and policies that need an admin, and nodes that are held for a plan that is gone.
func (t Target) partitioning(ctx context.Context) []finding {
	var plans infra.PartitioningPlanList
	if err := t.API.List(ctx, &plans); err != nil && !meta.IsNoMatchError(err) {
		return fromAPIError(err)
	}
	var findings []finding
	for _, plan := range plans.Items {
		if ready := meta.FindStatusCondition(plan.Status.Conditions, infra.ConditionReady); plan.Status.Phase == infra.PlanDegraded &&
			ready != nil {
			findings = append(findings,
				warning.findingf("Plan %s is Degraded; see `kaiwo partition status %[1]s`. %s", plan.Name, ready.Message))
		}
	}
	holders := sets.New("")
	for _, plan := range plans.Items {
		holders.Insert(plan.Name)
	}
	for _, policy := range t.State.Policies {
		holders.Insert(keys.PolicyPrefix + policy.Name)
		if ready := meta.FindStatusCondition(policy.Status.Conditions, infra.ConditionReady); ready != nil &&
			ready.Status == metav1.ConditionFalse {
			findings = append(findings, warning.findingf("Policy %s is %s. %s", policy.Name, policy.Status.Phase, ready.Message))
		}
	}
	for _, node := range t.State.Nodes {
		if holder := node.Labels[keys.Plan]; !holders.Has(holder) && !t.isStored(ctx, holder) {
			findings = append(findings,
				warning.findingf(
					"Node %s is still held for the deleted plan %s. Apply a new plan to it, or remove any amd-dcm taint and uncordon it.",
					node.Name, holder))
		} else if holder == "" && node.Annotations[keys.Frozen] != "" {
			findings = append(findings,
				warning.findingf("Node %s takes no new work until its layout is verified; see its events.", node.Name))
		}
	}
	return append(findings, t.driftedNodes(ctx)...)
}

// driftedNodes finds the nodes that have lost the layout that a plan or a policy gave them.
func (t Target) driftedNodes(ctx context.Context) []finding {
	var partitionings infra.NodePartitioningList
	if err := t.API.List(ctx, &partitionings); err != nil && !meta.IsNoMatchError(err) {
		return fromAPIError(err)
	}
	var findings []finding
	for _, np := range partitionings.Items {
		if drifted := meta.FindStatusCondition(np.Status.Conditions, infra.ConditionDrifted); drifted != nil &&
			drifted.Status == metav1.ConditionTrue {
			findings = append(findings, warning.findingf("Node %s has drifted. %s", np.Spec.NodeName, drifted.Message))
		}
	}
	return findings
}

// isStored says whether the plan or policy that holds a node exists although it was not listed, as one that cannot be decoded does.
func (t Target) isStored(ctx context.Context, holder string) bool {
	stored := &metav1.PartialObjectMetadata{}
	stored.SetGroupVersionKind(infra.GroupVersion.WithKind("PartitioningPlan"))
	name, isPolicy := strings.CutPrefix(holder, keys.PolicyPrefix)
	if isPolicy {
		stored.Kind = "PartitioningPolicy"
	}
	return t.API.Get(ctx, client.ObjectKey{Name: name}, stored) == nil
}
