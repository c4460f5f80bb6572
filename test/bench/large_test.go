package bench

import (
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

// BenchmarkLarge shares one cluster of 5,000 nodes among the measures that need it, after a tenth of it for comparison.
func BenchmarkLarge(b *testing.B) {
	const size, podsPerNode = 5000, 4
	var tookTenth time.Duration
	var peakTenth float64
	b.Run("500-nodes", func(b *testing.B) {
		c, nodes := startCluster(b, sandbox.Options{WithoutControllers: true}), generatedFleet(size/10)
		c.must(c.StopOperator(c.ctx))
		c.addNodes(nodes)
		tookTenth, peakTenth = c.coldStart(nodes), c.peakMiB()
		report(b, map[string]float64{"start-s": tookTenth.Seconds(), "peak-MiB": peakTenth})
	})

	c, nodes := startCluster(b, sandbox.Options{WithoutControllers: true}), generatedFleet(size)
	for _, namespace := range []string{kaiwoNamespace, standInNamespace, cheapestNamespace, unwatchedNamespace} {
		c.addNamespace(namespace)
	}
	c.must(c.StopOperator(c.ctx))
	c.addNodes(nodes)
	took, peak := c.coldStart(nodes), c.peakMiB()
	b.Run("5000-nodes", func(b *testing.B) {
		figures := map[string]float64{"start-s": took.Seconds(), "peak-MiB": peak}
		if tookTenth > 0 {
			figures["time-growth"], figures["memory-growth"] = took.Seconds()/tookTenth.Seconds(), peak/peakTenth
		}
		report(b, figures)
	})

	// Kueue's webhooks and its own work would add to both sides of a ratio, and so hide Kaiwo's share.
	c.Eventually(func(g Gomega) {
		var queue kueue.ClusterQueue
		g.Expect(c.api.Get(c.ctx, client.ObjectKey{Name: defaultQueue}, &queue)).To(Succeed())
		g.Expect(meta.FindStatusCondition(queue.Status.Conditions, kueue.ClusterQueueActive)).To(HaveValue(And(
			HaveField("Status", BeEquivalentTo("True")), HaveField("ObservedGeneration", queue.Generation))))
	}).Should(Succeed())
	c.must(c.RemoveKueue(c.ctx))
	c.installBaselines(b)

	b.Run("annotated-job", func(b *testing.B) {
		b.Run("same-request/1-client", func(b *testing.B) { c.in(b).compareJobs(b, 1, sameRequest) })
		b.Run("same-request/32-clients", func(b *testing.B) { c.in(b).compareJobs(b, 32, sameRequest) })
		b.Run("own-request/1-client", func(b *testing.B) { c.in(b).compareJobs(b, 1, ownRequest) })
	})
	var pods atomic.Int64
	nextPod := func(namespace string) *corev1.Pod { return plainPod(namespace, nodes[pods.Add(1)%size].Name) }
	b.Run("plain-pod", func(b *testing.B) { c.in(b).comparePods(b, nextPod) })
	b.Run("20000-pods", func(b *testing.B) {
		c := c.in(b)
		c.inParallel(writers, size*podsPerNode-int(pods.Load()), func(int) error {
			return c.api.Create(c.ctx, nextPod(unwatchedNamespace))
		})
		running, before := c.peakMiB(), len(c.writes())
		c.must(c.StopOperator(c.ctx))
		c.must(c.StartOperator(c.ctx, ""))
		time.Sleep(5 * time.Second) // The controllers make their first pass after the operator is ready.
		report(b,
			map[string]float64{"peak-MiB": running, "restart-peak-MiB": c.peakMiB(), "restart-writes": float64(len(c.writes()) - before)})
	})
}
