package bench

import (
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

// BenchmarkIdle counts the operator's writes while some jobs run and others wait, and then after a restart.
func BenchmarkIdle(b *testing.B) {
	const namespace, jobs = "idle", 60
	c := startCluster(b, sandbox.Options{})
	nodes := generatedFleet(14)
	c.addNodes(nodes)
	c.awaitQuota(nodes)
	c.addNamespace(namespace)
	c.inParallel(writers, jobs, func(i int) error { return c.api.Create(c.ctx, newKaiwoJob(namespace, "job-"+strconv.Itoa(i))) })
	c.Eventually(c.states).Should(And(HaveLen(2), HaveKey(kaiwo.StateRunning), HaveKey(kaiwo.StatePending)))
	c.awaitQuiet(5 * time.Second)

	settled := len(c.writes())
	time.Sleep(time.Minute)
	idle := len(c.writes())

	c.must(c.StopOperator(c.ctx))
	c.must(c.StartOperator(c.ctx, ""))
	c.Eventually(func() (*string, error) {
		var lease coordinationv1.Lease
		err := c.api.Get(c.ctx, client.ObjectKey{Namespace: "kaiwo-system", Name: "kaiwo-operator"}, &lease)
		return lease.Spec.HolderIdentity, err
	}).Should(HaveValue(Not(BeEmpty())))
	time.Sleep(15 * time.Second)

	writes := c.writes()
	if len(writes) > settled {
		b.Logf("Writes while idle: %v; after the restart: %v", tally(writes[settled:idle]), tally(writes[idle:]))
	}
	report(b, map[string]float64{
		"idle-writes": float64(idle - settled), "restart-writes": float64(len(writes) - idle),
		"running": c.states()[kaiwo.StateRunning], "waiting": c.states()[kaiwo.StatePending],
	})
}

// awaitQuiet returns when the operator has written nothing for a while.
func (c cluster) awaitQuiet(while time.Duration) {
	c.Eventually(func() int {
		before := len(c.writes())
		time.Sleep(while)
		return len(c.writes()) - before
	}).Should(BeZero())
}

func tally(resources []string) map[string]float64 {
	counts := map[string]float64{}
	for _, resource := range resources {
		counts[resource]++
	}
	return counts
}
