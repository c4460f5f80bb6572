package inventory

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Why a queue takes no work.
const (
	QueueNotFound vram.Reason = "QueueNotFound"
	QueueClosed   vram.Reason = "QueueClosed"
	QueueStopped  vram.Reason = "QueueStopped"

	PriorityClassNotFound vram.Reason = "PriorityClassNotFound"
)

type queue struct {
	*queueFacts

	admits labels.Selector
	offers []offer
}

// offer is a flavor as one queue offers it.
type offer struct {
	*flavor

	// covers are the resources of the flavor's group.
	covers []corev1.ResourceName
	quota  map[corev1.ResourceName]vram.Quota
}

func buildQueues(f *facts, byName map[string]*flavor, accounts map[string]*account) map[string]*queue {
	queues := make(map[string]*queue, len(f.queues))
	for name, facts := range f.queues {
		q := &queue{queueFacts: facts, admits: labels.Nothing()}
		if selector, err := metav1.LabelSelectorAsSelector(facts.spec.NamespaceSelector); err == nil {
			q.admits = selector
		}
		// Kueue picks a flavor from each group by itself, so for the resources of
		// other groups an offer counts on the best that any flavor has.
		best := map[corev1.ResourceName]vram.Quota{}
		for key := range accounts[name].terms {
			quota, seen := accounts[name].quota(key), best[key.resource]
			best[key.resource] = vram.Quota{Limit: max(quota.Limit, seen.Limit), Free: max(quota.Free, seen.Free)}
		}
		for _, group := range facts.spec.ResourceGroups {
			for _, entry := range group.Flavors {
				if flavor := byName[string(entry.Name)]; flavor != nil {
					o := offer{flavor: flavor, covers: group.CoveredResources, quota: maps.Clone(best)}
					for _, resource := range group.CoveredResources {
						o.quota[resource] = accounts[name].quota(flavorResource{flavor.name, resource})
					}
					q.offers = append(q.offers, o)
				}
			}
		}
		queues[name] = q
	}
	return queues
}

// buildAccounts returns the account of each ClusterQueue, linked to its cohort's.
func buildAccounts(f *facts, byName map[string]*flavor) map[string]*account {
	cohorts := map[kueue.CohortReference]*account{}
	cohort := func(name kueue.CohortReference) *account {
		if cohorts[name] == nil {
			cohorts[name] = newAccount()
		}
		return cohorts[name]
	}
	for _, name := range slices.Sorted(maps.Keys(f.cohorts)) {
		spec, own := f.cohorts[name], cohort(kueue.CohortReference(name))
		own.setTerms(spec.ResourceGroups, byName)
		if spec.ParentName != "" {
			own.join(cohort(spec.ParentName))
		}
	}
	accounts := make(map[string]*account, len(f.queues))
	for name, facts := range f.queues {
		accounts[name] = newAccount()
		if facts.generated || facts.share != nil {
			accounts[name].share = func(flavor string, total int64) int64 { return facts.partOf(flavor, total, f.queues) }
		}
		accounts[name].setTerms(facts.spec.ResourceGroups, byName)
		if facts.spec.CohortName != "" {
			accounts[name].join(cohort(facts.spec.CohortName))
		}
	}
	for _, workload := range f.workloads {
		if holder := accounts[workload.holder]; holder != nil {
			for key, amount := range workload.holds {
				holder.used[key] = vram.Sum(holder.used[key], amount)
			}
		}
	}
	return accounts
}

// partOf is what a queue whose quota follows the nodes gets of a flavor's total.
func (q *queueFacts) partOf(flavor string, total int64, all map[string]*queueFacts) int64 {
	if q.share != nil {
		return q.share.Of(flavor, total)
	}
	rest := total
	for _, team := range all {
		if team.share != nil {
			rest = max(0, rest-team.share.Of(flavor, total))
		}
	}
	return rest
}

// stopped says why the queue admits nothing for now.
func (q *queue) stopped() string {
	if policy := ptr.Deref(q.spec.StopPolicy, kueue.None); policy != kueue.None {
		return fmt.Sprintf("An admin has stopped ClusterQueue %s (stopPolicy: %s).", q.name, policy)
	}
	if q.inactive != "" {
		return fmt.Sprintf("ClusterQueue %s is not active. %s", q.name, q.inactive)
	}
	return ""
}

// ClusterQueueOf follows a LocalQueue's name. One that does not exist yet is
// made on demand for the ClusterQueue of the same name.
func (s *Snapshot) ClusterQueueOf(namespace, localQueue string) (name string, exists bool) {
	if spec := s.facts.localQueues[namespace+"/"+localQueue]; spec != nil {
		return string(spec.ClusterQueue), true
	}
	if localQueue == flavors.LocalQueueName(metav1.NamespaceDefault) {
		return metav1.NamespaceDefault, false
	}
	return localQueue, false
}

// refuseQueue says why the target's queue could never take its work.
func (s *Snapshot) refuseQueue(target Target) *vram.Refusal {
	q, namespace := s.queues[target.ClusterQueue], s.facts.namespaces[target.Namespace]
	if q == nil {
		return &vram.Refusal{Reason: QueueNotFound, Message: fmt.Sprintf(
			"There is no ClusterQueue %s; the cluster has %s.", target.ClusterQueue, someNames(s.queues))}
	}
	if behind, _ := s.ClusterQueueOf(target.Namespace, target.LocalQueue); behind != q.name {
		return &vram.Refusal{Reason: QueueClosed, Message: fmt.Sprintf(
			"LocalQueue %s in namespace %s leads to ClusterQueue %s, not %s. Use that one, or have the LocalQueue removed.", target.LocalQueue, target.Namespace, behind, q.name)}
	}
	if target.PriorityClass != "" && s.facts.priorities[target.PriorityClass] == nil {
		return &vram.Refusal{Reason: PriorityClassNotFound, Message: fmt.Sprintf(
			"There is no WorkloadPriorityClass %s; the cluster has %s.", target.PriorityClass, someNames(s.facts.priorities))}
	}
	// A namespace that is too new for the snapshot gets the benefit of the doubt.
	if namespace != nil && !q.admits.Matches(labels.Set(namespace.labels)) {
		return &vram.Refusal{Reason: QueueClosed, Message: fmt.Sprintf(
			"The namespaceSelector of ClusterQueue %s does not admit namespace %s. Use another queue, or ask an admin.", q.name, target.Namespace)}
	}
	return nil
}

func someNames[T any](objects map[string]T) string {
	const shown = 10
	names := slices.Sorted(maps.Keys(objects))
	if len(names) > shown {
		names = append(names[:shown], "…")
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}

// stoppedQueue says why the target's queue admits nothing for now.
func (s *Snapshot) stoppedQueue(target Target) *vram.Refusal {
	var message string
	if q := s.queues[target.ClusterQueue]; q != nil {
		message = q.stopped()
	}
	if local := s.facts.localQueues[target.Namespace+"/"+target.LocalQueue]; local != nil && ptr.Deref(local.StopPolicy, kueue.None) != kueue.None {
		message = fmt.Sprintf("An admin has stopped LocalQueue %s (stopPolicy: %s).", target.LocalQueue, *local.StopPolicy)
	}
	if message == "" {
		return nil
	}
	return &vram.Refusal{Reason: QueueStopped, Message: message}
}
