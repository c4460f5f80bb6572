package cleanup

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/installation"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
)

// withVolumes follows the advice to delete the owner of some work.
const withVolumes = ", with which any volumes of its own go too"

// Obstacles lists the reasons not to call Clear, each with its fix: work that would be evicted or stranded, and operators that would
// put everything back.
func (l *Leftovers) Obstacles(now time.Time) []string {
	return slices.Concat(l.liveOperators(now), l.heldNodes(), l.queuedWork(), l.boundPods(), l.dependentQuota())
}

func (l *Leftovers) liveOperators(now time.Time) (found []string) {
	for _, operator := range l.operators.Items {
		found = append(found, fmt.Sprintf("Kaiwo is still installed in %s; uninstall it first", operator.Namespace))
	}
	for _, lease := range l.leases.Items {
		if installation.HasLeader(&lease, now) {
			found = append(found, fmt.Sprintf("an operator still holds the Lease %s; wait until it has stopped", nameOf(&lease)))
		}
	}
	return found
}

func (l *Leftovers) heldNodes() (found []string) {
	for _, node := range l.nodes.Items {
		if _, held := node.Annotations[keys.Hold]; held || node.Annotations[keys.Frozen] != "" && node.Spec.Unschedulable {
			found = append(found, fmt.Sprintf(
				"Node %s is part-way through re-partitioning; install Kaiwo to finish it, or give the node back by hand", node.Name))
		}
	}
	return found
}

// queuedWork finds unfinished Workloads that wait in, or hold quota of, a queue that Clear would delete.
func (l *Leftovers) queuedWork() (found []string) {
	queues, lostLocalQueues := namesOf(ours(l.queues.Items)), namesOf(ours(l.localQueues.Items))
	for _, local := range l.localQueues.Items {
		if queues.Has(string(local.Spec.ClusterQueue)) {
			lostLocalQueues.Insert(nameOf(&local))
		}
	}
	for _, workload := range l.workloads.Items {
		admission := workload.Status.Admission
		needed := lostLocalQueues.Has(workload.Namespace+"/"+string(workload.Spec.QueueName)) ||
			admission != nil && queues.Has(string(admission.ClusterQueue))
		if needed && !isUnadoptedStandby(&workload) && !meta.IsStatusConditionTrue(workload.Status.Conditions, kueue.WorkloadFinished) {
			found = append(found,
				fmt.Sprintf("Workload %s needs a queue that Kaiwo made; let it finish, or delete its owner%s", nameOf(&workload),
					withVolumes))
		}
	}
	return found
}

// boundPods finds pods that select nodes by Kaiwo's labels. They could not be placed again, and a DaemonSet would even delete its
// own.
func (l *Leftovers) boundPods() (found []string) {
	for _, pod := range l.pods.Items {
		if selectsOurLabels(pod.Spec.NodeSelector) || requiresOurLabels(pod.Spec.Affinity) {
			found = append(found,
				fmt.Sprintf("Pod %s selects nodes by Kaiwo's labels; let it finish, or change or delete its owner%s",
					nameOf(&pod), withVolumes))
		}
	}
	return found
}

// dependentQuota finds an admin's own Kueue objects that would stop working.
func (l *Leftovers) dependentQuota() (found []string) {
	generated, topologies := namesOf(ours(l.flavors.Items)), namesOf(ours(l.topologies.Items))
	check := func(kind string, object client.Object, groups []kueue.ResourceGroup) {
		for _, group := range groups {
			if !flavors.Managed(object) &&
				slices.ContainsFunc(group.Flavors, func(f kueue.FlavorQuotas) bool { return generated.Has(string(f.Name)) }) {
				found = append(found,
					fmt.Sprintf("%s %s has quota in flavors that Kaiwo made; change or delete it", kind, object.GetName()))
				return
			}
		}
	}
	for _, queue := range l.queues.Items {
		check("ClusterQueue", &queue, queue.Spec.ResourceGroups)
	}
	for _, cohort := range l.cohorts.Items {
		check("Cohort", &cohort, cohort.Spec.ResourceGroups)
	}
	for _, flavor := range l.flavors.Items {
		if !flavors.Managed(&flavor) &&
			(selectsOurLabels(flavor.Spec.NodeLabels) || topologies.Has(string(ptr.Deref(flavor.Spec.TopologyName, "")))) {
			found = append(found, fmt.Sprintf("ResourceFlavor %s uses Kaiwo's labels or Topology; change or delete it", flavor.Name))
		}
	}
	return found
}

func selectsOurLabels(selector map[string]string) bool {
	for key := range selector {
		if strings.HasPrefix(key, keys.Prefix) {
			return true
		}
	}
	return false
}

func requiresOurLabels(affinity *corev1.Affinity) bool {
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return false
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		if slices.ContainsFunc(term.MatchExpressions, func(e corev1.NodeSelectorRequirement) bool {
			return strings.HasPrefix(e.Key, keys.Prefix)
		}) {
			return true
		}
	}
	return false
}

func namesOf(objects []client.Object) sets.Set[string] {
	names := sets.New[string]()
	for _, object := range objects {
		names.Insert(nameOf(object))
	}
	return names
}
