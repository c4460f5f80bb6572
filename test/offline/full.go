package offline

import (
	"fmt"
	"math"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/kueuetest"
)

// FullWithPolicy returns a cluster of MI300X nodes in five sizes of CPU, in which a job holds each node and as many more wait.
// An active PartitioningPolicy could split any node's GPUs in eight.
func FullWithPolicy(size int) inventory.Objects {
	nodes, names := make([]fleet.Builder, size), make([]string, size)
	for i := range nodes {
		names[i] = fmt.Sprint("node-", i)
		nodes[i] = fleet.MI300X(names[i]).CPUs(fmt.Sprint(64 + 32*(i%5)))
	}
	objects := Objects(nodes...)
	for _, node := range objects.Nodes {
		objects.Workloads = append(objects.Workloads, kueuetest.BuildAll(
			kueuetest.Workload("on-"+node.Name, 1, 8).Admitted("kaiwo", node.Labels[keys.NodePool], node.Name),
			kueuetest.Workload("after-"+node.Name, 1, 8).TurnedAway(kueuetest.NoRoom))...)
	}
	split, _ := inspect.New(settings.Default()).Node(fleet.MI300X("").Split(8).Node()) // The fleet's nodes are readable.
	layouts := []infra.Layout{{MaxNodes: math.MaxInt32, Devices: inspect.ToAPI(split.Devices)}}
	objects.Policies = []infra.PartitioningPolicy{{
		ObjectMeta: metav1.ObjectMeta{Name: "split"},
		Status:     infra.PolicyStatus{Phase: infra.PolicyActive, Prospects: []infra.Prospect{{Nodes: names, Layouts: layouts}}},
	}}
	return objects
}
