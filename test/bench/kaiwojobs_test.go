package bench

import (
	"cmp"
	"errors"
	"maps"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/internal/paired"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

const (
	batchNamespace = "batches"
	batchSize      = 50
)

// BenchmarkKaiwoJobs times batches of KaiwoJobs until each has its child, in turn with batches of the same objects made directly. Each
// side has its own sandbox, or Kueue's backlog from one would slow the other.
func BenchmarkKaiwoJobs(b *testing.B) {
	const few, many = 100, 1000
	ours, theirs := startBatches(b), startBatches(b)
	theirs.removeKaiwo()

	// usage is the operator's, by the number of KaiwoJobs so far.
	type usage struct{ cpuSeconds, peakMiB float64 }
	used, writesBefore := map[int]usage{0: {ours.cpuSeconds(), ours.peakMiB()}}, len(ours.writes())
	throughKaiwo := func() []time.Duration {
		took := ours.timeBatch(func(parent *kaiwo.KaiwoJob) error { return ours.api.Create(ours.ctx, parent) })
		used[ours.submitted] = usage{ours.cpuSeconds(), ours.peakMiB()}
		return took
	}
	// The first batch is not counted. It gives the other side a child to copy.
	throughKaiwo()
	directly := func() []time.Duration {
		return theirs.timeBatch(func(parent *kaiwo.KaiwoJob) error {
			if err := theirs.api.Create(theirs.ctx, parent); err != nil {
				return err
			}
			return theirs.api.Create(theirs.ctx, childLike(ours.firstChild, parent))
		})
	}
	directly()

	plan := paired.Plan{Turns: 1, MinRounds: many / batchSize, MaxRounds: 5 * many / batchSize, MaxTime: 10 * time.Minute}
	timings := plan.Run(throughKaiwo, directly)
	figures := ratioFigures(timings[0], timings[1])
	maps.Copy(figures, map[string]float64{
		"first-1000-s":          timings[0][:plan.MinRounds].Total().Seconds(),
		"first-1000-baseline-s": timings[1][:plan.MinRounds].Total().Seconds(),
		"peak-MiB":              used[many].peakMiB, "memory-growth": used[many].peakMiB / used[few].peakMiB,
		"cpu-s":      used[many].cpuSeconds - used[0].cpuSeconds,
		"cpu-growth": (used[many].cpuSeconds - used[0].cpuSeconds) / (used[few].cpuSeconds - used[0].cpuSeconds),
	})
	for written, count := range tally(ours.writes()[writesBefore:]) {
		figures[written+"-writes/job"] = count / float64(ours.submitted)
	}
	report(b, figures)
}

// batches is a cluster that is given KaiwoJobs, a batch at a time.
type batches struct {
	cluster

	// children gets each Job as it was created.
	children   <-chan *batchv1.Job
	firstChild *batchv1.Job
	submitted  int
}

func startBatches(b *testing.B) *batches {
	b.Helper()
	c, nodes := startCluster(b, sandbox.Options{WithoutControllers: true}), generatedFleet(100)
	c.addNodes(nodes)
	c.awaitQuota(nodes)
	c.addNamespace(batchNamespace)
	jobs, err := c.api.Watch(c.ctx, &batchv1.JobList{}, client.InNamespace(batchNamespace),
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})
	c.must(err)
	b.Cleanup(jobs.Stop)
	children := make(chan *batchv1.Job, batchSize)
	go func() {
		seen := sets.New[string]() // A child that is made again counts once.
		for event := range jobs.ResultChan() {
			if job, isJob := event.Object.(*batchv1.Job); isJob && !seen.Has(job.Name) {
				seen.Insert(job.Name)
				children <- job
			}
		}
	}()
	return &batches{cluster: c, children: children}
}

func (c *batches) removeKaiwo() {
	c.must(c.StopOperator(c.ctx))
	c.must(c.api.Delete(c.ctx, &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: mutatingWebhooks}}))
	c.must(c.api.Delete(c.ctx, &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: validatingWebhooks}}))
	c.Eventually(func() error { return c.api.Create(c.ctx, newKaiwoJob(batchNamespace, "probe"), client.DryRunAll) }).Should(Succeed())
}

// timeBatch submits a batch, and times it until there are as many new Jobs. It returns when the cluster has done all that follows from
// them, which would otherwise slow the other side's turn.
func (c *batches) timeBatch(submit func(*kaiwo.KaiwoJob) error) []time.Duration {
	started := time.Now()
	c.inParallel(writers, batchSize, func(i int) error { return submit(newKaiwoJob(batchNamespace, "job-"+strconv.Itoa(c.submitted+i))) })
	for range batchSize {
		select {
		case child := <-c.children:
			c.firstChild = cmp.Or(c.firstChild, child)
		case <-time.After(patience):
			c.must(errors.New("a KaiwoJob got no child"))
		}
	}
	took := time.Since(started)
	c.submitted += batchSize
	c.awaitNoWrites()
	return []time.Duration{took}
}

// awaitNoWrites returns when nobody has written anything for a moment. A list's resourceVersion counts the writes to all kinds.
func (c cluster) awaitNoWrites() {
	var last string
	c.Eventually(func(g Gomega) {
		var namespaces corev1.NamespaceList
		g.Expect(c.api.List(c.ctx, &namespaces, client.Limit(1))).To(Succeed())
		before := last
		last = namespaces.ResourceVersion
		g.Expect(last).To(Equal(before))
	}).WithPolling(150 * time.Millisecond).Should(Succeed())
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
