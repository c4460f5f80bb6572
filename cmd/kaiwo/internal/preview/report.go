// Package preview builds the report of `kaiwo preview`: what the operator would write in a cluster, and who would gain access to GPUs.
package preview

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/cluster"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
)

// Report is the difference between a cluster as it is and as the operator would leave it.
type Report struct {
	// Access is what the setting access comes to in this cluster.
	Access   settings.Access `json:"access"`
	Changes  []change        `json:"changes"`
	Nodes    []nodeChange    `json:"nodes"`
	Gains    []gain          `json:"gains"`
	Warnings []string        `json:"warnings"`
}

type action string

const (
	creating action = "create"
	changing action = "change"
	deleting action = "delete"
)

// change is a write to one of Kueue's objects.
type change struct {
	Action action `json:"action"`
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	// Object is as it would be afterwards. It is absent for one that is deleted.
	Object client.Object `json:"object,omitempty"`

	before client.Object
}

// nodeChange is a node whose labels or taints would change, with all of Kaiwo's labels that it would then have.
type nodeChange struct {
	Name    string            `json:"name"`
	Labels  map[string]string `json:"labels"`
	Tainted bool              `json:"tainted"`
}

// New builds the report for a cluster.
func New(state *cluster.State) Report {
	before, after := state.Found, state.Cluster
	return Report{
		Access: flavors.AccessIn(state.Settings, before),
		Changes: append([]change{}, slices.Concat(
			changesOf("Topology", before.Topologies, after.Topologies),
			changesOf("ResourceFlavor", before.Flavors, after.Flavors),
			changesOf("ClusterQueue", before.Queues, after.Queues))...),
		Nodes: nodeChanges(before.Nodes, after.Nodes), Gains: gainsIn(state), Warnings: warningsOf(state),
	}
}

func changesOf[T kueue.Topology | kueue.ResourceFlavor | kueue.ClusterQueue, P interface {
	*T
	client.Object
}](kind string, before, after []T) []change {
	byName := map[string]P{}
	for i := range before {
		byName[P(&before[i]).GetName()] = &before[i]
	}
	var changes []change
	for i := range after {
		object := P(&after[i])
		switch old := byName[object.GetName()]; {
		case old == nil:
			changes = append(changes, change{Action: creating, Kind: kind, Name: object.GetName(), Object: object})
		case !equality.Semantic.DeepEqual(old, object):
			changes = append(changes, change{Action: changing, Kind: kind, Name: object.GetName(), Object: object, before: old})
		}
		delete(byName, object.GetName())
	}
	for name := range byName {
		changes = append(changes, change{Action: deleting, Kind: kind, Name: name})
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Compare(a.Name, b.Name) })
	return changes
}

// nodeChanges compares two lists of the same nodes, in the same order.
func nodeChanges(before, after []corev1.Node) []nodeChange {
	changes := []nodeChange{}
	for i, node := range after {
		if maps.Equal(before[i].Labels, node.Labels) && len(before[i].Spec.Taints) == len(node.Spec.Taints) {
			continue
		}
		ours := maps.Clone(node.Labels)
		maps.DeleteFunc(ours, func(key, _ string) bool { return !strings.HasPrefix(key, keys.Prefix) })
		tainted := slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == keys.TaintGPU })
		changes = append(changes, nodeChange{Name: node.Name, Labels: ours, Tainted: tainted})
	}
	slices.SortFunc(changes, func(a, b nodeChange) int { return cmp.Compare(a.Name, b.Name) })
	return changes
}
