package controller

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/scaleup"
)

// passOverTime is how long after a pool's startTimeout a child keeps its quota, so that the pool is passed over before the child is gone.
const passOverTime = 5 * time.Second

// poolRecheckInterval is how often work that waits for a node looks whether its pool has been edited or deleted.
const poolRecheckInterval = 30 * time.Second

// scaleUpBlockage returns the blockage of a pod that finds no node in an elastic pool, or nil if it is in none.
func (p *pass) scaleUpBlockage(pod *corev1.Pod, state childState) *blockage {
	for i := range state.workloads {
		workload := &state.workloads[i]
		if pool, found := p.snapshot.ElasticPoolsOf(workload)[pod.Labels[keys.KueuePodSet]]; found {
			b := waitFor(pool, pod.CreationTimestamp.Time)
			b.pod, b.message = pod, b.message+" "+podTrouble(pod, state.child)
			b.awaitsNodes += " The autoscaler's answer is among the events of pod " + pod.Name + "."
			p.wakeIn(poolRecheckInterval)
			return b
		}
	}
	return nil
}

// provisioningBlockage returns the blockage of a gang that holds quota in an elastic pool while an admission check asks for its nodes.
func (p *pass) provisioningBlockage(state childState) *blockage {
	workload := state.firstPending()
	if workload == nil || !state.child.Gang() || !scaleup.AwaitsChecks(workload) {
		return nil
	}
	pools := p.snapshot.ElasticPoolsOf(workload)
	if len(pools) == 0 {
		return nil
	}
	reserved := meta.FindStatusCondition(workload.Status.Conditions, kueue.WorkloadQuotaReserved)
	return waitFor(pools[slices.Max(slices.Collect(maps.Keys(pools)))], reserved.LastTransitionTime.Time)
}

// waitFor says what becomes of work that has waited for a pool's nodes since some time.
func waitFor(pool inventory.ElasticPool, since time.Time) *blockage {
	deadline := since.Add(pool.StartTimeout)
	then := "If it has none by " + deadline.UTC().Format(time.RFC3339) + ", it gives its quota back and tries its other choices."
	b := &blockage{
		awaitsNodes: fmt.Sprintf("It holds quota, and a node of ElasticPool %s is on its way. %s", pool.Name, then),
		message:     fmt.Sprintf("No node of ElasticPool %s came within %s.", pool.Name, pool.StartTimeout),
		giveUpAt:    deadline.Add(passOverTime),
	}
	if pool.Full {
		b.awaitsNodes = fmt.Sprintf("It holds quota, and waits for room on a node: ElasticPool %s has all its maxNodes. %s", pool.Name,
			then)
		b.message = fmt.Sprintf("No node of ElasticPool %s had room within %s.", pool.Name, pool.StartTimeout)
	}
	return b
}
