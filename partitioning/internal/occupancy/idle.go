package occupancy

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/managers"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/watches"
)

// byWork indexes admitted Workloads by the hostnames that Kueue gave them, and pods by the node that they keep busy.
// Since that depends on the node's manager, a pod has the value <manager>/<node> for each manager for which it does.
const byWork = "work"

// AddIndexes adds the cache indexes that CachedUser and driver.PodsOn need.
func AddIndexes(ctx context.Context, indexer client.FieldIndexer) error {
	return errors.Join(
		watches.Index(ctx, indexer, &corev1.Pod{}, driver.ByNode, func(pod *corev1.Pod) string { return pod.Spec.NodeName }),
		indexer.IndexField(ctx, &corev1.Pod{}, byWork, busyKeys),
		indexer.IndexField(ctx, &kueue.Workload{}, byWork, AssignedHosts),
	)
}

func busyKey(manager driver.Manager, node string) string {
	return manager.Name + "/" + node
}

func busyKeys(object client.Object) []string {
	pod, _ := object.(*corev1.Pod)
	var values []string
	for _, manager := range managers.All {
		if pod.Spec.NodeName != "" && KeepsBusy(pod, manager) {
			values = append(values, busyKey(manager, pod.Spec.NodeName))
		}
	}
	return values
}

// KeepsBusy says whether a pod keeps its node from being idle, if the node's GPUs are this manager's.
// A policy changes only idle nodes, so it never evicts such a pod. The answer is the same for a cached pod as for a live one.
func KeepsBusy(pod *corev1.Pod, manager driver.Manager) bool {
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return false
	}
	// A download resumes elsewhere, and is not worth holding up a node's GPUs for.
	if strings.HasSuffix(pod.Labels[keys.RunID], keys.DownloadSuffix) && pod.Labels[keys.KueuePodSet] == "" && !requestsDevices(pod) {
		return false
	}
	queued := pod.Labels[keys.RunID] != "" || pod.Labels[keys.KueuePodSet] != ""
	isBatch := whyBatch(pod) != "" && !isStatic(pod)
	reachesGPUs := manager.Reaches != nil && driver.DaemonSetOf(pod) == "" && manager.Reaches(pod)
	return requestsDevices(pod) || queued || isBatch || reachesGPUs
}

// CachedUser names a pod or an admitted Workload that keeps a node from being idle, or returns "" if the cache has none.
func CachedUser(ctx context.Context, cached client.Reader, node *corev1.Node, manager driver.Manager) (string, error) {
	first := func(list client.ObjectList, key string) error {
		return cached.List(ctx, list, client.MatchingFields{byWork: key}, client.Limit(1), client.UnsafeDisableDeepCopy)
	}
	var pods corev1.PodList
	if err := first(&pods, busyKey(manager, node.Name)); err != nil {
		return "", err
	}
	if len(pods.Items) > 0 {
		return "Pod " + driver.NameOf(&pods.Items[0]), nil
	}
	var workloads kueue.WorkloadList
	if err := first(&workloads, node.Labels[corev1.LabelHostname]); err != nil || len(workloads.Items) == 0 {
		return "", err
	}
	return "Workload " + driver.NameOf(&workloads.Items[0]), nil
}

// AssignedHosts returns the hostnames in the topology assignment of a Workload that is admitted and has not finished.
// Its pods are on their way to those nodes, even if they do not exist yet.
func AssignedHosts(object client.Object) []string {
	workload, _ := object.(*kueue.Workload)
	if workload.Status.Admission == nil || meta.IsStatusConditionTrue(workload.Status.Conditions, kueue.WorkloadFinished) {
		return nil
	}
	var hosts []string
	for _, set := range workload.Status.Admission.PodSetAssignments {
		if assigned := set.TopologyAssignment; assigned != nil && slices.Contains(assigned.Levels, corev1.LabelHostname) {
			for _, slice := range assigned.Slices {
				hosts = append(hosts, expandValues(slice.ValuesPerLevel[len(slice.ValuesPerLevel)-1])...)
			}
		}
	}
	return hosts
}

// expandValues lists the values of one topology level, which Kueue stores with their common prefix and suffix factored out.
// Kueue's own decoder would bring its feature gates and test packages into our binary.
func expandValues(level kueue.TopologyAssignmentSliceLevelValues) []string {
	if level.Individual == nil {
		return []string{ptr.Deref(level.Universal, "")}
	}
	values := make([]string, len(level.Individual.Roots))
	for i, root := range level.Individual.Roots {
		values[i] = ptr.Deref(level.Individual.Prefix, "") + root + ptr.Deref(level.Individual.Suffix, "")
	}
	return values
}
