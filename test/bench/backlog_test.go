package bench

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

// BenchmarkBacklog measures what the operator spends when one job ends and the next starts, with 50 jobs waiting and then with 500.
func BenchmarkBacklog(b *testing.B) {
	const namespace, running, endings = "backlog", 8, 20
	c := startCluster(b, sandbox.Options{})
	nodes := []*corev1.Node{fleet.MI300A("mi300a").Node(), fleet.MI300X("mi300x").Node()}
	c.addNodes(nodes)
	c.awaitQuota(nodes)
	c.addNamespace(namespace)

	figures, submitted, ended := map[string]float64{}, 0, 0
	awaitStates := func() {
		c.Eventually(c.states).WithPolling(time.Second).Should(And(
			HaveKeyWithValue(kaiwo.StateRunning, float64(running)), HaveKeyWithValue(kaiwo.StatePending, float64(submitted-ended-running))))
	}
	for _, waiting := range []int{50, 500} {
		// The backlog is this long on average over the endings.
		more := ended + running + waiting + endings/2 - submitted
		c.inParallel(writers, more, func(i int) error {
			return c.api.Create(c.ctx, newKaiwoJob(namespace, fmt.Sprint("job-", submitted+i)))
		})
		submitted += more
		awaitStates()
		c.awaitQuiet(10 * time.Second)

		cpuBefore, writesBefore, mostWrites := c.cpuSeconds(), len(c.writes()), 0
		for range endings {
			before := len(c.writes())
			c.endOnePod(namespace)
			ended++
			awaitStates()
			c.awaitQuiet(time.Second)
			mostWrites = max(mostWrites, len(c.writes())-before)
		}
		figures[fmt.Sprint("cpu-ms/", waiting)] = 1000 * (c.cpuSeconds() - cpuBefore) / endings
		figures[fmt.Sprint("writes/", waiting)] = float64(len(c.writes())-writesBefore) / endings
		figures[fmt.Sprint("most-writes/", waiting)] = float64(mostWrites)
	}
	figures["cpu-ratio"] = figures["cpu-ms/500"] / figures["cpu-ms/50"]
	report(b, figures)
}

func (c cluster) endOnePod(namespace string) {
	var pods corev1.PodList
	c.must(c.api.List(c.ctx, &pods, client.InNamespace(namespace), client.MatchingFields{"status.phase": string(corev1.PodRunning)}))
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: "0"}}}`, sandbox.ExitAnnotation)
	c.must(c.api.Patch(c.ctx, &pods.Items[0], client.RawPatch(types.MergePatchType, patch)))
}

// states counts the KaiwoJobs in each state.
func (c cluster) states() map[kaiwo.State]float64 {
	var list kaiwo.KaiwoJobList
	c.must(c.api.List(c.ctx, &list))
	counts := map[kaiwo.State]float64{}
	for _, job := range list.Items {
		counts[job.Status.Status]++
	}
	return counts
}
