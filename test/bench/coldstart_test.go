package bench

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

// BenchmarkColdStart compares the operator's first start with a client that labels every node, before it and after.
func BenchmarkColdStart(b *testing.B) {
	c := startCluster(b, sandbox.Options{WithoutControllers: true})
	nodes := c.tracedFleet()
	c.must(c.StopOperator(c.ctx))
	c.addNodes(nodes)

	before := c.labelAll(nodes, "before")
	took := c.coldStart(nodes)
	c.awaitQuiet(time.Second)
	c.must(c.StopOperator(c.ctx))
	baseline := (before + c.labelAll(nodes, "after")) / 2

	report(b, map[string]float64{
		"kaiwo-s": took.Seconds(), "baseline-s": baseline.Seconds(), "ratio": took.Seconds() / baseline.Seconds(),
		"writes/node": tally(c.writes())["nodes"] / float64(len(nodes)),
	})
}

func (c cluster) addNodes(nodes []*corev1.Node) {
	c.inParallel(writers, len(nodes), func(i int) error { return c.api.Create(c.ctx, nodes[i].DeepCopy()) })
}

func (c cluster) labelAll(nodes []*corev1.Node, value string) time.Duration {
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata": {"labels": {"example.com/bench": %q}}}`, value))
	return c.inParallel(writers, len(nodes), func(i int) error {
		node := &corev1.Node{}
		node.Name = nodes[i].Name
		return c.api.Patch(c.ctx, node, patch)
	})
}

// coldStart times the operator from its launch until the nodes are labelled and counted.
func (c cluster) coldStart(nodes []*corev1.Node) time.Duration {
	started := time.Now()
	c.must(c.StartOperator(c.ctx, ""))
	c.awaitQuota(nodes)
	return time.Since(started)
}

// awaitQuota returns when every node is labelled, and the default queue has all their CPUs and GPUs.
func (c cluster) awaitQuota(nodes []*corev1.Node) {
	missing := func(queue *kueue.ClusterQueue, name corev1.ResourceName) (milli int64) {
		for _, node := range nodes {
			milli += new(node.Status.Allocatable[name]).MilliValue()
		}
		for _, group := range queue.Spec.ResourceGroups {
			for _, flavor := range group.Flavors {
				for _, quota := range flavor.Resources {
					if quota.Name == name {
						milli -= quota.NominalQuota.MilliValue()
					}
				}
			}
		}
		return milli
	}
	unlabelled, err := labels.Parse("!" + keys.NodePool)
	c.must(err)
	c.Eventually(func(g Gomega) {
		queue := &kueue.ClusterQueue{}
		g.Expect(c.api.Get(c.ctx, client.ObjectKey{Name: defaultQueue}, queue)).To(Succeed())
		g.Expect(missing(queue, corev1.ResourceCPU)).To(BeZero())
		g.Expect(missing(queue, fleet.GPU)).To(BeZero())
		g.Expect(missing(queue, fleet.NVIDIAGPU)).To(BeZero())
		var left corev1.NodeList
		g.Expect(c.api.List(c.ctx, &left, client.MatchingLabelsSelector{Selector: unlabelled}, client.Limit(1))).To(Succeed())
		g.Expect(left.Items).To(BeEmpty())
	}).Should(Succeed())
}
