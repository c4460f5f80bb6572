package inventory

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/queueing"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Contest is how a pending Workload stands for the GPUs that it could use.
type Contest = queueing.Contest

// Holder is something that holds GPUs.
type Holder = queueing.Holder

// ContestOf returns who else waits for a pending Workload's GPUs and who holds them. It is nil if the Workload wants none, or is in no
// line. Its cost grows with the cluster, so it is for a person who asks, and not for a controller.
func (s *Snapshot) ContestOf(namespace, workload string) *Contest {
	return s.model().ContestOf(namespace, workload)
}

// PlacesIn returns, by run ID, where the waiting runs of a namespace stand in their ClusterQueues' lines. The empty namespace is all.
func (s *Snapshot) PlacesIn(namespace string) map[string]int {
	return s.model().PlacesIn(namespace)
}

// PoolsIn lists the pools of a flavor, the smallest devices first. An admin's flavor may select several shapes of node, so if any of
// some nodes is in it, only their pools are listed.
func (s *Snapshot) PoolsIn(flavor string, nodes []string) []vram.Pool {
	return s.solver.Present.Pools.PoolsIn(flavor, nodes)
}

// SubmittedAs returns the kind and name by which its user knows the work behind a Workload: the KaiwoJob or KaiwoService, else its
// owner, else the Workload itself.
func SubmittedAs(workload *kueue.Workload) (kind, name string) {
	kinds := map[string]string{"job": "KaiwoJob", "service": "KaiwoService"}
	for _, set := range workload.Spec.PodSets {
		if labels := set.Template.Labels; kinds[labels[keys.Type]] != "" && labels[keys.Name] != "" {
			return kinds[labels[keys.Type]], labels[keys.Name]
		}
	}
	if owner := metav1.GetControllerOfNoCopy(workload); owner != nil {
		return owner.Kind, owner.Name
	}
	return "Workload", workload.Name
}
