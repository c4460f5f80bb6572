// Package offline builds the operator's view of a cluster from test nodes, with no API server.
package offline

import (
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

// Objects returns the nodes labelled, with the flavors and the queue that the operator would make.
func Objects(nodes ...fleet.Builder) inventory.Objects {
	return Claimable(nil, nodes...)
}

// Claimable is like Objects, for a cluster in which DRA drivers publish the given ResourceSlices.
func Claimable(published []fleet.Slice, nodes ...fleet.Builder) inventory.Objects {
	var cluster flavors.Cluster
	for _, slice := range published {
		cluster.Slices = append(cluster.Slices, slice.ResourceSlice)
	}
	return settled(cluster, nodes)
}

// Elastic is like Objects, for a cluster with the given ElasticPools.
func Elastic(pools []infra.ElasticPool, nodes ...fleet.Builder) inventory.Objects {
	return settled(flavors.Cluster{ElasticPools: pools}, nodes)
}

func settled(cluster flavors.Cluster, nodes []fleet.Builder) inventory.Objects {
	for _, node := range nodes {
		cluster.Nodes = append(cluster.Nodes, *node.Node())
	}
	cluster, _ = flavors.Preview(settings.Default(), cluster)
	return inventory.Objects{Cluster: cluster}
}

// Snapshot returns the inventory's snapshot of an idle cluster of the nodes.
func Snapshot(nodes ...fleet.Builder) *inventory.Snapshot {
	return inventory.NewSnapshot(settings.Default(), Objects(nodes...))
}

// StripAll drops from each object of a list what the operator's cache drops, so that a test sees no more than the operator would.
func StripAll(list client.ObjectList) error {
	return meta.EachListItem(list, func(object runtime.Object) error {
		_, err := inventory.Strip(object)
		return err
	})
}
