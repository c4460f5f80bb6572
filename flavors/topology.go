package flavors

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// chooseTopology returns the name of the Kueue Topology for Kaiwo's flavors, and that Topology, which is nil if it is yet to be created.
func chooseTopology(c Cluster) (name string, stored *kueue.Topology) {
	find := func(name string) *kueue.Topology {
		if i := slices.IndexFunc(c.Topologies, func(t kueue.Topology) bool { return t.Name == name }); i >= 0 {
			return &c.Topologies[i]
		}
		return nil
	}
	// A flavor's topologyName is immutable, so keep the name that the flavors use, even if that Topology was deleted.
	for i := range c.Flavors {
		if flavor := &c.Flavors[i]; Managed(flavor) && flavor.Spec.TopologyName != nil {
			name = string(*flavor.Spec.TopologyName)
			return name, find(name)
		}
	}
	// Someone else's Topology may have levels that the nodes lack, so pick another name if ours is taken.
	name = freeName(keys.Kaiwo, func(name string) bool { return find(name) != nil && !Managed(find(name)) })
	return name, find(name)
}

// newTopology returns Kaiwo's Topology, whose levels are block, rack and host.
func newTopology(name string) *kueue.Topology {
	return &kueue.Topology{
		TypeMeta:   kueueKind("Topology"),
		ObjectMeta: managedMeta(name),
		Spec: kueue.TopologySpec{Levels: []kueue.TopologyLevel{
			{NodeLabel: keys.TopologyBlock}, {NodeLabel: keys.TopologyRack}, {NodeLabel: corev1.LabelHostname},
		}},
	}
}

func kueueKind(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: kueue.GroupVersion.String(), Kind: kind}
}
