package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
)

var _ = Describe("Waiting for every pool that fits", DependsOnKueue, func() {
	// This takes 4 × MI325X, or with more waste 8 × MI300A or 6 × MI300X. Each job then has a node to itself.
	const anyPool = "gpuResources: {totalVram: 1000Gi}, resources: {requests: {cpu: 100, memory: 1Gi}}"
	pools := map[string]func(string) fleet.Builder{"mi300a": fleet.MI300A, "mi300x": fleet.MI300X, "mi325x": fleet.MI325X}
	models := []string{"mi300a", "mi300x", "mi325x"}

	fill := func(ctx context.Context) {
		GinkgoHelper()
		AddNodes(ctx, fleet.MI300A("mi300a").Node(), fleet.MI300X("mi300x").Node(), fleet.MI325X("mi325x").Node())
		for _, model := range models {
			SubmitJob(ctx, model, fmt.Sprintf("gpuResources: {count: 8, models: [%s]}", model))
		}
		Eventually(ctx, RunningPods).Should(Equal(3))
	}
	workloads := func(ctx context.Context, selection ...client.ListOption) ([]kueue.Workload, error) {
		var list kueue.WorkloadList
		err := K8s.List(ctx, &list, append(selection, client.InNamespace(Namespace))...)
		return list.Items, err
	}
	standbys := func(ctx context.Context) ([]kueue.Workload, error) {
		return workloads(ctx, client.HasLabels{keys.Standby})
	}
	awaitStandbys := func(ctx context.Context, count int) {
		GinkgoHelper()
		Eventually(ctx, standbys).Should(HaveLen(count))
		// A standby may be like another job's child, and is then not tried either.
		Eventually(ctx, workloads).Should(WithTransform(UntriedKinds, Not(ContainElement(ContainSubstring("-standby-")))))
	}

	// Kueue orders by the second of creation.
	awaitNextSecond := func() {
		second := time.Now().Unix()
		Eventually(func() int64 { return time.Now().Unix() }).Should(BeNumerically(">", second))
	}

	It("starts no job ahead of an older one that fits the same GPUs, as nodes free and join", Slow, func(ctx context.Context) {
		random := rand.New(rand.NewPCG(uint64(GinkgoRandomSeed()), 0))
		fill(ctx)
		type waiter struct{ name, model string }
		var line []waiter
		byVRAM := 0
		for i := range 8 {
			next, spec := waiter{name: fmt.Sprint("job-", i)}, anyPool
			if i%2 == 1 {
				next.model = models[random.IntN(len(models))]
				spec = fmt.Sprintf("gpuResources: {count: 8, models: [%s]}", next.model)
			} else {
				byVRAM++
			}
			job := SubmitJob(ctx, next.name, spec)
			Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StatePending, "QuotaInUse"))
			awaitStandbys(ctx, 2*byVRAM)
			awaitNextSecond()
			line = append(line, next)
		}

		holders := map[string]string{"mi300a": "mi300a", "mi300x": "mi300x", "mi325x": "mi325x"}
		for joined := 0; len(line) > 0; {
			model := models[random.IntN(len(models))]
			at := slices.IndexFunc(line, func(w waiter) bool { return w.model == "" || w.model == model })
			if at < 0 {
				continue
			}
			if random.IntN(3) == 0 {
				joined++
				Expect(K8s.Create(ctx, pools[model](fmt.Sprint(model, "-", joined)).Node())).To(Succeed())
			} else {
				EndPods(ctx, &kaiwo.KaiwoJob{ObjectMeta: Named(holders[model])}, "0")
			}
			oldest := &kaiwo.KaiwoJob{ObjectMeta: Named(line[at].name)}
			Eventually(ctx, Latest(ctx, oldest)).Should(BeRunning(), "a node of %s is free, and the line is %v", model, line)
			Expect(PodsOf(ctx, oldest)).To(ConsistOf(HaveField("Spec.NodeName", HavePrefix(model))))
			holders[model], line = oldest.Name, slices.Delete(line, at, at+1)
		}
		awaitStandbys(ctx, 0)
		Eventually(ctx, PodsEverMade).Should(And(HaveLen(11), HaveEach(1)))
	})

	It("gives a pool of a new size to the oldest of many jobs", Slow, func(ctx context.Context) {
		const jobs = 40
		AddNodes(ctx, fleet.MI325X("mi325x").Node())
		RunJob(ctx, "hog", "gpus: 8")
		oldest := SubmitJob(ctx, "oldest", anyPool)
		Eventually(ctx, Latest(ctx, oldest)).Should(BeIn(kaiwo.StatePending, "QuotaInUse"))
		awaitNextSecond()
		SubmitMany(ctx, jobs, anyPool)
		Eventually(func() int { return strings.Count(Kubectl(ctx, "get", "kaiwojobs"), "QuotaInUse") }).Should(Equal(jobs + 1))

		Expect(K8s.Create(ctx, fleet.MI300X("mi300x").Node())).To(Succeed())
		Eventually(ctx, RunningPods).Should(Equal(2))
		awaitStandbys(ctx, jobs)
		all, err := workloads(ctx)
		Expect(err).NotTo(HaveOccurred())
		forNewPool := func(job string) time.Time {
			at := slices.IndexFunc(all, func(w kueue.Workload) bool { return strings.HasPrefix(w.Name, job+"-standby-") })
			return all[at].CreationTimestamp.Time
		}
		started := LivePods(ctx, nil)
		started = slices.DeleteFunc(started, func(pod corev1.Pod) bool { return pod.Spec.NodeName != "mi300x" })
		// Kueue cannot tell standbys of the same second apart.
		Expect(forNewPool(started[0].Labels[keys.Name])).To(Equal(forNewPool(oldest.Name)))
	})

	It("takes the lesser waste when two pools free at once, and leaves the other to the next job", func(ctx context.Context) {
		fill(ctx)
		first := SubmitJob(ctx, "first", anyPool)
		awaitStandbys(ctx, 2)
		next := SubmitJob(ctx, "next", "gpuResources: {count: 8, models: [mi300x]}")
		// Holding the queue makes both pools free at the very same moment.
		stop := func(policy string) {
			Kubectl(ctx, "patch", "clusterqueue", DefaultQueue, "--type=merge", "-p", `{"spec": {"stopPolicy": "`+policy+`"}}`)
		}
		stop("Hold")
		DeferCleanup(func(ctx context.Context) {
			Kubectl(ctx, "patch", "clusterqueue", DefaultQueue, "--type=merge", "-p", `{"spec": {"stopPolicy": "None"}}`)
		})
		Kubectl(ctx, "delete", "kaiwojobs", "mi300a", "mi300x", "--cascade=foreground")
		stop("None")
		for _, job := range []*kaiwo.KaiwoJob{first, next} {
			Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
		}
		Expect(PodsOf(ctx, first)).To(ConsistOf(RunOn("mi300a", 8)))
		Expect(PodsEverMade(ctx)).To(HaveKeyWithValue("first", 1))
		awaitStandbys(ctx, 0)
	})

	It("preempts in one pool only, which may be a standby's, and leaves no standby behind", func(ctx context.Context) {
		ApplyYAML(ctx, KueueManifest("WorkloadPriorityClass", "high", "value: 2"))
		AddNodes(ctx, fleet.MI325X("mi325x").Node())
		RunJob(ctx, "equal", "gpus: 8, priorityClass: high")
		AddNodes(ctx, fleet.MI300A("mi300a").Node(), fleet.MI300X("mi300x").Node())
		low := RunJob(ctx, "low", anyPool)
		spared := RunJob(ctx, "spared", "gpus: 8")

		urgent := RunJob(ctx, "urgent", anyPool+", priorityClass: high")
		Expect(PodsOf(ctx, urgent)).To(ConsistOf(RunOn("mi300a", 8)))
		Eventually(ctx, Latest(ctx, low)).Should(BeIn(kaiwo.StatePending, "Preempted"))
		awaitStandbys(ctx, 2)
		Expect(Latest(ctx, spared)()).To(BeRunning())
		Expect(PodsEverMade(ctx)).To(HaveKeyWithValue("spared", 1))

		By("editing and deleting a job that has standbys")
		waiting := SubmitJob(ctx, "waiting", anyPool)
		awaitStandbys(ctx, 4)
		SubmitJob(ctx, waiting.Name, "gpus: 8")
		awaitStandbys(ctx, 2)
		Kubectl(ctx, "delete", "kaiwojob", "low", "--cascade=orphan")
		awaitStandbys(ctx, 0)
	})

	It("reclaims a team's quota, although another pool would waste less", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("mi300x").Node(), fleet.MI325X("mi325x").Node())
		ApplyYAML(ctx, `# The team owns the MI300X, and may borrow the rest.
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: team}, spec: {cohortName: kaiwo, namespaceSelector: {},
  preemption: {reclaimWithinCohort: Any}, resourceGroups: [{coveredResources: [cpu, memory, amd.com/gpu], flavors: [
    {name: mi325x-8x256gi-128c-1536gi, resources: [{name: cpu, nominalQuota: 0}, {name: memory, nominalQuota: 0},
      {name: amd.com/gpu, nominalQuota: 0}]},
    {name: mi300x-8x192gi-128c-1536gi, resources: [{name: cpu, nominalQuota: 128}, {name: memory, nominalQuota: 1536Gi},
      {name: amd.com/gpu, nominalQuota: 8}]}]}]}}`)
		ApplyYAML(ctx, KueueManifest("ClusterQueue", "borrower", `spec: {cohortName: kaiwo, namespaceSelector: {},
			resourceGroups: [{coveredResources: [cpu, memory, amd.com/gpu], flavors: [{name: mi300x-8x192gi-128c-1536gi,
			resources: [{name: cpu, nominalQuota: 0}, {name: memory, nominalQuota: 0}, {name: amd.com/gpu, nominalQuota: 0}]}]}]}`))
		borrower := RunJob(ctx, "borrower", "clusterQueue: borrower, gpus: 8")
		RunJob(ctx, "owner", "gpuResources: {count: 8, models: [mi325x]}")

		job := RunJob(ctx, "team", anyPool+", clusterQueue: team")
		Expect(PodsOf(ctx, job)).To(ConsistOf(RunOn("mi300x", 6)))
		Eventually(ctx, Latest(ctx, borrower)).Should(BeIn(kaiwo.StatePending, "Preempted"))
	})

	It("runs the job once if the operator dies at each write of the hand-over", Slow, func(ctx context.Context) {
		fill(ctx)
		job := SubmitJob(ctx, "train", anyPool)
		awaitStandbys(ctx, 2)
		Expect(Box.StopOperator(ctx)).To(Succeed())
		EndPods(ctx, &kaiwo.KaiwoJob{ObjectMeta: Named("mi300x")}, "0")
		stop := CrashWorkloadsAtEachWrite()
		defer stop()
		Eventually(ctx, Latest(ctx, job)).WithTimeout(2 * time.Minute).Should(BeRunning())
		awaitStandbys(ctx, 0)
		stop()

		Expect(PodsOf(ctx, job)).To(ConsistOf(RunOn("mi300x", 6)))
		Expect(PodsEverMade(ctx)).To(HaveKeyWithValue("train", 1))
		Kubectl(ctx, "delete", "job", "train")
		Eventually(ctx, workloads).ShouldNot(ContainElement(HaveField("Name", ContainSubstring("train"))))
	})

	It("serves both Ray kinds, and keeps a head off GPU nodes", Slow, func(ctx context.Context) {
		fill(ctx)
		AddNodes(ctx, fleet.CPU("cpu").Node())
		job := SubmitJob(ctx, "train", "ray: true, entrypoint: a, "+anyPool)
		awaitStandbys(ctx, 2)
		Kubectl(ctx, "delete", "kaiwojob", "mi300x")
		Eventually(ctx, Latest(ctx, job)).Should(And(BeRunning(), HaveField("Status.Moves", BeZero())))
		Eventually(ctx, PodsOf).WithArguments(job).Should(ConsistOf(RunOn("mi300x", 6), RunOn("cpu", 0), RunOn("cpu", 0)))

		service := SubmitService(ctx, "ray: true, serveConfigV2: 'applications: [{name: a, import_path: a.b}]', "+anyPool)
		awaitStandbys(ctx, 2)
		Kubectl(ctx, "delete", "kaiwojob", "mi300a")
		Eventually(ctx, Latest(ctx, service)).Should(And(BeRunning(), HaveField("Status.Moves", BeZero())))
		Eventually(ctx, PodsOf).WithArguments(service).Should(ConsistOf(RunOn("mi300a", 8), RunOn("cpu", 0)))
		awaitStandbys(ctx, 0)
	})

	It("lets a Ray job wait without holding up the queue, in a cluster without CPU nodes", Slow, func(ctx context.Context) {
		fill(ctx)
		job := SubmitJob(ctx, "train", "ray: true, entrypoint: a, "+anyPool)
		awaitStandbys(ctx, 2)
		RunJob(ctx, "later", "resources: {requests: {cpu: 1, memory: 1Gi}}")
		Kubectl(ctx, "delete", "kaiwojob", "mi300x")
		Eventually(ctx, Latest(ctx, job)).Should(And(BeRunning(), HaveField("Status.Moves", BeZero())))
		Eventually(ctx, PodsOf).WithArguments(job).Should(And(HaveLen(3), HaveEach(HaveField("Spec.NodeName", "mi300x"))))
	})

	It("moves the head of a waiting Ray job if its flavor has filled up", func(ctx context.Context) {
		AddNodes(ctx, fleet.CPU("cpu").Node(), fleet.MI300X("gpu").Node())
		RunJob(ctx, "hog", "gpus: 8")
		job := SubmitJob(ctx, "train", "ray: true, entrypoint: a, gpuResources: {count: 8}")
		Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StatePending, "QuotaInUse"))
		RunJob(ctx, "crunch", "resources: {requests: {cpu: 63, memory: 1Gi}}")
		Kubectl(ctx, "delete", "kaiwojob", "hog")
		Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
		Expect(PodsOf(ctx, job)).To(ContainElement(RunOn("gpu", 0)))
	})

	It("reaches a flavor with large nodes behind one with small nodes, with several pod sets", func(ctx context.Context) {
		Expect(Box.StartOperator(ctx, "cpuSpillOver: false")).To(Succeed())
		AddNodes(ctx, fleet.CPU("cpu").Node(), fleet.MI300X("half-1").GPUs(4).Node(), fleet.MI300X("half-2").GPUs(4).Node(),
			fleet.MI300X("whole").Node())
		job := RunJob(ctx, "train", "ray: true, entrypoint: a, gpuResources: {count: 8}")
		Eventually(ctx, PodsOf).WithArguments(job).Should(ContainElements(RunOn("whole", 8), RunOn("cpu", 0)))
	})

	It("goes past a pool whose CPU an unqueued pod holds, and starts there once that pod has ended", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI325X("mi325x").Node(), fleet.MI300X("mi300x").Node())
		hog := &corev1.Pod{ObjectMeta: Named("hog"), Spec: corev1.PodSpec{NodeName: "mi325x", Containers: []corev1.Container{{
			Name: "main", Image: "main", Resources: corev1.ResourceRequirements{Limits: PlainCPUs("120")},
		}}}}
		Expect(K8s.Create(ctx, hog)).To(Succeed())
		Eventually(ctx, RunningPods).Should(Equal(1))
		Expect(PodsOf(ctx, RunJob(ctx, "first", anyPool))).To(ConsistOf(RunOn("mi300x", 6)))

		second := SubmitJob(ctx, "second", anyPool)
		awaitStandbys(ctx, 1)
		// Kueue retries for a moment after the first job's start, which would hide that nothing retries later.
		Consistently(ctx, Latest(ctx, second), 3*time.Second).Should(HaveField("Status.Status", kaiwo.StatePending))
		Expect(K8s.Delete(ctx, hog)).To(Succeed())
		Eventually(ctx, Latest(ctx, second)).Should(BeRunning())
		Expect(PodsOf(ctx, second)).To(ConsistOf(RunOn("mi325x", 4)))
	})
})
