package e2e

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/placement/model"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// The placement benchmark replays days in seconds, on a model of Kueue and of the operator. This replays a short run on the real ones too,
// one arrival or end at a time.
var _ = Describe("The placement benchmark's model", DependsOnKueue, func() {
	const jobCount, step = 24, model.Seconds(100)
	nodes := model.Fleet{
		{Model: "mi300x", GiB: 192, GPUs: 4, Cut: 1}, {Model: "mi300x", GiB: 192, GPUs: 4, Cut: 1},
		{Model: "mi300x", GiB: 192, GPUs: 1, Cut: 2}, {Model: "mi300a", GiB: 128, GPUs: 4, Cut: 1},
	}
	builders := map[string]func(string) fleet.Builder{"mi300x": fleet.MI300X, "mi300a": fleet.MI300A}
	nameOf := func(job int) string { return fmt.Sprint("job-", job) }

	// Each job's run time has a remainder of its own, so that no two things happen at once.
	drawJobs := func() (jobs []model.Job) {
		random := rand.New(rand.NewPCG(1, 0))
		for i := range model.Seconds(jobCount) {
			gib := []int64{20, 80, 80, 120, 150, 230, 380, 500}[random.IntN(8)]
			request := vram.Request{Kind: kaiwo.Whole, TotalBytes: gib << 30, AllowPartitions: random.IntN(4) > 0}
			runtime := step*model.Seconds(4+random.IntN(10)) + 4*i + 3
			jobs = append(jobs, model.Job{
				Demand: &vram.Demand{Request: request, Replicas: 1, Gang: true}, Arrival: step * i, Runtime: runtime,
			})
		}
		return jobs
	}
	running := func(ctx context.Context) map[string]string {
		placed := map[string]string{}
		for _, pod := range LivePods(ctx, client.MatchingLabels{}) {
			if pod.Status.Phase == corev1.PodRunning {
				placed[pod.Labels[keys.Name]] = fmt.Sprint(pod.Spec.Containers[0].Resources.Limits.Name(fleet.GPU, ""),
					" on ", pod.Spec.NodeName)
			}
		}
		return placed
	}
	// pending returns how many Workloads wait, and when the youngest was made.
	pending := func(ctx context.Context) (count int, youngest time.Time) {
		var list kueue.WorkloadList
		Expect(K8s.List(ctx, &list, client.InNamespace(Namespace))).To(Succeed())
		for _, workload := range list.Items {
			if workload.Status.Admission == nil && !meta.IsStatusConditionTrue(workload.Status.Conditions, kueue.WorkloadFinished) {
				count, youngest = count+1, time.Unix(max(youngest.Unix(), workload.CreationTimestamp.Unix()), 0)
			}
		}
		return count, youngest
	}

	It("starts the same jobs on the same nodes as the cluster does", Slow, func(ctx context.Context) {
		var made []*corev1.Node
		for i, node := range nodes {
			made = append(made, builders[node.Model](fmt.Sprint("node-", i)).GPUs(int(node.GPUs)).Split(node.Cut).Node())
		}
		AddNodes(ctx, made...)
		jobs := drawJobs()
		outcome, err := model.Replay(nodes, jobs, model.RoomFirst, nil)
		Expect(err).NotTo(HaveOccurred())
		Expect(outcome.Runs).To(And(
			ContainElement(HaveField("Choices", BeNumerically(">", 1))), ContainElement(HaveField("Layout.Cut", int64(2))),
		), "the run must have standbys and partitions")

		events := map[model.Seconds]func(){}
		for _, r := range outcome.Runs {
			request := jobs[r.Job].Demand.Request
			spec := fmt.Sprintf("gpuResources: {totalVram: %dGi, allowPartitions: %t}", request.TotalBytes>>30, request.AllowPartitions)
			events[jobs[r.Job].Arrival] = func() {
				// Kueue orders Workloads by the second of their creation.
				_, youngest := pending(ctx)
				Eventually(ctx, time.Now).Should(BeTemporally(">", youngest.Add(time.Second)))
				SubmitJob(ctx, nameOf(r.Job), spec)
			}
			events[r.End] = func() {
				job := &kaiwo.KaiwoJob{ObjectMeta: Named(nameOf(r.Job))}
				EndPods(ctx, job, "0")
				// In the model its GPUs are free at once, and here only when Kueue has finished its Workload and Kaiwo has seen that.
				Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StateComplete, "Complete"))
				Eventually(ctx, func() ([]kueue.Workload, error) {
					var list kueue.WorkloadList
					err := K8s.List(ctx, &list, client.InNamespace(Namespace))
					return slices.DeleteFunc(list.Items, func(w kueue.Workload) bool {
						return w.Spec.PodSets[0].Template.Labels[keys.Name] != job.Name ||
							meta.IsStatusConditionTrue(w.Status.Conditions, kueue.WorkloadFinished)
					}), err
				}).Should(BeEmpty())
				AwaitOperatorIdle(ctx, "workloads")
			}
		}
		Expect(events).To(HaveLen(2 * jobCount))
		for _, at := range slices.Sorted(maps.Keys(events)) {
			events[at]()
			want, waiting := map[string]string{}, 0
			for _, r := range outcome.Runs {
				switch arrival := jobs[r.Job].Arrival; {
				case r.End <= at || arrival > at:
				case r.Start <= at || arrival == at && r.Start == at+model.SubmitTime:
					want[nameOf(r.Job)] = fmt.Sprint(r.Devices, " on node-", r.Node)
				default:
					waiting += r.Choices
				}
			}
			Eventually(ctx, running).Should(Equal(want), "at %d s of the run", at)
			Eventually(ctx, func() int { count, _ := pending(ctx); return count }).
				Should(Equal(waiting), "Workloads at %d s of the run", at)
		}
	})
})
