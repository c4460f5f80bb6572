package flavors

import (
	"encoding/json"
	"maps"
	"slices"
	"sync"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
)

// rememberedQueue is what an admin may have edited in one of Kaiwo's own queues. A deleted queue comes back with it, so that one that
// was closed does not come back open. Clusters store it, in the annotation keys.Queues on the Topology.
type rememberedQueue struct {
	Access settings.Access        `json:"access"`
	Spec   kueue.ClusterQueueSpec `json:"spec"`
}

func remember(queue *kueue.ClusterQueue) rememberedQueue {
	spec := queue.Spec
	spec.ResourceGroups = nil
	return rememberedQueue{RecordedAccess(queue), spec}
}

// rememberedIn reads the queues that a Topology remembers, by name. The Topology may be nil.
func rememberedIn(topology *kueue.Topology) map[string]rememberedQueue {
	var queues map[string]rememberedQueue
	if topology != nil && Managed(topology) {
		text := []byte(topology.Annotations[keys.Queues])
		if len(limits.CheckJSON(text, &queues, nil)) == 0 && json.Unmarshal(text, &queues) == nil && queues != nil {
			return queues
		}
	}
	return map[string]rememberedQueue{}
}

// lastSeenQueues has Kaiwo's own queues as the watch last showed them. A queue may be edited and deleted between two passes.
type lastSeenQueues struct {
	lock   sync.Mutex
	byName map[string]rememberedQueue
}

func (l *lastSeenQueues) see(queue *kueue.ClusterQueue) {
	l.lock.Lock()
	defer l.lock.Unlock()
	if l.byName == nil {
		l.byName = map[string]rememberedQueue{}
	}
	if Managed(queue) {
		l.byName[queue.Name] = remember(queue)
	}
}

func (l *lastSeenQueues) copyInto(queues map[string]rememberedQueue) {
	l.lock.Lock()
	defer l.lock.Unlock()
	maps.Copy(queues, l.byName)
}

// rememberedQueues returns, of the queues that Kaiwo makes under the present settings, those that exist or have existed.
func (p *planner) rememberedQueues(topology *kueue.Topology, stored []kueue.ClusterQueue) map[string]rememberedQueue {
	queues := rememberedIn(topology)
	p.lastSeen.copyInto(queues)
	for i := range stored {
		if Managed(&stored[i]) {
			queues[stored[i].Name] = remember(&stored[i])
		}
	}
	maps.DeleteFunc(queues, func(name string, _ rememberedQueue) bool {
		return name != p.settings.DefaultQueue && name != DRAQueue(p.settings) && name != ElasticQueue(p.settings)
	})
	return queues
}

// withMemory returns a copy of Kaiwo's Topology that records the access and remembers some queues.
func withMemory(topology *kueue.Topology, access settings.Access, queues map[string]rememberedQueue) *kueue.Topology {
	topology = topology.DeepCopy()
	recordAccess(&topology.ObjectMeta, access)
	if len(queues) > 0 {
		encoded, _ := json.Marshal(queues) // API types always encode.
		annotate(&topology.ObjectMeta, keys.Queues, string(encoded))
	}
	return topology
}

// dropChecksOfOtherFlavors takes the flavors that a queue does not list out of its admission checks, since Kueue would refuse it.
func dropChecksOfOtherFlavors(queue *kueue.ClusterQueue) {
	strategy := queue.Spec.AdmissionChecksStrategy
	if strategy == nil {
		return
	}
	var kept []kueue.AdmissionCheckStrategyRule
	for _, rule := range strategy.AdmissionChecks {
		onAll := len(rule.OnFlavors) == 0
		rule.OnFlavors = slices.DeleteFunc(rule.OnFlavors, func(name kueue.ResourceFlavorReference) bool {
			return !slices.ContainsFunc(entries(queue), func(entry kueue.FlavorQuotas) bool { return entry.Name == name })
		})
		if onAll || len(rule.OnFlavors) > 0 {
			kept = append(kept, rule)
		}
	}
	if strategy.AdmissionChecks = kept; kept == nil {
		queue.Spec.AdmissionChecksStrategy = nil
	}
}
