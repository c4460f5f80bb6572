package bench

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

// BenchmarkKaiwoJobs times 100 and then 1,000 KaiwoJobs until each has its child, and then the same objects made
// directly. Each side has its own sandbox, or Kueue's backlog from the first would slow the second.
func BenchmarkKaiwoJobs(b *testing.B) {
	const few, many = 100, 1000
	var (
		child *batchv1.Job
		took  time.Duration
	)
	b.Run("operator", func(b *testing.B) {
		c := startWithFleet(b)
		submit := func(namespace, name string) error { return c.api.Create(c.ctx, newKaiwoJob(namespace, name)) }
		cpuAtStart := c.cpuSeconds()
		tookFew, _ := c.timeChildren(few, submit)
		c.awaitQuiet(time.Second)
		peakFew, cpuAfterFew, before := c.peakMiB(), c.cpuSeconds(), len(c.writes())
		took, child = c.timeChildren(many, submit)
		figures := map[string]float64{
			"kaiwo-s": took.Seconds(), "time-growth": took.Seconds() / tookFew.Seconds(),
			"peak-MiB": c.peakMiB(), "memory-growth": c.peakMiB() / peakFew,
			"cpu-s": c.cpuSeconds() - cpuAfterFew, "cpu-growth": (c.cpuSeconds() - cpuAfterFew) / (cpuAfterFew - cpuAtStart),
		}
		for written, count := range tally(c.writes()[before:]) {
			figures[written+"-writes"] = count
		}
		report(b, figures)
	})
	b.Run("direct", func(b *testing.B) {
		NewWithT(b).Expect(child).NotTo(BeNil(), "this side copies a child from the other")
		c := startWithFleet(b)
		c.must(c.StopOperator(c.ctx))
		c.must(c.api.Delete(c.ctx, &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: mutatingWebhooks}}))
		c.must(c.api.Delete(c.ctx, &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: validatingWebhooks}}))
		c.Eventually(func() error {
			return c.api.Create(c.ctx, newKaiwoJob(metav1.NamespaceDefault, "probe"), client.DryRunAll)
		}).Should(Succeed())
		submit := func(namespace, name string) error {
			parent := newKaiwoJob(namespace, name)
			if err := c.api.Create(c.ctx, parent); err != nil {
				return err
			}
			return c.api.Create(c.ctx, childLike(child, parent))
		}
		tookFew, _ := c.timeChildren(few, submit)
		time.Sleep(3 * time.Second) // Kueue catches up, as on the other side.
		baseline, _ := c.timeChildren(many, submit)
		report(b,
			map[string]float64{
				"baseline-s": baseline.Seconds(), "time-growth": baseline.Seconds() / tookFew.Seconds(),
				"ratio": took.Seconds() / baseline.Seconds(),
			})
	})
}

func startWithFleet(b *testing.B) cluster {
	b.Helper()
	c := startCluster(b, sandbox.Options{WithoutControllers: true})
	nodes := generatedFleet(100)
	c.addNodes(nodes)
	c.awaitQuota(nodes)
	return c
}

// timeChildren submits to a new namespace and waits for as many Jobs. It returns one of them as it was created.
func (c cluster) timeChildren(count int, submit func(namespace, name string) error) (time.Duration, *batchv1.Job) {
	namespace := fmt.Sprintf("batch-of-%d", count)
	c.addNamespace(namespace)
	jobs, err := c.api.Watch(c.ctx, &batchv1.JobList{}, client.InNamespace(namespace),
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})
	c.must(err)
	defer jobs.Stop()
	added := make(chan *batchv1.Job, count)
	go func() {
		for event := range jobs.ResultChan() {
			if event.Type == watch.Added {
				added <- event.Object.(*batchv1.Job)
			}
		}
	}()

	started := time.Now()
	c.inParallel(writers, count, func(i int) error { return submit(namespace, "job-"+strconv.Itoa(i)) })
	c.Eventually(func() int { return len(added) }).WithPolling(5 * time.Millisecond).Should(Equal(count))
	return time.Since(started), <-added
}

func newKaiwoJob(namespace, name string) *kaiwo.KaiwoJob {
	job := &kaiwo.KaiwoJob{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	job.Spec.Image = "rocm/pytorch"
	job.Spec.GPUResources = &kaiwo.GPUResources{TotalVRAM: new(intstr.FromString("230Gi"))}
	return job
}

// childLike copies a child for another parent, without what the API server generated.
func childLike(model *batchv1.Job, parent *kaiwo.KaiwoJob) *batchv1.Job {
	job := model.DeepCopy()
	job.Namespace, job.Name, job.UID, job.ResourceVersion, job.ManagedFields = parent.Namespace, parent.Name, "", "", nil
	job.OwnerReferences[0].Name, job.OwnerReferences[0].UID = parent.Name, parent.UID
	job.Spec.Selector = nil
	maps.DeleteFunc(job.Spec.Template.Labels, func(key, _ string) bool {
		return strings.HasSuffix(key, "controller-uid") || strings.HasSuffix(key, "job-name")
	})
	return job
}
