package flavors

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

func withPools(c Cluster, pools ...infra.ElasticPool) Cluster {
	c.ElasticPools = pools
	return settled(c)
}

// elasticQuotas lists the GPU quota of the queue of the pools, which is made after the default queue.
func elasticQuotas(c Cluster) []string {
	c.Queues = c.Queues[1:]
	return quotas(c, fleet.GPU)
}

// reasons lists those of each pool's conditions.
func reasons(c Cluster) (list []string) {
	for _, pool := range c.ElasticPools {
		list = append(list, pool.Status.Conditions[0].Reason+" "+pool.Status.Conditions[1].Reason)
	}
	return list
}

func TestAPoolHasItsQuotaWhateverNodesItHas(t *testing.T) {
	pool := fleet.ElasticPool("a", "mi300x", 3)
	inPool := func(node fleet.Builder) fleet.Builder { return node.Label(fleet.NodePoolLabel, "a") }
	for name, test := range map[string]struct {
		node  fleet.Builder
		ready int32
		want  string
	}{
		"as declared":      {inPool(fleet.MI300X("n")), 1, "Active AsDeclared"},
		"yet without GPUs": {inPool(fleet.CPU("n").CPUs("128").Resource("memory", "1536Gi")), 0, "Active AsDeclared"},
		"of another model": {inPool(fleet.MI300A("n")), 1, "Active NodeDiffers"},
	} {
		c := withPools(clusterOf(test.node, fleet.MI300X("fixed")), pool)
		expect(t, name+": flavors", flavorsOfNodes(c), []string{"elastic-a", wholeFlavor})
		expect(t, name+": the default queue", quotas(c, fleet.GPU), []string{wholeFlavor + "=8"})
		expect(t, name+": the pools' queue", elasticQuotas(c), []string{"elastic-a=24"})
		expect(t, name+": ready", c.ElasticPools[0].Status.ReadyNodes, test.ready)
		expect(t, name, reasons(c), []string{test.want})
	}
}

func TestDeclaringAPoolMovesItsNodesAndDeletingItMovesThemBack(t *testing.T) {
	c := settled(clusterOf(fleet.MI300X("n").Label(fleet.NodePoolLabel, "a")))
	c = withPools(c, fleet.ElasticPool("a", "mi300x", 2))
	expect(t, "the only flavor", []string{c.Flavors[0].Name, c.Flavors[len(c.Flavors)-1].Name}, []string{"elastic-a", "elastic-a"})
	c = withPools(c)
	expect(t, "the only flavor", []string{c.Flavors[0].Name, c.Flavors[len(c.Flavors)-1].Name}, []string{wholeFlavor, wholeFlavor})
	expect(t, "the pools' queue", elasticQuotas(c), nil)
}

func TestABadEditLeavesAPoolAsItWas(t *testing.T) {
	c := withPools(Cluster{}, fleet.ElasticPool("a", "mi300x", 2), fleet.ElasticPool("b", "mi300x", 1))
	a, b := *c.ElasticPools[0].DeepCopy(), *c.ElasticPools[1].DeepCopy()
	a.Spec.Node.Memory, a.Spec.MaxNodes, b.Spec.NodeLabels = intstr.FromString("lots"), 9, a.Spec.NodeLabels
	c = withPools(c, a, b)
	expect(t, "conditions", reasons(c), []string{"Invalid AsDeclared", "Overlaps AsDeclared"})
	expect(t, "quota", elasticQuotas(c), []string{"elastic-a=16", "elastic-b=8"})
}

func TestANodeOfTwoPoolsCountsInTheOlder(t *testing.T) {
	other := fleet.ElasticPool("b", "mi300x", 1)
	other.Spec.NodeLabels = map[string]string{"team": "b"}
	c := withPools(clusterOf(fleet.MI300X("n").Label(fleet.NodePoolLabel, "a").Label("team", "b")), fleet.ElasticPool("a", "mi300x", 1),
		other)
	expect(t, "flavor", flavorsOfNodes(c), []string{"elastic-a"})
	expect(t, "conditions", reasons(c), []string{"Active AsDeclared", "Active Overlaps"})
}

func TestAPoolThatIsPassedOverKeepsTheQuotaOfItsNodes(t *testing.T) {
	pool := fleet.ElasticPool("a", "mi300x", 3)
	pool.Status.PassedOverUntil = new(metav1.NewTime(time.Unix(100, 0)))
	c := withPools(clusterOf(fleet.MI300X("n").Label(fleet.NodePoolLabel, "a")), pool)
	expect(t, "quota", elasticQuotas(c), []string{"elastic-a=8"})
	expect(t, "conditions", reasons(c), []string{"PassedOver AsDeclared"})
}

func TestThePoolsQueueAdmitsNobodyWhomTheDefaultQueueKeepsOut(t *testing.T) {
	c := settled(clusterOf(fleet.MI300X("n")))
	only := &metav1.LabelSelector{MatchLabels: map[string]string{"gpus": "yes"}}
	c.Queues[0].Spec.NamespaceSelector = only
	expect(t, "its selector", withPools(c, fleet.ElasticPool("a", "mi300x", 1)).Queues[1].Spec.NamespaceSelector, only)
}
