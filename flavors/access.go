package flavors

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/internal/quota"
)

// AccessIn returns the access that is in force in a cluster, which is Open or Closed. It reads only Kueue's objects.
//
// Under the setting Auto the first answer stands. It is recorded on the Topology and on Kaiwo's queues, so it outlasts the deletion of
// either. Those that an earlier release made have no record, and were open.
func AccessIn(s settings.Settings, c Cluster) settings.Access {
	if s.Access == settings.Open || s.Access == settings.Closed {
		return s.Access
	}
	for i := range c.Topologies {
		if Managed(&c.Topologies[i]) {
			return RecordedAccess(&c.Topologies[i])
		}
	}
	others := quota.ByFlavor{}
	for i := range c.Queues {
		if Managed(&c.Queues[i]) {
			return RecordedAccess(&c.Queues[i])
		}
		others.Add(c.Queues[i].Spec.ResourceGroups)
	}
	for _, cohort := range c.Cohorts {
		others.Add(cohort.Spec.ResourceGroups)
	}
	for _, amounts := range others {
		for name, amount := range amounts {
			if amount > 0 && mayBeGPUs(name) {
				return settings.Closed
			}
		}
	}
	return settings.Open
}

// mayBeGPUs also goes by a resource's name, since an admin is free to name the quota of DRA devices.
func mayBeGPUs(name corev1.ResourceName) bool {
	_, known := inspect.VendorOf(name)
	return known || strings.Contains(strings.ToLower(string(name)), "gpu")
}

// RecordedAccess returns the access that Kaiwo has recorded on a Topology or a ClusterQueue of its own.
func RecordedAccess(object metav1.Object) settings.Access {
	if object.GetAnnotations()[keys.Access] == string(settings.Closed) {
		return settings.Closed
	}
	return settings.Open
}

func recordAccess(object *metav1.ObjectMeta, access settings.Access) {
	if access == settings.Closed {
		annotate(object, keys.Access, string(access))
	} else {
		annotate(object, keys.Access, "")
	}
}

// selectorFor returns the namespaceSelector with which Kaiwo makes its queues.
func selectorFor(access settings.Access) *metav1.LabelSelector {
	if access == settings.Closed {
		return &metav1.LabelSelector{MatchLabels: map[string]string{keys.DefaultQueue: "true"}}
	}
	return &metav1.LabelSelector{}
}

// applyAccess opens or closes one of Kaiwo's queues when the access changes. A selector that an admin has written stays.
func applyAccess(queue *kueue.ClusterQueue, access settings.Access) {
	if before := RecordedAccess(queue); before != access && equality.Semantic.DeepEqual(queue.Spec.NamespaceSelector, selectorFor(before)) {
		queue.Spec.NamespaceSelector = selectorFor(access)
	}
	recordAccess(&queue.ObjectMeta, access)
}
