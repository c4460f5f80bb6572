package preview

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/cluster"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
)

// gain is a ClusterQueue with GPUs that some namespaces could use, and cannot now.
type gain struct {
	ClusterQueue string   `json:"clusterQueue"`
	Namespaces   []string `json:"namespaces"`
	// NewNamespaces is set if any namespace that is made later could use it too, without a label.
	NewNamespaces bool `json:"newNamespaces"`
}

// ways says which namespace can reach which queue, before or after the operator has acted.
type ways struct {
	queues []kueue.ClusterQueue
	// local has a namespace and a ClusterQueue for each LocalQueue.
	local map[[2]string]bool
	// access is empty while no operator makes LocalQueues.
	access settings.Access
}

func gainsIn(state *cluster.State) []gain {
	local := map[[2]string]bool{}
	for _, queue := range state.LocalQueues {
		local[[2]string{queue.Namespace, string(queue.Spec.ClusterQueue)}] = true
	}
	before := ways{queues: state.Found.Queues, local: local}
	for i := range state.Found.Topologies {
		if topology := &state.Found.Topologies[i]; flavors.Managed(topology) {
			before.access = flavors.RecordedAccess(topology)
		}
	}
	after := ways{queues: state.Queues, local: local, access: flavors.AccessIn(state.Settings, state.Found)}

	gains := []gain{}
	for _, queue := range state.Queues {
		reachesAnew := after.to(queue.Name)
		reached := before.to(queue.Name)
		isNew := func(namespace *corev1.Namespace) bool { return reachesAnew(namespace) && !reached(namespace) }
		g := gain{ClusterQueue: queue.Name, Namespaces: []string{}, NewNamespaces: isNew(&corev1.Namespace{})}
		for i := range state.Namespaces {
			if isNew(&state.Namespaces[i]) {
				g.Namespaces = append(g.Namespaces, state.Namespaces[i].Name)
			}
		}
		if slices.Sort(g.Namespaces); g.NewNamespaces || len(g.Namespaces) > 0 {
			gains = append(gains, g)
		}
	}
	slices.SortFunc(gains, func(a, b gain) int { return cmp.Compare(a.ClusterQueue, b.ClusterQueue) })
	return gains
}

// to returns a test of whether a namespace can get GPUs through a ClusterQueue.
func (w ways) to(name string) func(*corev1.Namespace) bool {
	at := slices.IndexFunc(w.queues, func(queue kueue.ClusterQueue) bool { return queue.Name == name })
	if at < 0 || len(cluster.GPUQuota(w.queues[at].Spec.ResourceGroups)) == 0 {
		return func(*corev1.Namespace) bool { return false }
	}
	queue := &w.queues[at]
	selector, err := metav1.LabelSelectorAsSelector(queue.Spec.NamespaceSelector)
	onDemand := w.access == settings.Open || w.access == settings.Closed && flavors.Managed(queue)
	return func(namespace *corev1.Namespace) bool {
		return err == nil && selector.Matches(labels.Set(namespace.Labels)) && (onDemand || w.local[[2]string{namespace.Name, name}])
	}
}
