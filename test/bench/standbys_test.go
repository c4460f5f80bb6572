package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

const (
	lineNamespace = "line"
	lineLength    = 2000
	// lineRounds is how often each node is freed.
	lineRounds = 4
)

// BenchmarkStandbys times a freed node until a pod runs on it, while 2,000 KaiwoJobs wait for three choices each, and then while as many
// plain Jobs wait. Every job takes a whole node. A KaiwoJob's child asks for one of the three nodes, and standbys ask for the others.
func BenchmarkStandbys(b *testing.B) {
	var ours []time.Duration
	b.Run("standbys", func(b *testing.B) {
		c, nodes := startWithLine(b, 3, func(name string) client.Object {
			job := newKaiwoJob(lineNamespace, name)
			// That is 4 × MI325X, 6 × MI300X or 8 × MI300A.
			job.Spec.GPUResources.TotalVRAM = new(intstr.FromString("1000Gi"))
			job.Spec.Resources = &corev1.ResourceRequirements{Requests: mostOfANode()}
			return job
		})
		before := len(c.writes())
		time.Sleep(time.Minute)
		idle := len(c.writes()) - before
		ours = c.timeRefills(nodes)
		report(b, map[string]float64{
			"median-s": median(ours).Seconds(), "worst-s": slices.Max(ours).Seconds(), "idle-writes": float64(idle),
			"writes/start": float64(len(c.writes())-before-idle) / float64(len(ours)), "peak-MiB": c.peakMiB(),
		})
	})
	b.Run("plain", func(b *testing.B) {
		NewWithT(b).Expect(ours).NotTo(BeEmpty(), "this side is compared with the other")
		c, nodes := startWithLine(b, 1, plainJob)
		plain := c.timeRefills(nodes)
		report(b, map[string]float64{
			"median-s": median(plain).Seconds(), "worst-s": slices.Max(plain).Seconds(),
			"ratio": median(ours).Seconds() / median(plain).Seconds(),
		})
	})
}

func mostOfANode() corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100"), corev1.ResourceMemory: resource.MustParse("1Gi")}
}

func plainJob(name string) client.Object {
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: lineNamespace, Name: name, Labels: map[string]string{keys.KueueQueue: defaultQueue}},
		Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever,
			Containers: []corev1.Container{{Name: "main", Image: "main", Resources: corev1.ResourceRequirements{
				Requests: mostOfANode(), Limits: corev1.ResourceList{fleet.GPU: resource.MustParse("8")},
			}}},
		}}},
	}
}

// startWithLine returns a cluster of three full nodes, in which the line waits with so many Workloads for each job.
func startWithLine(b *testing.B, workloadsEach int, newJob func(name string) client.Object) (cluster, []*corev1.Node) {
	b.Helper()
	c := startCluster(b, sandbox.Options{})
	nodes := []*corev1.Node{fleet.MI300A("mi300a").Node(), fleet.MI300X("mi300x").Node(), fleet.MI325X("mi325x").Node()}
	c.addNodes(nodes)
	c.awaitQuota(nodes)
	c.addNamespace(lineNamespace)
	for _, node := range nodes {
		c.must(c.api.Create(c.ctx, plainJob("first-"+node.Name)))
	}
	c.inParallel(writers, lineLength, func(i int) error { return c.api.Create(c.ctx, newJob(fmt.Sprintf("job-%04d", i))) })
	c.Eventually(func() (int, error) {
		var queue kueue.ClusterQueue
		err := c.api.Get(c.ctx, client.ObjectKey{Name: defaultQueue}, &queue)
		return int(queue.Status.PendingWorkloads), err
	}).WithPolling(time.Second).Should(Equal(lineLength * workloadsEach))
	c.awaitQuiet(15 * time.Second)
	return c, nodes
}

// timeRefills ends the pod of each node in turn, and times each until the next one runs there.
func (c cluster) timeRefills(nodes []*corev1.Node) []time.Duration {
	var times []time.Duration
	for _, node := range slices.Repeat(nodes, lineRounds) {
		running := func() []corev1.Pod {
			var pods corev1.PodList
			c.must(c.api.List(c.ctx, &pods, client.MatchingFields{"spec.nodeName": node.Name, "status.phase": string(corev1.PodRunning)}))
			return pods.Items
		}
		c.Eventually(running).Should(HaveLen(1))
		ended, started := running()[0], time.Now()
		exit := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: "0"}}}`, sandbox.ExitAnnotation)
		c.must(c.api.Patch(c.ctx, &ended, client.RawPatch(types.MergePatchType, exit)))
		c.Eventually(running).Should(ConsistOf(HaveField("UID", Not(Equal(ended.UID)))))
		times = append(times, time.Since(started))
		c.awaitQuiet(5 * time.Second)
	}
	return times
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}
