// Package cluster gathers, from files or from an API server, the objects that the operator would decide on.
package cluster

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
)

// State is a cluster's objects, with node labels, flavors and queues as the operator would make them.
type State struct {
	inventory.Objects

	// Found has the nodes and Kueue's objects as they were read.
	Found    flavors.Cluster
	Settings settings.Settings
	// Problems says, by node name, why a node has no flavor, or less quota than it should.
	Problems map[string]string
	// Notes say what had to be assumed.
	Notes []string
	// Partial is set if the user may not read all that the operator does.
	Partial bool
}

// Mentions are the names that the workloads to explain refer to. They stand in for objects that the user may not list.
type Mentions struct {
	Namespaces, Queues, Priorities []string
}

// Snapshot returns the input of the solver.
func (s *State) Snapshot() *inventory.Snapshot {
	return inventory.NewSnapshot(s.Settings, s.Objects)
}

// DefaultQueue returns the default ClusterQueue, or nil if the operator would make none.
func (s *State) DefaultQueue() *kueue.ClusterQueue {
	return s.queue(s.Settings.DefaultQueue)
}

// OwnQueueOf returns the one of Kaiwo's ClusterQueues in which a pool is, or nil if the operator would make none.
func (s *State) OwnQueueOf(pool inventory.PoolStatus) *kueue.ClusterQueue {
	switch {
	case pool.MaxNodes > 0:
		return s.queue(flavors.ElasticQueue(s.Settings))
	case pool.Device.Class != "":
		return s.queue(flavors.DRAQueue(s.Settings))
	}
	return s.DefaultQueue()
}

// PoolProblems has a sentence for each thing that is wrong with an ElasticPool.
func (s *State) PoolProblems() []string {
	var sentences []string
	for _, pool := range s.ElasticPools {
		for _, condition := range pool.Status.Conditions {
			if condition.Status == metav1.ConditionFalse {
				sentences = append(sentences, fmt.Sprintf("ElasticPool %s (%s): %s", pool.Name, condition.Reason, condition.Message))
			}
		}
	}
	return sentences
}

// NoteOn says why a CPU node may be more than that, or returns "".
func (s *State) NoteOn(node *corev1.Node) string {
	if node.Labels[keys.NodeType] != keys.TypeCPUOnly {
		return ""
	}
	if overlooked := inspect.New(s.Settings).Overlooked(node); overlooked != "" {
		return "it counts as a CPU node, though " + overlooked
	}
	return ""
}

func (s *State) queue(name string) *kueue.ClusterQueue {
	if i := slices.IndexFunc(s.Queues, func(queue kueue.ClusterQueue) bool { return queue.Name == name }); i >= 0 {
		return &s.Queues[i]
	}
	return nil
}

// settle replaces node labels, flavors and queues by those that the operator would make.
func (s *State) settle() {
	s.Cluster.Cohorts = s.Cohorts
	s.Found = s.Cluster
	s.Cluster, s.Problems = flavors.Preview(s.Settings, s.Cluster)
}

func (s *State) note(format string, args ...any) {
	s.Notes = append(s.Notes, fmt.Sprintf(format, args...))
}

func (s *State) assumePriorities(names []string) {
	for _, name := range names {
		s.Priorities = append(s.Priorities, kueue.WorkloadPriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}})
		s.note("assuming that the WorkloadPriorityClass %s exists", name)
	}
}

// assumeQueues is for a user who may not list ClusterQueues. It adds a copy of the default queue for each queue that is named, or
// that a LocalQueue leads to.
func (s *State) assumeQueues(names []string) {
	names = slices.Clone(names)
	for _, local := range s.LocalQueues {
		names = append(names, string(local.Spec.ClusterQueue))
	}
	for _, name := range names {
		if s.queue(name) == nil && s.DefaultQueue() != nil {
			queue := s.DefaultQueue().DeepCopy()
			queue.Name, queue.Spec.CohortName = name, ""
			s.Queues = append(s.Queues, *queue)
		}
	}
}
